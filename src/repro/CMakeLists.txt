# The helpers that a reproducer may need become constants.
set(helpers common opencl cuda)
set(constants "#include \"repro/helpers.h\"\n")
foreach(name ${helpers})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS helpers/${name}.h)
  file(READ helpers/${name}.h text)
  string(APPEND constants "std::string_view gputrace::repro::${name}_helpers() { return R\"helpers(${text})helpers\"; }\n")
endforeach()
file(WRITE ${GPUTRACE_GENERATED}/repro_helpers.new "${constants}")
configure_file(${GPUTRACE_GENERATED}/repro_helpers.new ${GPUTRACE_GENERATED}/repro_helpers.cpp COPYONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_repro OBJECT ${sources} ${GPUTRACE_GENERATED}/repro_helpers.cpp)
target_link_libraries(gputrace_repro PUBLIC gputrace_diagnose)
