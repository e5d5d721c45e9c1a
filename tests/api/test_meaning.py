"""Shows that each check of the annotations fails on a wrong table. It needs no headers."""

import tempfile
import unittest
from pathlib import Path

from test_check import run_tool

TABLES = {
    "cuda.api": """\
library "the driver"  family(cuda) file(libcuda) known_as(cuda, gpu) driver
release 1 libcuda.so.1
release 2 libcuda.so.2
cuInit() -> CUresult  in(1) starts probes(ERROR_BAD)
cuInit(flags: u32) -> CUresult  in(2) probes(ERROR_BAD) starts
cuMemAlloc(p: out devptr, n: usize) -> CUresult  creates(p, bytes=n*4) pooled
cuMemFree(p: devptr) -> CUresult  releases(p) may_drain
cuMemset(p: devptr, n: usize) -> CUresult  copies fills writes(p, side=device, bytes=n)
cuMemset_ptds(to: devptr, count: usize) -> CUresult  copies fills \
writes(to, bytes=count, side=device) per_thread
cuMemcpy(p: in Copy) -> CUresult  copies blocks_to_host
cuMemPrefetchAsync(p: devptr, stream: CUstream) -> CUresult  copies optional
cuRead(stream: CUstream, blocking: u32, p: ptr, region: usize[3], n: u32, list: CUevent[n], \
event: out CUevent) -> CUresult  copies reads(p, bytes=region.0) blocks(blocking) after(list) \
signals(event)
cuStreamWaitEvent(stream: CUstream, event: CUevent) -> CUresult  enqueues after(event)
cuRun(gridDim: u32, blockDim: u32) -> CUresult  launches grid(gridDim, 1) group(blockDim)
cuWait() -> CUresult  waits drains
cuWait_v2(context: ptr) -> CUresult  as(cuWait) waits drains(context)
cuLastError() -> CUresult  asks last_error(clears)
""",
    "cuda.types": """\
handle CUstream  queue
handle CUevent  event
handle OtherEvent  event same(CUevent)
enum Kind: i32
  UP = 1  from(host) to(device)
enum Mode: i32
  FAST = 1
struct Place (at: ptr, _hidden: u32)
struct Copy (to: Place, n: usize, kind: Kind, mode: Mode)  \
writes(to.at, side=kind, bytes=n, when=mode, equals=FAST)
status CUresult: i32  in(1)
  ERROR_BAD = 1 "old"  bad_value
status CUresult: i32  in(2)
  ERROR_BAD = 1 "new"  same(errorBad) bad_value
  ERROR_FAULT = 700 "a fault"  same(errorFault) sticky(assertion)
""",
    "cudart.types": """\
status cudaError: i32
  errorBad = 1 "bad"  bad_value
  errorFault = 700 "a fault"  sticky(assertion)
  errorOwn = 9 "only the runtime has it"
""",
}


def check(right: str = "", wrong: str = "") -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in TABLES.items():
            Path(folder, name).write_text(text.replace(right, wrong))
        return run_tool("check.py", "cuda", "--meaning", "--tables", folder)


class MeaningTest(unittest.TestCase):
    def assert_caught(self, right: str, wrong: str, message: str) -> None:
        status, output = check(right, wrong)
        self.assertIn(message, output)
        self.assertEqual(status, 1)


class Vocabulary(MeaningTest):
    def test_passes_a_right_table(self) -> None:
        self.assertEqual(check(), (0, "cuda: the meaning of 14 lines has 0 mismatches\n"))

    def test_catches_an_annotation_in_the_wrong_place(self) -> None:
        self.assert_caught(" driver\n", " sticky\n", "`sticky` is not an annotation of a library")
        self.assert_caught(" pooled", " queue", "`queue` is not an annotation of a function")
        self.assert_caught("  queue", "  queue asks", "`asks` is not an annotation of a type")
        self.assert_caught("=FAST)", "=FAST) asks", "`asks` is not an annotation of a struct")
        self.assert_caught("FAST = 1", "FAST = 1  pending", "`pending` is not an annotation of a v")
        self.assert_caught('"old" ', '"old" to(host)', "`to` is not an annotation of a status")

    def test_catches_a_repeated_annotation(self) -> None:
        self.assert_caught(" pooled", " pooled pooled", "has `pooled` 2 times")

    def test_catches_a_wrong_count_of_arguments(self) -> None:
        self.assert_caught("releases(p)", "releases", "releases(): needs a parameter")
        self.assert_caught("releases(p)", "releases(p, p)", "takes one argument")
        self.assert_caught(" pooled", " pooled(p)", "takes no argument")

    def test_catches_a_wrong_key(self) -> None:
        self.assert_caught("bytes=n*4", "size=n", "creates(): has no key `size`")
        self.assert_caught("bytes=n*4", "bytes=n, bytes=4", "repeats `bytes`")

    def test_catches_a_factor_that_is_no_number(self) -> None:
        self.assert_caught("n*4", "n*m", "`m` is not a parameter")
        self.assert_caught("n*4", "n*p", "`p` is not a number")

    def test_catches_a_path_that_leads_nowhere(self) -> None:
        self.assert_caught("to.at", "to.where", "Copy: writes(): `to` has no recorded part `where`")
        self.assert_caught("to.at", "to._hidden", "has no recorded part `_hidden`")
        self.assert_caught("region.0", "region.3", "`region` has only 3 elements")
        self.assert_caught("region.0", "n.0", "`n` has no recorded part `0`")

    def test_catches_a_side_that_says_nothing(self) -> None:
        self.assert_caught("side=kind", "side=mode", "no enumerator of `mode` has from() and to()")

    def test_catches_unknown_names(self) -> None:
        self.assert_caught("equals=FAST", "equals=SLOW", "`SLOW` is not a constant")
        self.assert_caught("same(CUevent)", "same(Event)", "`Event` is not a type")
        self.assert_caught("same(errorBad)", "same(errorGone)", "`errorGone` is not a status")
        self.assert_caught("(clears)", "(forgets)", "`forgets` is not clears or keeps")

    def test_catches_a_status_that_the_function_cannot_return(self) -> None:
        self.assert_caught("probes(ERROR_BAD)", "probes(errorBad)", "`errorBad` is not a status")
        self.assert_caught("probes(ERROR_BAD)", "probes(ERROR_FAULT)", "`ERROR_FAULT` is not a st")

    def test_catches_a_subject_of_the_wrong_type(self) -> None:
        self.assert_caught("after(event)", "after(stream)", "`stream` is not marked `event`")

    def test_refuses_annotations_that_it_cannot_read(self) -> None:
        status, output = check("releases(p)", "releases(p")
        self.assertIn("as annotations", output)
        self.assertEqual(status, 2)


class Completeness(MeaningTest):
    def test_catches_a_library_that_is_not_described(self) -> None:
        self.assert_caught("family(cuda) ", "", "library: lacks `family`")
        self.assert_caught("file(libcuda)", "file(libcu)", "is not a name of file(libcu)")

    def test_catches_what_a_name_promises(self) -> None:
        self.assert_caught(" after(event)", "", "cuStreamWaitEvent: by its name, it lacks `after`")
        self.assert_caught(
            " blocks_to_host", "", "cuMemcpy: by its name, it lacks `blocks_to_host`"
        )
        self.assert_caught(" optional", " blocks_to_host", "is asynchronous")
        self.assert_caught(" may_drain", "", "cuMemFree: by its name, it lacks `may_drain`")

    def test_catches_an_operand_of_a_library_that_is_not_named(self) -> None:
        self.assert_caught(" driver\n", " layered\n", "cuRun: launches, but has neither")
        self.assert_caught(
            " driver\n",
            " layered\ncuGo(x: devptr) -> CUresult  launches writes\n",
            "`writes` of `x`",
        )

    def test_catches_per_thread_where_the_suffix_disagrees(self) -> None:
        self.assert_caught(" per_thread", "", "cuMemset_ptds: by its name, it lacks `per_thread`")
        self.assert_caught(" pooled", " per_thread", "its name does not say so")

    def test_catches_an_object_that_is_not_followed(self) -> None:
        self.assert_caught("  creates(p, bytes=n*4) pooled", "", "lacks `creates`")
        self.assert_caught(" releases(p)", "", "lacks `releases`")

    def test_catches_a_parameter_that_orders_work_and_is_not_named(self) -> None:
        for annotation in ("after(list)", "signals(event)", "blocks(blocking)"):
            self.assert_caught(f" {annotation}", "", f"cuRead: lacks {annotation}")

    def test_catches_a_place_in_no_queue(self) -> None:
        self.assert_caught(" pooled", " enqueues", "takes no stream or queue")

    def test_catches_a_copy_with_no_range(self) -> None:
        self.assert_caught(" reads(p, bytes=region.0)", "", "cuRead: copies, but has neither")
        self.assert_caught("p: in Copy", "p: in Place", "cuMemcpy: copies, but has neither")

    def test_catches_a_launch_with_no_geometry(self) -> None:
        self.assert_caught(" grid(gridDim, 1)", "", "lacks `grid`")
        self.assert_caught(" group(blockDim)", "", "lacks `group`")

    def test_catches_an_annotation_without_the_one_that_it_refines(self) -> None:
        self.assert_caught("waits drains", "drains", "has `drains` without `waits`")

    def test_catches_two_kinds_of_work(self) -> None:
        self.assert_caught("  asks", "  asks waits", "is two kinds of work: waits, asks")


class Agreement(MeaningTest):
    def test_catches_releases_of_a_function_that_differ(self) -> None:
        self.assert_caught(
            "in(1) starts", "in(1)", "cuInit in(1): lacks starts, which cuInit in(2)"
        )

    def test_catches_a_per_thread_twin_that_differs(self) -> None:
        self.assert_caught(
            "bytes=count", "bytes=count*2", "cuMemset_ptds: lacks writes(p, bytes=n,"
        )

    def test_catches_a_later_version_that_differs(self) -> None:
        self.assert_caught(" drains(context)", "", "cuWait_v2: lacks drains, which cuWait has")

    def test_catches_releases_of_a_status_that_differ(self) -> None:
        self.assert_caught('"old"  bad_value', '"old"', "ERROR_BAD: its releases disagree on bad_v")

    def test_catches_two_names_for_a_handle_that_differ(self) -> None:
        self.assert_caught("event same", "same", "OtherEvent: it and CUevent disagree on event")

    def test_catches_two_names_for_a_status_that_differ(self) -> None:
        self.assert_caught("errorBad = 1", "errorBad = 2", "ERROR_BAD: is 1, but errorBad is 2")
        self.assert_caught('"  sticky(assertion)', '"  sticky', "it and errorFault disagree on")

    def test_catches_a_number_that_only_the_runtime_calls_sticky(self) -> None:
        self.assert_caught('has it"', 'has it"  sticky', "disagree on whether 9 is sticky")


if __name__ == "__main__":
    unittest.main()
