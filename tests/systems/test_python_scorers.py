import asyncio
import sys

import pytest

from rankgate import RankgateError, load_scorer
from rankgate.systems.specs import resolve

from project import REPOSITORY


@pytest.mark.parametrize(
    "source",
    [
        "def it(query, docs): return [len(d) for d in docs]",
        "async def it(query, docs): return [len(d) for d in docs]",
        "def it(query, docs): return (len(d) for d in docs)",
        "import numpy\ndef it(query, docs): return [numpy.float32(len(d)) for d in docs]",
        "import numpy\ndef it(query, docs): return numpy.array([[len(d)] for d in docs], 'float32')",
        "class it:\n  def score(self, query, docs): return [len(d) for d in docs]",
        "import dataclasses\n@dataclasses.dataclass\nclass S:\n  n: 'int' = 0\n"
        "  async def score(self, query, docs): return [len(d) for d in docs]\nit = S()",
    ],
    ids=["function", "async", "generator", "float32", "column", "class", "instance"],
)
def test_what_a_scorer_may_be(project, source):
    project.write("it.py", source)
    scores = load_scorer("it.py:it").score("q", ["a", "ccc", "bb"])
    assert scores == [1, 3, 2]
    assert {type(score) for score in scores} == {float}


@pytest.mark.parametrize("bare", ["7.0", "7", "numpy.float32(7)", "numpy.array([7]).squeeze()"])
def test_a_single_documents_score_may_be_a_bare_number(project, bare):
    project.write("it.py", f"import numpy\ndef score(query, docs): return {bare}")
    scorer = load_scorer("it.py:score")
    assert scorer.score("q", ["a"]) == [7]
    with pytest.raises(RankgateError, match="not one number for each document"):
        scorer.score("q", ["a", "b"])


def test_rank_and_rerank(project):
    project.write("it.py", "def score(query, docs): return [len(d) for d in docs]")
    scorer = load_scorer("it.py:score")
    assert scorer.rank("q", ["a", "bb", "c", "dd"]) == [(2, 1), (2, 3), (1, 0), (1, 2)]
    assert scorer.rank("q", ["a", "bb"], top_k=1) == [(2, 1)]
    assert scorer.rank("q", ["a"], top_k=0) == scorer.rank("q", []) == []
    docs = [{"text": "a", "id": 1}, {"text": "b" * 3000, "id": 2}]
    assert scorer.rerank("q", docs, top_k=1) == [{**docs[1], "score": 3000}]
    assert "score" not in docs[1]


def test_no_reranker_keeps_the_order():
    assert [index for _, index in load_scorer("first-stage").rank("q", ["b", "a", "c"])] == [0, 1, 2]


def test_an_async_scorer_works_inside_a_running_loop(project):
    project.write("it.py", "async def score(query, docs): return [1] * len(docs)")

    async def application():
        return load_scorer("it.py:score").score("q", ["a"])

    assert asyncio.run(application()) == [1]


def test_a_class_in_a_package_is_built_once_with_typed_arguments(project):
    project.write("shop/__init__.py", "")
    project.write("shop/base.py", "built = []")
    project.write("shop/rank.py", """
        from .base import built

        class Ranker:
            def __init__(self, weight, language, exact):
                built.append((weight, language, exact))

            def score(self, query, docs):
                return [len(built) * (built[0] == (0.001, "no", True))] * len(docs)
    """)  # fmt: skip
    project.write("it.yaml", "code: shop.rank:Ranker\nargs: {weight: 1e-3, language: no, exact: true}")
    path = list(sys.path)
    scorer = load_scorer("it.yaml")
    assert scorer.score("q", ["a"]) == scorer.score("q", ["b"]) == [1]
    assert sys.path == path


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [1]", "returned 1 scores for 2 documents"),
        ("return [1, float('inf')]", "returned inf for document 2"),
        ("return [(1, 0), (2, 1)]", "not one number for each document"),
        ("return {0: 1, 1: 2}", "not one number for each document"),
        ("pass", "returned a NoneType"),
        ("return 1 / 0", r"it\.py:1: ZeroDivisionError"),
        ("raise SystemExit(0)", "raised SystemExit"),
    ],
)
def test_a_wrong_answer_is_an_error(project, body, message):
    project.write("it.py", f"def score(query, docs): {body}")
    with pytest.raises(RankgateError, match=message):
        load_scorer("it.py:score").score("q", ["a", "b"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: python\ncode: a.py:f\nmax_char: 3", r"(?s)it.yaml:3: unknown key 'max_char'.*'max_chars'"),
        ("kind: crossencoder\nmodel: x", r"(?s)it.yaml:1: unknown kind.*'cross-encoder'"),
        ("kind: qwen3\nmodel: x\nprecision: half", r"it.yaml:3: precision: .*'fp32'.*found 'half'"),
        ("kind: qwen3", "'model' is missing"),
        ("kind: qwen3\nmodel: x\nmodel: y", "it.yaml:3: 'model' is given twice"),
        ("version: 2\nkind: qwen3\nmodel: x", "upgrade pytest-rankgate"),
        ("kind: qwen3\n\tmodel: x", "it.yaml:2: invalid YAML"),
        ("- kind", "not a mapping"),
    ],
)
def test_a_bad_scorer_file_names_its_line(project, text, message):
    project.write("it.yaml", text)
    with pytest.raises(RankgateError, match=message):
        load_scorer("it.yaml")


def test_every_shipped_scorer_file_is_valid():
    files = sorted((REPOSITORY / "scorers").glob("*.yaml"))
    kinds = {path.stem: resolve(path.stem, REPOSITORY).settings.kind for path in files}
    assert (kinds["qwen3-4b"], kinds["qwen3-0.6b"], kinds["bge-reranker-v2-m3"]) == (
        "qwen3",
        "qwen3",
        "cross-encoder",
    )
