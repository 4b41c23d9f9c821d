"""Tests the tables that `bench/report docs` writes into the manual."""

import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench"))

import pages  # noqa: E402
from catalogue import Selection  # noqa: E402
from results import Results  # noqa: E402


def run_with(name, **times):
    figures = {key.replace("_", "."): value for key, value in times.items()}
    context = {"card": "A card", "driver": "580", "toolkit": "13.0"}
    return Results({"context": context, "benchmarks": [{"name": name, **figures}]})


class Pages(unittest.TestCase):
    def test_every_row_names_a_benchmark_that_exists(self):
        named = pages.missing_benchmarks(run_with("another"))
        self.assertEqual(set(named) - set(Selection().names()), set())

    def test_every_table_has_a_marker_in_the_manual(self):
        manual = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/performance.md"))
        self.assertEqual({match[2] for match in pages.GENERATED.finditer(manual)}, {"machine", *pages.LAYOUTS})

    def test_the_readme_compares_with_the_faster_baseline_and_shows_a_loss(self):
        results = run_with("step/read_back/3", stream_step=30, raw_step=20, cudag_step=10, typed_step=25)
        table = pages.page_table(results, "speed")
        self.assertIn("| 30 | 20 | 10 | 2x faster |", table)
        self.assertIn("| 30 | 20 | 25 | 1.25x as long |", table)

    def test_what_the_run_lacks_is_a_dash_or_no_row(self):
        results = run_with("loop/1000/new/waits", stream_step=30, intercept_step=10)
        _, _, row = pages.page_table(results, "speed").splitlines()
        self.assertIn("| 30 | – | 10 | 3x faster |", row)
        self.assertEqual(pages.page_table(results, "steps"), pages.NO_ROWS)
        self.assertIn("step/fills/plain", pages.missing_benchmarks(results))

    def test_a_plus_names_the_way(self):
        results = run_with("update/chain/1000/one", cudag_total=7, whole_total=48)
        self.assertIn("| 7 | – | 48<br>`cuGraphExecUpdate` | – |", pages.page_table(results, "costs"))

    def test_only_the_text_between_markers_is_rewritten(self):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder) / "page.md"
            page.write_text("Before\n<!-- generated: machine -->\nstale\n<!-- end -->\nAfter\n")
            pages.fill_page(page, run_with("another"))
            self.assertRegex(page.read_text(), r"^Before\n<!--.*-->\n\nA card.*\n\n<!-- end -->\nAfter\n$")
            page.write_text("<!-- generated: unknown -->\n<!-- end -->")
            self.assertRaisesRegex(SystemExit, "marker unknown", pages.fill_page, page, run_with("another"))

    def test_all_figures_have_no_targets_and_no_comparison_twice(self):
        page = pages.figures_page(run_with("loop/1000/new/waits", stream_step=30, typed_step=40))
        self.assertEqual(page.count("loop/1000/new/waits"), 1)
        self.assertNotRegex(page, "MISSED|[Tt]arget")


unittest.main()
