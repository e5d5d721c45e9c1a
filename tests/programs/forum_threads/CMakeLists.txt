# The examples behind docs/cases, linked to stand-ins for the old releases that their users had.
# Only matlab has a search path of its own, and each test lays out the installs that it needs.

if(NOT TARGET fake_cuda_driver OR NOT GPUTRACE_CUDNN_LIBRARY)
  return()
endif()

set(output_dir ${CMAKE_BINARY_DIR}/programs/forum_threads)
set(examples ${PROJECT_SOURCE_DIR}/examples)

function(play name)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${output_dir}
                        LIBRARY_OUTPUT_DIRECTORY ${output_dir} SKIP_BUILD_RPATH ON)
  target_include_directories(${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(${name} PRIVATE -g -O0 -UNDEBUG)
  target_link_libraries(${name} PRIVATE -Wl,--no-as-needed ${ARGN})
endfunction()

add_executable(darknet ${examples}/darknet_cublas.cpp)
play(darknet fake_cublas_10.2.2.89 fake_cudart_10.1)

add_executable(matlab ${examples}/bundled_cudnn.cpp)
play(matlab fake_cudnn_5.1.10 fake_cudart_8.0 -Wl,--disable-new-dtags)
set_target_properties(matlab PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")

add_executable(needs_10_1 ${examples}/bundled_cudnn.cpp)
play(needs_10_1 fake_cudnn_7.6.5 fake_cudart_10.1)

add_library(closed_sdk SHARED ${examples}/closed_sdk.cpp)
target_compile_definitions(closed_sdk PRIVATE SDK_CUDNN_VERSION=8201)
play(closed_sdk fake_cudnn_8.2.1 fake_cudart_10.2 -s)

add_executable(closed_sdk_user ${examples}/closed_sdk_user.cpp)
play(closed_sdk_user closed_sdk -Wl,--allow-shlib-undefined)
