# Gathers the bundle. CMakeLists.txt beside this file gives the variables.

function(copy_as file destination)
  file(REAL_PATH ${file} real)
  configure_file(${real} ${BUNDLE}/${destination} COPYONLY)
endfunction()

file(REMOVE_RECURSE ${BUNDLE})
file(GLOB suite ${CMAKE_CURRENT_LIST_DIR}/*.py ${CMAKE_CURRENT_LIST_DIR}/programs)
file(COPY ${suite} ${CMAKE_CURRENT_LIST_DIR}/run DESTINATION ${BUNDLE})
file(COPY ${VIEWER} ${PROGRAMS} DESTINATION ${BUNDLE}/bin)
file(COPY ${LIBRARIES} DESTINATION ${BUNDLE}/lib)
if(OPENCL)
  copy_as(${OPENCL} opencl/libOpenCL.so.1)
endif()

foreach(library ${CUDA_LIBRARIES})
  cmake_path(GET library STEM name)
  copy_as(${library} cuda/${name}.so.${CUDA_MAJOR})
endforeach()

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${VIEWER} RESOLVED_DEPENDENCIES_VAR needed
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
foreach(library ${needed})
  cmake_path(GET library FILENAME name)
  copy_as(${library} viewer/${name})
endforeach()
