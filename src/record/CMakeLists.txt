# Compiled as part of the preload: see gputrace_add_preload in preload/CMakeLists.txt.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_record INTERFACE)
target_sources(gputrace_record INTERFACE ${sources})
target_link_libraries(gputrace_record INTERFACE gputrace_format)
