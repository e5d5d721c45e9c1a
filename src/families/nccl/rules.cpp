// Why one of NCCL's calls failed, and the ids of the verdicts on a whole job.
#include "families/cuda/evidence.h"

namespace gputrace::nccl {
namespace {

using namespace diagnose;

bool is_nccl(const Case& c) { return c.call.signature->api == "nccl"; }

// NCCL has one last message for the whole process, so it may be an earlier failure's.
bool says(const Case& c, std::initializer_list<std::string_view> parts) {
  return is_nccl(c) && std::ranges::any_of(c.call.notes().all("vendor_text"), [&](const auto& text) {
           return contains_any(text.text(), parts);
         });
}

// Nothing that a job does can go on without its communicators.
Reason fatal(Reason reason) {
  reason.is_always_a_fault = true;
  return reason;
}

Verdict no_interface(const Case& c) {
  if (!says(c, {"no socket interface found", "No usable listening interface", "no interface found"}))
    return std::nullopt;
  const std::optional<std::string_view> names = c.process().variable("NCCL_SOCKET_IFNAME");
  return fatal(
      {.why = names ? fmt::format("NCCL_SOCKET_IFNAME is {}, and NCCL found no such network "
                                  "interface that is up", in_quotes(*names))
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
  return fatal(likely({.why = "another rank has ended, or the network no longer reaches it, so the "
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
  return fatal(wrong(
      parameter, "no such rank",
      fmt::format("its {} is {}, and the communicator has {}, numbered from 0", parameter, rank,
                  size == 0 && !c["nranks"] ? "ranks" : counted(size, "rank")),
      "pass a rank within this communicator, which is not the job's rank if it has only some of them"));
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
      .why = fmt::format("{}; NCCL's last message was {}",
                         c.call.known_status() == nullptr ? "NCCL failed" : c.call.known_status()->meaning,
                         in_quotes(c.call.notes()["vendor_text"].text(), 300)),
      .help = "act on that message; with NCCL_DEBUG=INFO, NCCL says what led up to it"};
  reason.is_always_a_fault = !c.call.has(Word::kOptional) && c.call.effect() != model::Effect::kReleases;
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

const RuleSet kVerdicts(
    cuda::kCuda, Priority::kLastResort,
    {
        {.id = "job-collective-differs",
         .explanation = "NCCL matches a communicator's collectives by their order alone, and checks "
                        "nothing. A rank that skips one, adds one or calls another hangs the job, "
                        "or mixes unrelated data."},
        {.id = "job-count-differs",
         .explanation = "Every rank of a collective, and both ends of a transfer, must give the "
                        "same count. If not, the job hangs, crashes or gets wrong data."},
        {.id = "job-type-differs",
         .explanation = "Every rank of a collective must give the same type of element."},
        {.id = "job-root-differs",
         .explanation = "Every rank of a broadcast, a reduce, a gather or a scatter must name the "
                        "same root."},
        {.id = "job-operator-differs",
         .explanation = "Every rank of a reduction must name the same operator."},
        {.id = "job-rank-died",
         .explanation = "One rank ended of something of its own. The others then waited for it, "
                        "lost their connection to it, or were stopped by the launcher."},
        {.id = "job-rank-killed",
         .explanation = "A few ranks vanished with no last words, as SIGKILL leaves it, while the "
                        "rest waited or were asked to stop."},
        {.id = "job-rank-left",
         .explanation = "A rank exited with status 0 before a collective that the others called."},
        {.id = "job-rank-absent",
         .explanation = "The others wait for a rank that is busy elsewhere. That is only a fault "
                        "once the job has timed out, or has waited a minute, and ten times as long "
                        "as it ever did."},
        {.id = "job-transfer-unmatched",
         .explanation = "A send has no receive, or a receive no send, and the rank that should "
                        "have made it has gone past that point."},
        {.id = "job-wait-cycle",
         .explanation = "Each rank waits in one communicator for a rank that waits in another. A "
                        "rank that skips a collective, or swaps two, brings that about."},
        {.id = "job-kernel-unfinished",
         .explanation = "Every rank called the collective, but one GPU never came to it: an "
                        "earlier kernel there did not end."},
        {.id = "job-collective-stalled",
         .explanation = "Every rank called the same collective, and it never finished. A trace "
                        "cannot see the links between GPUs, which are then the main suspect."},
        {.id = "job-rank-not-seen",
         .explanation = "The ranks in the trace wait, none of them is to blame, and the job has "
                        "others whose files are missing."},
        {.id = "job-ranks-share-gpu",
         .explanation = "Two ranks made a communicator on one GPU, which NCCL refuses. Usually "
                        "none of them selected a device, so all have device 0."},
        {.id = "job-members-differ",
         .explanation = "The processes that make a communicator must agree on its size, and each "
                        "must have a rank of its own."},
        {.id = "job-rank-differs",
         .explanation = "NCCL would not start, or never finished, and some ranks have another "
                        "version of it or other settings. Ranks that differ so may choose "
                        "protocols that do not fit together."},
    });

}  // namespace
}  // namespace gputrace::nccl
