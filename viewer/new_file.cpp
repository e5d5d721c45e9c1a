#include "viewer/new_file.h"

#include <unistd.h>

#include <cstdio>

namespace gputrace::viewer {

std::error_code write_new_file(const std::filesystem::path& path, std::string_view bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wxe");
  const bool wrote =
      file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (file != nullptr && std::fclose(file) == 0 && wrote) return {};
  const std::error_code error(errno, std::generic_category());
  if (file != nullptr) unlink(path.c_str());
  return error;
}

}  // namespace gputrace::viewer
