# The recorder and its scenarios, built with ThreadSanitizer.

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_cxx_source_compiles("int main() {}" GPUTRACE_HAS_THREAD_SANITIZER)
if(NOT TARGET vendor_cl OR NOT GPUTRACE_HAS_THREAD_SANITIZER OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(output_dir ${CMAKE_BINARY_DIR}/programs/races)

gputrace_add_preload(gputrace_preload_tsan)
set_target_properties(gputrace_preload_tsan PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${output_dir})
target_compile_options(gputrace_preload_tsan PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=thread;-g1;-O1>")
# The sanitizer reaches these before it has started, so this copy does not stand in front of them.
file(CONFIGURE OUTPUT early.map CONTENT "EARLY { local: dlsym; dlvsym; __gmon_start__; sigaction; sigaltstack; sigprocmask; pthread_sigmask; prctl; };")
target_link_options(gputrace_preload_tsan PRIVATE -fsanitize=thread
                    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/early.map)

set(scenarios main control_flow endings files large long_runs pointers repeats signals stacks threads)
list(TRANSFORM scenarios REPLACE ".+" "../recording/\\0.cpp")
add_executable(races ${scenarios} contention.cpp)
set_target_properties(races PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${output_dir})
target_include_directories(races SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_compile_options(races PRIVATE -g1 -O0 -fsanitize=thread -UNDEBUG -UCL_TARGET_OPENCL_VERSION -DCL_TARGET_OPENCL_VERSION=110)
target_link_options(races PRIVATE -fsanitize=thread)
target_link_libraries(races PRIVATE vendor_cl ${CMAKE_DL_LIBS} rt)
