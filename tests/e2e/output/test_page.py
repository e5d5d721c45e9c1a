"""The HTML page, in Debian's Chromium."""

import html

from support.browser import CHROMIUM, Browser
from support.harness import EXAMPLES, FAKES, PROGRAMS, TraceTest, marked_line
from support.made_up import HOSTILE, INVISIBLE, write_made_up
from support.scenarios import FOLDER

# The contrast of each kind of text with the nearest background, as WCAG defines it.
LOWEST_CONTRAST = """{
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  Math.min(...[...document.body.querySelectorAll("*")].filter((node) => node.checkVisibility())
    .map((node) => light(getComputedStyle(node).color) / light(behind(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""

RECTANGLES_IN_ONE_DRAWING = """{
  let count = 0;
  shownTimeline.pen.fillRect = () => count++;
  shownTimeline.draw();
  delete shownTimeline.pen.fillRect;
  count;
}"""

WORDS_IN_ONE_DRAWING = """{
  const words = [];
  shownTimeline.pen.fillText = (text) => words.push(text);
  shownTimeline.draw();
  delete shownTimeline.pen.fillText;
  words;
}"""

ENDS_OF_THE_PAIR = """{
  const [strip] = shownTimeline.strips;
  const box = byId("timeline").getBoundingClientRect();
  strip.ends.map(({ x, left, bars }) => ({
    x, label: [box.left + left + 9, box.top + strip.labelTop + 9],
    lanes: bars.map(({ lane }) => lane.name),
  }));
}"""


class Page(TraceTest):
    browser = None

    def setUp(self):
        super().setUp()
        self.need(CHROMIUM, "Chromium is not installed")
        if Page.browser is None:
            Page.browser = Browser()
            self.addClassCleanup(Page.browser.close)
        self.page = self.folder / "page.html"

    def tearDown(self):
        if not self.page.exists():  # It was skipped, so the browser still has the last one.
            return
        self.assertEqual(self.browser.complaints(), [])
        self.assertEqual(self.browser.requests(), [self.page.as_uri()])

    def write_page(self):
        page = self.viewer("report", self.trace, "--format", "html", errors="strict").stdout
        self.page.write_text(page)
        return page

    def open_example(self, name="cl_work_group", **options):
        self.traced(self.need_opencl(EXAMPLES / name))
        self.write_page()
        self.browser.open(self.page, **options)

    def open_made_up(self, *arguments):
        write_made_up(self.trace, *arguments)
        self.write_page()
        self.browser.open(self.page)

    def selected(self):
        return self.browser.text("#details h3")

    def focused(self):
        return self.browser.evaluate(
            "document.activeElement.id || document.activeElement.innerText"
        )

    def test_the_verdict_comes_first_and_needs_no_scripts(self):
        self.open_example(scripts=False)
        verdict = self.browser.text("main > :first-child")
        self.assertIn("clEnqueueNDRangeKernel returned CL_INVALID_WORK_GROUP_SIZE", verdict)
        self.assertIn(f"cl_work_group.cpp:{marked_line('examples/cl_work_group.cpp')}", verdict)
        self.assertRegex(verdict, r"(?s)16,384 work-items.*aborted.*WHAT TO DO")
        self.assertRegex(self.browser.text(), "(?s)need scripts.*Environment.*libpocl")

    def test_every_control_is_reached_by_tab(self):
        self.open_example()
        reached = []
        for _ in range(11):
            self.browser.press("Tab")
            reached.append(self.focused())
        controls = "even zoom-out zoom-in zoom-all timeline search failures calls details"
        self.assertEqual(reached, ["theme", "Show in calls", *controls.split()])

    def test_the_calls_are_explored_by_keyboard(self):
        self.open_example()
        browser = self.browser
        self.assertEqual(self.selected(), "clEnqueueNDRangeKernel")
        browser.press("/", *"createbuffer", "Enter")
        self.assertEqual((self.focused(), self.selected()), ("calls", "clCreateBuffer"))
        self.assertRegex(browser.text("#count"), r"^1 of \d+$")
        self.assertRegex(browser.text("#details"), r"(?s)size\s+1048576.*in upload.*in main")
        browser.press("c", "ArrowUp")
        self.assertEqual(self.selected(), "clSetKernelArg")
        browser.press("Home", "ArrowDown")
        self.assertRegex(browser.text("#details"), "(?s)clGetDeviceIDs.*WHY IT IS HARMLESS")
        browser.press("Home", "n", "Enter")
        self.assertEqual(self.selected(), "clEnqueueNDRangeKernel")
        self.assertLess(browser.evaluate("shownTimeline.span"), 1)

    def test_the_timeline_is_moved_by_keyboard(self):
        self.open_made_up("gpu_work", 5)
        self.browser.evaluate("byId('timeline').focus()")
        views = []
        for key in ("0", "+", "ArrowRight", "0"):
            self.browser.press(key)
            views.append(self.browser.evaluate("byId('timeline').toDataURL()"))
        self.assertEqual(len(set(views)), 3)
        self.assertEqual(views[0], views[-1])

    def test_both_themes_are_legible_and_can_be_swapped(self):
        self.open_example()
        backgrounds = {}
        background = "getComputedStyle(document.body).backgroundColor"
        for scheme in ("light", "dark"):
            self.browser.open(self.page, scheme=scheme)
            backgrounds[scheme] = self.browser.evaluate(background)
            self.assertGreaterEqual(self.browser.evaluate(LOWEST_CONTRAST), 4.5, scheme)
        self.assertNotEqual(backgrounds["light"], backgrounds["dark"])
        dark_drawing = self.browser.evaluate("byId('timeline').toDataURL()")
        self.browser.press("Tab", "Enter")
        self.assertEqual(self.browser.evaluate(background), backgrounds["light"])
        self.assertNotEqual(self.browser.evaluate("byId('timeline').toDataURL()"), dark_drawing)

    def test_fits_a_phone(self):
        self.open_example(width=360)
        self.assertLessEqual(self.browser.evaluate("document.documentElement.scrollWidth"), 360)

    def test_a_click_on_the_gpus_work_opens_its_launch(self):
        self.open_made_up("gpu_work", 5)
        lanes = self.browser.evaluate("shownTimeline.lanes.map((lane) => lane.name)")
        self.assertEqual(lanes, ["thread 1", "GPU 0 stream 7"])
        box = self.browser.evaluate("byId('timeline').getBoundingClientRect().toJSON()")
        top = self.browser.evaluate("shownTimeline.lanes[1].top")
        self.browser.click(box["right"] - 60, box["top"] + top + 12)
        details = r"(?s)^cudaLaunchKernel.*call 15 .*scale\s+3 ms on GPU 0 stream 7"
        self.assertRegex(self.browser.text("#details"), details)

    def test_works_in_a_sandboxed_frame_as_in_a_notebook(self):
        self.traced(self.need_opencl(EXAMPLES / "cl_work_group"))
        cell = f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.write_page())}">'
        style = "<style>iframe { width: 800px; height: 500px } h1 { display: none }</style>"
        self.page.write_text(f"<!doctype html><meta charset=utf-8>{style}{cell}</iframe>")
        self.browser.open(self.page)
        self.browser.enter_frame()
        self.assertEqual(self.browser.evaluate("origin"), "null")
        self.assertIn("CL_INVALID_WORK_GROUP_SIZE", self.browser.text("h1"))
        self.browser.click(400, 30)
        self.browser.press("c", "ArrowUp")
        self.assertEqual(self.selected(), "clSetKernelArg")

    def test_text_stays_text(self):
        self.open_made_up("text", HOSTILE)
        shown = [self.browser.text(".command"), self.browser.text(".verdict")]
        self.browser.press("/", *"launchkernel", "Enter")
        shown.append(self.browser.text("#details"))
        for text in shown:
            self.assertIn('<img src="x" onerror="alert(1)"><!--<script>{{title}}`&amp;', text)
        self.assertEqual(
            self.browser.evaluate("document.querySelectorAll('img, script').length"), 2
        )
        self.assertNotRegex(self.page.read_text(), INVISIBLE)
        self.assertNotRegex(self.browser.text(), INVISIBLE)

    def test_work_follows_the_screen_and_not_100000_calls(self):
        self.open_example("cl_ignored_buffer")
        browser = self.browser
        self.assertEqual(browser.text("#count"), f"{self.report()['calls']:,}")
        self.assertGreater(self.report()["calls"], 100_000)
        browser.press("c", "End")
        self.assertIn("clEnqueueCopyBuffer", browser.text("#rows > :last-child"))
        self.assertLess(browser.evaluate("document.querySelectorAll('*').length"), 1000)
        browser.evaluate("byId('even').click()")
        self.assertIn(browser.evaluate(RECTANGLES_IN_ONE_DRAWING), range(500, 10_000))
        browser.press("/", *"ndrange")
        self.assertRegex(browser.text("#count"), "^20,000 of")

    def test_a_longer_run_keeps_its_culprit_and_says_what_is_left_out(self):
        program = self.need(FOLDER / "on_vendor", "the OpenCL headers are not installed")
        self.traced(program, "ignored_failure", 130_000, 0)
        self.write_page()
        self.browser.open(self.page)
        self.assertEqual(self.browser.text("#count"), "125,000; 5,010 more left out")
        self.assertIn("CL_INVALID_BUFFER_SIZE", self.browser.text("#details"))
        self.browser.press("n")  # Past 25,000 harmless failures.
        self.assertEqual(self.selected(), "clEnqueueCopyBuffer")

    def test_a_race_in_the_middle_of_a_long_run_is_drawn_as_two_linked_calls(self):
        program = PROGRAMS / "activity" / "shared_work"
        self.need(program, "the CUDA 13 toolkit with CUPTI is not installed")
        stand_ins = {"LD_LIBRARY_PATH": f"{FAKES}/driver:{FAKES}/cupti/13"}
        self.traced(program, "allocate", "race", env=stand_ins)
        self.write_page()
        browser = self.browser
        browser.open(self.page)
        names = ["cudaMemcpyAsync", "cudaMemsetAsync"]
        self.assertIn("left out", browser.text("#count"))
        self.assertRegex(browser.text(".verdict"), r"The other call: cudaMemcpyAsync.*work.cpp:\d+")
        for words in (*names, browser.text("h1")):
            self.assertIn(words, browser.evaluate(WORDS_IN_ONE_DRAWING))

        # The stand-in CUPTI gives every stream one number.
        for name, end in zip(names, browser.evaluate(ENDS_OF_THE_PAIR), strict=True):
            self.assertEqual(end["lanes"], ["thread 1", "GPU 0 stream 7"])
            browser.click(*end["label"])
            self.assertEqual(self.selected(), name)
        for name in names:
            browser.press("o")
            self.assertEqual(self.selected(), name)

        browser.evaluate("byId('theme').focus()")
        browser.press("Tab", "Tab", "Enter")
        self.assertEqual((self.focused(), self.selected()), ("calls", names[0]))
        browser.evaluate("document.querySelector('[data-other]').focus()")
        browser.press("Tab", "Enter")
        self.assertEqual(self.focused(), "timeline")
        first, second = browser.evaluate(ENDS_OF_THE_PAIR)
        self.assertTrue(0 < first["x"] < second["x"] < 1280, (first, second))
        self.assertLess(browser.evaluate("shownTimeline.span"), 1)

    def test_a_run_with_no_calls_says_so(self):
        self.viewer("run", "-o", self.trace, "--", "true")
        self.write_page()
        self.browser.open(self.page)
        self.assertEqual(self.browser.text("h1"), "Nothing recorded")
