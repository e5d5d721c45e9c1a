#include <dlfcn.h>
#include <malloc.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int status;

// Skips the driver's exit handlers, which may trip over work that is still queued.
static inline int verdict(int recurs) {
  fflush(NULL);
  _exit(recurs);
}

static inline void check(const char* call, int line) {
  if (status == 0) return;
  printf("Nothing was tested: line %d, which worked in the trace, failed with %d:\n  %s\n", line,
         status, call);
  verdict(0);
}

// For a call that returns its status.
#define CHECK(call) (status = (call), check(#call, __LINE__))

static inline void* checked(void* made, const char* call, int line) {
  if (status == 0 && made == NULL) status = -1;
  check(call, line);
  return made;
}

// For a call that returns what it made.
#define CHECKED(call) checked(call, #call, __LINE__)

#define AT(pointer, offset) ((void*)((uintptr_t)(pointer) + (offset)))

static inline void* zeros(size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* memory = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory != MAP_FAILED) return memory;
  printf("Nothing was tested: the host has no room for %zu bytes.\n", size);
  verdict(0);
  return NULL;
}

// It stays mapped after it is freed.
static inline void* on_heap(size_t size) {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  return memset(memalign(4096, size), 0, size);
}

// Opens a file that lies beside the program.
static inline FILE* open_beside(const char* name) {
  char path[4400] = "./";
  if (readlink("/proc/self/exe", path, 4096) < 0) perror("/proc/self/exe");
  snprintf(strrchr(path, '/') + 1, 256, "%s", name);
  FILE* file = fopen(path, "rb");
  if (file != NULL) return file;
  perror(path);
  exit(2);
}

static inline void* put(void* memory, size_t size, const char* name) {
  FILE* file = open_beside(name);
  if (fread(memory, 1, size, file) == 0) fprintf(stderr, "%s is empty\n", name);
  fclose(file);
  return memory;
}

static inline void* load(const char* name, size_t size) { return put(zeros(size), size, name); }

static inline const char* load_text(const char* name) {
  FILE* file = open_beside(name);
  fseek(file, 0, SEEK_END);
  const size_t size = (size_t)ftell(file);
  fclose(file);
  return size == 0 ? "" : load(name, size);
}

// As ulimit -v did, lets the process grow by only so much.
static inline void limit_growth(size_t size) {
  unsigned long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  if (file == NULL || fscanf(file, "%lu", &pages) != 1) return;
  const rlim_t most = pages * (rlim_t)getpagesize() + size;
  setrlimit(RLIMIT_AS, &(struct rlimit){most, most});
}

static inline int same_status(const char* call, int traced, const char* name) {
  if (status == traced) {
    printf("%s returned %s (%d), as it did in the trace.\n", call, name, status);
  } else if (status == 0) {
    printf("%s succeeded here. In the trace it returned %s (%d).\n", call, name, traced);
  } else {
    printf("%s returned %d here. In the trace it returned %s (%d).\n", call, status, name, traced);
  }
  return verdict(status == traced);
}

#define SAME_STATUS(call, traced) same_status(call, traced, #traced)

static inline int fails_too(const char* what) {
  if (status != 0) printf("%s failed with %d. It failed in the trace too.\n", what, status);
  if (status == 0) printf("%s succeeded here. It failed in the trace.\n", what);
  return verdict(status != 0);
}

static inline int conclude(int recurs, const char* finding) {
  puts(finding);
  return verdict(recurs);
}

static const char* overdue_finding;

static int overdue_verdict;

static inline void give_up(int signal) {
  (void)signal;
  dprintf(STDOUT_FILENO, "%s\n", overdue_finding);
  _exit(overdue_verdict);
}

static inline void conclude_after(unsigned seconds, int recurs, const char* finding) {
  overdue_finding = finding;
  overdue_verdict = recurs;
  signal(SIGALRM, give_up);
  alarm(seconds);
}

enum Element { I8, I16, I32, I64, U8, U16, U32, U64, F32, F64 };

static inline double element_at(const char* data, enum Element type, size_t size) {
  union {
    uint64_t bits;
    float f32;
    double f64;
  } value = {0};
  memcpy(&value, data, size);
  if (type >= F32) return type == F32 ? value.f32 : value.f64;
  if (type >= U8) return (double)value.bits;
  return (double)((int64_t)(value.bits << (64 - 8 * size)) >> (64 - 8 * size));
}

// Prints a digest and the range of the values. Returns how many are NaN or infinite.
static inline size_t show(const char* what, const void* memory, size_t size, enum Element type) {
  static unsigned count;
  const size_t step = type == F32 ? 4 : type == F64 ? 8 : (size_t)1 << type % 4;
  uint64_t digest = 0xcbf29ce484222325;
  double least = INFINITY, most = -INFINITY;
  size_t not_finite = 0;
  for (size_t at = 0; at < size; at++)
    digest = (digest ^ ((const unsigned char*)memory)[at]) * 0x100000001b3;
  for (size_t at = 0; at + step <= size; at += step) {
    const double value = element_at((const char*)memory + at, type, step);
    not_finite += !isfinite(value);
    if (value < least) least = value;
    if (value > most) most = value;
  }
  printf("result %u, %s: %zu bytes, digest %016llx", ++count, what, size,
         (unsigned long long)digest);
  if (least <= most) printf(", from %.10g to %.10g", least, most);
  printf(not_finite != 0 ? ", %zu not finite\n" : "\n", not_finite);
  return not_finite;
}
