"""Services that a file describes: headers, a request template and paths into the reply."""

import json
import logging
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankgate import RankgateError, load_scorer
from rankgate.backends.calls import QueryFailedError, Request
from rankgate.backends.http.client import Client
from rankgate.backends.http.dialect import ReplyPath, ReplyPaths, fill
from rankgate.backends.http.settings import ClientSettings
from rankgate.cache import Cache
from rankgate.progress import Progress
from rankgate.systems.runner import Runner

from project import MARKER, REPOSITORY
from servers import KEY, RefusalError, relevance

QUERY = "red fox den"
DOCS = ["a whale", "the red fox den", "a red hen"]
EXPECTED = [relevance(QUERY, doc) for doc in DOCS]
AWKWARD = '"}], "x": $query ${document} $MY_KEY {{7*7}} \\1 &size=1#%20+ é\n'
ELASTICSEARCH = {
    "model": None,
    "args": {"query": "$query", "input": ["$document"]},
    "reply": {"results": "rerank", "score": "relevance_score"},
}


def shipped(project, name, url):
    text = (REPOSITORY / "scorers" / f"{name}.yaml").read_text()
    return load_scorer(project.write("it.yaml", re.sub(r"(?m)^url: .*", f"url: {url}", text)))


def described(project, server, path="elasticsearch", **settings):
    return load_scorer(server.scorer(project, "http", url=server.url(path), **ELASTICSEARCH | settings))


def test_the_pinecone_file_sends_what_pinecones_client_sends(project, server, monkeypatch):
    from pinecone import Pinecone

    monkeypatch.setenv("PINECONE_API_KEY", KEY)
    result = shipped(project, "pinecone", server.url("pinecone")).answer(QUERY, DOCS)
    assert (result.scores, result.usage["search_units"]) == (EXPECTED, 1)
    reply = Pinecone(KEY, host=server.url("pinecone")).inference.rerank(
        model=result.model,
        query=QUERY,
        documents=DOCS,
        return_documents=False,
        parameters={"truncate": "END"},
    )
    assert (reply.data[0].index, reply.data[0].score) == (1, EXPECTED[1])
    assert server.calls[0] == server.calls[1]
    ours, theirs = server.headers
    assert (ours["Api-Key"], ours["Authorization"]) == (theirs["Api-Key"], None) == (KEY, None)
    assert ours["X-Pinecone-Api-Version"] <= theirs["X-Pinecone-Api-Version"]


@pytest.mark.filterwarnings("ignore")
def test_the_nim_file_sends_what_nvidias_client_sends(project, server):
    from langchain_core.documents import Document
    from langchain_nvidia_ai_endpoints import NVIDIARerank

    scorer = shipped(project, "nim", server.url("nim"))
    assert scorer.score(QUERY, DOCS) == EXPECTED
    client = NVIDIARerank(
        model=scorer.settings.model,
        base_url=f"{server.url('nim')}/v1",
        truncate="END",
        usage_telemetry_enabled=False,
    )
    best = client.compress_documents([Document(doc) for doc in DOCS], QUERY)[0]
    assert (best.page_content, best.metadata["relevance_score"]) == (DOCS[1], EXPECTED[1])
    assert server.calls[0] == server.calls[-1]


@given(st.lists(st.text() | st.just(AWKWARD), min_size=1, max_size=4))
def test_text_stays_text_in_a_template(texts):
    query, *docs = texts
    template = {
        "q": "query: ${query}!",
        "top": "$count",
        "$own": "$queryless",
        "all": [{"in": ["$document"]}],
    }
    template["records"] = [0, {"id": "$index", "text": ["$document"], "for": "$query"}]
    assert fill(template, query, docs) == {
        "q": f"query: {query}!",
        "top": len(docs),
        "$own": "$queryless",
        "all": [{"in": docs}],
        "records": [0, *({"id": str(n), "text": [doc], "for": query} for n, doc in enumerate(docs))],
    }


@pytest.mark.parametrize(
    ("reply", "paths"),
    [
        ([0.1, 0.3, 0.2], {"score": "@", "index": None}),
        (
            {"a.b": [{"id": "1", "s": [0.3]}, {"id": "2", "s": [0.2]}, {"id": "0", "s": [0.1]}]},
            {"results": '"a.b"', "index": "id", "score": "s[0]"},
        ),
    ],
)
def test_scores_are_found_wherever_a_reply_keeps_them(project, server, reply, paths):
    server.after = lambda _: reply
    assert described(project, server, reply=paths).score(QUERY, DOCS) == [0.1, 0.3, 0.2]


@pytest.mark.parametrize("field", ["results", "index", "score"])
def test_a_path_that_leads_nowhere_fails_the_query_and_is_named(project, server, field):
    with pytest.raises(RankgateError, match=r"(?s)unreadable reply.* at 'mistyped'"):
        described(project, server, reply=ELASTICSEARCH["reply"] | {field: "mistyped"}).score(QUERY, DOCS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reply": None}, "needs a `reply`"),
        ({"reply": {"score": "hits..score"}}, "is no JMESPath"),
        ({"args": {"query": "{query}", "input": ["$document"]}}, "must send both texts"),
        ({"args": {"query": "$query", "input": "$documents"}}, "must send both texts"),
        ({"args": {"query": "$query", "input": "$document"}}, "belongs in a list"),
        ({"args": ELASTICSEARCH["args"] | {"api_key": KEY}}, "may hold no credentials"),
        ({"headers": {"Api-Key": KEY}}, "never the key itself"),
        ({"headers": f"Api-Key: {KEY}"}, "on a line of its own"),
        ({"headers": {f"Api-Key {KEY}": None}}, "on a line of its own"),
        ({"headers": {"X-Team": f"a\nb {KEY}"}}, "one line of ASCII"),
        ({"headers": {"Api-Key": "${ABSENT_KEY}"}}, "Set ABSENT_KEY"),
    ],
)
def test_a_faulty_file_is_refused_without_quoting_a_key(project, server, settings, message):
    with pytest.raises(RankgateError, match=message) as caught:
        described(project, server, **settings)
    assert KEY not in str(caught.value)


def test_a_fixed_header_is_part_of_the_scorer_but_no_header_is_stored(project, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    plain, keyed, one, other = (
        described(project, server, headers=headers).settings.identity()
        for headers in (None, {"Api-Key": "$MY_KEY"}, {"X-Odd": KEY}, {"X-Odd": "green"})
    )
    assert plain == keyed != one != other
    assert KEY not in json.dumps(one)


def test_a_key_that_a_server_repeats_reaches_no_error_log_or_cache(project, server, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MY_KEY", key := 'a"b/7f3a9c1e5b==')
    scorer = described(project, server, headers={"Authorization": "ApiKey $MY_KEY"})
    runner = Runner(scorer, Cache(project.root / "cache"), Progress())

    def refuse(*_):
        raise RefusalError(400, {"sent": key, "quoted": "a%22b%2F7f3a9c1e5b%3D%3D"}, {"X-Sent": key})

    server.before = refuse
    with pytest.raises(RankgateError, match=r'"sent": "\[key\]", "quoted": "\[key\]"'):
        runner.score([Request(QUERY, DOCS)])
    server.before, server.after = lambda *_: None, lambda reply: reply | {"model": key}
    assert runner.score([Request(QUERY, DOCS)])[0].scores == EXPECTED
    assert server.keys == [f"ApiKey {key}"] * 2
    stored = b"".join(project.snapshot("cache").values())
    assert b"[key]" in stored
    assert "7f3a9c1e5b" not in caplog.text + stored.decode("latin-1")


def test_hiding_a_short_key_changes_no_score(project, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "1")
    assert load_scorer(server.scorer(project, "vllm", api_key_env="MY_KEY")).score(QUERY, DOCS) == EXPECTED


class PassagePaths(ReplyPaths):
    text: ReplyPath
    id: ReplyPath | None = None
    source: ReplyPath | None = None


def search(url, query, paths, **settings):
    settings = ClientSettings(**settings)
    return Client("search", url, settings).call(fill(settings.args, query), PassagePaths(**paths).rows)


def test_a_search_service_is_asked_by_post(server):
    hits = [
        {"_id": "7", "_source": {"body": "foxes", "file": "a.md"}},
        {"_id": "9", "_source": {"body": "hens"}},
    ]
    server.after = lambda _: {"hits": {"hits": hits}}
    paths = {"results": "hits.hits", "text": "_source.body", "id": "_id", "source": "_source.file"}
    assert search(server.url("echo"), AWKWARD, paths, args={"query": {"match": {"body": "$query"}}}) == [
        {"text": "foxes", "id": "7", "source": "a.md"},
        {"text": "hens", "id": "9", "source": None},
    ]
    assert server.calls == [{"query": {"match": {"body": AWKWARD}}}]


def test_a_search_service_is_asked_by_get_and_the_query_reaches_no_log(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.after = lambda _: {"root": {}}
    url, paths = f"{server.url('echo')}?fq=a", {"results": "root.children || `[]`", "text": "fields.text"}
    settings = {"method": "GET", "args": {"q": "$query", "fq": ["b", "c"], "rows": 4, "hl": False}}
    assert search(url, MARKER + AWKWARD, paths, **settings) == []
    assert server.calls == [{"q": [MARKER + AWKWARD], "fq": ["a", "b", "c"], "rows": ["4"], "hl": ["false"]}]
    assert MARKER not in caplog.text
    with pytest.raises(QueryFailedError, match="no URL can hold"):
        search(url, "x" * 70_000, paths, **settings)
