# The target gpu_bundle: a folder that holds all that tests/gpu/run needs but a driver and Python.

if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cupti OR CUDAToolkit_VERSION VERSION_LESS 13)
  add_custom_target(gpu_bundle COMMAND ${CMAKE_COMMAND} -E echo "The bundle needs the CUDA 13 toolkit, with nvcc and CUPTI."
                               COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()

function(compile_kernels object source)
  add_custom_command(
    OUTPUT ${object}.o
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -g -Xcompiler -fPIC ${ARGN}
            -I ${GPUTRACE_CUPTI_INCLUDE} -c ${CMAKE_CURRENT_SOURCE_DIR}/programs/${source} -o ${object}.o
    DEPENDS programs/${source} programs/launch_cost.h
    VERBATIM)
  add_custom_target(compile_${object} DEPENDS ${object}.o)
endfunction()

function(link_kernels name object)
  if(name STREQUAL custom_calls)
    add_library(${name} MODULE ${CMAKE_CURRENT_BINARY_DIR}/${object}.o)
  else()
    add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${object}.o)
    set(programs ${programs} $<TARGET_FILE:${name}> PARENT_SCOPE)
  endif()
  add_dependencies(${name} compile_${object})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX SKIP_BUILD_RPATH ON)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

compile_kernels(any_gpu faults.cu -arch=sm_75)
compile_kernels(with_lines faults.cu -arch=sm_75 -lineinfo)
# No x86-64 machine has this GPU, and without PTX no other can run the code.
compile_kernels(another_gpu faults.cu -gencode arch=compute_121,code=sm_121)
link_kernels(faults_shared any_gpu CUDA::cudart)
link_kernels(faults_static any_gpu CUDA::cudart_static)
link_kernels(faults_with_lines with_lines CUDA::cudart_static)
link_kernels(faults_shared_for_another_gpu another_gpu CUDA::cudart)
link_kernels(faults_static_for_another_gpu another_gpu CUDA::cudart_static)
foreach(name launch_cost cupti_probe custom_calls)
  compile_kernels(${name} ${name}.cu -arch=sm_75)
  link_kernels(${name} ${name} CUDA::cudart_static)
endforeach()
target_link_libraries(cupti_probe PRIVATE CUDA::cupti)

find_library(GPUTRACE_OPENCL_LOADER libOpenCL.so.1)
add_custom_target(
  gpu_bundle ALL
  COMMAND ${CMAKE_COMMAND} -DBUNDLE=${PROJECT_BINARY_DIR}/gpu-bundle -DVIEWER=$<TARGET_FILE:gputrace>
          "-DLIBRARIES=$<TARGET_FILE:gputrace_preload>;$<TARGET_FILE:custom_calls>" "-DPROGRAMS=${programs}"
          "-DCUDA_LIBRARIES=$<TARGET_FILE:CUDA::cudart>;$<TARGET_FILE:CUDA::cupti>"
          -DCUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR} -DOPENCL=${GPUTRACE_OPENCL_LOADER}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake
  DEPENDS gputrace gputrace_preload custom_calls ${programs}
  VERBATIM)
