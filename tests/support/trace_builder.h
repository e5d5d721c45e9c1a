#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "diagnose/diagnosis.h"

// Writes made-up traces, for cases that no library on this machine can be brought to produce.
namespace gputrace::testing {

// One encoded value.
struct Field {
  // NOLINTBEGIN(google-explicit-constructor): tests write plain literals.
  template <std::integral T>
  Field(T number)
      : Field(from_number(static_cast<uint64_t>(number), std::cmp_less(number + 0, 0))) {}
  Field(const char* text) : Field(std::string(text)) {}
  Field(const std::string& text);
  Field(std::nullptr_t);
  // NOLINTEND(google-explicit-constructor)

  std::string bytes;

 private:
  Field() = default;
  static Field from_number(uint64_t bits, bool negative);
};

using Fields = std::vector<std::pair<std::string, Field>>;

Field list(const std::vector<Field>& items);
Field group(const Fields& fields);
// The low `size` bytes of a number, as clSetKernelArg is given them.
Field raw(uint64_t number, size_t size = 8);
Field unreadable(uint64_t address);

class TraceBuilder {
 public:
  explicit TraceBuilder(uint64_t pid = 100);

  // Later calls use this release of an API (100 * major + minor); by default, its newest.
  TraceBuilder& release(const std::string& api, int number);
  TraceBuilder& on_thread(uint32_t thread);
  // Later calls share this stack; with zero, the default, each has its own.
  TraceBuilder& from_site(uint32_t site);
  // Later calls and the ending come from this function, which the outermost one called. With zero,
  // the default, they come from the outermost itself.
  TraceBuilder& in_function(uint32_t function);
  TraceBuilder& wait_ms(uint64_t milliseconds);

  // Fields are named after parameters or `result`; `&name` is where an output goes, and any other
  // name is a note. What is left out is zero.
  TraceBuilder& call(const std::string& symbol, const Fields& fields = {}, int status = 0);
  // The calls between these two are its children. Without `leave`, it never returns.
  TraceBuilder& enter(const std::string& symbol, const Fields& fields = {});
  TraceBuilder& leave(int status = 0);

  // CUPTI saw the GPU finish what this thread's latest call started.
  TraceBuilder& activity(format::ActivityKind kind, const std::string& name = "",
                         uint64_t duration_ns = 500, uint64_t bytes = 0);

  TraceBuilder& fact(const std::string& topic, const Fields& fields);
  // It serves the functions of its API that have not been called yet.
  TraceBuilder& module(const std::string& path, const std::string& soname = "",
                       const std::string& version = "");
  // `topic` is exit, signal, abort or assertion; the time and the current thread are added.
  TraceBuilder& ending(const std::string& topic, Fields fields = {});
  TraceBuilder& exits(int status) { return ending("exit", {{"status", status}}); }
  // These calls leave no sign of where they were.
  TraceBuilder& dropped(uint64_t calls);
  // This thread's next call is overwritten, which leaves a gap in its numbers.
  TraceBuilder& overwritten();

  [[nodiscard]] std::string bytes() const;

 private:
  struct Thread {
    std::vector<std::string> records;  // An empty one is a call that was overwritten.
    uint64_t next_call = 1;
    uint64_t last_ticks = 0;
    std::vector<std::pair<uint64_t, std::string>> open;  // Each call's number, and its outputs.
  };

  std::pair<uint64_t, api::Declaration> signature_for(const std::string& symbol);
  Field elapsed(Thread& thread);
  [[nodiscard]] Field stack_at(uint32_t site) const;

  std::vector<std::string> dictionary_;
  std::vector<std::string> activity_;
  std::map<uint32_t, Thread> threads_;
  std::map<std::string, int> releases_;
  std::map<std::string, uint64_t> modules_by_stem_;
  std::map<std::pair<std::string, int>, uint64_t> signatures_;
  uint32_t thread_ = 1;
  uint32_t site_ = 0;
  uint32_t function_ = 0;
  std::set<uint32_t> stacks_;
  uint32_t own_sites_ = 1000;
  uint64_t modules_ = 0;
  uint64_t ticks_ = 0;
  uint64_t dropped_ = 0;
  uint64_t overwritten_ = 0;
};

read::Run open_bytes(const std::vector<std::string>& files);

// A trace and its diagnosis, which points into it.
struct Diagnosed {
  explicit Diagnosed(const TraceBuilder& trace) : Diagnosed(std::vector{trace.bytes()}) {}
  explicit Diagnosed(const std::vector<std::string>& files);

  // Of the first finding; empty if there is none. The message lacks the made-up call sites.
  [[nodiscard]] std::string rule() const;
  [[nodiscard]] std::string message() const;
  [[nodiscard]] std::string culprit() const;
  [[nodiscard]] bool is_confirmed() const;

  read::Run run;
  symbols::Symbolizer symbols;
  diagnose::Diagnosis diagnosis;
};

}  // namespace gputrace::testing
