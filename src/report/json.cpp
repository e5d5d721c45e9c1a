#include "report/json.h"

#include "model/launch.h"
#include "report/call_lines.h"
#include "report/json_text.h"

namespace gputrace::report {
namespace {

using State = read::Call::State;

using model::Decoded;

std::vector<Decoded> notes_of(const read::Call& call) {
  std::vector<Decoded> notes;
  if (call.returned.empty()) return notes;
  for (Decoded& note : model::decode_notes(call)) {
    if (note.name == format::kWholeStackNote) continue;
    // These come once for each kernel, band or device.
    if (note.name == "kernel" || note.name == "overrun" || note.name == "build_log") {
      auto list = std::ranges::find(notes, note.name, &Decoded::name);
      if (list == notes.end())
        list = notes.insert(list, {Decoded::Kind::kList, note.name, 0, {}, {}, 0});
      list->parts.push_back(std::move(note));
    } else {
      notes.push_back(std::move(note));
    }
  }
  return notes;
}

void append_text_or_null(TextBuffer& out, std::string_view text) {
  text.empty() ? void(out << "null") : append_json(out, text);
}

void append_if(TextBuffer& out, bool is_known, auto number) {
  is_known ? out << number : out << "null";
}

void append_argument(TextBuffer& out, const Decoded& argument) {
  append_json(out, argument.name);
  append_json(out << ':', argument);
}

// The object is left open, for its stack.
void append_call(TextBuffer& out, const model::CallInContext& seen, ArgumentTexts& arguments,
                 uint64_t pid, uint64_t origin_ns) {
  const read::Call& call = seen.call;
  constexpr std::array<std::string_view, 4> kStates = {"returned", "never_returned", "unwound",
                                                       "return_lost"};
  append_json(out << R"({"function":)", call.name());
  append_if(out << R"(,"status":)", call.state == State::kReturned, call.status);
  append_text_or_null(out << R"(,"status_name":)", call.status_name());
  out << R"(,"pid":)" << pid;
  append_if(out << R"(,"rank":)", call.process->rank().has_value(),
            call.process->rank().value_or(0));
  out << R"(,"thread":)" << call.thread << R"(,"number":)" << call.number;
  append_if(out << R"(,"parent":)", call.parent != 0, call.parent);
  out << R"(,"depth":)" << unsigned{call.depth};
  append_json(out << R"(,"api":)", call.signature->api);
  append_json(out << R"(,"symbol":)", call.signature->declaration.symbol);
  out << R"(,"state":")" << kStates.at(static_cast<size_t>(call.state));
  out << R"(","start_ns":)" << call.start_ns - origin_ns;
  append_if(out << R"(,"end_ns":)", call.end_ns != 0, call.end_ns - origin_ns);
  append_text_or_null(out << R"(,"kernel":)", seen.kernel);
  arguments.append(out << R"(,"args":{)", seen, ",", append_argument);
  append_json(out << R"(},"result":)",
              model::decode_argument(call, call.signature->result_index()));
  append_json(out << R"(,"notes":)", notes_of(call));
}

}  // namespace

Json to_json(const Decoded& value) {
  TextBuffer text;
  append_json(text, value);
  return Json::parse(text.view());
}

Json to_json(const symbols::Frames& frames) {
  Json stack = Json::array();
  for (const symbols::Frame& frame : frames) {
    stack.push_back({{"function", text_or_null(frame.function)},
                     {"file", text_or_null(frame.file)},
                     {"line", frame.line == 0 ? Json() : Json(frame.line)},
                     {"module", text_or_null(frame.module)},
                     {"offset", frame.offset},
                     {"inlined", frame.inlined},
                     {"python", frame.is_python}});
  }
  return stack;
}

Json to_json(const model::CallInContext& seen, symbols::Symbolizer& symbols, uint64_t origin_ns) {
  TextBuffer text;
  ArgumentTexts arguments;
  append_call(text, seen, arguments, seen.call.process->pid(), origin_ns);
  Json json = Json::parse((text << '}').view());
  json["stack"] = to_json(symbols.frames(seen.call));
  return json;
}

std::string serialize(const Json& json, int indent) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

void write_call_json(CallListing& listing, const model::CallInContext& seen, std::FILE* stream) {
  TextBuffer& line = listing.line;
  line.truncate(0);
  append_call(line, seen, listing.arguments, listing.pid_of(seen.call), listing.origin_ns);
  line << listing.stacks.of(seen.call, [&] {
    std::string ending = R"(,"stack":)" + serialize(to_json(listing.symbols.frames(seen.call)));
    return ending.insert(ending.size() - 1, "}");
  });
  std::fwrite(line.view().data(), 1, line.size(), stream);
}

}  // namespace gputrace::report
