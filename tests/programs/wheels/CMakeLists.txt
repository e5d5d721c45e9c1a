# The native part of a made-up Python package: built for CUDA 13, with code for sm_80 alone.

if(CUDAToolkit_NVCC_EXECUTABLE AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
  set(library ${CMAKE_BINARY_DIR}/programs/wheels/libops.so)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/programs/wheels)
  add_custom_command(
    OUTPUT ${library}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -shared -Xcompiler -fPIC -cudart shared
            -gencode arch=compute_80,code=sm_80 ${CMAKE_CURRENT_SOURCE_DIR}/ops.cu -o ${library}
    DEPENDS ops.cu
    VERBATIM)
  add_custom_target(wheel_ops ALL DEPENDS ${library})
endif()
