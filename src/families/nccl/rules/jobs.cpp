// The ids of the verdicts on a whole job, which the causes beside this folder give.
#include "diagnose/rule.h"

namespace gputrace::nccl {
namespace {

using namespace diagnose;

const RuleSet kVerdicts(
    api::Family::kCuda, Priority::kLastResort,
    {
        {.id = "job-collective-differs",
         .explanation =
             "NCCL matches a communicator's collectives by their order alone, and checks "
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
