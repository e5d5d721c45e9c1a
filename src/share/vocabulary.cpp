#include "share/vocabulary.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "api/catalog.h"
#include "format/environment_names.h"
#include "share/characters.h"

namespace gputrace::share {
namespace {

using Words = std::unordered_set<std::string_view>;

constexpr std::string_view kSystemWords =
    // Placeholders.
    "arg dir domain file function hidden host id library name secret source text user "
    // Folders.
    "bin compat conda dev dist drivers egg envs etc exe extras home include lib libexec local opt "
    "packages proc python root sbin self share site src stubs targets tmp usr var vendors venv wsl "
    "aarch arm gnu gnueabihf i linux sbsa tegra x nptl csu sysdeps unix sysv stdlib bits crt "
    // Files.
    "c cl cpp cpython cu h hpp icd py pyx so ld vdso libc libm libdl libffi libgcc libpthread "
    "libpython libstdc libgputrace s ctypes cffi backend pytest unittest case doctest "
    "cuda cudnn cublas cupti cufft nvrtc nvidia nvidiactl uvm tools modeset caps dri renderd dxg "
    "kfd opencl pocl mesa libcuda libcudart libcudnn libcublas libcublaslt libcufft libcupti "
    "libnvrtc libopencl libpocl torch cupy jax numba pyopencl pycuda tensorflow triton "
    "libcurand libcusolver libcusparse libcusparselt libcutensor libcutensormg libnccl "
    "libnvjitlink "
    "libnvinfer libtorch builtins alt heuristic graph engines runtime compiled precompiled cnn adv "
    "ops numpy libs init dynload "
    // What starts a program or a thread.
    "main start call impl thread clone module lambda string stdin abort raise exit assert fail "
    "gi base pthread kill implementation internal run handlers cxa throw terminate "
    // The recorder's own.
    "shared recording not found unusable refused other tool static copy program client docker "
    "podman apptainer full embedded profile sm compute";

constexpr std::string_view kFunctionPrefixes =
    "_PyEval_EvalFrameDefault _Py Py __pyx_ __Pyx_ libcudart_static_ __cudart cudart:: "
    "__cudaLaunchKernel "
    "__device_stub_ testing::Test::Run Catch:: doctest:: boost::unit_test::";

// Every library that is loaded by an import has these on its stack.
constexpr std::array<std::string_view, 8> kImportNames = {"<frozen importlib._bootstrap>",
                                                          "<frozen importlib._bootstrap_external>",
                                                          "_call_with_frames_removed",
                                                          "_find_and_load",
                                                          "_find_and_load_unlocked",
                                                          "_handle_fromlist",
                                                          "_load_unlocked",
                                                          "exec_module"};

Words api_words() {
  using Kind = api::Type::Kind;
  const api::Catalog& catalog = api::built_in_catalog();
  Words words;
  for (const api::Library& library : catalog.libraries()) {
    for (const std::string_view line : library.function_lines)
      words.insert(line.substr(0, line.find('(')));
    if (const api::Annotation* known_as = library.annotations.find("known_as"))
      words.insert(known_as->arguments.begin(), known_as->arguments.end());
  }
  for (const Kind kind : {Kind::kStatus, Kind::kEnum, Kind::kFlags}) {
    for (const api::Type* type : catalog.types_of_kind(kind)) {
      for (const api::Enumerator& enumerator : type->enumerators) {
        const std::string_view name = enumerator.name;
        words.insert(name);
        if (kind == Kind::kStatus) words.insert(name.substr(name.find('_') + 1));
      }
    }
  }
  return words;
}

Words words_in(std::string_view list) {
  const std::vector<std::string_view> words = split(list);
  return {words.begin(), words.end()};
}

bool is_made_of_system_words(std::string_view name) {
  // Enough for a version, and too little for an address or a serial number.
  constexpr size_t kMostNumbers = 3;
  constexpr size_t kMostDigits = 8;
  constexpr size_t kMostDigitsAlone = 4;
  static const Words kWords = words_in(kSystemWords);
  size_t words = 0;
  size_t numbers = 0;
  size_t digits = 0;
  for (size_t begin = 0, end = 0; begin < name.size(); begin = std::max(end, begin + 1)) {
    if (is_digit(name[begin])) {
      end = end_of_run(name, begin, is_digit);
      digits += end - begin;
      ++numbers;
    } else if (is_letter(name[begin])) {
      end = end_of_run(name, begin, is_letter);
      if (!kWords.contains(lower_case(name.substr(begin, end - begin)))) return false;
      ++words;
    } else if (!contains(std::string_view("._-+<>"), name[begin])) {
      return false;
    }
  }
  return numbers <= kMostNumbers && digits <= (words == 0 ? kMostDigitsAlone : kMostDigits) &&
         (words + numbers != 0 || name.size() <= 2);
}

}  // namespace

bool is_api_word(std::string_view word) {
  static const Words kWords = api_words();
  return kWords.contains(word);
}

bool is_public(std::string_view name) {
  static const Words kVariables = words_in(format::kRecordedVariables);
  return is_made_of_system_words(name) || kVariables.contains(name) || is_api_word(name) ||
         name == public_prefix(name) || std::ranges::count(kImportNames, name) != 0;
}

std::string_view public_prefix(std::string_view function) {
  std::string_view found;
  any_word(kFunctionPrefixes, [&](std::string_view prefix) {
    if (function.starts_with(prefix)) found = prefix;
    return !found.empty();
  });
  return found;
}

}  // namespace gputrace::share
