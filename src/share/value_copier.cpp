#include "share/value_copier.h"

#include <utility>

#include "format/addresses.h"
#include "format/uploads.h"
#include "model/launch.h"
#include "read/call_stream.h"

namespace gputrace::share {

using format::Tag;
using read::Call;
using read::Value;
using read::ValueReader;
using Kind = Value::Kind;
using Origin = Privacy::Origin;

void ValueCopier::copy_entry(const Call& call) {
  if (call.signature == nullptr) return;
  origin_ = Origin::kCall;
  ValueReader reader(call.entry, &process_.texts());
  const Value stack = reader.next();
  if (stack.number() != 0 && stacks_.insert(stack.number()).second) store_stack(stack.number());
  copy(stack, "stack");
  for (size_t position = 0; !reader.at_end(); ++position) {
    const Value value = reader.next();
    if (value.kind != Kind::kList && value.kind != Kind::kText) {
      copy(value, {});
    } else if (KernelSource::is_source(*call.signature, position)) {
      copy_source(call, value, position);
    } else {
      copy_argument(*call.signature, value, position);
    }
  }
}

// `diff` must know which texts are no longer the program's own.
void ValueCopier::copy_argument(const read::Signature& signature, const Value& value,
                                size_t position) {
  const auto& parameters = signature.declaration.parameters;
  const bool names_kernel =
      std::cmp_equal(position, signature.kernel_parameter) ||
      std::cmp_equal(position, signature.meaning[Word::kNames].first().position());
  const std::string_view name =
      position < parameters.size() ? std::string_view(parameters[position].name) : "";
  has_changed_text_ = false;
  copy(value, names_kernel ? "kernel" : name);
  if (!has_changed_text_) return;
  changed_.insert(name);
  if (names_kernel) changed_.insert("kernel");
}

void ValueCopier::store_stack(uint64_t id) {
  if (!process_.stack(id)) return;
  Values record;
  std::swap(record, values_);
  values_.number(id);
  copy(process_.stack(id), "stack");
  out_.add_to_dictionary(Tag::kStack, values_);
  std::swap(record, values_);
}

void ValueCopier::copy_source(const Call& call, const Value& source, size_t position) {
  const std::vector<Value> pieces = KernelSource::pieces_of(source);
  const std::vector<std::string> kept = privacy_.source(call, position);
  if (source.full_length != 0 && source.kind == Kind::kList)
    values_.marker(format::kCut).number(source.full_length);
  if (source.kind == Kind::kList) values_.marker(format::kList).number(pieces.size());
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Value& piece = pieces[index];
    if (piece.kind != Kind::kText) {
      copy(piece, {});
      continue;
    }
    if (piece.full_length != 0 && kept[index] == piece.data)
      values_.marker(format::kCut).number(piece.full_length);
    out_.add_text(kept[index], values_);
  }
}

void ValueCopier::copy_return(const Call& call, ValueReader reader) {
  copy(reader.next(), {});
  copy_outputs(call, reader);
}

// Outputs by position, and notes by name.
void ValueCopier::copy_outputs(const Call& call, ValueReader reader) {
  origin_ = Origin::kCall;
  const std::string_view returned = reader.rest();
  while (call.signature != nullptr && !reader.at_end()) {
    const Value key = reader.next();
    const Value value = reader.next();
    if (key.text() == "stack_words") {
      copy_passed_values(call, returned);
      continue;
    }
    if (key.text() == "arrays") {
      copy_held_pointers(call, returned);
      continue;
    }
    copy_key(key);
    if (key.text() == format::kUploadNote) {
      copy_upload(value);
      continue;
    }
    if (key.text() == format::kWholeStackNote && stacks_.insert(value.number()).second)
      store_stack(value.number());
    if (value.kind != Kind::kBytes || !key.is_integer() ||
        call.signature->declaration.type_at(key.bits) != "info") {
      copy(value, key.text());
      continue;
    }
    const int asked = call.signature->declaration.index_of("param_name");
    const api::Type* queries =
        asked < 0 ? nullptr : call.signature->types[static_cast<size_t>(asked)];
    add_bytes(value, privacy_.answer(queries == nullptr
                                         ? nullptr
                                         : queries->enumerator(call.at(asked).signed_number()),
                                     value.data));
  }
}

// The recorder read whole words, and may have taken in what lay beside the arguments.
void ValueCopier::copy_passed_values(Call launch, std::string_view returned) {
  launch.returned = returned;
  const std::vector<model::PassedValue> passed =
      model::passed_values(launch, launch.at(launch.signature->kernel_parameter).item(1).text());
  // With no types, only what may be an address is known to say nothing.
  if (passed.empty()) {
    const std::vector<uint64_t> words = launch.notes()["stack_words"].numbers();
    values_.text("words").marker(format::kList).number(words.size());
    for (const uint64_t word : words) values_.number(format::may_be_address(word) ? word : 1);
    return;
  }
  values_.text("values");
  values_.marker(format::kList).number(passed.size());
  for (const model::PassedValue& each : passed) {
    if (each.kind == model::KernelArgument::Kind::kHolder) {
      values_.marker(format::kAddress).number(each.word);
    } else {
      copy(each.size_bytes == 0 ? Value{} : each.bytes(), {});
    }
  }
}

// It also read on from whatever started like an array of pointers.
void ValueCopier::copy_held_pointers(Call launch, std::string_view returned) {
  launch.returned = returned;
  const std::vector<model::PassedValue> passed =
      model::passed_values(launch, launch.at(launch.signature->kernel_parameter).item(1).text());
  const auto holds = [](const model::PassedValue& each) { return each.held_pointers[0] != 0; };
  values_.text("arrays");
  values_.marker(format::kList).number(static_cast<uint64_t>(std::ranges::count_if(passed, holds)));
  for (size_t index = 0; index < passed.size(); ++index) {
    if (!holds(passed[index])) continue;
    const auto& held = passed[index].held_pointers;
    // The first word is among the values.
    const std::span later(held.begin() + (held[0] == passed[index].word ? 1 : 0),
                          std::ranges::find(held, 0));
    values_.marker(format::kList).number(1 + later.size()).number(index);
    for (const uint64_t pointer : later) values_.number(pointer);
  }
}

// A filter would change the data unseen, so it is kept whole or not at all.
void ValueCopier::copy_upload(const Value& upload) {
  if (upload.full_length != 0 || !privacy_.keeps_data())
    values_.marker(format::kCut)
        .number(std::max<uint64_t>(upload.full_length, upload.text().size()));
  out_.add_text(privacy_.keeps_data() ? upload.text() : "", values_);
}

// Of bytes that are left out, the length remains.
void ValueCopier::add_bytes(const Value& original, const std::optional<std::string>& kept) {
  if (original.full_length != 0 || !kept)
    values_.marker(format::kCut)
        .number(original.full_length != 0 ? original.full_length : original.data.size());
  values_.bytes(kept ? std::string_view(*kept) : "");
}

// Keys are the recorder's own words.
void ValueCopier::copy_key(const Value& key) {
  key.kind == Kind::kText ? values_.text(key.data) : values_.number(key.number());
}

void ValueCopier::copy_fact(const Value& group, std::string_view topic) {
  origin_ = Origin::kFact;
  copy_pairs(group, topic);
}

void ValueCopier::copy_pairs(const Value& group, std::string_view topic) {
  for (ValueReader reader(group.data, group.texts); !reader.at_end();) {
    const Value key = reader.next();
    const Value value = reader.next();
    if (key.text() == "stack_words" || key.text() == "arrays") {
      read::for_each_call(std::array{&process_}, read::Order::kEntry, [&](const Call& call) {
        if (call.thread != group["thread"].number() || call.number != group["call"].number())
          return;
        key.text() == "arrays" ? copy_held_pointers(call, call.returned)
                               : copy_passed_values(call, call.returned);
      });
      continue;
    }
    const bool loses_data =
        topic == "settings" && key.text() == "keep_data" && !privacy_.keeps_data();
    loses_data ? void(values_.text("left_out_data")) : copy_key(key);
    if (topic == "process" && key.text() == "run") {
      values_.text("shared");  // One name, so that the files stay one run.
    } else if ((topic == "stderr" || topic == "assertion") && key.text() == "text") {
      copy(value, topic);
    } else {
      copy(value, key.text() == "value" ? group["name"].text() : key.text());
    }
  }
}

void ValueCopier::copy(const Value& value, std::string_view key) {
  if (value.full_length != 0 && value.kind != Kind::kBytes)
    values_.marker(format::kCut).number(value.full_length);
  switch (value.kind) {
    case Kind::kAbsent:
    case Kind::kNull:
      values_.marker(format::kNull);
      break;
    case Kind::kNumber:
      values_.number(value.bits);
      break;
    case Kind::kNegative:
      values_.signed_number(value.signed_number());
      break;
    case Kind::kReal:
      values_.marker(format::kReal)
          .raw({reinterpret_cast<const char*>(&value.bits), sizeof value.bits});
      break;
    case Kind::kAddress:
    case Kind::kUnreadable:
      values_.marker(value.kind == Kind::kAddress ? format::kAddress : format::kUnreadable)
          .number(value.bits);
      break;
    case Kind::kText: {
      const std::string& text = privacy_.text(origin_, key, value.data);
      has_changed_text_ = has_changed_text_ || text != value.data;
      out_.add_text(text, values_);
      break;
    }
    case Kind::kBytes:
      add_bytes(value, privacy_.bytes(key, value.data));
      break;
    case Kind::kList:
      if (key.ends_with("stack")) {
        for_each_address(value, [&](const Address& address) {
          if (known_addresses_.insert(address).second && process_.module(address.first) != nullptr)
            addresses_.push_back(address);
        });
      }
      values_.marker(format::kList).number(value.bits);
      for (ValueReader reader(value.data, value.texts); !reader.at_end();) copy(reader.next(), key);
      break;
    case Kind::kGroup:
      values_.marker(format::kGroup);
      copy_pairs(value, {});
      values_.marker(format::kGroupEnd);
  }
}

}  // namespace gputrace::share
