file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_symbols STATIC ${sources})
target_link_libraries(gputrace_symbols PUBLIC gputrace_read
                      PRIVATE ${GPUTRACE_DW_LIBRARY} ${GPUTRACE_ELF_LIBRARY} ${GPUTRACE_IBERTY_LIBRARY})
