# One program for each fault. Tests expect the report to name the line marked `// culprit`.

set(output_dir ${CMAKE_BINARY_DIR}/examples)

# Whatever the build type, these are debug builds: they need their assertions and their lines.
function(add_example name)
  add_executable(${name} ${name}.cpp)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${output_dir})
  target_compile_options(${name} PRIVATE -g -O0 -UNDEBUG)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

function(add_opencl_example name)
  add_example(${name} OpenCL::OpenCL ${ARGN})
  target_compile_options(${name} PRIVATE -UCL_TARGET_OPENCL_VERSION -DCL_TARGET_OPENCL_VERSION=120)
endfunction()

# nvcc is run directly, so that the project configures without CMake's CUDA language.
function(add_nvcc_example name)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -g -O0 -Xcompiler -fPIE
            -c ${source} -o ${object}
    DEPENDS ${source}
    VERBATIM)
  add_executable(${name} ${object})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX
                                           RUNTIME_OUTPUT_DIRECTORY ${output_dir})
  target_link_libraries(${name} PRIVATE CUDA::cudart)
endfunction()

# bundled_cudnn and closed_sdk go wrong only with old releases, so tests/programs/forum_threads builds them.
add_example(wanted_versions ${CMAKE_DL_LIBS})

if(OpenCL_FOUND)
  add_opencl_example(cl_healthy)
  add_opencl_example(cl_ignored_buffer)
  add_opencl_example(cl_own_crash)
  add_opencl_example(cl_work_group)
  if(GPUTRACE_CLBLAST_LIBRARY)
    add_opencl_example(clblast_kernel ${GPUTRACE_CLBLAST_LIBRARY})
    add_opencl_example(clblast_small_gpu ${GPUTRACE_CLBLAST_LIBRARY})
  endif()
endif()

if(TARGET CUDA::cudart)
  add_example(cuda_copy_overrun CUDA::cudart)
  add_example(cuda_fork CUDA::cudart)
  add_example(cuda_leak CUDA::cudart)
  add_example(cuda_malloc CUDA::cudart)
  add_example(cuda_stale_error CUDA::cudart)
  if(CUDAToolkit_NVCC_EXECUTABLE)
    add_nvcc_example(cuda_launch)
  endif()
  if(TARGET CUDA::cublas)
    add_example(cublas_row_major CUDA::cublas CUDA::cudart)
    add_example(cublas_starved CUDA::cublas CUDA::cudart)
    add_example(darknet_cublas CUDA::cublas CUDA::cudart)
  endif()
  if(GPUTRACE_CUDNN_LIBRARY)
    add_example(cudnn_bad_dimension ${GPUTRACE_CUDNN_LIBRARY} CUDA::cudart)
    add_example(cudnn_channels ${GPUTRACE_CUDNN_LIBRARY} CUDA::cudart)
    add_example(cudnn_create ${GPUTRACE_CUDNN_LIBRARY} CUDA::cudart)
  endif()
endif()
