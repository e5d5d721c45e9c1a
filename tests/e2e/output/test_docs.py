"""The manual keeps up with the product."""

import re

from support.harness import SOURCE, TraceTest

PRODUCT = ("preload", "cupti", "src", "viewer", "python")


class Docs(TraceTest):
    def test_the_settings_page_is_up_to_date(self):
        self.assertEqual((SOURCE / "docs/settings.md").read_text(), self.viewer("settings").stdout)

    def test_it_lists_the_variables_that_the_product_reads(self):
        files = [path for folder in PRODUCT for path in (SOURCE / folder).rglob("*")]
        sources = "".join(path.read_text() for path in files if path.suffix in (".cpp", ".py"))
        self.assertEqual(
            set(re.findall(r'"(GPUTRACE_[A-Z_]+)"', sources)),
            set(re.findall(r"^\| `(\w+)`", self.viewer("settings").stdout, re.MULTILINE)),
        )

    def test_every_link_leads_somewhere(self):
        for page in [SOURCE / "README.md", *SOURCE.glob("docs/**/*.md")]:
            for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
                self.assertTrue((page.parent / target).exists(), f"{page.name} links to {target}")
