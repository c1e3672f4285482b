"""The applications in examples/, with the real frameworks."""

import json
import os
import runpy
import shutil

import pytest
import yaml

from engine import run_gates
from project import REPOSITORY

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    monkeypatch.setenv("HAYSTACK_TELEMETRY_ENABLED", "False")


def copy(name, project):
    shutil.copytree(
        REPOSITORY / "examples" / name,
        project.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".rankgate"),
    )


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("langchain", "threshold: 0.8", "threshold: 3"), ("haystack", "top_k: 3", "top_k: 1")],
)
def test_an_example_is_green_until_less_reaches_the_llm(project, monkeypatch, name, old, new):
    copy(name, project)
    assert "out of date" not in project.gates(only="not latency").passed().text
    project.edit("scorers/app.yaml", old, new)
    monkeypatch.setenv("RANKGATE_IN_PLACE", "1")  # So that the framework is not imported yet again.
    run_gates(project.root).failed("Fewer queries get their answer")


@pytest.fixture
def rfcs(project, data, monkeypatch):
    """The LangChain application over the RFCs, with a baseline. It runs in this process, to import LangChain once."""
    if not os.environ.get("RANKGATE_TEST_SLOW"):
        pytest.skip("`make pipeline-test` runs this")
    copy("langchain", project)
    for folder in ("docs", "baselines", "fixtures"):
        shutil.rmtree(project.root / folder)
    shutil.copytree(data / "goldsets/rfc/corpus", project.root / "docs", copy_function=shutil.copyfile)
    shutil.copyfile(data / "goldsets/rfc/gold.jsonl", project.root / "gold.jsonl")
    project.edit("gates/suite.yaml", "labels.csv", "gold.jsonl")
    project.edit("scorers/app.yaml", "chunk_size: 200, threshold: 0.8", "chunk_size: 1000, threshold: 4")
    monkeypatch.setenv("RANKGATE_IN_PLACE", "1")
    return project


def answered(project):
    """The queries whose quotes are in what the application returns. This shares no code with rankgate."""
    retriever = runpy.run_path(project.root / "app.py")["build"](
        **yaml.safe_load(project.read("scorers/app.yaml"))["args"]
    )

    def is_answered(row):
        texts = [" ".join(doc.page_content.split()) for doc in retriever.invoke(row["query"])]
        found = [any(" ".join(quote.split()) in text for text in texts) for quote in row["expected"]]
        return all(found) if row["match"] == "all" else any(found)

    return {row["id"] for row in map(json.loads, project.read("gold.jsonl").splitlines()) if is_answered(row)}


HARMS = {
    "a higher threshold": ("scorers/app.yaml", "threshold: 4", "threshold: 12"),
    "a smaller top": ("scorers/app.yaml", "top_n: 4", "top_n: 2"),
    "a fetch depth of 2": ("app.py", "fetch=20", "fetch=2"),
    "document order": ("app.py", "sorted(boosted, key=boosted.get, reverse=True)", "sorted(boosted)"),
    "chunks too small": ("scorers/app.yaml", "chunk_size: 1000", "chunk_size: 60"),
}


def test_on_the_rfcs_each_harm_is_red_with_its_queries_and_harmless_changes_are_green(rfcs):
    before, total = answered(rfcs), len(rfcs.read("gold.jsonl").splitlines())
    run_gates(rfcs.root, update=True).passed(f"the answer is there for {len(before) / total:.1%} of queries")
    for harm, (file, old, new) in HARMS.items():
        rfcs.edit(file, old, new)
        now = answered(rfcs)
        outcome = run_gates(rfcs.root).failed("Fewer queries get their answer", f"now {len(now) / total:.4f}")
        assert min(10, len(before - now)) <= sum(name in outcome.text for name in before - now) > 0, harm
        rfcs.edit(file, new, old)
    rfcs.edit("app.py", "boosted", "with_title")
    run_gates(rfcs.root).passed()
    rfcs.write("docs/lunch.md", "The canteen serves soup on Mondays, and pancakes on Fridays.")
    run_gates(rfcs.root).passed()


def test_on_the_rfcs_diff_and_decide_across_chunk_sizes_equal_two_evals(rfcs):
    def evaluated(name):
        result = rfcs.rankgate("eval", "--dataset", "gold.jsonl", "--pipeline", name, "--json").passed()
        return result.json["systems"][0]["metrics"]["ndcg@10"]

    rfcs.write("scorers/small.yaml", rfcs.read("scorers/app.yaml").replace("1000", "300"))
    rfcs.append("gates/suite.yaml", "profiles:\n  default: {default: app}\n")
    large, small = evaluated("app"), evaluated("small")
    assert abs(large - small) > 0.02
    run_gates(rfcs.root, update=True).passed()
    (decided,) = rfcs.rankgate("decide", "small", "--json").json["comparisons"]
    assert decided["delta"] == pytest.approx(small - large, abs=1e-6)
    rfcs.commit()
    rfcs.edit("scorers/app.yaml", "1000", "300")
    assert f"nDCG@10 {large:.4f} {small:.4f}" in rfcs.rankgate("diff", "HEAD", "--no-latency").text
