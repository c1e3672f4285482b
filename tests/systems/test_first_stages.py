"""First stages, the matrix and sweeps."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
import yaml

from rankgate import RankgateError
from rankgate.cache import Cache
from rankgate.data.dataset import DatasetSettings
from rankgate.data.load import load_dataset
from rankgate.progress import Progress
from rankgate.systems.first_stages.dense import DEFAULT_EMBEDDER, Embedder
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.first_stages.stage import FirstStage

import tiny_models
from project import MINILM, REPOSITORY

UPDATE = "--rankgate-update"
RETRIEVER = """
    BLIND = []

    async def retrieve(query, k):
        n = int(query.split("topic")[1])
        return [(f"d{n}-0", 2.0), {"id": f"d{n}-1"}, *([] if n in BLIND else [f"a{n}"])][:k]
"""


@pytest.fixture(scope="module")
def built_in():
    return load_dataset(DatasetSettings(path="fixtures/builtin"), REPOSITORY)


def search(dataset, **settings):
    return FirstStage(StageSettings(**settings), Path.cwd(), Cache.locate(None)).search(dataset)


def embedder(**settings):
    return Embedder(StageSettings(kind="dense", **settings), Path.cwd(), Cache.locate(None), Progress())


@pytest.mark.slow
def test_dense_equals_sentence_transformers_and_hybrid_fuses_by_reciprocal_rank(built_in, monkeypatch):
    from sentence_transformers import SentenceTransformer, util

    model, ids = SentenceTransformer(DEFAULT_EMBEDDER), list(built_in.passages)
    vectors = (
        model.encode(texts)
        for texts in ([q.text for q in built_in.queries], list(built_in.passages.values()))
    )
    expected = [[ids[hit["corpus_id"]] for hit in hits] for hits in util.semantic_search(*vectors, top_k=30)]
    dense = search(built_in, kind="dense")
    assert [dense[query.id][:30] for query in built_in.queries] == expected

    monkeypatch.setattr(Embedder, "_encode", None)  # Everything is embedded by now.
    lexical, hybrid = search(built_in), search(built_in, kind="hybrid")
    for name, fused in hybrid.items():
        scores = [
            sum(1 / (61 + r[name].index(doc)) for r in (lexical, dense) if doc in r[name]) for doc in fused
        ]
        assert scores == sorted(scores, reverse=True)
        assert set(fused) == {*lexical[name], *dense[name]}


@pytest.mark.slow
@torch.inference_mode()
def test_qwen3_embedding_pools_the_last_token_and_instructs_only_queries(tmp_path):
    folder = tiny_models.qwen3(tmp_path, transformers.Qwen3Model)
    tokenizer, network = (
        transformers.AutoTokenizer.from_pretrained(folder),
        transformers.AutoModel.from_pretrained(folder),
    )
    texts = ["short", "a rather longer piece of text"]
    for role, prefix in (("queries", "Instruct: Find it\nQuery:"), ("passages", "")):
        last = [
            network(**tokenizer(prefix + text, return_tensors="pt")).last_hidden_state[0, -1]
            for text in texts
        ]
        expected = torch.nn.functional.normalize(torch.stack(last)).numpy()
        np.testing.assert_allclose(
            embedder(model=folder, instruction="Find it").embed(texts, role), expected, atol=1e-5
        )


@pytest.mark.slow
def test_e5_gets_its_prefixes():
    usual = embedder(model="intfloat/e5-small-v2").embed(["river"], "queries")
    spelled = embedder(model="intfloat/e5-small-v2", query_prefix="").embed(
        ["query: river", "river"], "queries"
    )
    np.testing.assert_allclose(usual[0], spelled[0], atol=1e-5)
    assert not np.allclose(usual[0], spelled[1], atol=1e-3)


def test_a_large_index_is_built_once(project, monkeypatch):
    project.dataset(queries=600)
    dataset = load_dataset(DatasetSettings(path="data"), Path())
    first = search(dataset)
    monkeypatch.setattr("bm25s.BM25.index", None)
    assert search(dataset) == first


def test_frozen_lists_spare_the_gates_reading_the_corpus(gated):
    gated.gates(only="quality").passed()
    gated.write("conftest.py", "import rankgate.suite.lists as it\nit.load_dataset = None")
    gated.gates(only="quality").passed()
    gated.append("data/corpus.jsonl", "\n")
    gated.gates(only="quality").failed("'NoneType' object is not callable")


@pytest.mark.slow
def test_a_key_of_another_kind_is_refused(project):
    with pytest.raises(ValueError, match="kind bm25 has no model"):
        StageSettings(model=MINILM)
    project.dataset()
    project.write("it.py", "def find(query, k): return ['nowhere']")
    with pytest.raises(RankgateError, match="names documents that the corpus lacks"):
        search(load_dataset(DatasetSettings(path="data"), Path()), kind="python", code="it.py:find")


def test_a_set_is_not_a_ranking(project):
    project.dataset()
    project.write("it.py", "def find(query, k): return {'a1', 'a2'}")
    with pytest.raises(RankgateError, match="a set is not a ranking"):
        search(load_dataset(DatasetSettings(path="data"), Path()), kind="python", code="it.py:find")


def test_a_worse_retriever_is_blamed_and_the_reranker_is_not(project):
    project.write("search.py", RETRIEVER)
    project.start("--first-stage", "search.py:retrieve")
    both = "first_stage or quality"
    project.gates(UPDATE, "-v", only=f"{both} or flip").passed("recall@30 is 1.0000")
    project.rankgate("decide", "first-stage", "--record").failed()
    project.edit("search.py", "[]\n", "[7]\n")
    outcome = project.gates(only=both).failed(
        "recall fell for the first stage of data/python",
        'q7 nDCG@10 1.000 -> 0.000 "explain topic7" nothing relevant was retrieved (it had a7)',
        "The cause is in the first stage",
        "Measure it again: `rankgate decide first-stage --profile default",
    )
    assert outcome.text.count("Fix the") == 1
    project.gates(UPDATE, only="first_stage").failed("would accept recall 1.0000 -> 0.9800")
    project.gates(UPDATE, "-v", "--rankgate-reason", "why", only=both).passed(
        "finds nothing relevant for 1 query"
    )


def test_a_retriever_that_reverses_its_ids_fails_when_the_first_stage_is_gated(project):
    project.dataset()
    project.write("search.py", RETRIEVER.replace("[:k]", "[::-1]"))
    project.rankgate(
        "init", "--dataset", "data", "--first-stage", "search.py:retrieve", "--scorer", "first-stage"
    ).passed()
    project.gates(UPDATE).passed("nDCG@10 1.0000")
    project.write("search.py", RETRIEVER)
    project.gates().failed("now 0.5000", "The cause is in the first stage")


def test_a_change_of_chunking_is_caught_by_the_first_stages_gate(project):
    project.write("docs/a.md", "Parking is free for all staff on weekdays.\n\nLeave is 23 days a year.")
    project.write(
        "labels.csv", "question,answer\nIs parking free?,free for all staff on weekdays\nLeave?,23 days\n"
    )
    project.rankgate(
        "init", "--dataset", "labels.csv", "--corpus", "docs", "--scorer", "first-stage"
    ).passed()
    project.gates(UPDATE, only="first_stage").passed()
    project.edit(
        "gates/suite.yaml", "corpus: docs", "corpus: docs\n    chunk_chars: 25\n    chunk_overlap: 0"
    )
    project.gates(only="first_stage").failed(
        "recall fell for the first stage", "no longer in the documents", "now 0.5000"
    )


def test_the_matrix_has_no_reranker_as_a_row_and_keeps_groups_apart(project):
    project.start()
    project.dataset("other", queries=10)
    project.lose(0)
    settings = yaml.safe_load(project.read("gates/suite.yaml"))
    settings["datasets"] |= {"small": {"path": "other"}, "aside": {"path": "other", "group": "code"}}
    settings["first_stages"] = {"deep": {"top_k": 30}, "shallow": {"top_k": 3}}
    project.write("gates/suite.yaml", yaml.safe_dump(settings))
    rows = project.rankgate("matrix", "--json").passed().json["rows"]
    assert [(row["group"], row["first_stage"], row["scorer"]) for row in rows] == [
        (group, stage, scorer)
        for group in (None, "code")
        for stage in ("deep", "shallow")
        for scorer in ("first-stage", "mine")
    ]
    assert rows[1]["datasets"] == pytest.approx({"data": 0.9886, "small": 0.9431}, abs=1e-4)
    assert (rows[1]["mean"], rows[3]["mean"]) == pytest.approx((0.9658, 0), abs=1e-4)
    project.rankgate("matrix").passed("deep no reranker 0.4307", "group code (apart from the headline)")
    assert not (project.root / "fixtures/candidates").exists()


def test_a_sweep_over_depths_scores_no_pair_twice(project):
    project.start(queries=200)
    project.edit("data/queries.jsonl", "explain", "zanzibar")
    project.edit(
        "mine.py",
        "    return",
        "    print(*(f'{query}|{doc}' for doc in docs), sep='\\n', file=open('log', 'a'))\n    return",
    )
    result = (
        project.rankgate("sweep", "mine", "--top-k", "3,10,20,30", "--no-latency", "--json").passed().json
    )
    assert Counter(Counter(project.read("log").splitlines()).values()) == {1: 200 * 30}
    points = [(p["settings"]["top_k"], p["quality"], p["unbeaten"], p["no_worse"]) for p in result["points"]]
    assert points == [(3, 0, True, False), (10, 1, True, True), (20, 1, False, True), (30, 1, False, True)]
    assert result["cheapest"] == {"top_k": 10}


def test_a_sweep_shows_latency_and_cost(project):
    project.start()
    project.append("scorers/mine.yaml", "price: {as_of: 2027-01-01, per_hour: 3600}\n")
    project.edit(
        "mine.py", "    return", "    __import__('time').sleep(len(max(docs, key=len)) / 4000)\n    return"
    )
    short, whole = (
        project.rankgate("sweep", "mine", "--max-chars", "20,2000", "--json").passed().json["points"]
    )
    assert (short["settings"]["max_chars"], short["quality"] < whole["quality"] == 1) == (20, True)
    assert 5 <= short["ms"] == pytest.approx(short["cost_per_1000"])
    project.rankgate("sweep", "mine", "--max-tokens", "64").refused("unknown key 'max_tokens'")


def test_a_sweep_refuses_a_constant_scorer(gated):
    gated.write("knobs.py", "def relevance(query, doc): return 1.0")
    gated.rankgate("sweep", "mine", "--top-k", "3,10", "--no-latency").refused("all its scores are tied")
