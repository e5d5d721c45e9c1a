file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(gputrace ${sources})
target_include_directories(gputrace PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(gputrace PRIVATE GPUTRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(gputrace PRIVATE gputrace_doctor gputrace_share gputrace_repro gputrace_report gputrace_diagnose gputrace_families CLI11::CLI11 ${GPUTRACE_ELF_LIBRARY})
set_target_properties(gputrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# A release keeps its own libdw there.
set_target_properties(gputrace PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/gputrace")
install(TARGETS gputrace RUNTIME DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/schema DESTINATION share/gputrace)

# The viewer writes its own manual and completion, so a cross build needs an emulator for them.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(
    OUTPUT gputrace.1 gputrace.bash
    COMMAND gputrace manual > gputrace.1
    COMMAND gputrace completion > gputrace.bash
    DEPENDS gputrace)
  add_custom_target(gputrace_manual ALL DEPENDS gputrace.1 gputrace.bash)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gputrace.1 DESTINATION share/man/man1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gputrace.bash DESTINATION share/bash-completion/completions RENAME gputrace)
endif()
