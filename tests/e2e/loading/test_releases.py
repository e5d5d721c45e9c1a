"""Each release of NVIDIA's libraries is told from the others. These tests use stand-ins."""

from support.harness import FAKES, PROGRAMS, named
from support.loading import HOST, LoadingTest

RELEASES = PROGRAMS / "releases"


def opening(soname, flags=""):
    return f"open {RELEASES / f'calls-{soname}'} {flags}"


class Statuses(LoadingTest):
    def assert_decodes(self, library, releases, status, name):
        """All the releases in one process, so that each call is read by its own."""
        self.new_trace()
        steps = [s for r in releases for s in (opening(f"{library}.so.{r}"), "run work")]
        self.unharmed(HOST, *steps, env={"FAKE_RELEASE_STATUS": status})
        failures = [
            (call["status"], call["status_name"]) for call in self.calls() if call["status"]
        ]
        self.assertEqual(failures, [(status, name)] * len(releases))

    def test_decodes_the_runtimes_statuses_by_release(self):
        before, since = ("8.0", "9.0", "9.1", "9.2", "10.0"), ("10.1", "10.2", "11.0", "12", "13")
        self.assert_decodes("libcudart", before, 77, "cudaErrorIllegalAddress")
        self.assert_decodes("libcudart", since, 700, "cudaErrorIllegalAddress")
        self.assert_decodes("libcudart", before, 4, "cudaErrorLaunchFailure")
        self.assert_decodes("libcudart", since, 4, "cudaErrorCudartUnloading")

    def test_decodes_cudnns_statuses_by_release(self):
        self.assert_decodes("libcudnn", (5, 6, 7, 8), 3, "CUDNN_STATUS_BAD_PARAM")
        self.assert_decodes("libcudnn", (9,), 2000, "CUDNN_STATUS_BAD_PARAM")

    def test_sees_every_release_of_cublas(self):
        releases = ("8.0", "9.0", "9.1", "9.2", "10.0", "10", "11", "12", "13")
        self.assert_decodes("libcublas", releases, 3, "CUBLAS_STATUS_ALLOC_FAILED")

    def test_one_number_has_two_meanings_in_one_process(self):
        steps = (opening("libcudart.so.9.2"), "run work", opening("libcudart.so.13"), "run work")
        self.unharmed(HOST, *steps, env={"FAKE_RELEASE_STATUS": 1})
        self.assertEqual(
            [call["status_name"] for call in self.calls()],
            ["cudaErrorMissingConfiguration", "cudaErrorInvalidValue"],
        )


class TwoRuntimes(LoadingTest):
    def last_errors(self, *openings):
        """Fails a call in the last plugin. The last errors show which runtime got it."""
        self.new_trace()
        steps = ("run work", "run last_error", f"use {len(openings) - 1}", "run last_error")
        self.unharmed(HOST, *openings, *steps, env={"FAKE_RELEASE_STATUS": 2})
        return [call["status"] for call in named(self.calls(), "cudaPeekAtLastError")]

    def test_two_releases_keep_their_own_callers(self):
        for flags in ("", "lazy", "global", "deep"):
            with self.subTest(flags):
                old, new = opening("libcudart.so.9.2", flags), opening("libcudart.so.13", flags)
                self.assertEqual(self.last_errors(old, new), [2, 0])

    def test_two_copies_of_one_release_keep_their_own_callers(self):
        for flags in ("", "lazy", "deep"):
            with self.subTest(flags):
                own = opening("libcudart-wheel.so.12", flags)
                self.assertEqual(self.last_errors(opening("libcudart.so.12", flags), own), [2, 0])

    def test_a_global_copy_serves_a_plugin_that_brings_its_own(self):
        for flags in ("", "lazy"):
            with self.subTest(flags):
                own = opening("libcudart-wheel.so.12", flags)
                shared = opening("libcudart.so.12", "global")
                self.assertEqual(self.last_errors(shared, own), [2, 2])

    def test_a_copy_that_is_made_global_later_serves_later_plugins(self):
        shared = (opening("libcudart.so.12"), opening("libcudart.so.12", "global"))
        self.assertEqual(self.last_errors(*shared, opening("libcudart-wheel.so.12")), [2, 2])

    def test_a_deeply_bound_plugin_prefers_its_own_copy_to_a_global_one(self):
        own = opening("libcudart-wheel.so.12", "deep")
        self.assertEqual(self.last_errors(opening("libcudart.so.12", "global"), own), [2, 0])


class FutureRelease(LoadingTest):
    def assert_not_seen(self, soname, *command):
        self.new_trace()
        self.unharmed(*command, env={"FAKE_RELEASE_STATUS": 5})
        self.assertEqual(self.calls(), [])
        self.assertIn(soname, " ".join(self.report()["not_seen"]))

    def test_a_linked_one_is_passed_through_and_reported(self):
        self.assert_not_seen("libcudart.so.99", RELEASES / "future_program")

    def test_one_under_a_plugin_is_passed_through_and_reported(self):
        for soname in ("libcudart.so.99", "libcudnn.so.99", "libcublas.so.99"):
            with self.subTest(soname):
                self.assert_not_seen(soname, HOST, opening(soname), "run work")

    def test_a_looked_up_one_is_passed_through_and_reported(self):
        steps = (f"open {FAKES / 'release' / 'libcudart.so.99'}", "run cudaPeekAtLastError")
        self.assert_not_seen("libcudart.so.99", HOST, *steps)

    def test_a_known_release_beside_it_is_still_seen(self):
        steps = (opening("libcudart.so.99", "global"), "run work", opening("libcudart.so.13"))
        self.unharmed(HOST, *steps, "run work")
        self.assertEqual([call["function"] for call in self.calls()], ["cudaMalloc"])

    def test_a_known_release_leaves_nothing_unseen(self):
        self.unharmed(RELEASES / "launch_program")
        self.assertNotIn("libcudart", " ".join(self.report()["not_seen"]))
