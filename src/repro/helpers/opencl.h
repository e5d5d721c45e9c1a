static const char* choices[2];

static inline void start(int argc, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    printf("usage: %s [PLATFORM [DEVICE]]\nEach is a number from 0, or part of a name.\n", argv[0]);
    exit(strcmp(argv[1], "--help") == 0 ? 0 : 2);
  }
  for (int index = 1; index < argc; index++) choices[index - 1] = argv[index];
}

// The one that the user chose; or else the one that was traced, or the first.
static inline unsigned pick(const char* kind, char names[][256], unsigned count, const char* choice,
                            const char* traced) {
  if (count == 0) {
    printf("Nothing was tested: no OpenCL %s was found.\n", kind);
    verdict(0);
  }
  const int is_number = choice != NULL && choice[strspn(choice, "0123456789")] == '\0';
  unsigned index = is_number ? (unsigned)atoi(choice) : 0;
  while (!is_number && index < count && !strcasestr(names[index], choice ? choice : traced))
    index++;
  if (index >= count && choice != NULL) {
    fprintf(stderr, "There is no %s %s. Choose from:\n", kind, choice);
    for (index = 0; index < count; index++) fprintf(stderr, "  %u  %s\n", index, names[index]);
    exit(2);
  }
  if (index >= count) index = 0;
  fprintf(stderr, "%s %u of %u: %s\n", kind, index, count, names[index]);
  return index;
}

// The command line chooses only the first.
static inline cl_platform_id pick_platform(const char* traced) {
  cl_platform_id all[16];
  char names[16][256] = {""};
  cl_uint count = 0;
  clGetPlatformIDs(16, all, &count);
  if (count > 16) count = 16;
  for (cl_uint index = 0; index < count; index++)
    clGetPlatformInfo(all[index], CL_PLATFORM_NAME, 255, names[index], NULL);
  const unsigned index = pick("platform", names, count, choices[0], traced);
  choices[0] = NULL;
  return all[index];
}

// None is picked twice while there are others.
static inline cl_device_id pick_device(cl_platform_id platform, const char* traced) {
  static cl_device_id taken[64];
  static unsigned taken_count;
  cl_device_id all[64];
  char names[64][256] = {""};
  cl_uint count = 0, left = 0;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 64, all, &count);
  for (cl_uint index = 0; index < count && index < 64; index++) {
    if (memmem(taken, sizeof taken, &all[index], sizeof all[index]) != NULL) continue;
    clGetDeviceInfo(all[index], CL_DEVICE_NAME, 255, names[left], NULL);
    all[left++] = all[index];
  }
  if (left == 0 && count != 0) {
    puts("The traced program had one more device than there is here, so one is used twice.");
    return all[0];
  }
  const unsigned index = pick("device", names, left, choices[1], traced);
  choices[1] = NULL;
  return taken[taken_count++ % 64] = all[index];
}

static inline void* look_up(cl_platform_id platform, const char* name) {
  void* function = clGetExtensionFunctionAddressForPlatform(platform, name);
  if (function == NULL) printf("Nothing was tested: this platform has no %s.\n", name);
  if (function == NULL) verdict(0);
  return function;
}

static inline void print_build_log(cl_program program) {
  cl_device_id devices[64] = {NULL};
  size_t size = 0;
  clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL);
  clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char* log = zeros(size);
  clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, size, log, NULL);
  puts(log);
}

static inline cl_context context_of(cl_command_queue queue) {
  cl_context context = NULL;
  CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL));
  return context;
}

// One that the traced calls do not use, so that their order stays as it was.
static inline cl_command_queue side_queue(cl_context context) {
  static cl_context last_context;
  static cl_command_queue queue;
  if (context == last_context) return queue;
  cl_device_id devices[64];
  CHECK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
  last_context = context;
  return queue = CHECKED(clCreateCommandQueue(context, devices[0], 0, &status));
}

static inline cl_command_queue side_queue_for(cl_mem memory, size_t* size) {
  cl_context context = NULL;
  CHECK(clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof context, &context, NULL));
  CHECK(clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof *size, size, NULL));
  return side_queue(context);
}

static inline void zero(cl_mem buffer) {
  size_t size = 0;
  cl_command_queue queue = side_queue_for(buffer, &size);
  cl_event done;
  CHECK(clEnqueueFillBuffer(queue, buffer, "", 1, 0, size, 0, NULL, &done));
  clWaitForEvents(1, &done);
  clReleaseEvent(done);
}

static inline void zero_pixels(cl_mem image, size_t width, size_t height, size_t depth) {
  const size_t origin[3] = {0}, region[3] = {width, height, depth};
  size_t size = 0;
  cl_command_queue queue = side_queue_for(image, &size);
  CHECK(clEnqueueFillImage(queue, image, (cl_uint[4]){0}, origin, region, 0, NULL, NULL));
  clFinish(queue);
}

static inline void zero_shared(cl_context context, void* memory, size_t size) {
  CHECK(clEnqueueSVMMemFill(side_queue(context), memory, "", 1, size, 0, NULL, NULL));
  clFinish(side_queue(context));
}

static inline void* contents_of(cl_mem buffer, size_t* size) {
  cl_command_queue queue = side_queue_for(buffer, size);
  void* memory = zeros(*size);
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, *size, memory, 0, NULL, NULL));
  return memory;
}

static inline size_t inspect(const char* what, cl_mem buffer, enum Element type) {
  size_t size = 0;
  const void* memory = contents_of(buffer, &size);
  return show(what, memory, size, type);
}

enum { BAND = 65536, BAND_BYTE = 0xa5 };

// As clCreateBuffer, but in the middle of a larger buffer, where a stray write can be seen.
static inline cl_mem with_bands(cl_context context, cl_mem_flags flags, size_t size, void* host,
                                cl_int* error) {
  char* whole = memset(zeros(size + 2 * BAND), BAND_BYTE, size + 2 * BAND);
  host != NULL ? memcpy(whole + BAND, host, size) : memset(whole + BAND, 0, size);
  cl_mem outer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size + 2 * BAND, whole, error);
  if (outer == NULL) return NULL;
  flags &= CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY;
  const cl_buffer_region middle = {BAND, size};
  return clCreateSubBuffer(outer, flags, CL_BUFFER_CREATE_TYPE_REGION, &middle, error);
}

static inline size_t stray_bytes(const char* what, cl_mem buffer) {
  cl_mem outer = NULL;
  size_t size = 0, before = 0, after = 0;
  CHECK(clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof outer, &outer, NULL));
  const unsigned char* whole = contents_of(outer, &size);
  for (size_t at = 0; at < BAND; at++) {
    before += whole[at] != BAND_BYTE;
    after += whole[size - 1 - at] != BAND_BYTE;
  }
  printf("%s: %zu bytes changed before its start, and %zu past its end\n", what, before, after);
  return before + after;
}

static inline cl_int execution_status(cl_event event) {
  cl_int answer = CL_COMPLETE;
  CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof answer, &answer, NULL));
  return answer;
}
