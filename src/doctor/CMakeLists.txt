file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_doctor STATIC ${sources})
target_link_libraries(gputrace_doctor PUBLIC gputrace_installation PRIVATE ${GPUTRACE_ELF_LIBRARY} ${CMAKE_DL_LIBS})
