# A job of several ranks, with its launcher. It runs on the stand-in NCCL, runtime and driver.

if(NOT TARGET fake_nccl)
  return()
endif()

add_library(job_code OBJECT launcher.cpp main.cpp options.cpp plan.cpp rank.cpp watchdog.cpp)
target_include_directories(job_code SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${GPUTRACE_NCCL_INCLUDE})
target_compile_options(job_code PRIVATE -g -O0)

function(add_job name nccl)
  add_executable(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/jobs)
  target_link_libraries(${name} PRIVATE job_code ${nccl} fake_cudart_13.0 fake_cuda_driver)
endfunction()

add_job(job fake_nccl)
add_job(job_static fake_nccl_static)
