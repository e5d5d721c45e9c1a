if(GPUTRACE_CODEGEN)
  add_executable(gputrace_codegen IMPORTED)
  set_target_properties(gputrace_codegen PROPERTIES IMPORTED_LOCATION ${GPUTRACE_CODEGEN})
else()
  add_executable(gputrace_codegen emit_names.cpp emit_tables.cpp emit_wrappers.cpp main.cpp plan.cpp type_map.cpp)
  target_link_libraries(gputrace_codegen PRIVATE gputrace_api fmt::fmt)
endif()

file(GLOB functions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/tables/*.api)
file(GLOB types CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/tables/*.types)
set(outputs catalog.cpp constants.h exports.S tables.cpp tables.h versions.map vocabulary.h wrappers.cpp)
list(TRANSFORM outputs PREPEND ${GPUTRACE_GENERATED}/)
add_custom_command(
  OUTPUT ${GPUTRACE_GENERATED}/stamp
  BYPRODUCTS ${outputs}
  COMMAND gputrace_codegen ${GPUTRACE_GENERATED} ${functions}
  COMMAND ${CMAKE_COMMAND} -E touch ${GPUTRACE_GENERATED}/stamp
  DEPENDS gputrace_codegen ${functions} ${types} ${PROJECT_SOURCE_DIR}/src/api/tables/vocabulary
  COMMENT "Generating wrappers from the API tables")
add_custom_target(gputrace_generate DEPENDS ${GPUTRACE_GENERATED}/stamp)

add_library(gputrace_catalog STATIC EXCLUDE_FROM_ALL ${GPUTRACE_GENERATED}/catalog.cpp ../api/meaning.cpp)
target_include_directories(gputrace_catalog PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(gputrace_catalog PUBLIC gputrace_api)
add_dependencies(gputrace_catalog gputrace_generate)
