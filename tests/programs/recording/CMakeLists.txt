# One program of many scenarios, for the tests of endings, harm, stacks and loss.
if(NOT OpenCL_FOUND)
  return()
endif()

include(CheckCXXSourceCompiles)
find_package(Threads REQUIRED)

# Optimised and without frame pointers, as real programs are. Further arguments go to the compiler and linker.
function(set_up_scenario_target target folder)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/${folder}
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/${folder})
  target_include_directories(${target} SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE -g -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -UNDEBUG
                         -U_FORTIFY_SOURCE -UCL_TARGET_OPENCL_VERSION -DCL_TARGET_OPENCL_VERSION=110 ${ARGN})
  target_link_options(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} rt)
  add_dependencies(recording_programs ${target})
endfunction()

function(add_scenario_program name library)
  add_executable(recording_${name} main.cpp control_flow.cpp endings.cpp files.cpp large.cpp long_runs.cpp pointers.cpp
                                   repeats.cpp signals.cpp stacks.cpp threads.cpp)
  set_up_scenario_target(recording_${name} recording ${ARGN})
  set_target_properties(recording_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(recording_${name} PRIVATE ${library})
endfunction()

function(add_scenario_plugin name source)
  add_library(recording_${name} MODULE ${source})
  set_up_scenario_target(recording_${name} recording ${ARGN})
  set_target_properties(recording_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(recording_${name} PRIVATE vendor_cl)
endfunction()

function(check_address_sanitizer result)
  set(CMAKE_REQUIRED_FLAGS -fsanitize=address)
  check_cxx_source_compiles("int main() {}" ${result})
endfunction()

add_custom_target(recording_programs)
add_scenario_program(on_vendor vendor_cl)
add_scenario_program(on_pocl OpenCL::OpenCL)
add_scenario_plugin(small_frame frame_plugin.cpp -DFRAME_BYTES=256)
add_scenario_plugin(large_frame frame_plugin.cpp -DFRAME_BYTES=1024)
add_scenario_plugin(guest guest_plugin.cpp)

check_address_sanitizer(GPUTRACE_HAS_ADDRESS_SANITIZER)
if(GPUTRACE_HAS_ADDRESS_SANITIZER)
  add_executable(recording_sanitized main.cpp pointers.cpp)
  set_up_scenario_target(recording_sanitized recording -fsanitize=address)
  set_target_properties(recording_sanitized PROPERTIES OUTPUT_NAME sanitized)
  target_link_libraries(recording_sanitized PRIVATE vendor_cl)
endif()

if(TARGET vendor_cl_32)
  add_scenario_program(on_vendor_32 vendor_cl_32 -m32)
  gputrace_add_preload(gputrace_preload_32 -m32)
  set_target_properties(gputrace_preload_32 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/recording/32)
  add_dependencies(recording_programs gputrace_preload_32)
endif()

if(TARGET CUDA::cudart AND TARGET CUDA::cublas)
  add_executable(recording_on_cuda on_cuda.cpp)
  set_up_scenario_target(recording_on_cuda recording)
  set_target_properties(recording_on_cuda PROPERTIES OUTPUT_NAME on_cuda)
  target_link_libraries(recording_on_cuda PRIVATE CUDA::cudart CUDA::cublas)
endif()
