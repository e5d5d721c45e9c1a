#include "preload/python/packages.h"

#include "preload/python/frames.h"
#include "record/id_table.h"
#include "record/process/folder_listing.h"
#include "record/store/dictionary.h"
#include "record/store/python_frames.h"

namespace gputrace::preload::python {
namespace {

using namespace record;

constexpr size_t kMostPackages = 2048;

// All are used under with_modules.
constinit SeenKeys<8> listed_folders;
constinit uint32_t last_module = 0;
constinit FolderListing listing;
constinit Path folder;
constinit Text file_name;

// From the name of its metadata's folder: torch-2.11.0.dist-info, or six-1.16.0-py3.11.egg-info.
bool record_package(std::string_view entry) {
  if (!entry.ends_with(".dist-info") && !entry.ends_with(".egg-info")) return false;
  entry = first(entry, entry.rfind('.'));
  FixedText<128> title;
  title << take_until(entry, '-') << " ";
  title << take_until(entry, '-');
  return add_fact(
      "python_packages", [&](format::Encoder& values) { values.pair("package", title.view()); },
      Need::kBulky);
}

void list_folder_of(std::string_view path) {
  constexpr std::string_view kEnd = "-packages/";
  const size_t at = path.rfind(kEnd);
  if (at == std::string_view::npos) return;
  path = first(path, at + kEnd.size());
  if (!listed_folders.add(static_cast<uintptr_t>(hash_text(path) | 1U)) ||
      !add_fact("python_packages", [&](format::Encoder& values) { values.pair("folder", path); }))
    return;
  size_t count = 0;
  listing.for_each_file((folder.clear() << path).c_str(), [&](std::string_view entry) {
    if (count < kMostPackages && record_package(entry)) ++count;
  });
}

}  // namespace

void record_packages() {
  const Layout* layout = known_layout();
  if (layout == nullptr) return;
  with_modules([&](Modules modules) {
    for (const Module& module : modules) {
      if (module.id <= last_module) continue;
      last_module = module.id;
      list_folder_of(module.loader_name);
    }
    const Objects objects(*layout, Objects::Pages::kCheckOnce);
    size_t left = kMostPythonFrames;
    for (FrameCursor frame(objects); frame && left > 0 && objects.is_code(frame.code());
         frame.step(), --left)
      list_folder_of(objects.text(objects.at(frame.code() + layout->code_file), file_name));
  });
}

void forget_packages() {
  listed_folders.clear();
  last_module = 0;
}

}  // namespace gputrace::preload::python
