#include "share/zip_file.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zip.h>

#include <array>
#include <fstream>

#include "read/input_error.h"
#include "read/progress.h"
#include "share/characters.h"

namespace gputrace::share {
namespace {

template <class T, auto Free>
using Owned = std::unique_ptr<T, decltype([](T* object) { Free(object); })>;
using Archive = Owned<zip_t, zip_discard>;
using Source = Owned<zip_source_t, zip_source_free>;

constexpr uint64_t kMostExpandedBytes = uint64_t{1} << 30U;
// Calls have timings, which do not compress. The empty ends of a trace's chunks are not counted.
constexpr uint64_t kGreatestRatio = 100;
constexpr uint64_t kAlwaysAllowedBytes = uint64_t{32} << 20U;
constexpr size_t kPageBytes = 4096;
using format::kBlockBytes;
constexpr uint32_t kCompressionLevel = 6;
constexpr std::string_view kPadding = "padding";

// Null if `bytes` are not an archive, and then `problem` says why.
Archive open_archive(zip_source_t* source, int flags, int& problem) {
  zip_error_t error{};
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source, flags, &error));
  if (archive != nullptr) zip_source_keep(source);
  problem = zip_error_code_zip(&error);
  zip_error_fini(&error);
  return archive;
}

Source source_of(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  if (source == nullptr) throw std::bad_alloc();
  return source;
}

bool climbs_out(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return name.starts_with('/') || (is_letter(char_at(name, 0)) && char_at(name, 1) == ':') ||
         contains("/" + name + "/", "/../");
}

// macOS adds a hidden twin of every file.
bool is_trace(std::string_view name) {
  return name.ends_with(format::kFileExtension) && !base_name(name).starts_with("._");
}

// Up to its last page that is not all zeros.
size_t used_bytes(std::string_view block) {
  static constexpr std::array<char, kPageBytes> kZeros{};
  size_t size = block.size();
  while (size >= kPageBytes &&
         std::memcmp(&block[size - kPageBytes], kZeros.data(), kPageBytes) == 0)
    size -= kPageBytes;
  return size;
}

// What a block counts for, against the limit. Each thread of a trace may have a chunk of its own
// with a few calls at its start. The rest of that takes no memory; mere emptiness is counted.
size_t counted_bytes(std::string_view block, bool is_of_trace) {
  const size_t used = is_of_trace ? used_bytes(block) : 0;
  return used == 0 ? block.size() : used;
}

// Gives back the whole pages among `zeros`, which read as zeros again when they are next touched.
void release(std::span<char> zeros) {
  static const auto kSystemPageBytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = zeros.data();
  size_t size = zeros.size();
  if (std::align(kSystemPageBytes, kSystemPageBytes, start, size) != nullptr)
    madvise(start, size - size % kSystemPageBytes, MADV_DONTNEED);
}

class ZipReader {
 public:
  explicit ZipReader(const read::FileBytes& file) : file_(file), source_(source_of(file.view())) {
    int problem = 0;
    archive_ = open_archive(source_.get(), ZIP_RDONLY, problem);
    if (archive_ != nullptr && !file.view().empty()) return;
    if (!file.view().starts_with("PK"))
      refuse(
          "it is not a zip, in spite of its name. If a download gave a web page instead, fetch it "
          "again");
    refuse(problem == ZIP_ER_NOZIP
               ? "the zip is damaged or cut short, as a broken download would be. Fetch it again"
               : "the zip's list of files is damaged. Fetch it again");
  }

  read::Run read() {
    const std::vector<zip_stat_t> entries = checked_entries();
    read::Progress progress("unpacking", expanded_bytes_);
    std::vector<std::unique_ptr<read::Process>> files;
    for (const zip_stat_t& entry : entries) {
      std::string contents = expand(entry, progress);
      if (!is_trace(entry.name)) continue;
      files.push_back(std::make_unique<read::Process>(std::make_unique<read::FileBytes>(
          fmt::format("{}/{}", file_.name(), entry.name), std::move(contents))));
    }
    if (files.empty())
      refuse("the zip holds no .gputrace file. Ask for the one that gputrace share writes");
    return read::assemble_run(file_.name(), std::move(files));
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    throw read::InputError(fmt::format("cannot read {}: {}.", file_.name(), reason));
  }

  [[noreturn]] void refuse_hostile(const std::string& reason) const {
    refuse(reason + ". gputrace share writes no such zip, so do not unpack it");
  }

  [[nodiscard]] uint64_t limit() const {
    return std::clamp(kGreatestRatio * file_.view().size(), kAlwaysAllowedBytes,
                      kMostExpandedBytes);
  }

  [[noreturn]] void refuse_expansion() const {
    refuse_hostile(fmt::format("it expands to more than {}, the limit for a zip of {}",
                               rounded_bytes(limit()), rounded_bytes(file_.view().size())));
  }

  void take(std::string_view block, bool is_of_trace, std::string& contents) {
    counted_bytes_ += counted_bytes(block, is_of_trace);
    if (counted_bytes_ > limit()) refuse_expansion();
    if (!is_of_trace) return;
    contents += block;
    release(std::span(contents).last(block.size() - used_bytes(block)));
  }

  std::vector<zip_stat_t> checked_entries() {
    const auto count = static_cast<uint64_t>(zip_get_num_entries(archive_.get(), 0));
    if (count > kMostFilesInAZip)
      refuse_hostile(fmt::format("it holds {} files, and the limit is {}", grouped(count),
                                 grouped(kMostFilesInAZip)));
    std::vector<zip_stat_t> entries(count);
    for (uint64_t index = 0; index < count; ++index) {
      zip_stat_t& entry = entries[index];
      if (zip_stat_index(archive_.get(), index, 0, &entry) != 0 || entry.name == nullptr)
        refuse("the zip's list of files is damaged. Fetch it again");
      if (climbs_out(entry.name))
        refuse_hostile(
            fmt::format("its path {} climbs out of the folder that it would be unpacked in",
                        in_quotes(entry.name, 80)));
      if (entry.encryption_method != ZIP_EM_NONE)
        refuse("the zip is encrypted. Unpack it with its password, and give the trace's folder");
      // Each block counts for a page at least.
      if (entry.size > limit() * (kBlockBytes / kPageBytes) - expanded_bytes_) refuse_expansion();
      if (entry.size > kMostExpandedBytes - expanded_bytes_)
        refuse(fmt::format(
            "it expands to more than {}, the limit for any zip. If it is a trace from someone you "
            "trust, unpack it and give the folder",
            rounded_bytes(kMostExpandedBytes)));
      expanded_bytes_ += entry.size;
    }
    return entries;
  }

  // Every file is read to its end, where its checksum is compared, but only traces are kept. Its
  // stated size is not trusted.
  std::string expand(const zip_stat_t& entry, read::Progress& progress) {
    const Owned<zip_file_t, zip_fclose> stream(zip_fopen_index(archive_.get(), entry.index, 0));
    std::string contents;
    if (is_trace(entry.name)) contents.reserve(entry.size);
    uint64_t size = 0;
    zip_int64_t count = -1;
    while (stream != nullptr &&
           (count = zip_fread(stream.get(), block_.data(), block_.size())) > 0) {
      const std::string_view piece(block_.data(), static_cast<size_t>(count));
      if (size == 0 && is_trace(entry.name) && !piece.starts_with("GPUTRACE"))
        refuse(fmt::format("{} in it is not a gputrace trace. Fetch it again",
                           in_quotes(entry.name, 80)));
      size += piece.size();
      if (size > entry.size) break;
      take(piece, is_trace(entry.name), contents);
      progress.advance(piece.size());
    }
    if (count != 0 || size != entry.size)
      refuse(fmt::format(
          "{} in the zip is damaged: it does not match its size or checksum. Fetch it again",
          in_quotes(entry.name, 80)));
    return contents;
  }

  const read::FileBytes& file_;
  Source source_;
  Archive archive_;
  std::vector<char> block_ = std::vector<char>(kBlockBytes);
  uint64_t expanded_bytes_ = 0;  // As stated.
  uint64_t counted_bytes_ = 0;
};

std::string compress(std::span<const ZipEntry> entries) {
  const Source memory = source_of({});
  int problem = 0;
  Archive archive = open_archive(memory.get(), ZIP_TRUNCATE, problem);
  const auto check = [&](bool succeeded) {
    if (!succeeded)
      throw std::runtime_error(
          fmt::format("cannot make the zip: {}.",
                      archive == nullptr ? "out of memory" : zip_strerror(archive.get())));
  };
  check(archive != nullptr);
  for (const ZipEntry& entry : entries) {
    Source source = source_of(entry.contents);
    const auto index =
        zip_file_add(archive.get(), entry.name.c_str(), source.get(), ZIP_FL_ENC_UTF_8);
    check(index >= 0);
    std::ignore = source.release();
    const auto added = static_cast<zip_uint64_t>(index);
    check(zip_set_file_compression(archive.get(), added,
                                   entry.name == kPadding ? ZIP_CM_STORE : ZIP_CM_DEFLATE,
                                   kCompressionLevel) == 0 &&
          zip_file_set_external_attributes(archive.get(), added, 0, ZIP_OPSYS_UNIX,
                                           0100644U << 16U) == 0);
  }
  constexpr int kSteps = 100;
  read::Progress progress("compressing", kSteps);
  zip_register_progress_callback_with_state(
      archive.get(), 1.0 / kSteps,
      [](zip_t* /*unused*/, double /*unused*/, void* state) {
        static_cast<read::Progress*>(state)->advance();
      },
      nullptr, &progress);
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  zip_stat_t status{};
  check(zip_source_stat(memory.get(), &status) == 0 && zip_source_open(memory.get()) == 0);
  std::string bytes(status.size, '\0');
  check(zip_source_read(memory.get(), bytes.data(), bytes.size()) ==
        static_cast<zip_int64_t>(bytes.size()));
  return bytes;
}

}  // namespace

std::string make_zip(std::span<const ZipEntry> entries) {
  std::string zip = compress(entries);
  uint64_t counted = 0;
  for (const ZipEntry& entry : entries) {
    for (size_t at = 0; at < entry.contents.size(); at += kBlockBytes)
      counted += counted_bytes(entry.contents.substr(at, kBlockBytes), is_trace(entry.name));
  }
  if (counted <= std::max(kGreatestRatio * zip.size(), kAlwaysAllowedBytes)) return zip;
  // Kept data can compress so well that a reader would take the zip for a bomb.
  const std::string padding((counted - kGreatestRatio * zip.size()) / (kGreatestRatio - 1) + 1,
                            ' ');
  std::vector<ZipEntry> padded(entries.begin(), entries.end());
  padded.push_back({std::string(kPadding), padding});
  return compress(padded);
}

bool is_zip(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::array<char, 8> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  const std::string_view magic(start.data(), start.size());
  return magic.starts_with("PK") ||
         (lower_case(path.extension().string()) == ".zip" && magic != "GPUTRACE");
}

read::Run open_zip(const read::FileBytes& file) { return ZipReader(file).read(); }

}  // namespace gputrace::share
