// Usage: gputrace_codegen OUTPUT_FOLDER TABLE.api...
#include <fmt/format.h>

#include <deque>
#include <filesystem>
#include <fstream>
#include <span>
#include <sstream>

#include "codegen/emit.h"

namespace {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  const std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

// An unchanged file keeps its time, so that nothing is compiled again for it.
void write_file(const fs::path& path, const std::string& text) {
  if (fs::exists(path) && read_file(path) == text) return;
  std::ofstream file(path);
  if (!(file << text).flush()) throw std::runtime_error("cannot write " + path.string());
}

std::string embedded_catalog(const std::string& additions) {
  return fmt::format(R"(#include "api/catalog.h"

const gputrace::api::Catalog& gputrace::api::built_in_catalog() {{
  static const Catalog catalog = [] {{
    Catalog tables;
{}    return tables;
  }}();
  return catalog;
}}
)",
                     additions);
}

void generate(const fs::path& output, std::span<char*> table_paths) {
  using namespace gputrace::codegen;
  std::deque<std::string> texts;
  gputrace::api::Catalog catalog;
  std::string additions;
  for (fs::path path : table_paths) {
    const std::string name = path.stem();
    const std::string& functions = texts.emplace_back(read_file(path));
    const std::string& types = texts.emplace_back(read_file(path.replace_extension(".types")));
    catalog.add_library(name, functions, types);
    additions +=
        fmt::format("    tables.add_library(\"{}\", R\"table({})table\", R\"table({})table\");\n",
                    name, functions, types);
  }

  TypeMap types(catalog);
  const Plan plan = make_plan(catalog, types);
  const Tables tables = emit_tables(catalog, plan, types);
  fs::create_directories(output);
  write_file(output / "tables.h", tables.header);
  write_file(output / "tables.cpp", tables.source);
  write_file(output / "wrappers.cpp", emit_wrappers(plan));
  write_file(output / "exports.S", emit_exports(plan));
  write_file(output / "versions.map", emit_version_script(plan));
  const std::string vocabulary = read_file(fs::path(table_paths[0]).replace_filename("vocabulary"));
  write_file(output / "vocabulary.h", emit_vocabulary(catalog, plan, vocabulary));
  write_file(output / "constants.h", emit_constants(catalog));
  write_file(output / "catalog.cpp", embedded_catalog(additions));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw std::runtime_error("usage: gputrace_codegen OUTPUT_FOLDER TABLE.api...");
    generate(argv[1], {argv + 2, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gputrace_codegen: %s\n", error.what());
    return 1;
  }
}
