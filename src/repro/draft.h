#pragma once

#include <set>

#include "repro/listing.h"
#include "repro/slice.h"

namespace gputrace::repro {

struct File {
  std::string name;
  std::string contents;
};

// A reproducer while it is being written: its statements, variables and files, and its flaws.
class Draft {
 public:
  Draft(const Aim& its_aim, const Slice& its_slice, symbols::Symbolizer& symbols);

  const Aim& aim;
  const Slice& slice;
  Listing body;
  std::vector<File> files;
  std::vector<std::string> missing;  // Without these it would not do what the program did.
  std::vector<std::string> caveats;

  // The variable for an object that a step makes. One that is no longer needed is used again, so
  // that the rounds of a loop read alike.
  Variable& variable_for(const Step& maker, size_t position, uint64_t handle);
  void set_variable(const ObjectId& object, Variable& variable, std::string subscript = {});
  // Empty if its maker is no part of the program.
  std::string name_of(const ObjectId& object);
  // With the offset of an address, and cast to the type that is wanted.
  std::string expression_for(const Reference& reference, std::string_view wanted_type = "void*");
  [[nodiscard]] bool is_used(const ObjectId& object) const { return uses_.contains(object); }
  [[nodiscard]] const Part* part(uint64_t id) const;
  // What kernels or libraries take its memory for; the name of an `enum Element`.
  [[nodiscard]] std::string element_of(uint64_t storage) const;

  // Returns the file's name as a literal. Equal contents share one.
  std::string add_file(const std::string& stem, std::string_view extension,
                       std::string_view contents);
  // What the kernel that is made from it is called.
  [[nodiscard]] std::string purpose_of(const ObjectId& object) const;

  // "main.c:20 in f"; and with no folders or function.
  [[nodiscard]] std::string place_of(const read::Call& call) const;
  [[nodiscard]] std::string short_place_of(const read::Call& call) const;
  // "`size` of clCreateBuffer"
  static std::string title_of(const Step& step, std::string_view parameter);
  // How to get a trace that has every call; empty if this one does.
  [[nodiscard]] std::string remedy_for_gaps() const;

 private:
  struct Use {
    uint64_t last_id = 0;
    std::string purpose;
    int certainty = 0;  // That the purpose is a telling one.
  };
  struct Named {
    Variable* variable;
    std::string subscript;
  };

  void note_uses(const Part& part);
  void note_use(const Reference& reference, uint64_t id, std::string_view purpose, int certainty);

  symbols::Symbolizer& symbols_;
  std::map<uint64_t, const Part*> parts_;
  std::map<ObjectId, Use> uses_;
  std::map<uint64_t, model::ValueType> elements_;  // By storage.
  std::map<ObjectId, Named> variables_;
  // By name and call site, with the last step that needs each.
  std::map<std::pair<std::string, uint32_t>, std::vector<std::pair<Variable*, uint64_t>>> pools_;
  std::map<std::string, std::string, std::less<>> file_names_;  // By contents.
  std::map<std::string, size_t> file_counts_;
};

}  // namespace gputrace::repro
