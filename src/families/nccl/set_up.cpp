// Ranks that were started wrongly: on one GPU, with another idea of the job, or with other
// software.
#include <algorithm>

#include "families/nccl/causes.h"
#include "installation/libraries.h"

namespace gputrace::nccl {
namespace {

using read::Value;

// The same for two processes that use one GPU. Empty if it is not known.
std::string identity_of(const read::Process& process, int device) {
  if (device < 0) return {};
  const std::vector<std::string_view> visible =
      split(process.variable("CUDA_VISIBLE_DEVICES").value_or(""), ", ");
  const auto ordinal = static_cast<size_t>(device);
  // The parts of a divided GPU share its address.
  if (ordinal < visible.size() && visible[ordinal].starts_with("MIG"))
    return fmt::format("{} {}", process.host(), visible[ordinal]);
  for (const Value& address : process.facts("pci_address")) {
    if (address["ordinal"].number() == ordinal)
      return fmt::format("{} {}:{}", process.host(), address["domain"].number(),
                         address["bus"].number());
  }
  // A container or a scheduler may give each process its own GPU 0.
  return {};
}

// The first members that are on one GPU; empty if there are none.
std::vector<const Member*> sharing_a_gpu(const Communicator& communicator) {
  std::map<std::string, std::vector<const Member*>> by_gpu;
  for (const Member* member : communicator.members) {
    const std::string gpu = identity_of(*member->rank->process, member->device);
    if (!gpu.empty() && !member->making->is_any({"ncclCommInitAll"})) by_gpu[gpu].push_back(member);
  }
  const auto shared =
      std::ranges::find_if(by_gpu, [](const auto& entry) { return entry.second.size() > 1; });
  return shared == by_gpu.end() ? std::vector<const Member*>() : shared->second;
}

std::vector<Rank*> ranks_of(std::span<const Member* const> members) {
  std::vector<Rank*> ranks;
  for (const Member* member : members) ranks.push_back(member->rank);
  return ranks;
}

Cause shares_gpu(const std::vector<const Member*>& members) {
  const std::vector<Rank*> ranks = ranks_of(members);
  const read::Process& process = *ranks.front()->process;
  const size_t gpu_count = std::max<size_t>(process.facts("cuda_device").size(), 1);
  // Most jobs give each rank the GPU of its own number.
  std::vector<const Member*> strays = members;
  std::erase_if(strays, [&](const Member* member) {
    return gpu_count > 1 && std::cmp_equal(member->rank->number % gpu_count, member->device);
  });
  if (strays.empty()) strays = members;
  return {.rule = "job-ranks-share-gpu",
          .reason = {.why = fmt::format("{} used one GPU of {}, which rank {} has as device {} "
                                        "of {}, and NCCL needs a GPU for each rank",
                                        name_of(ranks), process.host(), ranks.front()->number,
                                        members.front()->device, gpu_count),
                     .help = "select each rank's own GPU before it makes a communicator, as with "
                             "cudaSetDevice or torch.cuda.set_device and LOCAL_RANK, and start no "
                             "more ranks on a host than it has GPUs",
                     .headline = name_of(ranks) + " are on the same GPU"},
          .ranks = ranks_of(strays),
          .call = strays.front()->making};
}

std::optional<Cause> disagrees_on_members(const Communicator& communicator) {
  std::map<uint64_t, std::vector<const Member*>> by_size;
  std::map<int64_t, std::vector<const Member*>> by_index;
  for (const Member* member : communicator.members) {
    if (member->index < 0) return std::nullopt;
    by_size[member->size].push_back(member);
    by_index[member->index].push_back(member);
  }
  const auto by_count = [](const auto& entry) { return entry.second.size(); };
  const auto& [odd_size, odd] = *std::ranges::min_element(by_size, {}, by_count);
  const auto& [index, twins] = *std::ranges::max_element(by_index, {}, by_count);
  if (by_size.size() == 1 && twins.size() == 1) return std::nullopt;
  const bool sizes_differ = by_size.size() > 1;
  const std::vector<const Member*>& blamed = sizes_differ ? odd : twins;
  const std::string who = name_of(ranks_of(blamed));
  const uint64_t other_size =
      by_size.begin()->first == odd_size ? by_size.rbegin()->first : by_size.begin()->first;
  return Cause{
      .rule = "job-members-differ",
      .reason = {.why = sizes_differ
                            ? fmt::format("{} gave the communicator {} ranks, but {} gave it {}",
                                          who, odd_size, name_of(ranks_of(by_size.at(other_size))),
                                          other_size)
                            : fmt::format("{} processes each claimed to be its rank {}",
                                          twins.size(), index),
                 .help = "give every process the same world size, and a rank of its own",
                 .marked = sizes_differ ? api::Key("nranks") : api::Key("rank"),
                 .label = "differs",
                 .headline = "the ranks disagree on who is in a communicator"},
      .ranks = ranks_of(blamed),
      .call = blamed.front()->making};
}

// Those that a launcher sets apart for each rank, and those that only change a log, say nothing.
bool must_agree(std::string_view variable) {
  return (variable.starts_with("NCCL_") || variable == "CUDA_LAUNCH_BLOCKING") &&
         !contains_any(variable, {"DEBUG", "_FILE", "HOSTID", "_HCA", "IFNAME", "_RAS_"});
}

std::map<std::string, std::string> traits_of(const read::Process& process) {
  std::map<std::string, std::string> traits;
  for (const model::Library& library : model::gpu_libraries(process)) {
    if (!library.version.empty()) traits[library.stem] = library.version;
  }
  if (const std::string_view driver = process.fact("system")["nvidia_driver"].text();
      !driver.empty())
    traits["the driver"] = driver;
  if (const Value gpu = process.fact("cuda_device")) traits["the GPU"] = gpu["name"].text();
  for (const auto& [name, value] : process.variables()) {
    if (must_agree(name)) traits[std::string(name)] = in_quotes(value, 60);
  }
  return traits;
}

}  // namespace

std::vector<Oddity> find_oddities(Job& job) {
  std::map<std::string, std::map<std::string, std::vector<Rank*>>> holders;
  std::vector<std::map<std::string, std::string>> traits;
  for (const Rank& rank : job.ranks) {
    for (const auto& [name, value] : traits.emplace_back(traits_of(*rank.process))) holders[name];
  }
  std::vector<Oddity> found;
  for (auto& [name, by_value] : holders) {
    const bool is_variable = must_agree(name);
    for (size_t index = 0; index < traits.size(); ++index) {
      // A rank may simply not have needed a library.
      const auto value = traits[index].find(name);
      if (value != traits[index].end() || is_variable)
        by_value[value == traits[index].end() ? "unset" : value->second].push_back(
            &job.ranks[index]);
    }
    if (by_value.size() < 2) continue;
    std::vector<std::pair<std::string, std::vector<Rank*>>> sides(by_value.begin(), by_value.end());
    std::ranges::stable_sort(sides, {}, [](const auto& side) { return side.second.size(); });
    found.push_back({sides.front().second,
                     fmt::format("{} is {} on {}, but {} on {}", name, sides.front().first,
                                 name_of(sides.front().second), sides.back().first,
                                 name_of(sides.back().second)),
                     name == "libnccl" || name.starts_with("NCCL_")});
  }
  std::ranges::stable_partition(found, &Oddity::breaks_nccl);
  return found;
}

std::string describe_shared_gpu(Job& job) {
  std::map<std::string, std::vector<Rank*>> by_gpu;
  for (Rank& rank : job.ranks) {
    const std::string gpu = identity_of(*rank.process, rank.device);
    if (!gpu.empty() && rank.process->facts("cuda_device").size() > 1) by_gpu[gpu].push_back(&rank);
  }
  for (const auto& [gpu, ranks] : by_gpu) {
    if (numbers_of(ranks).size() > 1)
      return fmt::format("The last work of {} ran on one GPU, though their host has others.",
                         name_of(ranks));
  }
  return {};
}

Causes find_bad_set_up(const Inquiry& inquiry) {
  for (const Communicator& communicator : inquiry.job.communicators) {
    if (std::ranges::any_of(communicator.members, [](const Member* member) {
          return member->is_made || !member->making;
        }))
      continue;
    const bool was_refused = std::ranges::any_of(communicator.members, [](const Member* member) {
      return member->making->failed() || member->rank->gave_up;
    });
    if (std::optional<Cause> cause = disagrees_on_members(communicator)) return {*cause};
    if (!was_refused) continue;
    if (const std::vector<const Member*> members = sharing_a_gpu(communicator); !members.empty())
      return {shares_gpu(members)};
    // NCCL holds the ranks' versions against each other, and blames no one.
    const std::vector<Oddity> odd = find_oddities(inquiry.job);
    const auto version = std::ranges::find_if(
        odd, [](const Oddity& each) { return each.text.starts_with("libnccl "); });
    if (version != odd.end())
      return {blame_oddity(*version, "NCCL refused to make a communicator")};
  }
  return {};
}

Cause blame_oddity(const Oddity& oddity, std::string_view trouble) {
  return {.rule = "job-rank-differs",
          .reason = {.confidence = Confidence::kLikely,
                     .why = fmt::format("{}, and {}", trouble, oddity.text),
                     .help = "give every rank the same NCCL and the same NCCL_ settings",
                     .headline = name_of(oddity.ranks) + " had another set-up"},
          .ranks = oddity.ranks};
}

}  // namespace gputrace::nccl
