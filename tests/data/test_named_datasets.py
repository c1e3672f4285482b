"""Datasets by name, through the real loaders, on small files in each one's published layout."""

import gzip
import json
import zipfile
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from rankgate import RankgateError
from rankgate.data.dataset import DatasetSettings
from rankgate.data.load import load_dataset
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.first_stages.stage import FirstStage, build_candidates

from project import Project


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def downloads(tmp_path_factory, monkeypatch):
    """Where ir_datasets keeps its downloads, which it fixes on import. A file that is missing is never fetched."""
    home = tmp_path_factory.getbasetemp() / "ir"
    monkeypatch.setenv("IR_DATASETS_HOME", str(home))
    from ir_datasets.util import download

    def refuse(self):
        raise AssertionError("a download was started")

    monkeypatch.setattr(download.RequestsDownload, "stream", refuse)
    return Project(home)


def loaded(name, **settings):
    """The lists, and the text of each query's candidates."""
    dataset = load_dataset(DatasetSettings(path=name, **settings), Path())
    lists = build_candidates(dataset, FirstStage(StageSettings(), Path()))
    return lists, {query: lists.texts(each.ids) for query, each in lists.lists.items()}


def save_beir(downloads, name, docs, asked, **splits):
    extra = {"metadata": {"url": "", "pubmed_id": "", "query": "", "narrative": ""}}
    with zipfile.ZipFile(downloads.write(f"beir/{name}/source.zip", ""), "w") as archive:
        for file, texts in (("corpus", docs), ("queries", asked)):
            rows = ({"_id": key, "title": "", "text": text, **extra} for key, text in texts.items())
            archive.writestr(f"{name}/{file}.jsonl", lines(rows))
        for split, judged in splits.items():
            archive.writestr(f"{name}/qrels/{split}.tsv", f"query-id\tcorpus-id\tscore\n{judged}\t1\n")


@pytest.mark.parametrize("name", ["scifact", "fiqa", "nq", "nfcorpus", "trec-covid"])
def test_beir(downloads, name):
    save_beir(downloads, name, {"a": "red fox", "b": "red hen"}, dict.fromkeys("12", "red hen"), test="1\tb")
    lists, texts = loaded(f"beir/{name}")
    assert (texts, lists.labels["1"].grades) == ({"1": ["red hen", "red fox"]}, {"b": 1})


@pytest.mark.parametrize(("name", "ids"), [("arguana", ["b"]), ("quora", ["b"]), ("hotpotqa", ["1", "b"])])
def test_a_querys_own_document_is_dropped_only_where_beir_means_it(downloads, name, ids):
    save_beir(downloads, name, {"1": "red hen", "b": "red fox"}, {"1": "red hen"}, test="1\tb")
    assert loaded(f"beir/{name}")[0].lists["1"].ids == ids


def test_a_split_is_chosen_and_a_large_download_says_its_size(downloads, capsys):
    save_beir(downloads, "fever", {"a": "red"}, dict.fromkeys("12", "red"), test="1\ta", dev="2\ta")
    assert [list(loaded("beir/fever", split=split)[1]) for split in ("dev", "test")] == [["2"], ["1"]]
    assert list(loaded("beir/fever/dev")[1]) == ["2"]
    assert "beir/fever is a download of 1.2 GB" in capsys.readouterr().err


def test_bright_leaves_out_each_querys_excluded_ids(downloads):
    def save(name, rows):
        parquet.write_table(
            pyarrow.Table.from_pylist(rows), downloads.write(f"bright/pony.{name}.parquet", "")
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
    lists, texts = loaded("bright/pony")
    assert (texts, lists.misses) == ({"0": ["red fox den", "red hen"]}, [])


def test_codesearchnet_keeps_one_language_and_removes_the_docstring(downloads):
    for language in ("python", "java", "go", "php", "ruby", "javascript"):
        code = 'def add(a, b):\n    """Add two\n    numbers."""'
        row = {"url": language, "repo": "", "path": "", "func_name": "", "language": language}
        file = downloads.write(
            f"codesearchnet/{language}/{language}/final/jsonl/test/{language}_test_0.jsonl.gz", ""
        )
        file.write_bytes(
            gzip.compress(lines([row | {"code": code, "docstring": "Add two\nnumbers."}]).encode())
        )
    assert loaded("codesearchnet/python")[1] == {"python": ['def add(a, b):\n    """"""']}


def test_miracl_ranks_each_querys_pool_in_its_language(downloads):
    texts = {"1#0": "แมวชอบกินปลา", "2#0": "รถไฟไปเชียงใหม่", "3#0": "ฝนตกหนัก", "4#0": "รถไฟไปไหน"}
    for part, ids in enumerate((["1#0", "2#0"], ["3#0", "4#0"])):
        rows = lines({"docid": doc, "title": "", "text": texts[doc]} for doc in ids)
        downloads.write(f"miracl/v1.0/th/docs/docs-{part}.jsonl.gz", "").write_bytes(
            gzip.compress(rows.encode())
        )
    downloads.write("miracl/v1.0/th/dev/topics.tsv", "".join(f"{n}\tรถไฟไปไหน\n" for n in range(9)))
    downloads.write(
        "miracl/v1.0/th/dev/qrels.tsv",
        "".join(f"{n}\tQ0\t{d}#0\t{int(d == 2)}\n" for n in range(9) for d in (1, 2, 3)),
    )
    lists, _ = loaded("miracl/th")
    assert {(each.ids[0], frozenset(each.ids)) for each in lists.lists.values()} == {
        ("2#0", frozenset(["1#0", "2#0", "3#0"]))
    }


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
    offline = {"HF_HOME": str(project.root / "hf"), "HF_HUB_OFFLINE": "1"}
    result = (
        project.rankgate("eval", "--dataset", "nevir", "--scorer", "first-stage", "--json", **offline)
        .passed()
        .json
    )
    assert (result["queries"], result["answerable"], result["floor"]["mrr@10"]) == (2, 2, 1)


@pytest.mark.parametrize(
    ("name", "split", "message"),
    [
        ("beir/scifcat", "test", "Did you mean 'beir/scifact'"),
        ("codesearchnet/pyton", "test", "Did you mean 'codesearchnet/python'"),
        ("miracl/xx", "test", "there is no dataset"),
        ("beir/nq", "train", "no labels in a split 'train'"),
        ("beir/msmarco", "validation", "Choose from: dev, test, train"),
        ("nevir", "dev", "no split 'dev'"),
    ],
)
def test_a_wrong_name_fails_before_any_download(downloads, name, split, message):
    with pytest.raises(RankgateError, match=message):
        loaded(name, split=split)
