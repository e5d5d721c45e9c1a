"""docs/rules.md says what the viewer says."""

import re
import sys
from collections import Counter

from support.harness import SOURCE, VIEWER, TraceTest


class RulesPage(TraceTest):
    def setUp(self):
        super().setUp()
        self.page = self.bare(sys.executable, SOURCE / "tools/rules_page.py", VIEWER).stdout

    def test_is_up_to_date(self):
        self.assertTrue(
            (SOURCE / "docs/rules.md").read_text() == self.page,
            f"docs/rules.md is stale. Run: tools/rules_page.py {VIEWER} > docs/rules.md",
        )

    def test_has_every_rule_of_the_sources_once(self):
        sources = "".join(path.read_text() for path in (SOURCE / "src").rglob("rules/**/*.cpp"))
        declared = set(re.findall(r'\.id = "([^"]+)"', sources))
        listed = Counter(re.findall(r"^\| `(\S+)` \| \S", self.page, re.MULTILINE))
        self.assertGreater(len(declared), 0)
        self.assertEqual(declared - set(listed), set())
        self.assertEqual([rule for rule, count in listed.items() if count > 1], [])
