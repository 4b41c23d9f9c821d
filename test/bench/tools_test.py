"""Tests bench/run and bench/report: tools_test.py CUDAG_BENCH OWN_BENCHMARK"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
BENCH = HERE.parent.parent / "bench"
RELEASED = HERE / "results-0.1.0.json"  # Some lines of the run that 0.1.0 published, unchanged.
PROGRAM, OWN_BENCHMARK = sys.argv[1:3]


def call(script, *arguments):
    """With an empty PATH, so that nothing can be built."""
    command = [sys.executable, "-B", BENCH / script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env={**os.environ, "PATH": ""})


class Tools(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "results.json"
        self.run_ = json.loads(RELEASED.read_text())

    def benchmark(self, name):
        return next(found for found in self.run_["benchmarks"] if found["name"].startswith(f"{name}/iterations"))

    def scale(self, name, figure, factor):
        for key in (figure, f"{figure}.q1", f"{figure}.q3"):
            self.benchmark(name)[key] *= factor

    def saved(self, encoding="utf-8"):
        self.file.write_text(json.dumps(self.run_), encoding)
        return self.file

    def compared(self, *options):
        return call("report", "compare", RELEASED, self.saved(), "--fail-on-regression", *options)

    def test_the_list_needs_no_build_and_is_the_programs(self):
        for options in ([], ["--quick"], ["--sizes=200000", "--shapes=layers"], ["--sizes=50,16", "--shares=7"]):
            listing = subprocess.check_output([PROGRAM, "--all", "--benchmark_list_tests", *options], text=True)
            names = sorted(line.split("/iterations:")[0] for line in listing.split())
            listed = call("run", "--list", *options).stdout.split()
            self.assertEqual(set(listed), set(names), f"bench/benchmarks.txt differs from the program for {options}")

    def test_a_bad_option_is_refused_before_the_build(self):
        for option in ("--sizes=5", "--sizes=1e3", "--sizes=", "--shares=101", "--rounds=0", "--shapes=ring",
                       "--filter=(", "--timeout=-1", "--taskflow=/nowhere"):  # fmt: skip
            answer = call("run", option)
            self.assertEqual(answer.returncode, 2, option)
            self.assertIn("error:", answer.stderr)
        self.assertIn("no benchmark matches", call("run", "--filter=nothing").stderr)

    def test_a_file_of_0_1_0_opens_whole(self):
        table = call("report", "table", RELEASED).stdout
        for benchmark in self.run_["benchmarks"]:
            self.assertIn(f"| {benchmark['name'].split('/iterations:')[0]}", table)
        self.assertRegex(table, r"run/for_each/1024/500 .* 286 µs .* 439 µs ±0%, ordinary edges .*1.4x faster +\| met")
        self.assertRegex(table, r"13,776,000 B .* 9.25x as much")
        self.assertNotIn("Other benchmarks", table)
        for encoding in ("utf-8-sig", "utf-16"):
            self.assertEqual(call("report", "table", self.saved(encoding)).stdout, table)

    def test_a_benchmark_with_no_target_appears(self):
        self.run_["benchmarks"].append({"name": "new/a|b", "mine.host": 12.5, "peak_bytes": 4096.0})
        table = call("report", "table", self.saved()).stdout
        self.assertRegex(table, r"new/a\\\|b .* mine .* 12.5 µs")
        self.assertIn("4,096 B", table)

    def test_compare_fails_only_for_what_got_worse_in_cudag(self):
        self.assertEqual(self.compared().returncode, 0)
        self.scale("edit/bypass/1000", "raw.host", 3)
        self.scale("facts/cache", "warm.device", 0.5)
        self.assertEqual(self.compared().returncode, 0)
        self.scale("run/for_each/1024", "cudag.device", 1.3)
        answer = self.compared()
        self.assertEqual(answer.returncode, 1)
        self.assertIn("cudag.device rose from 286", answer.stderr)
        self.assertEqual(self.compared("--threshold=50").returncode, 0)
        self.assertEqual(self.compared("--filter=^edit/").returncode, 0)
        self.assertEqual(call("report", "compare", RELEASED, self.file).returncode, 0)

    def test_between_machines_only_targets_and_failures_count(self):
        self.run_["context"]["card"] = "Another card"
        self.scale("edit/bypass/1000", "cudag.host", 3)
        self.assertEqual(self.compared().returncode, 0)
        self.benchmark("memory/growth")["bytes"] = 1e6
        self.benchmark("facts/cache")["label"] = "warm failed: expected otherwise. "
        answer = self.compared()
        self.assertIn("now misses its target", answer.stderr)
        self.assertIn("facts/cache failed", answer.stderr)
        self.assertIn("no benchmark in common", self.compared("--filter=nothing").stderr)

    def test_a_figure_that_is_text_is_refused_by_name(self):
        self.benchmark("facts/cache")["warm.device"] = "12"
        self.assertIn('warm.device of facts/cache is "12", which is no number', self.compared().stderr)

    def test_listing_needs_no_taskflow(self):
        self.assertEqual(call("run", "--list", "--program", PROGRAM, "--taskflow=/nowhere").returncode, 0)

    def test_compare_fails_for_what_the_new_run_could_not_measure(self):
        self.run_["benchmarks"].remove(self.benchmark("facts/cache"))
        self.assertEqual(self.compared().returncode, 0)
        self.run_["context"]["out_of_time"] = 1
        self.assertIn("ran out of time, and lacks 1 benchmarks, such as facts/cache", self.compared().stderr)
        del self.run_["context"]["card"], self.run_["context"]["driver"]
        self.run_["context"]["left_out"] = "1"
        self.assertIn("had no GPU", self.compared().stderr)

    def test_a_file_without_the_name_of_its_card_is_not_said_to_have_none(self):
        context = self.run_["context"]
        unnamed = {fact: value for fact, value in context.items() if fact != "card"}
        self.scale("run/for_each/1024", "cudag.device", 1.3)
        for self.run_["context"] in (unnamed, context | {"card": None}, context | {"card": ""}):
            self.assertRegex(call("report", "table", self.saved()).stdout, "^The file names no card, driver 580")
            self.assertIn("cudag.device rose", self.compared().stderr)
        self.run_["context"] = {"card": "Mine", "num_cpus": 4}
        self.assertRegex(call("report", "table", self.saved()).stdout, "^Mine, 4 processors.")
        self.run_["context"] = {"left_out": "3"}
        self.assertRegex(call("report", "table", self.saved()).stdout, "^No GPU. The 3 benchmarks")

    def test_compare_sees_memory_but_not_the_noise_of_a_heap(self):
        self.benchmark("memory/growth")["bytes"] += 2000
        self.assertEqual(self.compared().returncode, 0)
        self.benchmark("memory/growth")["bytes"] += 30000
        self.assertIn("bytes rose", self.compared().stderr)

    def test_compare_sees_what_got_worse_in_a_users_own_file(self):
        def worse(old, new, cpus=2):
            files = self.file.with_name("old.json"), self.file
            for file, benchmarks, count in zip(files, (old, new), (2, cpus), strict=True):
                file.write_text(json.dumps({"context": {"num_cpus": count}, "benchmarks": benchmarks}))
            return call("report", "compare", *files, "--fail-on-regression").stderr

        plain = {"name": "mine", "real_time": 5, "time_unit": "us"}
        median = plain | {"name": "mine_median", "aggregate_name": "median"}
        self.assertEqual(worse([plain], [plain | {"real_time": 5000, "time_unit": "ns"}]), "")
        self.assertEqual(worse([plain], [plain | {"real_time": 9}, median]), "")
        self.assertIn("time rose from 5 µs to 5,000 µs", worse([plain], [plain | {"time_unit": "ms"}]))
        self.assertIn("mine failed: no", worse([plain], [plain | {"error_message": "no"}, median]))
        self.assertIn("nothing can be checked", worse([plain], [plain], cpus=4))
        one, two = (plain | {"name": f"mine/iterations:1/threads:{n}"} for n in (1, 2))
        self.assertIn("mine/threads:1: time rose", worse([one, two], [one | {"real_time": 9}, two]))
        for counters in ({"peak_bytes": 64}, {"part": 2, "part.q1": 2, "part.q3": 2}):
            slower = worse([plain | counters], [plain | counters | {"real_time": 50}])
            self.assertIn("time rose from 5 µs to 50 µs", slower)
        self.assertIn("peak_bytes rose", worse([plain | {"peak_bytes": 64}], [plain | {"peak_bytes": 640}]))
        self.assertIn("10x as much", call("report", "compare", self.file.with_name("old.json"), self.file).stdout)
        worse([plain], [plain | {"error_message": "no"}, median])
        self.assertIn("mine failed", call("report", "compare", self.file.with_name("old.json"), self.file).stdout)
        ways = plain | {"cudag.step": 5, "cudag.step.q1": 5, "cudag.step.q3": 5}
        self.assertIn("now leaves out cudag", worse([ways], [plain | {"label": "Use another. Without cudag: no."}]))

    def test_a_users_own_benchmark_gives_a_file_that_the_tools_read(self):
        subprocess.run([OWN_BENCHMARK, f"--benchmark_out={self.file}"], check=True, capture_output=True)
        (found,) = json.loads(self.file.read_text())["benchmarks"]
        self.assertRegex(found["label"], "^Use ")
        self.assertAlmostEqual(found["real_time"] / found["cudag.step"], 1)
        table = call("report", "table", self.file).stdout
        self.assertRegex(table, r"fills/10 +\| instantiating again +\| whole step")
        self.assertNotIn("FAILED", table)
        self.assertEqual(call("report", "compare", self.file, self.file, "--fail-on-regression").returncode, 0)

    def test_the_console_gives_each_way_a_short_row(self):
        command = [OWN_BENCHMARK, f"--benchmark_out={self.file}", "--benchmark_repetitions=2"]
        console = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        self.assertLess(max(len(line) for line in console.splitlines() if line.startswith("fills")), 140)
        self.assertRegex(console, r"(?m)^  Use ")
        first, _second, _mean, median, *_ = json.loads(self.file.read_text())["benchmarks"]
        for found, suffix in ((first, ""), (median, "_median")):
            rows = dict(reversed(re.findall(rf"(?m)^fills/10/(.+?){suffix} +([\d.]+) us", console)))
            for way in (key.removesuffix(".step") for key in found if key.endswith(".step")):
                self.assertAlmostEqual(float(rows[way]) / found[f"{way}.step"], 1, delta=0.01)
        self.assertRegex(console, r"-\nfills/10/cudag ")


unittest.main(argv=sys.argv[:1])
