file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_installation STATIC ${sources})
target_link_libraries(gputrace_installation PUBLIC gputrace_model)
