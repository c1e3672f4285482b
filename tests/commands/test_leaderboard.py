"""One table across datasets, and the figures behind a comparison of several."""

import gzip
import json
import runpy
from statistics import fmean

import numpy as np
import pytest
import pytrec_eval
from sklearn.metrics import roc_auc_score

from rankgate.commands.leaderboard import study
from rankgate.metrics.measures import Metric
from rankgate.record.results import ExpectationResult
from rankgate.reports.export import export
from rankgate.reports.prose import decision, leaderboard
from rankgate.reports.prose.text import table
from rankgate.reports.terminal import summary
from rankgate.stats.leaderboard import leaderboards

from inline import configure, decide, evidence, gates, said, saved_run

SCORERS = """
    def shared(query, docs):
        words = set(query.lower().split())
        return [len(words.intersection(doc.lower().split())) for doc in docs]

    def opening(query, docs):
        return shared(query, [doc[:150] for doc in docs])

    def longest(query, docs):
        return [len(doc) for doc in docs]
"""
LOSS = 1 - 1 / np.log2(5)
"""Of an answer that falls from the first place to the fourth."""


def own_figures(folder, frozen, score):
    """Each query's nDCG@10 and top-1 by trec_eval, the answerable queries, and the AUROC by scikit-learn."""
    with gzip.open(folder / "corpus.jsonl.gz", "rt") as file:
        rows = list(map(json.loads, file))
    texts = {row["_id"]: f"{row.get('title') or ''}\n{row['text']}".strip("\n") for row in rows}
    asked = {
        row["_id"]: row["text"]
        for row in map(json.loads, (folder / "queries.jsonl").read_text().splitlines())
    }
    qrels, run, answerable, tops = {}, {}, [], []
    for query, doc, grade in map(str.split, (folder / "qrels/test.tsv").read_text().splitlines()[1:]):
        qrels.setdefault(query, {})[doc] = int(grade)
    for row in [json.loads(line) for line in frozen.splitlines()[1:] if line]:
        query, ids = row["query"], row["candidates"]
        scores = score(asked[query], [texts[doc] for doc in ids])
        order = sorted(range(len(ids)), key=lambda place: -scores[place])
        run[query] = {ids[place]: -float(rank) for rank, place in enumerate(order)} or {"nothing": 0.0}
        twin = [doc for doc in ids + row.get("spares", []) if not qrels[query].get(doc)][: len(ids)]
        if any(qrels[query].get(doc) for doc in ids):
            answerable.append(query)
            if len(twin) == len(ids):
                tops += [max(scores), max(score(asked[query], [texts[doc] for doc in twin]))]
    values = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10", "P.1"}).evaluate(run)
    return values, answerable, roc_auc_score([1, 0] * (len(tops) // 2), tops)


def test_three_collections_equal_an_independent_script_on_both_bases(project, data):
    collections, names = ["scifact", "nfcorpus", "cranfield"], ["shared", "opening", "longest"]
    functions = runpy.run_path(project.write("mine.py", SCORERS))
    functions["first-stage"] = lambda _, docs: [-place for place in range(len(docs))]
    for name in names:
        project.write(f"scorers/{name}.yaml", f"code: mine.py:{name}\n")
    datasets = {name: {"path": str(data / name)} for name in collections}
    stages = {"bm25": {"top_k": 15}}
    configure(
        project, datasets=datasets, first_stages=stages, scorers=names, probes={"run": ["nothing-relevant"]}
    )
    assert not gates(project, "quality", "probes", update=True).failures
    frozen = {name: project.read(f"fixtures/candidates/{name}/bm25.jsonl") for name in collections}
    own = {
        name: [own_figures(data / c, frozen[c], functions[name]) for c in collections]
        for name in ["first-stage", *names]
    }
    found = evidence(project)
    for basis in ("all", "answerable"):
        (board,) = leaderboards(found.entries, basis)
        assert {row.scorer for row in board.rows} == own.keys()
        for row in board.rows:
            for ours, theirs in (("ndcg@10", "ndcg_cut_10"), ("top-1", "P_1")):
                values = [
                    [each[q][theirs] for q in (each if basis == "all" else some)]
                    for each, some, _ in own[row.scorer]
                ]
                key = Metric.parse(ours).key
                assert row.metrics[key] == pytest.approx(fmean(map(fmean, values)), abs=1e-9)
                assert row.per_query_metrics[key] == pytest.approx(np.concatenate(values).mean(), abs=1e-9)
            auroc = pytest.approx(fmean(each[2] for each in own[row.scorer])) if row.reranks else None
            assert row.auroc == auroc
    assert sum(leaderboards(found.entries, "all")[0].queries.values()) == 848


@pytest.fixture
def two(project):
    """Datasets of 50 and 20 queries, of which the second has one that the first stage misses."""
    project.dataset("large")
    project.dataset("small", queries=20)
    project.edit("small/queries.jsonl", "explain", "describe")
    project.edit("small/qrels/test.tsv", "q19\ta19", "q19\ta0")
    saved_run(project, "old", dict.fromkeys(range(10), 4))
    saved_run(project, "new", {1: 2})
    datasets = {name: {"path": name} for name in ("large", "small")}
    configure(project, datasets=datasets, scorers=["old", "new"], profiles={"default": {"default": "old"}})
    return project


def test_the_same_table_is_in_the_terminal_markdown_and_the_export(two):
    record = gates(two, update=True)
    mean, per_query = fmean([1 - 10 * LOSS / 50, (19 - 10 * LOSS) / 20]), (69 - 20 * LOSS) / 70
    cells = f"old {mean:.4f} {per_query:.4f} {fmean([40 / 50, 9 / 20]):.4f}"
    assert (
        f"Leaderboard, 2 datasets and 70 queries: scorer nDCG@10 per query {Metric.parse('top-1')}"
        in said(two, record)
    )
    assert cells in said(two, record)
    assert "69 answerable queries" in said(two, record, verbose=True)
    assert cells.replace(" ", " | ") in summary.as_markdown({two.root: record})
    two.rankgate("leaderboard", "--metric", "map").passed(
        cells.replace("old", "old (default)"), "no reranker", "Gaps to old", "new MAP"
    )
    exported = json.loads(export(evidence(two))["evidence.json"])["leaderboard"]
    assert exported["all"]["boards"][0]["rows"][1]["metrics"]["ndcg@10"] == pytest.approx(mean)
    assert exported["answerable"]["boards"][0]["queries"] == {"large": 50, "small": 19}
    configure(two, datasets={"large": {"path": "large"}})
    assert "Leaderboard" not in said(two, gates(two))


def test_gaps_pooled_slices_and_the_queries_made_worse(two):
    for name in ("large", "small"):  # BM25 now finds these answers first.
        two.edit(f"{name}/queries.jsonl", 'topic1"', 'topic1 topic1 about"')
        two.edit(f"{name}/corpus.jsonl", 'full answer about topic1"', 'topic1 topic1 topic1 topic1 topic1"')
    gates(two, update=True)
    found = study(evidence(two), "answerable")
    gap = next(each for each in found.gaps if (each.scorer, each.figure) == ("new", "ndcg@10"))
    gain = 10 * LOSS - (1 - 1 / np.log2(3))
    assert (gap.over, gap.size, gap.delta) == ("old", 69, pytest.approx(fmean([gain / 50, gain / 19])))
    assert 0 < gap.low < gap.delta < gap.high
    even = found.slices[0]
    assert (even.name, even.queries, even.means["old"]) == ("half=0", 35, pytest.approx(1 - 10 * LOSS / 35))
    assert [(each.dataset, each.query) for each in found.worse] == [
        ("large/bm25", "q1"),
        ("small/bm25", "q1"),
    ]
    assert found.worse[0].changes == pytest.approx({"old": -LOSS, "new": 1 / np.log2(3) - 1})
    assert "| query | no reranker | old | new |" in leaderboard.as_markdown(list(leaderboard.details(found)))


def test_a_profile_and_an_expectation_can_be_over_the_answerable_queries(two):
    whole = decide(two, "new")
    claim = {"scorer": "new", "over": "old", "by": whole.quality.delta + 0.001}
    profiles = {"default": {"default": "old", "basis": "answerable", "guardrails": {"max_slice_drop": 0.05}}}
    configure(two, profiles=profiles, expectations=[claim, claim | {"basis": "answerable"}])
    part = decide(two, "new")
    assert (whole.quality.queries, part.quality.queries) == (70, 69)
    assert ("basis" in whole.terms, part.terms["basis"]) == (False, "answerable")
    assert "over 69 answerable queries" in " ".join(decision.as_text(part).split())
    assert (part.observed.slices[0].name, part.observed.slices[0].queries) == ("all datasets: half=0", 35)
    assert sorted(result.holds for result in gates(two, update=True).of_kind(ExpectationResult)) == [
        False,
        True,
    ]


def test_the_same_questions_in_two_datasets_are_no_new_evidence(project):
    for name in ("one", "copy"):
        project.dataset(name)
    project.edit("copy/queries.jsonl", "explain ", "Explain  ")
    saved_run(project, "old", dict.fromkeys(range(4), 4))
    saved_run(project, "new", {})
    configure(
        project, datasets={"one": {"path": "one"}}, scorers=["old"], profiles={"default": {"default": "old"}}
    )
    once = decide(project, "new").quality
    configure(project, datasets={name: {"path": name} for name in ("one", "copy")})
    twice = decide(project, "new")
    assert (twice.verdict, twice.quality.queries, twice.observed.slices[0].queries) == (
        "inconclusive",
        50,
        25,
    )
    assert (twice.quality.low, twice.quality.safe_low) == pytest.approx((once.low, once.safe_low), abs=1e-6)
    assert "counts once, which leaves out 50 repeats" in " ".join(decision.as_text(twice).split())
    assert "shared-query" in project.rankgate("lint", "--json").stdout
    project.edit("copy/queries.jsonl", "Explain", "describe")
    assert decide(project, "new").verdict == "adopt"


def test_times_are_each_datasets_own_and_costs_and_tokens_add_up(project, server):
    for name in ("quick", "slow"):
        project.dataset(name, queries=6)
    project.edit("slow/queries.jsonl", "explain", "ponder")
    project.write("mine.py", """
        import time

        def score(query, docs):
            time.sleep(0.05 if "ponder" in query else 0.001)
            return [len(doc) for doc in docs]
    """)  # fmt: skip
    project.write("scorers/mine.yaml", "code: mine.py:score\nprice: {as_of: 2027-01-01, per_hour: 3.6}\n")
    server.scorer(
        project,
        "jina",
        "scorers/paid.yaml",
        price={"as_of": "2027-01-01", "per_million_input_tokens": 0.0001},
    )
    datasets = {name: {"path": name} for name in ("quick", "slow")}
    configure(project, datasets=datasets, scorers=["mine", "paid"], latency={"queries": 2})
    record = gates(project, "quality", "latency", update=True)
    found = evidence(project)
    quick, slow = (dataset.rows[0].times.median_ms for dataset in found.datasets)
    assert quick < 50 <= slow
    rows = {row.scorer: row for row in leaderboards(found.entries, "all")[0].rows}
    assert rows["mine"].median_ms == pytest.approx((quick + slow) / 2)
    assert rows["paid"].input_tokens > 0
    assert rows["paid"].cost_per_1000 == pytest.approx(rows["paid"].input_tokens / 12 * 1000 * 0.0001 / 1e6)
    mean_ms = found.datasets[0].rows[0].times.timing.mean_ms
    assert (rows["mine"].cost_per_1000, rows["mine"].input_tokens) == (pytest.approx(mean_ms / 1000), None)
    assert "$0.0000 " not in said(project, record)


def test_long_names_wrap_and_figures_never_do():
    header, name = (
        ["scorer", *(f"figure {n}" for n in range(7))],
        "an-organisation/" + "a-very-long-name-" * 6,
    )
    lines = table(header, [[name, *["1,234,567.0"] * 7]]).splitlines()
    assert lines[1].split()[1:] == ["1,234,567.0"] * 7
    assert "".join(line.split()[0] for line in lines[1:]) == name
    assert max(map(len, table(["query", name, name], [["q1", "0.5", "0.6"]]).splitlines())) <= 80
