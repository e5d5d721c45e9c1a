# What tests/bench/run measures: optimised, and with no frame pointers, as real programs are.
if(NOT OpenCL_FOUND)
  return()
endif()

find_package(Threads REQUIRED)
add_custom_target(bench_programs DEPENDS gputrace gputrace_preload made_up)

function(add_bench_program name)
  add_executable(bench_${name} ${name}.cpp)
  set_target_properties(bench_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/bench)
  target_include_directories(bench_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(bench_${name} PRIVATE -O2 -fomit-frame-pointer -fno-optimize-sibling-calls
                         -UCL_TARGET_OPENCL_VERSION -DCL_TARGET_OPENCL_VERSION=120)
  target_link_libraries(bench_${name} PRIVATE OpenCL::OpenCL Threads::Threads ${ARGN})
  add_dependencies(bench_programs bench_${name})
endfunction()

add_bench_program(calls)
add_bench_program(workers)
if(TARGET fake_cuda_driver)
  foreach(name launches streams)
    add_bench_program(${name} fake_cuda_driver)
    target_include_directories(bench_${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  endforeach()
endif()
if(GPUTRACE_CLBLAST_LIBRARY)
  add_bench_program(gemm ${GPUTRACE_CLBLAST_LIBRARY})
endif()

file(CONFIGURE OUTPUT empty.c CONTENT "int nothing;\n")
add_library(bench_empty MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(bench_empty PROPERTIES OUTPUT_NAME empty LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/bench)
add_dependencies(bench_programs bench_empty)
