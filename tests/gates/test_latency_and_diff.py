"""The latency gate and `rankgate diff`. Scorers here sleep, so a busy machine does not change the answers."""

import json
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from project import KNOBS

BASE = ("--rankgate-base", "HEAD")
SLEEPER = """
    import time
    import knobs

    def score(query, docs):
        time.sleep(0.004)
        return [knobs.relevance(query, doc) for doc in docs]
"""


@pytest.fixture
def committed(gated):
    gated.write("mine.py", SLEEPER)
    gated.commit()
    return gated


def test_without_a_base_it_measures_and_says_that_nothing_was_compared(committed):
    options = ["--benchmark-json=out.json", "--junitxml=out.xml", "-v"]
    committed.gates(*options, only="latency or quality").passed(
        "compared with no base", "pairs/s", "peak memory"
    )
    (benchmark,) = json.loads(committed.read("out.json"))["benchmarks"]
    assert benchmark["stats"]["rounds"] >= 10
    assert benchmark["stats"]["median"] * 1000 >= benchmark["extra_info"]["median_ms"] >= 4
    for figure in ('name="p95_ms"', '<property name="ndcg@10 baseline" value="1.0"'):
        assert figure in committed.read("out.xml")
    committed.edit("gates/suite.yaml", "max_ratio: 1.25", "max_p95_ms: {mine: 2}")
    committed.gates(only="latency").failed("mine is over its budget")


def test_a_slowdown_against_the_base_fails(committed):
    committed.gates(*BASE, only="latency").passed()
    committed.edit("mine.py", "0.004", "0.012")
    committed.gates(*BASE, only="latency").failed("mine is slower than at HEAD", "the limit is 1.25x")


def test_a_scorers_own_cache_does_not_hide_a_slowdown(gated):
    gated.write("mine.py", """
        import functools, time, knobs

        @functools.cache
        def one(query, doc):
            time.sleep(0.002)
            return knobs.relevance(query, doc)

        def score(query, docs):
            return [one(query, doc) for doc in docs]
    """)  # fmt: skip
    gated.commit()
    gated.edit("mine.py", "0.002", "0.008")
    gated.gates(*BASE, only="latency").failed("mine is slower than at HEAD")
    gated.gates("--rankgate-base=", only="latency").exited(4, "--rankgate-base is empty")


def test_noise_leads_to_more_rounds_and_then_fails(committed):
    committed.edit("gates/suite.yaml", "max_ratio: 1.25", "max_rounds: 4\n  queries: 1")
    committed.edit("mine.py", "0.004", "0.21")
    committed.commit()
    committed.edit("mine.py", "time.sleep(0.21)", "time.sleep(next(PAUSES))")
    committed.append(
        "mine.py", "\nimport itertools\nPAUSES = itertools.chain([0.2] * 3, itertools.cycle([0.1, 0.6]))\n"
    )
    committed.gates(*BASE, only="latency").failed("too noisy to judge", "over 4 rounds")


def test_timed_calls_must_return_the_scores_that_quality_used(committed):
    committed.edit(
        "mine.py",
        "    return",
        "    if 'rankgate.processes.scorer_server' in __import__('sys').modules: return [0] * len(docs)\n    return",
    )
    committed.gates(only="latency").failed("gave other scores than the quality gates used")


def test_a_renamed_scorer_or_xdist_is_never_a_pass(committed):
    committed.gates("-n", "1", only="latency").failed("was not measured")
    committed.gates("--benchmark-skip", only="latency").failed("may not be skipped")
    committed.gates("--benchmark-save=before", only="latency").passed()
    compare = ["--benchmark-compare", "--benchmark-compare-fail=median:99%"]
    committed.gates(*compare, only="latency").passed()
    committed.edit("mine.py", "0.004", "0.012")
    reports = {"GITHUB_STEP_SUMMARY": "step.md"}
    committed.gates(*compare, "--junitxml=out.xml", only="latency", **reports).failed(
        "slower than in the saved"
    )
    assert "1 of 1 gate failed" in committed.read("step.md")
    assert "<failure" in committed.read("out.xml")
    committed.write("scorers/other.yaml", committed.read("scorers/mine.yaml"))
    committed.edit("gates/suite.yaml", "  - mine", "  - other")
    committed.gates(*compare, only="latency").failed("no baseline")
    committed.gates(*BASE, only="latency").failed("other is slower than at HEAD")


FINDER = """
    import importlib.util, sys

    class Finder:
        def find_spec(self, name, path=None, target=None):
            if name == "shop":
                return importlib.util.spec_from_file_location(name, SOURCE + "/shop/__init__.py")

    sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize("style", ["path", "finder", "copy"])
def test_the_base_never_imports_an_installed_working_tree(project, style):
    """The three ways that pip installs a src-layout project, in a virtual environment inside it."""
    venv.create(project.root / ".venv")
    site = next((project.root / ".venv/lib").glob("*/site-packages")).relative_to(project.root)
    source, python = project.root / "src", project.root / ".venv/bin/python"
    project.write(site / "a.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    if style == "path":
        project.write(site / "shop.pth", str(source))
    elif style == "finder":
        project.write(site / "shop_finder.py", FINDER.replace("SOURCE", repr(str(source))))
        project.write(site / "shop.pth", "import shop_finder")
    else:
        project.write(site / "shop-1.dist-info/METADATA", "Name: shop\nVersion: 1\n")
        project.write(site / "shop-1.dist-info/direct_url.json", json.dumps({"url": project.root.as_uri()}))

    def install(pause):
        for folder in [Path("src"), *([site] if style == "copy" else [])]:
            project.write(folder / "shop/__init__.py", "from shop.rank import score")
            project.write(folder / "shop/knobs.py", KNOBS)
            project.write(
                folder / "shop/rank.py",
                SLEEPER.replace("import knobs", "from shop import knobs").replace("0.004", pause),
            )

    install("0.004")
    project.dataset()
    project.write(".gitignore", ".venv")
    project.rankgate("init", "--dataset", "data", "--scorer", "shop:score").passed()
    project.run(python, "-m", "pytest", "gates", "-m", "quality", "--rankgate-update").passed()
    project.commit()
    install("0.012")
    project.run(python, "-m", "pytest", "gates", "-m", "latency", *BASE).failed("shop is slower than at HEAD")


def test_an_absolute_path_into_the_working_tree_is_refused(committed):
    committed.edit("scorers/mine.yaml", "mine.py", str(committed.root / "mine.py"))
    committed.commit()
    committed.rankgate("diff", "HEAD").refused("loaded code from the working tree")


def test_diff_shows_what_moved_and_leaves_the_tree_and_index_alone(committed):
    committed.rankgate("diff", "HEAD").passed("0 queries worse", "its time at HEAD", "Within the limits")
    committed.lose(3)
    committed.git("add", "knobs.py")
    committed.write("requirements.txt", "torch")
    committed.git("add", "requirements.txt")
    committed.write("untracked.txt", "x")
    before = committed.snapshot(".")
    outcome = committed.rankgate("diff", "HEAD", "--no-latency")
    outcome.failed(
        "nDCG@10 1.0000 0.9886 -0.0114", "relevant a3, rank 1 -> 4", "Dependencies may have changed"
    )
    assert committed.snapshot(".") == before
    outcome = committed.rankgate("diff", "HEAD", "--no-latency", "--base-python", sys.executable)
    assert "Dependencies" not in outcome.failed().text


def test_lowered_baselines_and_loosened_limits_come_first_in_the_step_summary(committed):
    committed.lose(3)
    committed.gates("--rankgate-update", "--rankgate-reason", "a | b").passed()
    committed.edit("gates/suite.yaml", "max_mean_drop: 0.002", "max_mean_drop: 0.5")
    committed.edit("gates/suite.yaml", ", mrr@10]", "]")
    phrases = [
        "Lowered the quality baseline",
        "quality.max_mean_drop 0.002 -> 0.5",
        "MRR@10 is no longer gated",
    ]
    committed.rankgate("diff", "HEAD", "--no-latency").failed(*phrases)
    committed.gates(*BASE, GITHUB_STEP_SUMMARY="step.md").passed(*phrases)
    title, first, table, *_ = committed.read("step.md").partition("### Worst")[0].split("### ")
    assert (
        "6 gates passed" in title,
        r"Reason: a \| b" in first,
        "| mine | data/bm25 | 0.9886 | -0.0114 |" in table,
    ) == (True,) * 3


def test_a_shallow_clone_or_a_base_with_no_suite_gets_a_remedy(project):
    project.commit()
    project.start()
    project.gates("--rankgate-update").passed()
    project.commit()
    project.rankgate("diff", "HEAD~1").refused("'HEAD~1' has no suite")
    project.gates("--rankgate-base", "HEAD~1").passed("Nothing was compared with HEAD~1")
    project.git("clone", "--quiet", "--depth=1", project.root.as_uri(), "clone")
    project.rankgate("diff", "HEAD~1", "--suite", "clone").refused("This clone is shallow", "fetch-depth: 0")


def test_xdist_gives_the_same_summary(gated):
    gated.lose(1)
    alone, spread = (
        gated.gates("-v", *more).failed().text.partition("= rankgate =")[2] for more in ([], ["-n", "2"])
    )
    assert alone.partition("short test summary")[0] == spread.partition("short test summary")[0]
    assert "Worst queries" in alone
