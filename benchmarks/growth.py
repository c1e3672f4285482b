"""Every command at a usual size and at ten times that, with scorers that take no time; and the report's load time.

python benchmarks/growth.py
"""

import shutil
import tempfile
import time
from pathlib import Path

from compare import write_inputs
from harness import BIN, Process, in_turns, made_up_dataset

SCORERS = """
import zlib

def make(salt):
    return lambda query, docs: [
        (query in doc) + zlib.crc32(f"{salt}{query}{doc[:40]}".encode()) / 3e9 for doc in docs
    ]

a, b, c, d, e = map(make, range(5))
"""


def commands(folder):
    def rankgate(*arguments):
        return Process(BIN / "rankgate", *arguments, cwd=folder, statuses=(0, 1, 3))

    gates = [BIN / "pytest", "gates", "-m", "quality or first_stage or flip"]
    yield "init", rankgate("init", "--dataset", "data", *(f"--scorer=it.py:{name}" for name in "abcde"))
    yield "pytest gates --rankgate-update", Process(*gates, "--rankgate-update", cwd=folder)
    for step in (
        ["init"],
        ["add", "gates", "fixtures", "baselines", "scorers", "it.py"],
        ["commit", "-m", "base"],
    ):
        Process("git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", *step, cwd=folder)()
    yield "pytest gates", Process(*gates, cwd=folder)
    yield "eval", rankgate("eval", "--dataset", "data", "--scorer", "it-a", "--scorer", "it-b")
    yield "compare", rankgate("compare", "--qrels", "qrels.txt", "a.run", "b.run")
    yield "check", rankgate("check", "it-a")
    yield "decide", rankgate("decide", "it-b", "--profile", "quality")
    yield "diff", rankgate("diff", "HEAD", "--no-latency")
    yield "matrix", rankgate("matrix")
    yield "sweep", rankgate("sweep", "it-a", "--top-k", "10,20,30", "--no-latency")
    yield "lint", rankgate("lint")
    yield "pin", rankgate("pin")
    yield "export", rankgate("export")
    yield "report", rankgate("report", "--out", "report.html")


def open_report(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = (
            playwright.chromium.launch(executable_path=shutil.which("chromium"))
            .new_context(offline=True)
            .new_page()
        )
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(".passage")
        print(
            f"The larger report: {path.stat().st_size / 1e6:.1f} MB, a query open after {time.perf_counter() - started:.2f} s"
        )


def main():
    cells = {}
    for queries in (200, 2000):
        with tempfile.TemporaryDirectory() as folder:
            made_up_dataset(Path(folder, "data"), 25 * queries, queries, words=200)
            write_inputs(folder, queries)
            Path(folder, "it.py").write_text(SCORERS)
            for name, process in commands(folder):
                seconds = in_turns({name: process}, rounds=1)[name]
                cells.setdefault(name, []).append(f"{seconds:.1f} s, {process.megabytes:.0f} MB")
            if queries == 2000 and shutil.which("chromium"):
                open_report(Path(folder, "report.html"))
    print("| Command | 200 queries, 5,000 passages | 2,000 queries, 50,000 passages |")
    for name, figures in cells.items():
        print(f"| `{name}` | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
