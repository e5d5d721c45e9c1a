static inline void start(int argc, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (argc > 2 || (argc > 1 && argv[1][0] == '-')) {
    printf("usage: %s [DEVICE]\nDEVICE is a value for CUDA_VISIBLE_DEVICES.\n", argv[0]);
    exit(strcmp(argv[1], "--help") == 0 ? 0 : 2);
  }
  if (argc > 1) setenv("CUDA_VISIBLE_DEVICES", argv[1], 1);
}

// For a function that today's header lacks, or hides behind a newer one.
static inline void* look_up(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  void* function = handle != NULL ? dlsym(handle, name) : NULL;
  if (function == NULL) printf("Nothing was tested: %s\n", dlerror());
  if (function == NULL) verdict(0);
  return function;
}

static inline void print_compile_log(nvrtcProgram program) {
  size_t size = 0;
  nvrtcGetProgramLogSize(program, &size);
  char* log = zeros(size);
  nvrtcGetProgramLog(program, log);
  puts(log);
}
