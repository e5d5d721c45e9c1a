// Why one of NCCL's calls failed.
#include "families/cuda/evidence.h"

namespace gputrace::nccl {
namespace {

using namespace diagnose;

bool is_nccl(const Case& c) { return c.call.signature->api == "nccl"; }

// NCCL has one last message for the whole process, so it may be an earlier failure's.
bool says(const Case& c, std::initializer_list<std::string_view> parts) {
  return is_nccl(c) &&
         std::ranges::any_of(c.call.notes().all("vendor_text"),
                             [&](const auto& text) { return contains_any(text.text(), parts); });
}

// Nothing that a job does can go on without its communicators.
Reason fatal(Reason reason) {
  reason.is_always_a_fault = true;
  return reason;
}

Verdict no_interface(const Case& c) {
  if (!says(c,
            {"no socket interface found", "No usable listening interface", "no interface found"}))
    return std::nullopt;
  const std::optional<std::string_view> names = c.process().variable("NCCL_SOCKET_IFNAME");
  return fatal(
      {.why = names ? fmt::format("NCCL_SOCKET_IFNAME is {}, and NCCL found no such network "
                                  "interface that is up",
                                  in_quotes(*names))
                    : "NCCL found no network interface on which to meet the other ranks",
       .help = "set NCCL_SOCKET_IFNAME to an interface that `ip -br addr` lists on every host; on "
               "a single host, lo will do"});
}

Verdict bad_address(const Case& c) {
  if (!says(c, {"Invalid NCCL_COMM_ID"})) return std::nullopt;
  return fatal({.why = "NCCL_COMM_ID is set, and is not a host and a port that NCCL can resolve",
                .help = "set it to HOST:PORT, or unset it"});
}

Verdict no_shared_memory(const Case& c) {
  if (!c.status_is({"ncclSystemError"}) || !says(c, {"shared memory", "/dev/shm"}))
    return std::nullopt;
  return fatal(likely({.why = "NCCL could not get a segment of shared memory, and a container has "
                              "only 64 MiB of it unless it is given more",
                       .help = "make /dev/shm larger, as with docker run --shm-size=1g or "
                               "--ipc=host; or set NCCL_SHM_DISABLE=1"}));
}

Verdict peer_lost(const Case& c) {
  if (!c.status_is({"ncclRemoteError"}) &&
      !(c.status_is({"ncclSystemError"}) &&
        says(c, {"closed by remote", "reset by peer", "Connection refused", "Broken pipe"})))
    return std::nullopt;
  return fatal(
      likely({.why = "another rank has ended, or the network no longer reaches it, so the "
                     "cause is not in this process",
              .help = "trace every rank, put their files in one folder, and report on "
                      "that; if all were alive, check NCCL_SOCKET_IFNAME and the firewall"}));
}

Verdict same_gpu(const Case& c) {
  if (!c.status_is({"ncclInvalidUsage"}) || !says(c, {"Duplicate GPU", "using the same GPU"}))
    return std::nullopt;
  return fatal({.why = "NCCL found two ranks of this communicator on one GPU",
                .help = "select each rank's own GPU before it makes a communicator, and start no "
                        "more ranks on a host than it has GPUs"});
}

// Zero if it is not known.
uint64_t size_of_communicator(const Case& c) {
  if (const read::Value given = c["nranks"]) return given.number();
  const model::Object* communicator = c.model.objects().named_by(c.call, "comm");
  if (communicator == nullptr) return 0;
  uint64_t number = 0;
  uint64_t size = communicator->created["nranks"].number() | communicator->created["ndev"].number();
  for (const read::Value& fact : c.process().facts("communicator")) {
    if (fact["made_by"].number() == communicator->created.number &&
        fact["made_on"].number() == communicator->created.thread)
      number = fact["number"].number();
    if (fact["number"].number() == number && fact["size"]) size = fact["size"].number();
  }
  return size;
}

Verdict rank_out_of_range(const Case& c) {
  const api::Key parameter = cuda::first_given(c.call, {"rank", "myrank", "root", "peer"});
  if (!c.status_is({"ncclInvalidArgument"}) || parameter.empty()) return std::nullopt;
  const int64_t rank = c[parameter].signed_number();
  const uint64_t size = size_of_communicator(c);
  if (rank >= 0 && (std::cmp_less(rank, size) || (size == 0 && !c["nranks"]))) return std::nullopt;
  return fatal(
      wrong(parameter, "no such rank",
            fmt::format("its {} is {}, and the communicator has {}, numbered from 0", parameter,
                        rank, size == 0 && !c["nranks"] ? "ranks" : counted(size, "rank")),
            "pass a rank within this communicator, which is not the job's rank if it has only some "
            "of them"));
}

Verdict group_not_open(const Case& c) {
  if (!c.is("ncclGroupEnd") || !says(c, {"not in a group call"})) return std::nullopt;
  return mistake({.why = "this thread has no group open",
                  .help = "pair each ncclGroupEnd with an ncclGroupStart on the same thread"});
}

Verdict refused(const Case& c) {
  if (!is_nccl(c) || c.call.fault != nullptr || c.call.status_has({Word::kPending}) ||
      c.call.status_has({Word::kInternal}) || !c.call.notes()["vendor_text"] ||
      (c.call.role() == model::Role::kAsks && !c.call.has(Word::kReports)))
    return std::nullopt;
  Reason reason{
      .confidence = Confidence::kLikely,
      .why = fmt::format(
          "{}; NCCL's last message was {}",
          c.call.known_status() == nullptr ? "NCCL failed" : c.call.known_status()->meaning,
          in_quotes(c.call.notes()["vendor_text"].text(), 300)),
      .help = "act on that message; with NCCL_DEBUG=INFO, NCCL says what led up to it"};
  reason.is_always_a_fault =
      !c.call.has(Word::kOptional) && c.call.effect() != model::Effect::kReleases;
  return reason;
}

const RuleSet kRules(
    cuda::kCuda, Priority::kLateErrors,
    {
        {.id = "nccl-no-interface",
         .explanation = "NCCL's ranks first meet over a socket, even on one host. It found no "
                        "network interface, or none that NCCL_SOCKET_IFNAME allows.",
         .failed = no_interface},
        {.id = "nccl-address-invalid",
         .explanation = "NCCL_COMM_ID gives the host and port at which the ranks meet.",
         .failed = bad_address},
        {.id = "nccl-shared-memory",
         .explanation = "Ranks on one host talk through files in /dev/shm, which was too small.",
         .failed = no_shared_memory},
        {.id = "nccl-peer-lost",
         .explanation = "The connection to another rank was closed or refused. With every rank's "
                        "trace in one folder, the report names the rank that went first.",
         .failed = peer_lost},
        {.id = "nccl-same-gpu",
         .explanation = "A communicator may have each GPU only once.",
         .failed = same_gpu},
        {.id = "nccl-rank-out-of-range",
         .explanation = "A rank, a root or a peer is counted within its communicator, from 0.",
         .failed = rank_out_of_range},
        {.id = "nccl-group-not-open",
         .explanation = "Groups belong to a thread, and each end needs its start.",
         .failed = group_not_open},
    });

const RuleSet kLastRule(cuda::kCuda, Priority::kLastResort,
                        {{.id = "nccl-failed",
                          .explanation = "NCCL has few statuses, so its own message says the most. "
                                         "That is the last one of the whole process.",
                          .failed = refused}});

}  // namespace
}  // namespace gputrace::nccl
