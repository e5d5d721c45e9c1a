#pragma once

#include "doctor/loader.h"
#include "installation/library_copies.h"

namespace gputrace::doctor {

// Every copy of each GPU library: where the loader looks, for itself and for these files; and where
// toolkits, conda and wheels install them. Sorted by name.
model::LibraryCopies survey_copies(const Loader& loader, const std::vector<Dependencies>& files);

model::LibraryCopy copy_at(const std::string& path);
// The name by which programs ask for it.
std::string soname_of(const model::LibraryCopy& copy);

struct CudnnParts {
  model::LibraryCopies found;  // The front, and then its parts.
  std::vector<std::string> missing;
};
// The parts that `loaded[front]` would load; none before cuDNN 8.
CudnnParts cudnn_parts(const Loader& loader, const Dependencies& loaded, size_t front);

}  // namespace gputrace::doctor
