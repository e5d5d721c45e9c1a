# Programs whose work fails after its call has returned, or that use CUPTI themselves.

function(add_activity_program name source)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/activity)
  target_compile_options(${name} PRIVATE -g -O0)
  target_link_libraries(${name} PRIVATE ${ARGN} ${CMAKE_DL_LIBS} -Wl,--enable-new-dtags)
endfunction()

if(OpenCL_FOUND)
  add_activity_program(cl_late cl_late.cpp OpenCL::OpenCL)
  target_include_directories(cl_late PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(cl_late PRIVATE -UCL_TARGET_OPENCL_VERSION -DCL_TARGET_OPENCL_VERSION=120)
endif()

if(GPUTRACE_CUDNN_LIBRARY)
  add_activity_program(cudnn_text cudnn_text.cpp ${GPUTRACE_CUDNN_LIBRARY} CUDA::cudart)
endif()

if(NOT TARGET fake_cupti_code)
  return()
endif()

add_library(cupti_abi_check OBJECT abi_check.cpp)
target_include_directories(cupti_abi_check PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(cupti_abi_check SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${GPUTRACE_CUPTI_INCLUDE})

add_library(cuda_work OBJECT cuda_work.cpp)
target_compile_options(cuda_work PRIVATE -g -O0)
target_include_directories(cuda_work SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${GPUTRACE_CUPTI_INCLUDE})
add_activity_program(shared_work $<TARGET_OBJECTS:cuda_work> fake_cudart_13.0)
add_activity_program(static_work ../../fakes/runtime/release.cpp cuda_work fake_runtime)
target_compile_definitions(static_work PRIVATE FAKE_RELEASE=13000)
add_activity_program(work_with_static_cupti $<TARGET_OBJECTS:cuda_work> fake_cupti_code fake_cudart_13.0)
add_activity_program(driver_work driver_work.cpp fake_cuda_driver CUDA::toolkit)

# Libraries that a program loads in the middle of its run.
function(add_late_library name)
  add_library(late_${name} MODULE late_library.cpp)
  set_target_properties(late_${name} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/programs/activity)
  target_compile_options(late_${name} PRIVATE -O0)
  target_compile_definitions(late_${name} PRIVATE ${ARGN})
endfunction()
add_late_library(nccl)
add_late_library(framework)
add_late_library(profiler HAS_STATIC_CUPTI)
