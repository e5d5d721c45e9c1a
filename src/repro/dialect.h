#pragma once

#include "repro/host_memory.h"

namespace gputrace::repro {

// How one call is to differ from the traced one.
struct Changes {
  std::map<std::string, std::string, std::less<>> arguments;  // By parameter.
  std::string callee;
  std::string gate;          // One more event to wait for.
  bool wants_event = false;  // Even if no later call does.
  bool is_replaced = false;  // The dialect has written it.
};

// What the tables cannot say about writing a program for one family of APIs.
class Dialect {
 public:
  virtual ~Dialect() = default;

  // Before a part is written, and after. Both may add statements.
  virtual Changes before(const Part& part) = 0;
  virtual void after(const Part& part) = 0;
  // A handle that the user chooses, such as a device. Empty for any other.
  virtual std::string given(const api::Type& type, uint64_t handle) = 0;
  // What stands for a pointer that the trace does not follow. Empty if nothing can.
  virtual std::string stand_in(const Step& step, const api::Parameter& parameter) = 0;
  // Finds a function that the headers cannot be relied on for. Empty if they can.
  virtual std::string look_up(const Function& function) = 0;
  // Statements; or empty, if there is no such thing.
  virtual std::string wait_for(const Step& command) = 0;
  virtual std::string zero(const Step& maker, const std::string& variable) = 0;
  // The condition on which a poll is made again.
  virtual std::string is_unfinished(const Step& poll, const std::string& call) = 0;
  // Lets work go on that the program held back until after the last call.
  virtual void let_go() {}
  // Ends the program, for an aim that needs more than a status. False if it cannot tell.
  virtual bool conclude() = 0;

  [[nodiscard]] virtual std::string includes() const = 0;
  [[nodiscard]] virtual std::string_view helpers() const = 0;
  [[nodiscard]] virtual std::string_view usage() const = 0;
  [[nodiscard]] virtual std::string make_variables() const = 0;
  // The drivers, libraries and devices that the traced program had.
  [[nodiscard]] virtual std::string traced_on() const = 0;
};

std::unique_ptr<Dialect> opencl_dialect(Draft& draft, HostMemory& host);
std::unique_ptr<Dialect> cuda_dialect(Draft& draft);

}  // namespace gputrace::repro
