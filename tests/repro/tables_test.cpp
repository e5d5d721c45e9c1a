// Writes a call of every function in the tables, and holds it against the vendor's header.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "read/call_stream.h"
#include "repro/reproducer.h"
#include "support/trace_builder.h"

namespace gputrace::repro {
namespace {

namespace fs = std::filesystem;
using testing::Field;

constexpr uint64_t kAddress = 0x7f0000001000;

Field sample_of(const api::Parameter& parameter, bool is_item = false) {
  if (parameter.type == "bytes") return testing::raw(1);
  if (parameter.is_array && !is_item) return testing::list({sample_of(parameter, true)});
  if (parameter.type == "str") return "text";
  const api::Type* type = api::built_in_catalog().type(parameter.type);
  if (type == nullptr) return is_address(parameter.type) ? kAddress : 1;
  if (type->kind != api::Type::Kind::kStruct)
    return type->enumerators.empty() ? 1 : type->enumerators.front().value;
  std::vector<Field> fields;
  for (const api::Parameter* field : type->recorded_fields()) fields.push_back(sample_of(*field));
  return testing::list(fields);
}

// Absent if the newest release lacks the function.
std::optional<Reproducer> reproducer_of(const api::Declaration& function, int release) {
  if (!function.annotations.releases().contains(release)) return std::nullopt;
  testing::Fields fields;
  for (const api::Parameter& parameter : function.parameters) {
    if (parameter.direction == api::Direction::kOut) {
      fields.emplace_back('&' + parameter.name, kAddress);
    } else {
      fields.emplace_back(parameter.name, sample_of(parameter));
    }
  }
  const read::Run run =
      testing::open_bytes({testing::TraceBuilder().call(function.symbol, fields, 1).bytes()});
  std::optional<Reproducer> made;
  symbols::Symbolizer symbols;
  read::for_each_call(run.processes, read::Order::kEntry, [&](const read::Call& call) {
    made = make_reproducer(aim_until(call), symbols);
  });
  return made;
}

// The tables know functions that are newer than the installed headers.
std::set<std::string, std::less<>> words_beside(const fs::path& header) {
  std::ostringstream text;
  for (const fs::path& path : fs::directory_iterator(header.parent_path())) {
    if (path.extension() == ".h" &&
        path.filename().string().starts_with(header.filename().string().substr(0, 2)))
      text << std::ifstream(path).rdbuf();
  }
  const std::string all = text.str();
  const std::vector<std::string_view> words = split(all, " \t\n(),;*");
  return {words.begin(), words.end()};
}

class Tables : public ::testing::TestWithParam<std::pair<std::string, std::string>> {};

TEST_P(Tables, EveryCallThatIsWrittenCompilesWithNoWarning) {
  const auto& [name, header] = GetParam();
  const fs::path cuda = "/usr/local/cuda/include";
  const fs::path installed = (fs::exists(cuda / header) ? cuda : "/usr/include") / header;
  if (!fs::exists(installed)) GTEST_SKIP() << header << " is not installed";
  const auto declared = words_beside(installed);
  const api::Library& library = *api::built_in_catalog().library(name);
  const int release = library.releases.empty()
                          ? 0
                          : std::ranges::max(library.releases, {}, &api::Release::number).number;
  std::map<std::string, std::string> programs;  // By the header that they need.
  size_t count = 0;
  for (const std::string_view line : library.function_lines) {
    const api::Declaration function = api::parse_declaration(line);
    if (!declared.contains(function.symbol.substr(0, function.symbol.find("_pt")))) continue;
    const std::optional<Reproducer> made = reproducer_of(function, release);
    if (!made || !made->missing.empty()) continue;
    const std::string& text = made->files[0].contents;
    programs[made->files[1].contents] +=
        fmt::format("int call_{}{}", ++count, text.substr(text.find("(int argc")));
  }
  EXPECT_GT(count, library.function_lines.size() / 4);
  const fs::path path =
      fs::path(::testing::TempDir()) / fmt::format("gputrace-{}-{}.c", name, getpid());
  for (const auto& [helpers, calls] : programs) {
    std::ofstream(path) << helpers << calls;
    const std::string command = fmt::format("cc -fsyntax-only -Wall -Wextra -Werror -isystem {} {}",
                                            cuda.string(), path.string());
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor): our own text
  }
  fs::remove(path);
}

INSTANTIATE_TEST_SUITE_P(
    Repro, Tables,
    ::testing::Values(std::pair("opencl", "CL/cl.h"), std::pair("cuda", "cuda.h"),
                      std::pair("cudart", "cuda_runtime_api.h"), std::pair("cublas", "cublas_v2.h"),
                      std::pair("cublaslt", "cublasLt.h"), std::pair("cudnn", "cudnn.h"),
                      std::pair("cufft", "cufft.h"), std::pair("nvrtc", "nvrtc.h")),
    [](const auto& test) { return test.param.first; });

}  // namespace
}  // namespace gputrace::repro
