"""`rankgate compare`, against published figures and trec_eval's own output."""

import gzip

import pytest

from rankgate.data.formats.trec import read_qrels, read_run
from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import Metric
from rankgate.metrics.ties import Ties

DL_2019 = {
    "official/bm25base_p": (0.5058, 0.4910),
    "official/ICT-BERT2": (0.6650, 0.3017),
    "official/TUA1-1": (0.7314, 0.5836),
    "official/idst_bert_p1": (0.7645, 0.6357),
    "runs/sparse-cross-encoder": (0.7086, 0.4884),
    "runs/rankgpt4": (0.7131, 0.4881),
    "runs/mono-t5-base": (0.7131, 0.6123),
    "runs/rankgpt4-turbo": (0.7159, 0.4881),
    "runs/rankzephyr": (0.7192, 0.4884),
    "runs/monoelectra-base": (0.7199, 0.4884),
    "runs/mono-t5-3b": (0.7238, 0.6187),
    "runs/set-encoder-base": (0.7239, 0.4884),
    "runs/rankgpt4o": (0.7245, 0.4881),
    "runs/set-encoder-large": (0.7270, 0.4884),
    "runs/monoelectra-large": (0.7331, 0.4884),
}
SCIFACT, BGE, SMALL, LARGE = (
    "scifact-reranker-runs",
    "bge-reranker-v2-m3",
    "qwen3-reranker-0.6b",
    "qwen3-reranker-4b",
)


def compare(project, folder, *names, options=()):
    runs = [next(folder.glob(f"{name}.run*")) for name in names]
    return (
        project.rankgate("compare", "--qrels", folder / "qrels.txt", *runs, "--json", *options).passed().json
    )


def test_the_trec_dl_2019_table(project, data):
    options = ["--ties", "trec", "--threshold", "2", "--metric", "recall@100"]
    result = compare(project, data / "trec-dl-2019", *DL_2019, options=options)
    figures = [
        tuple(round(s["metrics"][key], 4) for key in ("ndcg@10", "recall@100")) for s in result["systems"]
    ]
    assert (result["queries"], figures) == (43, list(DL_2019.values()))
    assert "answerable" not in result


@pytest.mark.parametrize(
    ("folder", "incumbent", "challenger", "figures", "verdict"),
    [
        (SCIFACT, BGE, LARGE, (0.0707, 0.0299, 0.1139), "adopt"),
        (SCIFACT, BGE, SMALL, (0.0413, -0.0007, 0.0840), "inconclusive"),
        (SCIFACT, SMALL, LARGE, (0.0294, -0.0027, 0.0626), "inconclusive"),
        (SCIFACT, LARGE, BGE, (-0.0707, -0.1139, -0.0299), "reject"),
        ("trec-dl-2019", "official/bm25base_p", "runs/monoelectra-base", (0.2141, 0.1559, 0.2729), "adopt"),
        (
            "trec-dl-2019",
            "runs/monoelectra-base",
            "runs/monoelectra-large",
            (0.0132, -0.0043, 0.0309),
            "inconclusive",
        ),
        (
            "trec-dl-2019",
            "official/idst_bert_p1",
            "official/ICT-BERT2",
            (-0.0995, -0.1500, -0.0545),
            "reject",
        ),
    ],
)
def test_paired_differences(project, data, folder, incumbent, challenger, figures, verdict):
    (found,) = compare(project, data / folder, incumbent, challenger, options=["--ties", "trec"])[
        "comparisons"
    ]
    assert (round(found["delta"], 4), found["verdict"]) == (figures[0], verdict)
    assert (found["low"], found["high"]) == pytest.approx(figures[1:], abs=0.005)


@pytest.mark.parametrize(
    ("output", "qrels", "run", "threshold"),
    [
        ("out.test.aq", "qrels.test", "results.test", None),
        ("out.test.aq", "qrels.test.with-comments", "results.test", None),
        ("out.test.aqc", "qrels.test", "results.trunc", None),
        ("out.test.aql", "qrels.rel_level", "results.test", 2),
    ],
)
def test_trec_evals_own_output(data, output, qrels, run, threshold):
    folder = data / "trec_eval"
    names = {"recip_rank": "mrr", "map": "map"}
    for k in (5, 10, 15, 20, 30, 100, 200, 500, 1000):
        names |= {f"ndcg_cut_{k}": f"ndcg@{k}", f"recall_{k}": f"recall@{k}", f"P_{k}": f"precision@{k}"}
    metrics = {theirs: Metric.parse(name) for theirs, name in names.items()}
    ours = evaluate(
        read_run(folder / run), read_qrels(folder / qrels), list(metrics.values()), Ties.TREC, threshold
    )
    rows = [row for line in (folder / output).read_text().splitlines() if (row := line.split())[0] in metrics]
    assert len(rows) >= 87
    for name, topic, value in rows:
        found = ours.mean(metrics[name]) if topic == "all" else ours.of(metrics[name], topic)
        assert found == pytest.approx(float(value), abs=0.000051), (name, topic)


def run_compare(project, run, *more, qrels="1 0 a 1\n2 0 b 1\n"):
    project.write("qrels", qrels)
    project.write("it.run", run)
    return project.rankgate("compare", "--qrels", "qrels", "it.run", *more)


def test_a_document_listed_twice_is_an_error_with_file_and_line(project):
    run_compare(project, "1 Q0 a 1 3 x\n1 Q0 b 2 2 x\n1 Q0 a 3 1 x\n").refused(
        "it.run:3: document 'a' is listed twice"
    )


def test_a_run_against_itself(project):
    run = "1 Q0 a 1 3 x\n2 Q0 a 1 3 x\n2 Q0 b 2 2 x\n"
    (project.root / "same.gz").write_bytes(gzip.compress(run.encode()))
    first, second = (run_compare(project, run, "same.gz", "--json").passed() for _ in range(2))
    (found,) = first.json["comparisons"]
    assert (found["delta"], found["low"], found["high"], found["verdict"]) == (0, 0, 0, "inconclusive")
    assert first.stdout == second.stdout


def test_missing_queries_are_named_and_unjudged_ones_counted(project):
    outcome = run_compare(project, "1 Q0 a 1 3 x\n9 Q0 a 1 3 x\n")
    outcome.passed(
        "it 0.5000", "lacks 1 query with labels, scored as 0: 2", "1 query without labels left out"
    )


def test_no_shared_id(project):
    run_compare(project, "q1 Q0 a 1 3 x\n").refused("shares no query id", "'1', '2'", "'q1'")
    run_compare(project, "1 Q0 A 1 3 x\n").refused("shares no document id", "'a', 'b'", "'A'")


@pytest.mark.parametrize("score", ["nan", "inf", "high"])
def test_a_score_that_is_not_finite(project, score):
    run_compare(project, f"1 Q0 a 1 3 x\n2 Q0 b 1 {score} x\n").refused(
        "it.run:2:", f"'{score}' for query '2'"
    )


def test_ties_follow_the_rank_column_and_their_range_is_shown(project):
    run = "1 Q0 c 3 1 x\n1 Q0 b 2 1 x\n1 Q0 a 1 1 x\n"
    run_compare(project, run, qrels="1 0 a 1\n").passed("it 1.0000", "nDCG@10 0.5000 to 1.0000")
    run_compare(project, run, "--ties", "trec", qrels="1 0 a 1\n").passed("it 0.5000")
