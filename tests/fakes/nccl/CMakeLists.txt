# fakes/nccl/, with the libraries under NVIDIA's names. They run on the stand-in driver.

find_path(GPUTRACE_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT TARGET fake_cuda_driver OR NOT GPUTRACE_NCCL_INCLUDE)
  return()
endif()

add_library(fake_nccl_static STATIC communicators.cpp errors.cpp groups.cpp kernels.cpp operations.cpp room.cpp)
set_target_properties(fake_nccl_static PROPERTIES OUTPUT_NAME nccl_static POSITION_INDEPENDENT_CODE ON
                      CXX_VISIBILITY_PRESET hidden ARCHIVE_OUTPUT_DIRECTORY ${output_dir}/nccl)
target_include_directories(fake_nccl_static SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${GPUTRACE_NCCL_INCLUDE})
target_link_libraries(fake_nccl_static PUBLIC fake_cuda_driver)

add_fake(fake_nccl ${output_dir}/nccl $<TARGET_OBJECTS:fake_nccl_static>)
set_target_properties(fake_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 LINKER_LANGUAGE CXX)
target_include_directories(fake_nccl SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${GPUTRACE_NCCL_INCLUDE})
target_link_libraries(fake_nccl PRIVATE fake_cuda_driver)

# To preload in front of the real one, for a framework that imports more functions than it calls.
add_fake(fake_nccl_front ${output_dir}/nccl $<TARGET_OBJECTS:fake_nccl_static>)
set_target_properties(fake_nccl_front PROPERTIES OUTPUT_NAME nccl_front LINKER_LANGUAGE CXX)
target_link_libraries(fake_nccl_front PRIVATE fake_cuda_driver)
