file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_read STATIC ${sources})
target_link_libraries(gputrace_read PUBLIC gputrace_catalog gputrace_text)
