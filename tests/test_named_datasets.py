"""Datasets by name, through the real loaders, on small files in each one's published layout."""

import gzip
import json
import zipfile

import pyarrow
import pytest
from pyarrow import parquet


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def evaluated(project, name):
    project.write("shown.py", "def score(query, docs):\n    print('DOCS', docs)\n    return range(len(docs))")
    homes = {
        "IR_DATASETS_HOME": str(project.root / "ir"),
        "HF_HOME": str(project.root / "hf"),
        "HF_HUB_OFFLINE": "1",
    }
    return project.rankgate(
        "eval", "--dataset", name, "--scorer", "shown.py:score", "--json", **homes
    ).passed()


@pytest.mark.parametrize("name", ["scifact", "fiqa", "nq", "nfcorpus", "trec-covid"])
def test_beir(project, name):
    extra = {"metadata": {"url": "", "pubmed_id": "", "query": "", "narrative": ""}}
    with zipfile.ZipFile(project.write(f"ir/beir/{name}/source.zip", ""), "w") as archive:
        docs = [
            {"_id": doc, "title": "", "text": text, **extra}
            for doc, text in (("a", "red fox"), ("b", "red hen"))
        ]
        archive.writestr(f"{name}/corpus.jsonl", lines(docs))
        archive.writestr(f"{name}/queries.jsonl", lines({"_id": n, "text": "red hen", **extra} for n in "12"))
        archive.writestr(f"{name}/qrels/test.tsv", "query-id\tcorpus-id\tscore\n1\tb\t1\n")
    result = evaluated(project, f"beir/{name}").json
    assert (result["queries"], result["floor"]["ndcg@10"]) == (1, 1)


def test_bright_leaves_out_each_querys_excluded_ids(project):
    def save(name, rows):
        parquet.write_table(
            pyarrow.Table.from_pylist(rows), project.write(f"ir/bright/pony.{name}.parquet", "")
        )

    save(
        "docs", [{"id": f"dir/{text}.txt", "content": text} for text in ("red fox", "red fox den", "red hen")]
    )
    example = {
        "id": "0",
        "query": "red fox",
        "reasoning": "",
        "gold_answer": "",
        "gold_ids": ["dir/red fox den.txt"],
    }
    for source in (
        "",
        "Gemini-1.0_reason.",
        "claude-3-opus_reason.",
        "gpt4_reason.",
        "grit_reason.",
        "llama3-70b_reason.",
    ):
        save(f"{source}queries", [example | {"excluded_ids": ["dir/red fox.txt", "N/A"]}])
    outcome = evaluated(project, "bright/pony")
    assert "DOCS ['red fox den', 'red hen']" in outcome.stderr
    assert outcome.json["floor"]["ndcg@10"] == 1


def test_codesearchnet_keeps_one_language_and_removes_the_docstring(project):
    for language in ("python", "java", "go", "php", "ruby", "javascript"):
        code = 'def add(a, b):\n    """Add two\n    numbers."""'
        row = {"url": language, "repo": "", "path": "", "func_name": "", "language": language}
        file = project.write(
            f"ir/codesearchnet/{language}/{language}/final/jsonl/test/{language}_test_0.jsonl.gz", ""
        )
        file.write_bytes(
            gzip.compress(lines([row | {"code": code, "docstring": "Add two\nnumbers."}]).encode())
        )
    outcome = evaluated(project, "codesearchnet/python")
    assert (outcome.json["queries"], "def add" in outcome.stderr, "numbers" in outcome.stderr) == (
        1,
        True,
        False,
    )


def test_miracl_ranks_each_querys_pool_in_its_language(project):
    texts = {"1#0": "แมวชอบกินปลา", "2#0": "รถไฟไปเชียงใหม่", "3#0": "ฝนตกหนัก", "4#0": "รถไฟไปไหน"}
    for part, ids in enumerate((["1#0", "2#0"], ["3#0", "4#0"])):
        rows = lines({"docid": doc, "title": "", "text": texts[doc]} for doc in ids)
        project.write(f"ir/miracl/v1.0/th/docs/docs-{part}.jsonl.gz", "").write_bytes(
            gzip.compress(rows.encode())
        )
    project.write("ir/miracl/v1.0/th/dev/topics.tsv", "".join(f"{n}\tรถไฟไปไหน\n" for n in range(9)))
    project.write(
        "ir/miracl/v1.0/th/dev/qrels.tsv",
        "".join(f"{n}\tQ0\t{d}#0\t{int(d == 2)}\n" for n in range(9) for d in (1, 2, 3)),
    )
    outcome = evaluated(project, "miracl/th")
    assert (
        outcome.json["floor"]["ndcg@10"],
        texts["3#0"] in outcome.stderr,
        texts["4#0"] in outcome.stderr,
    ) == (1, True, False)


def test_nevir(project):
    repository, commit = "hf/hub/datasets--orionweller--NevIR", "0" * 40
    project.write(f"{repository}/refs/main", commit)
    pair = {
        "id": "1-2",
        "WorkerId": 1,
        "q1": "is red",
        "q2": "never red",
        "doc1": "It is red.",
        "doc2": "Never is it red.",
    }
    project.jsonl(f"{repository}/snapshots/{commit}/test.jsonl", [pair])
    result = evaluated(project, "nevir").json
    assert (result["queries"], result["answerable"], result["floor"]["mrr@10"]) == (2, 2, 1)


def test_an_unknown_name_is_bad_input(project):
    home = {"IR_DATASETS_HOME": str(project.root / "ir")}
    project.rankgate("eval", "--dataset", "beir/absent", "--scorer", "first-stage", **home).refused(
        "Check its name"
    )
