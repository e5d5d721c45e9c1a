file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_share OBJECT ${sources})
target_link_libraries(gputrace_share PUBLIC gputrace_report gputrace_repro ${GPUTRACE_ZIP_LIBRARY})
