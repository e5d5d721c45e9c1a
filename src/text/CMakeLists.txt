file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_text STATIC ${sources})
target_link_libraries(gputrace_text PUBLIC gputrace_format fmt::fmt)
