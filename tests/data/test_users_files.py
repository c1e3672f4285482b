"""Labels, pools and config as people save them; and the limits on their size."""

import datetime
import gzip
import resource
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from rankgate import RankgateError
from rankgate.config import Document
from rankgate.data.dataset import DatasetSettings
from rankgate.data.formats.trec import read_qrels, read_run
from rankgate.data.load import load_dataset
from rankgate.suite.settings import PinsFile

CLEAN = 'id,question,answer,level\n1,"Is parking, ever, free?",is free,easy\n'
CLEAN += "2,How much leave?,23 days,easy\n3,Who?,nobody,\n"


def load(path, **settings):
    return load_dataset(DatasetSettings(path=str(path), **settings), Path())


@pytest.fixture(autouse=True)
def _documents(project):
    project.write("docs/parking.md", "Parking is free.")
    project.write("docs/hr/leave.md", "Leave is 23 days. It's paid.")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Our test questions\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        "ID;Query;Expected;Level\n1;Is parking, ever, free?;is free;Easy\n"
        "2;How much leave?;23 days;easy \n3;Who?;nobody;\n",
        "sep=\t\nlevel\tanswer\tQuestion ID\tquestion\neasy\tis free\t1\tIs parking, ever, free?\n"
        "easy\t23 days\t2\tHow much leave?\n\tnobody\t3\tWho?",
    ],
    ids=["windows", "mac", "title", "semicolons", "tabs"],
)
def test_a_spreadsheet_as_people_save_it(project, saved):
    project.write("clean/labels.csv", CLEAN)
    Path("labels.csv").write_bytes(saved.encode())
    found = load("labels.csv", corpus="docs")
    assert found == load("clean/labels.csv", corpus="docs")
    assert [(q.id, list(q.labels.grades), q.slices) for q in found.queries] == [
        ("1", ["parking.md#1"], ["level=easy"]),
        ("2", ["hr/leave.md#1"], ["level=easy"]),
        ("3", [], []),
    ]


def test_a_workbook_with_a_title_numbers_and_curly_quotes(project):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("labels")
    for row in (
        ["Questions"],
        [],
        ["ID", "Question", "Answer"],
        [7.0, "Days?", 23],
        [8, "Paid?", "it\u2019s paid"],
        [9, "Later"],
    ):
        sheet.append(row)
    workbook.save("labels.xlsx")
    found = load("labels.xlsx", corpus="docs")
    assert ([(q.id, list(q.labels.grades)) for q in found.queries], found.unjudged) == (
        [(n, ["hr/leave.md#1"]) for n in "78"],
        1,
    )


def test_answers_match_as_the_sheet_and_the_rendered_page_show_them(project):
    project.write("docs/pay.md", "We match **6%** of up to 1,500 from 9:30.")
    workbook = openpyxl.Workbook()
    workbook.active.append(["question", "answer"])
    for value, shown_as in (
        (0.06, "0%"),
        (1500, "#,##0"),
        (datetime.time(9, 30), "h:mm"),
        ("match 6% of", "@"),
    ):
        workbook.active.append([f"{value}?", value])
        workbook.active.cell(workbook.active.max_row, 2).number_format = shown_as
    workbook.save("labels.xlsx")
    assert [list(query.labels.grades) for query in load("labels.xlsx", corpus="docs").queries] == [
        ["pay.md#1"]
    ] * 4


def test_a_json_array(project):
    project.write("labels.json", '[\n{"query": "Free?",\n "doc_id": "docs/parking.md"}\n]')
    assert list(load("labels.json", corpus="docs").queries[0].labels.grades) == ["parking.md#1"]


def test_doc_ids_name_files_or_passages_and_rows_of_one_query_are_merged(project):
    project.write("labels.csv", "query,doc id\nBenefits?,parking.md\nbenefits?,leave\nOther?,gone.md\n")
    benefits, other = load("labels.csv", corpus="docs").queries
    assert (list(benefits.labels.grades), other.unmatched) == (["parking.md#1", "hr/leave.md#1"], ["gone.md"])
    project.write("corpus.csv", "id,text\n007,red\n7,blue\n")
    project.write("labels.tsv", "query\tdoc_id\tgrade\nred\t007\t2\nred\t7\t0\n")
    (query,) = load("labels.tsv", corpus="corpus.csv").queries
    assert (query.labels.grades, query.labels.targets) == ({"007": 2, "7": 0}, ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,answer\nWhy, oh why?,is free\n", "labels.csv:2: 3 cells under 2 columns"),
        ('question,answer\n"Why?,is free\nHow?,23 days\n', "labels.csv:2: invalid CSV"),
        ("question,answer\nWhy?,is free\n,23 days\n", "labels.csv:3: the query has no text"),
        ("prompt,reply\nWhy?,is free\n", r"no column holds the query \(found: prompt, reply"),
        ("Why?,is free\nHow?,23 days\n", "no header row was found"),
        ("question,answer\nWhy?,a paraphrase\n", "no label matches any passage"),
    ],
)
def test_an_ambiguous_spreadsheet_names_the_cause(project, text, message):
    project.write("labels.csv", text)
    with pytest.raises(RankgateError, match=message):
        load("labels.csv", corpus="docs")


@pytest.mark.parametrize(
    "saved",
    [
        "q 1\td 1\t2\nq2\td2\t0\n",
        "My judgments\n\nQuery-ID;Corpus-ID;Score\nq 1;d 1;2\n;;\nq2;d2;0\n",
        'relevance,doc_id,query_id\n2.0,"d 1","q 1"\n0,d2,q2',
    ],
)
def test_qrels_as_people_save_them(project, saved):
    grades = {query: labels.grades for query, labels in read_qrels(project.write("qrels", saved)).items()}
    assert grades == {"q 1": {"d 1": 2}, "q2": {"d2": 0}}


@pytest.mark.parametrize(
    "saved",
    [
        "1 Q0 b 2 0.1 x\n\n 1\tQ0  a 1 0.9 x more words\n",
        "1,Q0,a,1,0.9,x\n1,Q0,b,2,1e-1,x\n",
        "qid Q0 docno rank score tag\n1 Q0 a 1 .9 x\n1 Q0 b 2 .1 x\n",
        "score,rank,docid,qid\n0.9,1,a,1\n0.1,2,b,1\n",
    ],
)
def test_runs_as_people_save_them(project, saved):
    ((query, ranking),) = read_run(project.write("run", saved)).items()
    assert (query, ranking.ids, list(ranking.scores)) == ("1", ["a", "b"], [0.9, 0.1])


def test_yaml_ids_stay_as_typed(project):
    pins = Document(
        project.write("pins.yaml", "pins: [{query: no}, {query: 007}, {query: 1e3}, {query: 1.10}]")
    )
    assert [pin.query for pin in pins.parse(PinsFile).pins] == ["no", "007", "1e3", "1.10"]


def test_candidates_with_labels_need_no_corpus_and_keep_their_order(project):
    project.jsonl("pools.jsonl", [
        {"id": 1, "query": "red", "candidates": [{"id": "x", "text": "blue"}, {"id": "y", "text": "red", "label": 2}]},
        {"id": 2, "query": "hen", "candidates": ["a hen", "b", "the fox"], "expected": ["THE fox"]},
    ])  # fmt: skip
    result = (
        project.rankgate("eval", "--dataset", "pools.jsonl", "--scorer", "first-stage", "--json")
        .passed()
        .json
    )
    assert result["systems"][0]["metrics"]["mrr@10"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    project.rankgate("init", "--dataset", "pools.jsonl", "--scorer", "first-stage").passed()
    project.gates("--rankgate-update", only=None).passed("pools/given")


@pytest.mark.parametrize("layout", ["mteb", "miracl"])
def test_a_pool_does_not_give_its_positives_away_by_their_place(project, layout):
    def row(n):
        good, bad = [f"answer {n}"], [f"wrong {n} {k}" for k in range(3)]
        if layout == "mteb":
            return {"query": f"ask{n}", "positive": good, "negative": bad}
        good, bad = ([{"docid": text, "title": "", "text": text} for text in texts] for texts in (good, bad))
        return {"query_id": n, "query": f"ask{n}", "positive_passages": good, "negative_passages": bad}

    project.jsonl("pools.jsonl", map(row, range(200)))
    options = ["--scorer", "first-stage", "--metric", "top-1", "--json"]
    result = project.rankgate("eval", "--dataset", "pools.jsonl", *options).passed().json
    assert result["answerable"] == 200
    assert result["floor"]["top@1"] == pytest.approx(0.25, abs=0.1)


def test_a_sample_is_seeded_and_survives_added_queries(project):
    def sampled(queries, **settings):
        project.dataset(queries=queries)
        return {query.id for query in load("data", sample=10, **settings).queries}

    assert sampled(50) == sampled(50) != sampled(50, seed=1)
    assert len(sampled(50) & sampled(51)) >= 9


def _aliases():
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["k0: &k0 [x]", *levels]).encode()


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("it.yaml", _aliases, "past the limits"),
        ("it.yaml", lambda: b"a: &a [*a]", "past the limits"),
        ("it.yaml", lambda: b"a: " + b"[" * 50_000, "past the limits"),
        ("it.yaml", lambda: b"a: b\n" * 10**6, "past the limits"),
        ("it.run.gz", lambda: gzip.compress(b"\n" * 10**8) * 40, "200 times its size"),
        ("it.run.gz", lambda: gzip.compress(b"x" * 10**8) * 40, "200 times its size"),
        ("it.run", lambda: b"x" * 20_000_000, "longer than the limit"),
    ],
    ids=["aliases", "loop", "nesting", "long", "gzip-lines", "gzip-line", "line"],
)
def test_past_a_limit_is_a_quick_refusal_in_2_gb(project, name, content, phrase):
    project.dataset(queries=2)
    Path(name).write_bytes(content())

    def capped():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    command = [sys.executable, "-m", "rankgate", "eval", "--dataset", "data", "--scorer", name]
    done = subprocess.run(command, preexec_fn=capped, capture_output=True, text=True)
    assert (done.returncode, phrase in done.stderr) == (2, True), done.stderr
