"""Every endpoint and judge over a real socket, and the vendors' own clients against the same server."""

import pytest
from pydantic import TypeAdapter

from rankgate import RankgateError, load_scorer
from rankgate.backends.http.keys import headers_for
from rankgate.backends.price import cost_of
from rankgate.systems.scorers.endpoint import DIALECTS
from rankgate.systems.scorers.judged import ChatSettings
from rankgate.systems.specs import resolve

from servers import KEY, LONG, RefusalError, relevance

QUERY = "red fox den"
DOCS = ["a whale", "the red fox den", "", "a red hen"]
EXPECTED = [relevance(QUERY, doc) for doc in DOCS]
ENDPOINTS = [kind for kind in DIALECTS if kind != "http"]
KINDS = [*ENDPOINTS, "jev", "chat"]


@pytest.mark.parametrize("kind", ENDPOINTS)
def test_scores_go_back_to_their_documents_by_index(project, server, kind):
    scores = load_scorer(server.scorer(project, kind)).score(QUERY, DOCS)
    assert scores == pytest.approx(EXPECTED, abs=0.025)  # Hosted services get a word in place of "".
    assert scores[::3] == EXPECTED[::3]
    assert server.keys == [None]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("status", "calls", "phrase"), [(400, 1, "HTTP 400"), (503, 3, "HTTP 503"), (402, 1, "credit")]
)
def test_only_a_passing_fault_is_tried_again(project, server, kind, status, calls, phrase):
    def refuse(*_):
        raise RefusalError(status, headers={"retry-after-ms": 1})

    server.before = refuse
    with pytest.raises(RankgateError, match=phrase):
        load_scorer(server.scorer(project, kind, retries=2)).score(QUERY, DOCS[:1])
    assert len(server.calls) == calls


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows[1:],
        lambda rows: [rows[0], *rows[:-1]],
        lambda rows: [row | {"index": row["index"] + 1} for row in rows],
        lambda rows: [row | {"relevance_score": None} for row in rows],
        lambda rows: [row | {"relevance_score": float("nan")} for row in rows],
    ],
    ids=["missing", "twice", "from-one", "null", "nan"],
)
def test_an_incomplete_reply_is_a_failed_query(project, server, damage):
    server.after = lambda reply: {"results": damage(reply["results"])}
    with pytest.raises(RankgateError, match="failed on 1 query: an unreadable reply"):
        load_scorer(server.scorer(project, "cohere")).score(QUERY, DOCS)


def test_a_list_is_split_only_for_a_pointwise_model(project, server):
    docs = [f"red {'x' * n}" for n in range(70)]
    assert load_scorer(server.scorer(project, "tei")).score(QUERY, docs) == [
        relevance(QUERY, doc) for doc in docs
    ]
    assert sorted(len(call["texts"]) for call in server.calls) == [6, 32, 32]
    with pytest.raises(RankgateError, match="a listwise list cannot be split"):
        load_scorer(server.scorer(project, "jina", model="jina-reranker-v3", max_documents=32)).score(
            QUERY, docs
        )


@pytest.mark.parametrize(
    ("kind", "price", "cost"),
    [
        ("openrouter", None, 0.0025),
        ("cohere", {"per_search_unit": 0.002}, 0.002),
        ("tei", {"per_million_input_tokens": 1e6}, 7),
        ("cohere", None, None),
        ("cohere", {"per_million_input_tokens": 1}, None),
    ],
)
def test_cost_is_reported_priced_or_unknown(project, server, kind, price, cost):
    scorer = load_scorer(
        server.scorer(project, kind, max_spend=99, price=price and {"as_of": "2026-09-30", **price})
    )
    assert cost_of(scorer.answer(QUERY, DOCS).usage, scorer.settings.price) == cost


def test_a_vendors_key_goes_to_its_host_only(project, server, monkeypatch):
    monkeypatch.setenv("CO_API_KEY", KEY)
    load_scorer(server.scorer(project, "cohere")).score(QUERY, DOCS)
    load_scorer(server.scorer(project, "cohere", api_key_env="CO_API_KEY")).score(QUERY, DOCS)
    assert server.keys == [None, f"Bearer {KEY}"]
    assert headers_for(DIALECTS["cohere"].url, None, {}) == {"authorization": "Bearer $CO_API_KEY"}
    for url in ("http://api.cohere.com/", "https://api.cohere.com.example/"):
        assert headers_for(url, None, {}) == {}


def test_vllm_is_asked_to_cut_a_long_pair(project, server):
    assert load_scorer(server.scorer(project, "vllm")).rank(QUERY, ["x" * LONG, QUERY])[0][1] == 1
    assert server.calls[0]["truncate_prompt_tokens"] == -1


def test_a_pair_too_long_for_llama_cpp_is_not_tried_again(project, server):
    with pytest.raises(RankgateError, match=r"HTTP 500 .* so set `max_chars`\n.*\n.*the server's log"):
        load_scorer(server.scorer(project, "llama.cpp", retries=1)).score(QUERY, ["x" * LONG])
    assert len(server.calls) == 1


@pytest.mark.parametrize(("kind", "field"), [("vllm", "truncate_prompt_tokens"), ("chat", "temperature")])
def test_args_add_and_remove_fields(project, server, kind, field):
    scorer = load_scorer(server.scorer(project, kind, args={field: None, "user": "me"}))
    scorer.score(QUERY, DOCS[:1])
    assert field in scorer.settings.identity()["args"]
    assert (server.calls[0]["user"], field in server.calls[0]) == ("me", False)


def test_an_endpoint_that_declares_probabilities_has_its_calibration_measured(project, server):
    project.dataset(queries=6)
    plain = server.scorer(project, "vllm", "plain.yaml")
    declared = server.scorer(project, "vllm", probabilities=True)
    assert not load_scorer(plain).traits.probabilities
    options = ["--scorer", declared, "--probe", "calibration", "--json"]
    found = project.rankgate("eval", "--dataset", "data", *options).passed().json["systems"][0]
    assert 0 < found["probes"]["calibration"]["figures"]["ece"] < 1


@pytest.mark.parametrize("kind", ["cohere", "chat"])
def test_settings_that_a_file_leaves_out_add_nothing_to_its_stored_identity(project, kind):
    identity = resolve(str(project.write("it.yaml", f"kind: {kind}\nmodel: m\n"))).settings.identity()
    assert identity.keys() <= {"kind", "model", "args", "strategy", "reversed", "answers"}


def test_a_redirect_is_not_followed(project, server):
    def elsewhere(*_):
        raise RefusalError(307, headers={"Location": server.url("jina")})

    server.before = elsewhere
    with pytest.raises(RankgateError, match="HTTP 307"):
        load_scorer(server.scorer(project, "cohere")).score(QUERY, DOCS)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_key_env": "ABSENT_KEY"}, "has no API key\nSet ABSENT_KEY"),
        ({"api_key_env": KEY}, "never the key itself"),
        ({"url": f"http://me:{KEY}@127.0.0.1/"}, "no credentials"),
    ],
)
def test_keys_come_from_the_environment(project, server, settings, message):
    with pytest.raises(RankgateError, match=message) as caught:
        load_scorer(server.scorer(project, "cohere", **settings))
    assert KEY not in str(caught.value)


def test_coheres_client_accepts_the_servers_reply(server):
    import cohere

    reply = cohere.ClientV2(KEY, base_url=server.url("cohere")).rerank(model="m", query=QUERY, documents=DOCS)
    assert (reply.results[0].index, reply.results[0].relevance_score) == (1, EXPECTED[1])
    assert reply.meta.billed_units.search_units == 1


def test_voyages_client_accepts_the_servers_reply(server):
    import voyageai

    reply = voyageai.Client(KEY, base_url=server.url("voyage")).rerank(QUERY, DOCS[:2], model="m")
    assert (reply.results[0].index, reply.results[0].relevance_score) == (1, EXPECTED[1])


def test_zeroentropys_client_accepts_the_servers_reply(server):
    from zeroentropy import ZeroEntropy

    client = ZeroEntropy(api_key=KEY, base_url=server.url("zeroentropy"), _strict_response_validation=True)
    reply = client.models.rerank(model="m", query=QUERY, documents=DOCS)
    assert (reply.results[0].index, reply.e2e_latency) == (1, 0.004)


def test_openrouters_client_accepts_the_servers_replies(project, server):
    from openrouter import OpenRouter

    reply = OpenRouter(api_key=KEY, server_url=server.url("openrouter")).rerank.rerank(
        model="m", query=QUERY, documents=DOCS
    )
    assert (reply.results[0].index, reply.usage.cost) == (1, 0.0025)
    load_scorer(server.scorer(project, "chat", provider="DeepSeek", thinking=False)).score(QUERY, DOCS[:1])
    ours = server.calls[-1]
    reply = OpenRouter(api_key=KEY, server_url=server.url("chat")).chat.send(**ours)
    assert reply.choices[0].logprobs.content[0].top_logprobs[0].token == "Yes"
    assert ours.items() <= server.calls[-1].items()
    assert (ours["provider"]["allow_fallbacks"], ours["reasoning"]) == (False, {"effort": "none"})
    thinker = server.scorer(project, "chat", dialect="openrouter", thinking=True, answers="json")
    load_scorer(thinker).score(QUERY, DOCS[:1])
    OpenRouter(api_key=KEY, server_url=server.url("chat")).chat.send(**(ours := server.calls[-1]))
    assert server.calls[-1]["reasoning"] == ours["reasoning"] == {"effort": "medium"}


@pytest.mark.parametrize(
    ("model", "answers", "thinking"),
    [
        ("gpt-4.1", "logprobs", None),
        ("gpt-4.1", "json", False),
        ("gpt-5.2", "logprobs", None),
        ("gpt-5.2", "json", None),
        ("gpt-5.2", "json", False),
        ("o3", "json", True),
    ],
)
def test_openais_client_sends_what_we_send_and_accepts_the_reply(project, server, model, answers, thinking):
    from openai import OpenAI
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    settings = {"model": model, "answers": answers, "thinking": thinking, "dialect": "openai"}
    scorer = load_scorer(server.scorer(project, "chat", url=server.url("openai"), **settings))
    assert scorer.score(QUERY, DOCS[1:2]) == pytest.approx(EXPECTED[1:2], abs=0.01)
    (ours,) = server.calls
    TypeAdapter(CompletionCreateParamsNonStreaming).validate_python(ours)
    client = OpenAI(api_key=KEY, base_url=server.url("openai"), _strict_response_validation=True)
    assert client.chat.completions.create(**ours).choices[0].message.content
    assert server.calls[1] == ours
    assert ("temperature" in ours) == (answers == "logprobs" or thinking is False)


@pytest.mark.parametrize(
    ("url", "on", "off"),
    [
        (None, {"reasoning": {"effort": "medium"}}, {"reasoning": {"effort": "none"}}),
        ("https://api.openai.com/v1", {"reasoning_effort": "medium"}, {"max_completion_tokens": 16}),
        ("https://mine.openai.azure.com/v1", {"reasoning_effort": "medium"}, {"max_completion_tokens": 16}),
        ("https://api.deepseek.com", {"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
        (
            "http://localhost/v1",
            {"reasoning_effort": "medium"},
            {"reasoning_effort": "none", "max_tokens": 16},
        ),
    ],
)
def test_each_host_is_told_to_think_or_not_in_its_own_dialect(url, on, off):
    """The requests are only built, and sent nowhere."""
    for thinking, expected in ((True, on), (False, off)):
        settings = ChatSettings(kind="chat", model="m", url=url, answers="json", thinking=thinking)
        body = settings.chat_model.request("system", "user", 16)
        assert expected.items() <= body.items()
        assert len({"reasoning", "reasoning_effort", "thinking"} & body.keys()) == 1
        assert (body.get("max_tokens", body.get("max_completion_tokens")) > 8000) == thinking


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"thinking": True}, "set `answers: json`"),
        ({"provider": "X", "dialect": "openai"}, "only OpenRouter"),
    ],
)
def test_chat_settings_that_no_server_can_meet_are_refused(project, server, settings, message):
    with pytest.raises(RankgateError, match=message):
        load_scorer(server.scorer(project, "chat", **settings))


@pytest.mark.parametrize("strategy", ["list", "rubric", "choice"])
def test_typesafes_client_sends_what_we_send_and_accepts_the_reply(project, server, strategy):
    from typesafe_sdk import TypeSafeClient

    load_scorer(server.scorer(project, "jev", strategy=strategy)).score(QUERY, DOCS)
    (ours,) = server.calls
    client = TypeSafeClient(api_key=KEY, base_url=server.url("jev"), compression=False)
    assert client.system_one(**ours).answers.keys() == ours["questions"].keys()
    assert server.calls[1] == ours
