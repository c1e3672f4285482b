"""Pipelines: whatever takes a query and returns its own passages."""

import json
import re
from textwrap import dedent

import pytest

from rankgate.backends.calls import Request, ScoreResult, results_from
from rankgate.cache import Cache
from rankgate.data.dataset import Dataset, DatasetSettings, Query
from rankgate.data.labels import Labels
from rankgate.data.load import load_dataset
from rankgate.errors import RankgateError
from rankgate.gates.invariants.checks import Checker
from rankgate.gates.invariants.names import checks_for
from rankgate.layout import Home
from rankgate.processes.scorer_process import ProcessLocation, start
from rankgate.processes.user_code import running, stand_in
from rankgate.processes.user_code.worker import UserCodeWorker
from rankgate.progress import Progress
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.first_stages.stage import FirstStage, build_candidates
from rankgate.systems.recording.recording import MissingScoresError, Recording
from rankgate.systems.runner import Runner
from rankgate.systems.specs import build
from rankgate.systems.system import requests_for

LABELS = [
    {"id": "fox", "query": "what do foxes eat", "expected": ["foxes eat voles"]},
    {"id": "hen", "query": "where do hens sleep", "expected": ["hens sleep on perches"]},
]


def pipeline(root, source, code="app.py:search", **settings):
    (root / "app.py").write_text(dedent(source))
    return build("app", {"kind": "pipeline", "code": code, **settings}, Home((root,)))


def queries(root, rows=LABELS):
    (root / "labels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    dataset = load_dataset(DatasetSettings(path="labels.jsonl"), root, needs_corpus=False)
    return build_candidates(dataset, FirstStage(StageSettings(kind="none"), root))


def runner(system):
    return Runner(system, Cache(system.home.folders[0] / ".rankgate"), Progress())


def output_of(system, rows=LABELS):
    return system.rank_lists(
        queries(system.home.folders[0], rows), lambda _, asks: runner(system).score(asks)
    )


def met(output, query):
    """The texts that meet each of the query's labels."""
    candidates = output.candidates
    return [
        [candidates.passages[doc] for doc in label.passages if doc in candidates.lists[query].ids]
        for label in candidates.labels[query].all_labels()
    ]


TWICE = """
    def search(query):
        return ["Owls hoot.", "Red foxes eat voles.", "Owls hoot."] if "fox" in query else []
"""


def test_a_repeat_counts_once_but_takes_room_and_an_empty_result_is_a_result(tmp_path):
    output = output_of(pipeline(tmp_path, TWICE))
    assert output.candidates.texts(output.run["fox"].ids) == ["Owls hoot.", "Red foxes eat voles."]
    assert output.run["hen"].ids == []
    assert output.characters == {"fox": 40, "hen": 0}
    assert (met(output, "fox"), met(output, "hen")) == ([["Red foxes eat voles."]], [[]])
    assert (output.cuts, output.candidates.corpus_size) == (True, 0)


def test_its_own_process_returns_the_same_passages(tmp_path):
    system = pipeline(tmp_path, TWICE)
    here = output_of(system)
    with start(system.description(), requests_for(queries(tmp_path)), ProcessLocation(tmp_path)) as worker:
        there = results_from(worker.ask("score", cache=str(tmp_path / ".rankgate")))
        timed = ScoreResult.from_message(worker.ask("time", position=0))
    assert there == here.results
    assert [timed.agrees_with(each, here.tolerance.covers_all) for each in here.results] == [True, False]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("raise KeyError(query)", "it raised KeyError"),
        ("return None", "it returned None, and not a list of passages"),
        ("return 'one long context'", "it returned a str, and not a list of passages"),
        ("return [{'body': 'x'}]", "a passage of type dict has no text"),
        ("import os; os._exit(3)", "it lost its process, which ended with status 3"),
    ],
)
def test_a_failed_query_is_named_and_never_counts_as_empty(tmp_path, body, cause):
    system = pipeline(tmp_path, f"def search(query):\n    if 'fox' in query: return []\n    {body}")
    with pytest.raises(RankgateError) as raised:
        output_of(system)
    assert raised.value.cause == f"pipeline 'app' failed on 1 query (hen): {cause}"
    assert system.search("fox") == []


def test_a_call_that_hangs_fails_its_query(tmp_path):
    source = "import time\ndef search(query):\n    time.sleep(60 * ('hens' in query))\n    return []"
    with pytest.raises(RankgateError, match=r"1 query \(hen\): it took longer than its limit of 1 s"):
        output_of(pipeline(tmp_path, source, timeout=1))


def test_chunks_that_share_an_id_keep_their_own_texts_and_labels(tmp_path):
    source = """
        def search(query):
            texts = ["Owls hoot.", "foxes eat voles"] if "fox" in query else ["hens sleep on perches", "Hens peck."]
            return [{"id": "farm", "text": text} for text in texts]
    """
    output = output_of(pipeline(tmp_path, source))
    assert (met(output, "fox"), met(output, "hen")) == ([["foxes eat voles"]], [["hens sleep on perches"]])
    assert len(output.candidates.passages) == 4
    by_id = output_of(pipeline(tmp_path, source), [{"id": "fox", "query": "foxes", "doc_id": "farm"}])
    assert met(by_id, "fox") == [["Owls hoot.", "foxes eat voles"]]


def test_the_same_text_in_two_files_meets_only_its_own_files_label(tmp_path):
    source = """
        def search(query):
            return [{"text": "Ask us.", "metadata": {"source": f"docs/{name}.md"}} for name in ("owls", "foxes")]
    """
    output = output_of(pipeline(tmp_path, source), [{"id": "fox", "query": "foxes", "file": "foxes.md"}])
    (label,) = output.candidates.labels["fox"].all_labels()
    assert label.passages == output.run["fox"].ids[1:]


def test_ids_that_are_drawn_anew_with_each_index_do_not_change_the_ranking(tmp_path):
    source = (
        "import uuid\ndef search(query):\n    return [{'id': uuid.uuid4(), 'text': text} for text in 'aba']"
    )
    first, second = (output_of(pipeline(tmp_path, source)).run for _ in range(2))
    assert first == second
    assert len(first["fox"].ids) == 2


SHAPES = """
    def function(query, k=1):
        return [query] * k

    def factory(k=1):
        return lambda query: [query] * k

    async def later(k):
        return factory(k)

    def generator(query="", k=1):
        yield from [query] * k

    class Index:
        def __init__(self, k):
            self.k = k

        def search(self, query):
            return {"documents": [query] * self.k}
"""


@pytest.mark.parametrize("name", ["function", "factory", "later", "generator", "Index"])
def test_args_reach_a_function_a_factory_or_a_class(tmp_path, name):
    with running("in place"):
        system = pipeline(tmp_path, SHAPES, f"app.py:{name}", args={"k": 2})
    assert [each.text for each in system.search("q")] == ["q", "q"]


CROWD = """
    import asyncio, time
    running = 0

    async def waits(query):
        global running
        running += 1
        await asyncio.sleep(0.05)
        seen, running = running, running - 1
        return [query, str(seen)]

    def blocks(query):
        return asyncio.run(waits(query))
"""


@pytest.mark.parametrize(
    ("name", "concurrency", "most"),
    [("waits", None, 8), ("waits", 2, 2), ("blocks", None, 1), ("blocks", 4, 4)],
)
def test_async_code_runs_concurrently_and_other_code_only_if_asked(tmp_path, name, concurrency, most):
    system = pipeline(tmp_path, CROWD, f"app.py:{name}", concurrency=concurrency)
    results = runner(system).score([Request(f"q{n}", ()) for n in range(9)])
    assert [result.passages[0].text for result in results] == [f"q{n}" for n in range(9)]
    assert min(most, 2) <= max(int(result.passages[1].text) for result in results) <= most


def test_it_is_run_live_whatever_it_declares(tmp_path, monkeypatch):
    source = "import os\ndef search(query):\n    return [os.environ['WORD']]"
    for word in ("old", "new"):
        monkeypatch.setenv("WORD", word)
        assert list(
            output_of(pipeline(tmp_path, source, depends_on="app.py")).candidates.passages.values()
        ) == [word]


def test_a_recording_holds_no_text_and_replays_the_same_figures(tmp_path):
    system, path = pipeline(tmp_path, TWICE, recorded=True), tmp_path / "recorded.jsonl"

    def record(_, requests):
        results, text = Recording(path, runner(system), "record").record(requests)
        path.write_text(text)
        return results

    def replayed(rows=LABELS):
        recording = Recording(path, runner(system), "record")
        return system.rank_lists(queries(tmp_path, rows), lambda _, requests: recording.replay(requests))

    live, recorded, again = output_of(system), system.rank_lists(queries(tmp_path), record), replayed()
    assert not re.search("(?i)owls|voles|foxes|hens", path.read_text())
    assert (again.run, again.characters, again.candidates.labels) == (
        live.run,
        live.characters,
        live.candidates.labels,
    )
    assert again.candidates == recorded.candidates
    assert all(a.agrees_with(b, None) for a, b in zip(live.results, again.results, strict=True))
    with pytest.raises(MissingScoresError, match="under today's labels, for 1 query: fox"):
        replayed([LABELS[0] | {"expected": ["Owls hoot"]}, LABELS[1]])
    system = pipeline(tmp_path, TWICE.replace("Red", "Grey"), recorded=True)
    with pytest.raises(RankgateError, match=r"has changed since .*app\.py"):
        replayed()


def service(server, root, **settings):
    reply = {"results": "hits.hits", "text": "_source.body", "id": "_id", "source": "_source.file"}
    defaults = {"kind": "search", "url": server.url("echo"), "args": {"q": "$query"}, "reply": reply}
    return build("service", defaults | settings, Home((root,)))


def test_a_search_service_is_a_pipeline_and_is_never_cached(tmp_path, server):
    hit = {"_id": 7, "_source": {"body": ["Foxes.", "Red foxes eat voles."], "file": "fox.md"}}
    server.after = lambda body: {"hits": {"hits": [hit] if "foxes" in json.dumps(body) else []}}
    output_of(service(server, tmp_path))
    output = output_of(service(server, tmp_path))
    assert {name: each.ids for name, each in output.run.items()} == {"fox": ["7"], "hen": []}
    assert met(output, "fox") == [["Foxes.\nRed foxes eat voles."]]
    assert output.candidates.metadata == {"7": {"source": "fox.md"}}
    assert sorted(call["q"] for call in server.calls) == sorted(2 * [row["query"] for row in LABELS])


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ({"found": 0}, "no list at 'hits.hits'"),
        ({"hits": {"hits": [{"_id": "1", "_source": {"text": "x"}}]}}, "no text at '_source.body'"),
        ({"hits": {"hits": [{"_id": "1", "_source": {"body": "x"}}]}}, "no result has its source at"),
    ],
)
def test_a_reply_that_the_paths_do_not_fit_is_a_failure(tmp_path, server, reply, why):
    server.after = lambda _: reply
    with pytest.raises(RankgateError, match="failed on 2 queries") as raised:
        output_of(service(server, tmp_path))
    assert why in raised.value.detail


@pytest.mark.parametrize(
    ("settings", "why"),
    [({"args": {"q": "foxes"}}, "must hold $query"), ({"min_score": 1}, "has no min_score")],
)
def test_settings_that_would_be_ignored_are_refused(tmp_path, server, settings, why):
    with pytest.raises(RankgateError, match=re.escape(why)):
        service(server, tmp_path, **settings)


CHECKED = """
    import itertools, re
    DOCS = ["foxes eat voles", "hens sleep on perches", "owls hoot"]
    calls = itertools.count()

    def sound(query):
        return sorted(DOCS, key=lambda doc: -len(set(doc.split()) & set(query.split())))[:2]

    def strict(query):
        return [doc for doc in DOCS if set(doc.split()) & set(query.split())]

    def in_document_order(query):
        return DOCS[:2]

    def stateful(query):
        return [DOCS[next(calls) % 3]]

    def empty(query):
        return []

    def pattern(query):
        re.compile(query)
        return sound(query)

    def narrow(query):
        return sound(query.encode("latin-1").decode("latin-1"))

    def short(query):
        assert len(query) < 512
        return sound(query)
"""


@pytest.mark.parametrize(
    ("name", "failed"),
    [
        ("sound", []),
        ("strict", []),
        ("in_document_order", ["query-matters"]),
        ("stateful", ["repeatable"]),
        ("empty", ["returns-passages"]),
        ("pattern", ["unicode", "special-tokens"]),
        ("narrow", ["unicode"]),
        ("short", ["long-text"]),
    ],
)
def test_checks_with_no_labels(tmp_path, name, failed):
    with running("in place"):
        system = pipeline(tmp_path, CHECKED, f"app.py:{name}")
    checker = Checker(system, list, Progress(), queries=[row["query"] for row in LABELS])
    outcomes = {check: checker.outcome(check) for check in checks_for(system)}
    assert [check for check, outcome in outcomes.items() if outcome.failed and outcome.fault] == failed


def test_check_takes_a_pipeline_and_says_when_one_is_given_as_a_scorer(project):
    project.write("app.py", CHECKED)
    project.rankgate("check", "--pipeline", "app.py:sound").passed("app.py:sound works")
    project.rankgate("check", "app.py:sound").refused("use --pipeline")


def test_another_commits_retriever_imports_that_commits_modules(tmp_path, monkeypatch):
    tree, checkout = tmp_path / "tree", tmp_path / "checkout"
    for top in (tree, checkout):
        (top / "src").mkdir(parents=True)
        (top / "src/company.py").write_text(f"BEST = {top.name!r}")
        (top / "stage.py").write_text("import company\ndef retrieve(query, k):\n    return [company.BEST]")
    monkeypatch.syspath_prepend(tree / "src")  # As an editable install does.
    monkeypatch.setattr(UserCodeWorker, "checkouts", {})
    stand_in(checkout, tree)
    dataset = Dataset([Query("q", "q", Labels({}))], {"tree": "new", "checkout": "old"}, {})
    settings = StageSettings(kind="python", code="stage.py:retrieve")
    assert [FirstStage(settings, top).search(dataset)["q"] for top in (tree, checkout)] == [
        ["tree"],
        ["checkout"],
    ]


def test_a_retriever_may_keep_its_own_depth_and_return_its_passages(tmp_path):
    (tmp_path / "stage.py").write_text(
        "def retrieve(query):\n    return [{'text': 'new'}, {'id': 'a', 'text': '?'}]"
    )
    dataset = Dataset([Query("q", "q", Labels({}))], {"a": "old", "b": "new"}, {})
    stage = FirstStage(StageSettings(kind="python", code="stage.py:retrieve"), tmp_path)
    assert stage.search(dataset) == {"q": ["b", "a"]}
