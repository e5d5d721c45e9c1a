option(GPUTRACE_NO_SKIPS "Fail a test that lacks an OpenCL driver or NVIDIA's libraries, instead of skipping it" OFF)

find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_subdirectory(fakes)
add_subdirectory(bench)
add_subdirectory(gpu)

# Each folder under programs/ builds what one group of end-to-end tests runs.
file(GLOB program_groups CONFIGURE_DEPENDS programs/*/CMakeLists.txt)
foreach(group ${program_groups})
  cmake_path(GET group PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

include(GoogleTest)
find_package(GTest REQUIRED)
# These folders mirror src/.
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(gputrace_tests ${unit_tests})
target_include_directories(gputrace_tests PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(gputrace_tests PRIVATE -O0)
target_precompile_headers(gputrace_tests PRIVATE ${GPUTRACE_USUAL_HEADERS} <gmock/gmock.h> <support/rule_case.h>)
target_link_libraries(gputrace_tests PRIVATE gputrace_share gputrace_repro gputrace_report gputrace_diagnose gputrace_families GTest::gmock GTest::gtest_main)
gtest_discover_tests(gputrace_tests DISCOVERY_MODE PRE_TEST)

add_subdirectory(fuzz)

# Each table against its vendor's header and library. 77 means that those are not installed.
foreach(library opencl cudart cuda cudnn cublas cublaslt cufft nccl nvrtc)
  add_test(NAME api.${library} COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/api/check.py ${library})
  list(APPEND api_tests api.${library})
endforeach()
foreach(library cupti c10)
  add_test(NAME api.${library} COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/api/check.py ${library} --meaning)
endforeach()
add_test(NAME api.meaning_checker COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/api/test_meaning.py)
add_test(NAME api.checker COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/api/test_check.py)
if(NOT GPUTRACE_NO_SKIPS)
  set_tests_properties(${api_tests} api.checker PROPERTIES SKIP_RETURN_CODE 77)
endif()
add_test(NAME lint.source_rules COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/lint/test_source_rules.py)

# e2e/output/test_diff.py is the test e2e.output.diff.
file(GLOB_RECURSE e2e_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/e2e e2e/test_*.py)
foreach(file ${e2e_tests})
  string(REGEX REPLACE "/test_(.*)\\.py$" ".\\1" test e2e/${file})
  string(REPLACE / . test ${test})
  add_test(NAME ${test} COMMAND Python3::Interpreter -B -m unittest -v ${file}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
  set_tests_properties(${test} PROPERTIES TIMEOUT 3600 ENVIRONMENT
    "GPUTRACE_BUILD=${PROJECT_BINARY_DIR};GPUTRACE_NO_SKIPS=$<$<BOOL:${GPUTRACE_NO_SKIPS}>:1>")
endforeach()

# The corpus compiles its own programs. This only tells clang-tidy how.
file(GLOB case_programs CONFIGURE_DEPENDS cases/*/*.cpp)
add_library(case_programs OBJECT EXCLUDE_FROM_ALL ${case_programs})
target_include_directories(case_programs PRIVATE cases/support)

# The score: the corpus, and refusals drawn from one seed.
if(CUDAToolkit_FOUND)
  set(cuda_option --cuda ${CUDAToolkit_BIN_DIR}/..)
endif()
add_test(NAME cases COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/cases/run.py
                            --build ${PROJECT_BINARY_DIR} --jobs 1 ${cuda_option})
add_test(NAME culprits COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/measure_culprits.py
                               --build ${PROJECT_BINARY_DIR} --seed 1 --runs 10 --floor 90)
set(measure_repro Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/measure_repro.py
                  --build ${PROJECT_BINARY_DIR} --drivers pocl3 --floor 95)
add_test(NAME repro.mistakes COMMAND ${measure_repro} --runs 3 mistakes injected)
add_test(NAME repro.cases COMMAND ${measure_repro} cases --only races/ waits/ host_memory/ first_nan guard_bands second_solve)
set_tests_properties(cases culprits repro.mistakes repro.cases PROPERTIES TIMEOUT 1800 ENVIRONMENT
  "GPUTRACE_NO_SKIPS=$<$<BOOL:${GPUTRACE_NO_SKIPS}>:1>")
if(NOT GPUTRACE_NO_SKIPS)
  set_tests_properties(cases culprits repro.mistakes repro.cases PROPERTIES SKIP_RETURN_CODE 77)
endif()

# Only the ARM that differs most from this machine; `tests/emulated/run aarch64` is the other.
add_test(NAME emulated.armhf COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/emulated/run armhf)
set_tests_properties(emulated.armhf PROPERTIES TIMEOUT 900 ENVIRONMENT GPUTRACE_BUILD=${PROJECT_BINARY_DIR})
if(NOT GPUTRACE_NO_SKIPS)
  set_tests_properties(emulated.armhf PROPERTIES SKIP_RETURN_CODE 77)
endif()

# Started late, a long test would leave the other processors idle at the end.
set_tests_properties(cases PROPERTIES COST 150)
set_tests_properties(e2e.sharing.share e2e.diagnosis.opencl_faults emulated.armhf culprits PROPERTIES COST 60)
