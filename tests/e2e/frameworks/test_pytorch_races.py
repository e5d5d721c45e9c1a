"""Real PyTorch on the stand-ins, with a side stream that is and is not ordered."""

from support.frameworks import FrameworkTest

# The side stream reads `x`, which is then freed, and the pool gives its memory to `fresh`.
SCRIPT = """
    import sys
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    weights = torch.ones(64, 64, device="cuda")
    batch = torch.ones(64, 64).pin_memory()
    for step in range(3):
        x = batch.cuda(non_blocking=True) @ weights
        side.wait_stream(main)
        with torch.cuda.stream(side):
            y = x + weights  # side
        if "record" in sys.argv:
            x.record_stream(side)
        del x
        fresh = [torch.zeros(64, 64, device="cuda") for _ in range(2)]
        main.wait_stream(side)
        y.cpu()
    with torch.cuda.stream(side):
        z = weights * 2  # produced
    if "wait" in sys.argv:
        main.wait_stream(side)
    z.cpu()  # read
    """


class SideStream(FrameworkTest):
    def test_with_record_stream_and_wait_stream_there_is_no_finding(self):
        self.play(SCRIPT, "record", "wait")
        self.assertEqual(self.assert_healthy()["leads"], [])

    def test_without_them_there_are_two_races_which_a_shared_zip_has_too(self):
        self.play(SCRIPT, options=["--deep"])
        reuse, race = self.report()["findings"]
        self.assertEqual(reuse["rule"], "cuda-tensor-reused-in-use")
        self.assertIn("record_stream", reuse["help"])
        self.assert_made_at(reuse["other"], "side")
        self.assertEqual(race["rule"], "cuda-race-between-streams")
        self.assertIn("wait_stream", race["help"])
        self.assert_made_at(race["call"], "read")
        self.assert_made_at(race["other"], "produced")

        zip_file = self.folder / "report.zip"
        self.viewer("share", self.trace, "-o", zip_file)
        shared = self.report(trace=zip_file)["findings"]
        self.assertEqual([each["rule"] for each in shared], [reuse["rule"], race["rule"]])
