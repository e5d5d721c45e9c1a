file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_model STATIC ${sources})
target_link_libraries(gputrace_model PUBLIC gputrace_read gputrace_symbols)
