#pragma once

#include <filesystem>
#include <span>

#include "read/run.h"

namespace gputrace::share {

inline constexpr uint64_t kMostFilesInAZip = 20'000;

struct ZipEntry {
  std::string name;
  std::string_view contents;
};

std::string make_zip(std::span<const ZipEntry> entries);

// Whether it is a file that starts like a zip, or is named like one.
bool is_zip(const std::filesystem::path& path);
// Reads the traces in a zip into memory; nothing is unpacked to disk. Throws read::InputError.
read::Run open_zip(const read::FileBytes& file);

}  // namespace gputrace::share
