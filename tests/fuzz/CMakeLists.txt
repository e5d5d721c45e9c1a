# libFuzzer needs clang, whatever builds the rest. Sanitized code is slow to compile, so the usual
# fuzzers have only the readers built that way, and link the viewer's own objects for the rest.
# Those of the target `deep_fuzzers` have all of it.
add_library(fuzz_targets OBJECT core_dump_fuzzer.cpp gpu_code_fuzzer.cpp packed_trace.cpp trace_fuzzer.cpp trace_mutator.cpp
                                zip_fuzzer.cpp)
target_link_libraries(fuzz_targets PRIVATE gputrace_share)
target_compile_options(fuzz_targets PRIVATE -O0)

add_test(NAME fuzz COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
if(NOT GPUTRACE_NO_SKIPS)
  set_tests_properties(fuzz PROPERTIES SKIP_RETURN_CODE 77)
endif()

find_program(GPUTRACE_FUZZ_COMPILER NAMES clang++-22)
if(GPUTRACE_FUZZ_COMPILER)
  execute_process(COMMAND ${GPUTRACE_FUZZ_COMPILER} -print-file-name=libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(NOT IS_ABSOLUTE "${runtime}")
  message(STATUS "No clang 22 with libFuzzer: skipping the fuzzers")
  return()
endif()

# A trace is one buffer, so only the library's assertions see a view of it being overrun.
set(compile ${GPUTRACE_FUZZ_COMPILER} -std=c++20 -O0 -gline-tables-only -w -fsanitize=fuzzer-no-link,address,undefined
    -fno-sanitize=vptr -fno-sanitize-recover=all -fsanitize-coverage-allowlist=${CMAKE_CURRENT_SOURCE_DIR}/covered.txt
    -D_GLIBCXX_ASSERTIONS -DFMT_SHARED -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_BINARY_DIR} -idirafter ${GPUTRACE_MUSTACHE_INCLUDE})
add_custom_command(
  OUTPUT libraries.pch
  COMMAND ${compile} -fpch-instantiate-templates -Xclang -fno-pch-timestamp -MD -MF libraries.d
          -x c++-header ${CMAKE_CURRENT_SOURCE_DIR}/libraries.h -o libraries.pch
  DEPENDS libraries.h
  DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/libraries.d
  VERBATIM)

set(source_folder ${PROJECT_SOURCE_DIR}/src)
foreach(part api text read symbols dump model installation diagnose families report repro share)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${source_folder} ${source_folder}/${part}/*.cpp)
  foreach(source ${sources})
    string(REPLACE / . name ${source})
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${compile} -include-pch libraries.pch -MMD -MF ${object}.d -c ${source_folder}/${source} -o ${object}
      DEPENDS ${source_folder}/${source} libraries.pch gputrace_generate
      DEPFILE ${object}.d
      COMMENT "Building ${source} for fuzzing"
      VERBATIM)
    list(APPEND everything ${object})
  endforeach()
endforeach()
set(reader_names "/(read\\..*|api\\.declaration|dump\\.(core_file|cubin|fault)|symbols\\.(gpu_code|names)|model\\.(decode|activity)|share\\.zip_file)\\.cpp")
set(readers ${everything})
list(FILTER readers INCLUDE REGEX ${reader_names})

# One of the archives' members is linked only if no sanitized object stands in for it.
set(archives gputrace_installation gputrace_model gputrace_dump gputrace_symbols gputrace_read gputrace_text gputrace_catalog gputrace_api fmt::fmt)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")

# `own` matches the target's own files; the remaining arguments are objects.
function(add_fuzzer path own)
  set(output ${PROJECT_BINARY_DIR}/fuzz/${path})
  set(inputs ${ARGN} $<FILTER:$<TARGET_OBJECTS:fuzz_targets>,INCLUDE,${own}> ${archives})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${GPUTRACE_FUZZ_COMPILER} -fsanitize=fuzzer,address,undefined -o ${output} "${inputs}"
            ${GPUTRACE_DW_LIBRARY} ${GPUTRACE_ELF_LIBRARY} ${GPUTRACE_IBERTY_LIBRARY} ${GPUTRACE_ZIP_LIBRARY}
    DEPENDS ${inputs}
    COMMAND_EXPAND_LISTS VERBATIM)
  set(fuzzers ${fuzzers} ${output} PARENT_SCOPE)
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
set(trace_files "trace[a-z_]*\\.cpp")
add_fuzzer(core_dump core_dump_fuzzer ${readers})
add_fuzzer(gpu_code gpu_code_fuzzer ${readers})
add_fuzzer(zip zip_fuzzer ${readers})
add_fuzzer(trace ${trace_files} ${readers} $<FILTER:$<TARGET_OBJECTS:gputrace_diagnose>,EXCLUDE,cmake_pch> $<TARGET_OBJECTS:gputrace_report>
           $<FILTER:$<TARGET_OBJECTS:gputrace_repro>,EXCLUDE,cmake_pch> $<TARGET_OBJECTS:gputrace_families> $<FILTER:$<TARGET_OBJECTS:gputrace_share>,EXCLUDE,zip_file>)
add_custom_target(fuzzers ALL DEPENDS ${fuzzers})
add_dependencies(fuzzers fuzz_targets gputrace_share gputrace_repro gputrace_report gputrace_diagnose gputrace_families)

add_fuzzer(deep_trace ${trace_files} ${everything} $<FILTER:$<TARGET_OBJECTS:gputrace_report>,INCLUDE,page_assets>
           $<FILTER:$<TARGET_OBJECTS:gputrace_repro>,INCLUDE,repro_helpers>)
add_custom_target(deep_fuzzers DEPENDS ${fuzzers})
add_dependencies(deep_fuzzers fuzzers)
