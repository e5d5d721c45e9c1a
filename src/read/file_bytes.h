#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace gputrace::read {

// A file's contents, mapped, or bytes that are already in memory.
class FileBytes {
 public:
  // Throws InputError unless `path` is a regular file that can be read.
  explicit FileBytes(const std::filesystem::path& path);
  FileBytes(std::string name, std::string contents);
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  ~FileBytes();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string_view view() const { return view_; }

  // Counts bytes read, and gives mapped pages back now and then, so that a large trace is never all
  // in memory. Views stay valid.
  void note_progress(size_t size_bytes) const;

  void release_pages() const;
  // Maps the file again, for a process that is still writing it. Earlier views are then invalid.
  void catch_up();

 private:
  void map();

  std::string name_;
  std::string owned_;
  std::string_view view_;
  bool mapped_ = false;
  mutable size_t touched_bytes_ = 0;
};

// A read-only descriptor, or -1 with errno set. Opening a device or a pipe can block or act, and
// paths come from strangers' traces, so nothing else is ever opened.
int open_regular_file(const std::filesystem::path& path);

}  // namespace gputrace::read
