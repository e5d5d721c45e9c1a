# An object library, since nothing refers to a family or its rules: they register themselves.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_families OBJECT ${sources})
target_link_libraries(gputrace_families PUBLIC gputrace_diagnose)
