#include <gmock/gmock.h>

#include <cstring>

#include "support/made_up_job.h"

namespace gputrace::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr uint64_t kOther = 0x200;

struct Judged : Diagnosed {
  explicit Judged(const MadeUpJob& job) : Diagnosed(job.files()) {}
  explicit Judged(const std::vector<std::string>& files) : Diagnosed(files) {}

  [[nodiscard]] const std::vector<uint64_t>& ranks() const {
    return diagnosis.findings.at(0).ranks;
  }
};

// Every rank but the odd one makes the usual call, and all then hang.
MadeUpJob with_odd_call(int size, int steps, const std::string& function, const Fields& odd,
                        const std::string& usual_function = "ncclAllReduce") {
  MadeUpJob job(size);
  for (int rank = 0; rank < size; ++rank) {
    for (int step = 0; step < steps; ++step) job.step(rank);
    rank == 1 ? job.issue(rank, function, odd) : job.issue(rank, usual_function);
    job.hang(rank, 10);
  }
  return job;
}

TEST(Job, NamesTheMinorityAndWhatItDiffersIn) {
  const std::vector<std::tuple<std::string, std::string, Fields, std::string>> rows = {
      {"job-collective-differs", "ncclBroadcast", {}, "ncclAllReduce"},
      {"job-count-differs", "ncclAllReduce", {{"count", 1000}}, "ncclAllReduce"},
      {"job-type-differs", "ncclAllReduce", {{"datatype", 2}}, "ncclAllReduce"},
      {"job-operator-differs", "ncclAllReduce", {{"op", 2}}, "ncclAllReduce"},
      {"job-root-differs", "ncclBroadcast", {{"root", 2}}, "ncclBroadcast"}};
  for (const auto& [rule, function, odd, usual] : rows) {
    const Judged result(with_odd_call(4, 2, function, odd, usual));
    EXPECT_EQ(result.rule(), rule);
    EXPECT_TRUE(result.is_confirmed());
    EXPECT_THAT(result.ranks(), ElementsAre(1));
    EXPECT_THAT(result.message(), HasSubstr("at collective 3 in communicator 1 of ranks 0 to 3"));
  }
}

TEST(Job, BetweenTwoRanksOnlyAHabitTellsWhichIsWrong) {
  const Judged with_habit(with_odd_call(2, 5, "ncclAllReduce", {{"count", 1000}}));
  EXPECT_THAT(with_habit.ranks(), ElementsAre(1));
  EXPECT_FALSE(with_habit.is_confirmed());
  const Judged without(with_odd_call(2, 0, "ncclAllReduce", {{"count", 1000}}));
  EXPECT_THAT(without.ranks(), ElementsAre(0, 1));
  EXPECT_THAT(without.message(), HasSubstr("Nothing shows which side is wrong"));
}

TEST(Job, ADifferenceIsFoundLongAfterAndThoughAllEndWell) {
  MadeUpJob job(3);
  for (int rank = 0; rank < 3; ++rank) {
    job.issue(rank, "ncclAllReduce", {{"count", rank == 2 ? 8 : 16}});
    for (int step = 0; step < 600; ++step) job.step(rank);
    job[rank].exits(0);
  }
  const Judged result(job);
  EXPECT_EQ(result.rule(), "job-count-differs");
  EXPECT_THAT(result.ranks(), ElementsAre(2));
}

TEST(Job, TheSameBytesInAnotherTypeMayBeBroadcast) {
  MadeUpJob job(3);
  for (int rank = 0; rank < 3; ++rank) {
    job.issue(rank, rank == 0 ? "ncclBcast" : "ncclBroadcast",
              rank == 0 ? Fields{{"count", 4096}, {"datatype", 1}} : Fields{});
    job[rank].call("cudaDeviceSynchronize").exits(0);
  }
  EXPECT_EQ(Judged(job).rule(), "");
}

TEST(Job, TheVictimsOfOneOf512RanksFoldIntoALine) {
  const Judged result(stalled_job(512, 1));
  ASSERT_EQ(result.diagnosis.findings.size(), 1);
  EXPECT_EQ(result.rule(), "job-rank-absent");
  EXPECT_THAT(result.message(), HasSubstr("ranks 0 and 2 to 511 were waiting for it"));
}

TEST(Job, AShortWaitForASlowRankIsOnlyALead) {
  const Judged result(stalled_job(4, 2, 2, 5000));
  EXPECT_EQ(result.rule(), "");
  EXPECT_THAT(result.diagnosis.leads, ElementsAre(HasSubstr("rank 2 never called it")));
}

TEST(Job, AWaitMustOutlastTheJobsOwnPace) {
  MadeUpJob job(2);
  for (int rank = 0; rank < 2; ++rank) {
    job.step(rank);
    job[rank].wait_ms(50'000);
    job.step(rank);
  }
  job.issue(0, "ncclAllReduce");
  job.hang(0, 90'000);
  job.stop(1, 90'000);
  EXPECT_EQ(Judged(job).rule(), "");
}

TEST(Job, HostsWhoseClocksAreDaysApartAreOneJob) {
  MadeUpJob job = stalled_job(4, 3);
  job[3].fact("process", {{"pid", 103}, {"host", "far"}, {"run", "far"}, {"rank", 3}});
  std::vector<std::string> files = job.files();
  format::FileHeader header{};
  std::memcpy(static_cast<void*>(&header), files[3].data(), sizeof header);
  header.start_unix_ns += uint64_t{3} * 86'400 * 1'000'000'000;
  std::memcpy(files[3].data(), &header, sizeof header);
  const Judged result(files);
  EXPECT_THAT(result.run.others, IsEmpty());
  EXPECT_THAT(result.ranks(), ElementsAre(3));
}

TEST(Job, ARankWithNoFileIsNotSeenAndNoOtherIsBlamed) {
  std::vector<std::string> files = stalled_job(4, 3).files();
  files.pop_back();
  const Judged result(files);
  EXPECT_EQ(result.rule(), "job-rank-not-seen");
  EXPECT_FALSE(result.is_confirmed());
  EXPECT_THAT(result.diagnosis.not_seen, Contains(HasSubstr("no file of rank 3")));
}

TEST(Job, ARankThatNeverJoinsIsNamed) {
  MadeUpJob job(3);
  for (int rank = 0; rank < 2; ++rank) job.join(rank, kOther, rank, 3, std::nullopt);
  for (int rank = 0; rank < 3; ++rank) job.stop(rank);
  const Judged result(job);
  EXPECT_EQ(result.rule(), "job-rank-absent");
  EXPECT_THAT(result.ranks(), ElementsAre(2));
}

TEST(Job, RanksMustAgreeOnTheSizeOfACommunicator) {
  MadeUpJob job(3);
  for (int rank = 0; rank < 3; ++rank) {
    job.join(rank, kOther, rank, rank == 1 ? 4 : 3, std::nullopt);
    job.stop(rank, 10);
  }
  const Judged result(job);
  EXPECT_EQ(result.rule(), "job-members-differ");
  EXPECT_THAT(result.ranks(), ElementsAre(1));
}

MadeUpJob crossed(uint64_t waited_ms) {
  MadeUpJob job(2);
  for (int rank = 0; rank < 2; ++rank) {
    job.join(rank, kOther, rank, 2);
    job.issue(rank, "ncclAllReduce", {}, rank == 0 ? MadeUpJob::kWorld : kOther);
    job.issue(rank, "ncclAllReduce", {}, rank == 0 ? kOther : MadeUpJob::kWorld);
    job.hang(rank, waited_ms);
  }
  return job;
}

TEST(Job, TwoCommunicatorsInOppositeOrdersAreACycle) {
  const Judged result(crossed(2000));
  EXPECT_EQ(result.rule(), "job-wait-cycle");
  EXPECT_THAT(result.ranks(), ElementsAre(0, 1));
  EXPECT_EQ(Judged(crossed(10)).rule(), "");
}

TEST(Job, TwoSendsThatPrecedeTheirReceivesAreACycle) {
  MadeUpJob job(2);
  for (int rank = 0; rank < 2; ++rank) {
    job.issue(rank, "ncclSend", {{"peer", 1 - rank}});
    job.issue(rank, "ncclRecv", {{"peer", 1 - rank}});
    job.hang(rank, 2000);
  }
  EXPECT_EQ(Judged(job).rule(), "job-wait-cycle");
}

TEST(Job, AReceiveWhoseSenderHasLeftIsUnmatched) {
  MadeUpJob job(2);
  job.issue(0, "ncclRecv", {{"peer", 1}});
  job.hang(0, 2000);
  job[1].exits(0);
  const Judged result(job);
  EXPECT_EQ(result.rule(), "job-transfer-unmatched");
  EXPECT_THAT(result.message(), HasSubstr("rank 1 never called the matching send"));
}

TEST(Job, ACollectiveThatOnlyOneRankCallsIsThatRanks) {
  MadeUpJob job(4);
  job.issue(0, "ncclAllReduce");
  job.hang(0);
  for (int rank = 1; rank < 4; ++rank) job[rank].exits(0);
  EXPECT_THAT(Judged(job).ranks(), ElementsAre(0));
}

TEST(Job, WhenAllArriveNoRankIsBlamedUnlessItsSettingsDiffer) {
  MadeUpJob job = stalled_job(4, -1);
  EXPECT_EQ(Judged(job).rule(), "job-collective-stalled");
  EXPECT_THAT(Judged(job).ranks(), IsEmpty());
  job[2].fact("variable", {{"name", "NCCL_DEBUG"}, {"value", "INFO"}});
  EXPECT_EQ(Judged(job).rule(), "job-collective-stalled");
  job[2].fact("variable", {{"name", "NCCL_PROTO"}, {"value", "Simple"}});
  const Judged result(job);
  EXPECT_EQ(result.rule(), "job-rank-differs");
  EXPECT_THAT(result.message(), HasSubstr("NCCL_PROTO is \"Simple\" on rank 2, but unset on"));
}

TEST(Job, AnotherDriverIsANoteInAJobThatWorks) {
  MadeUpJob job(3);
  for (int rank = 0; rank < 3; ++rank) {
    job.step(rank);
    job[rank].fact("system", {{"nvidia_driver", rank == 1 ? "550.54" : "580.65"}}).exits(0);
  }
  const Judged result(job);
  EXPECT_EQ(result.rule(), "");
  EXPECT_THAT(result.diagnosis.notes, Contains(HasSubstr("the driver is 550.54 on rank 1")));
}

TEST(Job, RanksThatAllVanishTogetherAreNotBlamed) {
  MadeUpJob job(4);
  for (int rank = 0; rank < 4; ++rank) job.step(rank);
  EXPECT_EQ(Judged(job).rule(), "");
}

TEST(Job, ARankThatLostItsPeerIsAVictimThoughItEndedFirst) {
  MadeUpJob job(2);
  job[0].call("ncclCommGetAsyncError", {{"comm", MadeUpJob::kWorld}, {"asyncError", 6}}).exits(1);
  job[1].wait_ms(5000).ending("signal", {{"signal", SIGSEGV}});
  const Judged result(job);
  ASSERT_EQ(result.diagnosis.findings.size(), 1);
  EXPECT_EQ(result.rule(), "job-rank-died");
  EXPECT_THAT(result.ranks(), ElementsAre(1));
}

TEST(Job, ADeathIsNotProvedFirstIfAnotherRankVanished) {
  for (const bool vanishes : {false, true}) {
    MadeUpJob job(3);
    job[0].ending("signal", {{"signal", SIGSEGV}});
    job[1].ending("signal", {{"signal", SIGTERM}, {"sender", 1}});
    if (!vanishes) job[2].ending("signal", {{"signal", SIGTERM}, {"sender", 1}});
    const Judged result(job);
    EXPECT_EQ(result.rule(), "job-rank-died");
    EXPECT_THAT(result.ranks(), ElementsAre(0));
    EXPECT_EQ(result.is_confirmed(), !vanishes);
  }
}

TEST(Nccl, ItsOwnWordsChooseTheRule) {
  const std::vector<std::tuple<std::string, std::string, int, std::string>> rows = {
      {"nccl-peer-lost", "ncclAllReduce", 2, "socketProgress: Connection closed by remote peer"},
      {"nccl-shared-memory", "ncclCommInitRank", 2, "Error while creating shared memory segment"},
      {"nccl-same-gpu", "ncclCommInitRank", 5, "Duplicate GPU detected : rank 0 and rank 1"},
      {"nccl-failed", "ncclCommInitRank", 3, "Attribute busid of node nic not found"}};
  for (const auto& [rule, function, status, text] : rows) {
    TraceBuilder trace;
    EXPECT_EQ(Diagnosed(trace.call(function, {{"vendor_text", text}}, status).exits(1)).rule(),
              rule);
  }
}

TEST(Nccl, ACallThatGoesOnInTheBackgroundHasNotFailed) {
  TraceBuilder trace;
  const Diagnosed result(trace.call("ncclCommInitRankConfig", {{"nranks", 1}}, 7).exits(1));
  EXPECT_EQ(result.rule(), "");
  EXPECT_THAT(result.diagnosis.harmless, IsEmpty());
}

}  // namespace
}  // namespace gputrace::testing
