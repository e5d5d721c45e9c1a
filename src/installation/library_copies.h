#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "read/process.h"

// GPU libraries as files, whether they were loaded or only lie on the disk.
namespace gputrace::model {

struct LibraryCopy {
  std::string path;                // With links resolved.
  std::string stem;                // "libcudnn_ops"
  std::string version;             // As full as is known; may be empty.
  std::vector<std::string> links;  // The paths that lead to it.

  [[nodiscard]] std::string_view folder() const;
  [[nodiscard]] std::string_view file_name() const;
  // The path that ends in this name; empty if none does.
  [[nodiscard]] std::string_view link_named(std::string_view name) const;
  // "cuBLAS 10.2.2.89"
  [[nodiscard]] std::string title() const;
  // "cuBLAS 10.2.2.89 (/usr/lib/libcublas.so.10.2.2.89)"
  [[nodiscard]] std::string describe() const;
};

using LibraryCopies = std::vector<LibraryCopy>;

// Adds a copy, or one more link to a known one.
void add_copy(LibraryCopies& copies, std::string_view path, std::string_view real_path);

LibraryCopies loaded_copies(const read::Process& process);
// Those that the recorder found. It looks only for libraries that were asked for or that failed.
LibraryCopies installed_copies(const read::Process& process);

// What a program means by a file's name: "CUDA 10.1" for libcudart.so.10.1, "cuDNN 7" for
// libcudnn.so.7. Empty if the name says it all.
std::string meaning_of(std::string_view name);

// Files that must come from one install, and do not.
struct Mix {
  enum class Kind { kCudnnParts, kCublasParts, kToolkits };

  Kind kind;
  bool versions_differ;  // Otherwise only their folders do.
  std::string text;      // A clause that names each side.
};
std::vector<Mix> mixes_among(std::span<const LibraryCopy> copies);

}  // namespace gputrace::model
