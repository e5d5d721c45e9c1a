# The page's template, style and scripts become constants. Scripts run in this order.
set(page_scripts trace.js lanes.js pairs.js timeline.js table.js main.js)
set(page_files page.html page.css ${page_scripts})
list(TRANSFORM page_files PREPEND html/)
add_custom_command(
  OUTPUT ${GPUTRACE_GENERATED}/page_assets.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${GPUTRACE_GENERATED}/page_assets.cpp "-DSCRIPTS=${page_scripts}" -P embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/html
  DEPENDS html/embed.cmake ${page_files}
  COMMENT "Embedding the page's files"
  VERBATIM)

# An object library, since a format registers itself and nothing refers to its file.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gputrace_report OBJECT ${sources} ${GPUTRACE_GENERATED}/page_assets.cpp)
target_link_libraries(gputrace_report PUBLIC gputrace_diagnose nlohmann_json::nlohmann_json)
target_include_directories(gputrace_report SYSTEM PRIVATE ${GPUTRACE_MUSTACHE_INCLUDE})
