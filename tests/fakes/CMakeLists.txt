# Stand-ins for the drivers that a machine with no GPU lacks. Each says at its top what it follows.

include(CheckCXXSourceCompiles)

set(output_dir ${CMAKE_BINARY_DIR}/fakes)

function(add_fake name folder)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}
                                           CXX_VISIBILITY_PRESET default)
  # As in a real driver, a function's own address is never that of a preloaded wrapper.
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic LINKER:--no-undefined)
endfunction()

# NVIDIA's libraries export their functions under one symbol version, named as the soname is.
function(export_under name version)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${version} { global: ${ARGN}; local: *; };")
  target_link_options(${name} PRIVATE LINKER:--version-script=${script})
endfunction()

# Python binds every import of a module as it loads, so a stand-in for a wheel's library needs all
# the functions of the real one. Those that it does not define return `status`.
function(refuse_other_functions name real prefix status)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${real} OUTPUT_VARIABLE exports
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T ${prefix}[A-Za-z0-9_]*" functions "${exports}")
  list(TRANSFORM functions REPLACE " T (.*)" "REFUSE(\\1)")
  list(JOIN functions "\n" refusals)
  set(definition "extern \"C\" [[gnu::weak]] int name() { return ${status}; }")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}_refusals.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#define REFUSE(name) ${definition}\n${refusals}\n")
  target_sources(${name} PRIVATE ${source})
endfunction()

# These take OpenCL's headers, but must not link the loader.
function(add_opencl_fake name folder version)
  add_fake(${name} ${folder} ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
  target_compile_options(${name} PRIVATE -UCL_TARGET_OPENCL_VERSION
                                         -DCL_TARGET_OPENCL_VERSION=${version})
endfunction()

function(add_vendor_cl name folder)
  add_opencl_fake(${name} ${folder} 110
                  vendor_cl/buffers.cpp vendor_cl/devices.cpp vendor_cl/kernels.cpp)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME vendor_cl VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--as-needed ${ARGN})
endfunction()

function(check_32_bit_build result)
  set(CMAKE_REQUIRED_FLAGS -m32)
  set(CMAKE_REQUIRED_INCLUDES ${OpenCL_INCLUDE_DIRS})
  check_cxx_source_compiles("#include <CL/cl.h>
                             #include <stdlib.h>
                             int main() { static_assert(sizeof(void*) == 4); }" ${result})
endfunction()

if(OpenCL_FOUND)
  if(EXISTS ${OpenCL_INCLUDE_DIR}/CL/cl_layer.h)
    add_opencl_fake(failing_layer ${output_dir} 300 failing_layer/layer.cpp)
    target_link_libraries(failing_layer PRIVATE ${CMAKE_DL_LIBS})
    add_opencl_fake(odd_layer ${output_dir} 300 odd_layer/layer.cpp)
  endif()
  add_opencl_fake(wait_dropper ${output_dir} 300 wait_dropper/shim.cpp)
  target_link_libraries(wait_dropper PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(wait_dropper PRIVATE -O0)
  add_vendor_cl(vendor_cl ${output_dir})
  check_32_bit_build(GPUTRACE_CAN_BUILD_32_BIT)
  if(GPUTRACE_CAN_BUILD_32_BIT)
    add_vendor_cl(vendor_cl_32 ${output_dir}/32 -m32)
  endif()
endif()

# It defines functions that older headers do not declare.
if(CUDAToolkit_FOUND AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
  add_fake(fake_cuda_driver ${output_dir}/driver
           driver/backlog.cpp driver/capture.cpp driver/contexts.cpp driver/copies.cpp
           driver/core_dump.cpp driver/devices.cpp
           driver/driver.cpp driver/errors.cpp driver/graphs.cpp driver/images.cpp
           driver/kernels.cpp driver/memory.cpp driver/observer.cpp driver/proc_address.cpp
           driver/streams.cpp driver/virtual_memory.cpp)
  set_target_properties(fake_cuda_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                    CXX_VISIBILITY_PRESET hidden)
  target_include_directories(fake_cuda_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  file(STRINGS ${CUDAToolkit_TARGET_DIR}/include/cuda.h statuses REGEX "^ *CUDA_ERROR_[A-Z0-9_]+ *=")
  list(TRANSFORM statuses REPLACE "^ *([A-Z0-9_]+).*" "{NAMED(\\1), \"see cuda.h\"},")
  list(JOIN statuses "\n" statuses)
  file(CONFIGURE OUTPUT driver_statuses.inc CONTENT "${statuses}\n")
  target_include_directories(fake_cuda_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  add_fake(fake_nvml ${output_dir}/driver nvml/library.cpp)
  set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)
endif()

find_path(GPUTRACE_CUPTI_INCLUDE cupti.h
          HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include)
if(TARGET fake_cuda_driver AND GPUTRACE_CUPTI_INCLUDE)
  add_library(fake_cupti_code OBJECT cupti/library.cpp)
  set_target_properties(fake_cupti_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(fake_cupti_code SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${GPUTRACE_CUPTI_INCLUDE})
  target_link_libraries(fake_cupti_code PUBLIC fake_cuda_driver)
  # Two releases, since a program may bring a copy of its own.
  foreach(major 12 13)
    add_fake(fake_cupti_${major} ${output_dir}/cupti/${major})
    target_link_libraries(fake_cupti_${major} PRIVATE fake_cupti_code)
    set_target_properties(fake_cupti_${major} PROPERTIES OUTPUT_NAME cupti SOVERSION ${major})
    export_under(fake_cupti_${major} libcupti.so.${major} cupti*)
  endforeach()
  if(CUDA_cupti_LIBRARY)
    refuse_other_functions(fake_cupti_13 ${CUDA_cupti_LIBRARY} cupti 27) # CUPTI_ERROR_NOT_SUPPORTED
  endif()
endif()

# fakes/release/SONAME, and the target fake_SONAME. As in a Python wheel, a renamed copy keeps the
# symbol version of the original.
add_library(fake_release OBJECT release/library.cpp)
set_target_properties(fake_release PROPERTIES POSITION_INDEPENDENT_CODE ON)
function(add_fake_release soname version symbols)
  add_fake(fake_${soname} ${output_dir}/release $<TARGET_OBJECTS:fake_release>)
  set_target_properties(fake_${soname} PROPERTIES OUTPUT_NAME ${soname} PREFIX "" SUFFIX "" LINKER_LANGUAGE C)
  export_under(fake_${soname} ${version} ${symbols})
  set_property(GLOBAL APPEND PROPERTY GPUTRACE_FAKE_RELEASES ${soname})
endfunction()

foreach(release 8.0 9.0 9.1 9.2 10.0 10.1 10.2 11.0 12 13 99)
  add_fake_release(libcudart.so.${release} libcudart.so.${release} cuda*)
endforeach()
add_fake_release(libcudart-wheel.so.12 libcudart.so.12 cuda*)
foreach(release 5 6 7 8 9 99)
  add_fake_release(libcudnn.so.${release} libcudnn.so.${release} cudnn*)
endforeach()
foreach(release 8.0 9.0 9.1 9.2 10.0 10 11 12 13 99)
  add_fake_release(libcublas.so.${release} libcublas.so.${release} cublas*)
endforeach()

if(TARGET fake_cuda_driver AND TARGET CUDA::cublas)
  add_fake(fake_blas ${output_dir}/blas blas/library.cpp)
  set_target_properties(fake_blas PROPERTIES OUTPUT_NAME cublas SOVERSION 13)
  target_include_directories(fake_blas SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(fake_blas PRIVATE fake_cuda_driver)
  export_under(fake_blas libcublas.so.13 cublas*)
  refuse_other_functions(fake_blas ${CUDA_cublas_LIBRARY} cublas 15) # CUBLAS_STATUS_NOT_SUPPORTED
endif()

add_fake(fake_dnn ${output_dir}/dnn dnn/library.cpp)
set_target_properties(fake_dnn PROPERTIES OUTPUT_NAME cudnn SOVERSION 9)
export_under(fake_dnn libcudnn.so.9 cudnn*)

# fakes/runtime/RELEASE/, as that toolkit's lib folder has it, and the target fake_cudart_RELEASE.
# It runs on the stand-in driver: put both folders in LD_LIBRARY_PATH.
add_library(fake_runtime OBJECT runtime/errors.cpp runtime/graphs.cpp runtime/kernels.cpp
                                runtime/memory.cpp runtime/runtime.cpp runtime/streams.cpp)
set_target_properties(fake_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON
                                              CXX_VISIBILITY_PRESET hidden)
function(add_fake_runtime file_version soversion)
  string(REGEX MATCH "^([0-9]+)\\.([0-9]+)" release ${file_version})
  math(EXPR level "${CMAKE_MATCH_1} * 1000 + ${CMAKE_MATCH_2} * 10")
  set(name fake_cudart_${release})
  add_fake(${name} ${output_dir}/runtime/${release} runtime/release.cpp
           $<TARGET_OBJECTS:fake_runtime>)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME cudart VERSION ${file_version}
                                           SOVERSION ${soversion})
  target_compile_definitions(${name} PRIVATE FAKE_RELEASE=${level})
  export_under(${name} libcudart.so.${soversion} cuda* __cuda*)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endfunction()

add_fake_runtime(8.0.61 8.0)
add_fake_runtime(10.1.243 10.1)
add_fake_runtime(10.2.89 10.2)
add_fake_runtime(11.0.221 11.0)
add_fake_runtime(12.4.127 12)
add_fake_runtime(13.0.96 13)
if(TARGET fake_cuda_driver)
  refuse_other_functions(fake_cudart_13.0 ${CUDA_cudart_LIBRARY} _*cuda 801) # cudaErrorNotSupported
endif()

# What nvcc links by default.
add_library(fake_cudart_static STATIC runtime/release.cpp $<TARGET_OBJECTS:fake_runtime>)
set_target_properties(fake_cudart_static PROPERTIES OUTPUT_NAME cudart_static POSITION_INDEPENDENT_CODE ON
                      ARCHIVE_OUTPUT_DIRECTORY ${output_dir}/runtime/13.0)
target_compile_definitions(fake_cudart_static PRIVATE FAKE_RELEASE=13000)

add_subdirectory(nccl)
add_subdirectory(old_libraries)
