# Parsing the same library headers is a third of the time that a viewer's file takes to compile.
set(GPUTRACE_USUAL_HEADERS <algorithm> <array> <deque> <filesystem> <fmt/format.h> <functional> <map>
                           <memory> <optional> <ranges> <set> <span> <unordered_map> <vector>)

target_precompile_headers(gputrace_read PRIVATE ${GPUTRACE_USUAL_HEADERS})
foreach(part symbols dump model installation doctor)
  target_precompile_headers(gputrace_${part} REUSE_FROM gputrace_read)
endforeach()
# Nearly every file from here up includes the whole model, which takes as long again.
target_precompile_headers(gputrace_diagnose PRIVATE ${GPUTRACE_USUAL_HEADERS} <diagnose/diagnosis.h>)
foreach(part families report repro share)
  target_precompile_headers(gputrace_${part} REUSE_FROM gputrace_diagnose)
endforeach()
target_precompile_headers(gputrace PRIVATE ${GPUTRACE_USUAL_HEADERS})
