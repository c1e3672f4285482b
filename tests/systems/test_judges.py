"""Strategies, with each judge that can answer their questions."""

import math

import pytest
import torch

from rankgate import RankgateError, load_scorer
from rankgate.backends.questions import RUBRIC, YES_NO, Prompt, Question
from rankgate.runs import best_first
from rankgate.systems.judges.strategies import STRATEGIES
from rankgate.systems.specs import resolve

from servers import relevance
from tiny_models import CHAT_TOKENIZER as SMOL

QUERY = "red fox den"
DOCS = [f"filler {'x' * n}" for n in range(12)]
DOCS[3], DOCS[7] = "a red hen", "the red fox den"
WORTH = [relevance(QUERY, doc) for doc in DOCS]


def answer(project, server, kind="jev", docs=DOCS, **settings):
    return load_scorer(server.scorer(project, kind, **settings)).answer(QUERY, docs)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("strategy", "calls"),
    [("pair", 12), ("list", 1), ("rubric", 1), ("choice", 1), ("duel", 1), ("tournament", 2), ("cascade", 9)],
)
def test_every_strategy_with_jev(project, server, strategy, calls, reverse):
    result = answer(project, server, strategy=strategy, reversed=reverse)
    assert (best_first(result.scores)[:2], len(server.calls), result.model) == ([7, 3], calls, "jev-1.13.0")
    assert STRATEGIES[strategy].low <= min(result.scores) < max(result.scores) <= STRATEGIES[strategy].high
    assert not result.signals or result.signals["pick"] == 7
    assert len(answer(project, server, docs=DOCS[:1], strategy=strategy, reversed=reverse).scores) == 1


def test_reversed_passages_are_labelled_afresh(project, server):
    assert answer(project, server, strategy="rubric", reversed=True).scores == pytest.approx(WORTH)
    assert server.calls[0]["state"]["passages"]["p01"] == DOCS[-1]


def test_duels_are_among_the_first_ten(project, server):
    scores = answer(project, server, strategy="duel").scores
    assert (len(server.calls[0]["questions"]), sum(scores[:10]), scores[10:]) == (
        45,
        pytest.approx(45),
        [-11, -12],
    )


def test_a_tournaments_winners_keep_their_ids_and_go_on_top(project, server):
    scores = answer(project, server, strategy="tournament").scores
    assert list(server.calls[1]["state"]["passages"]) == ["p04", "p08", "p11"]
    assert [index for index, score in enumerate(scores) if score > 1] == [3, 7, 10]


def test_a_rubric_score_without_its_legend_is_still_divided(project, server):
    server.after = lambda reply: {
        "answers": {k: {"type": "score", "score": a["score"]} for k, a in reply["answers"].items()}
    }
    assert answer(project, server, strategy="rubric").scores == pytest.approx(WORTH)


@pytest.mark.parametrize(
    ("answers", "strategy", "tolerance"),
    [
        ("logprobs", "pair", 1e-9),
        ("logprobs", "list", 1e-9),
        ("logprobs", "rubric", 1e-9),
        ("json", "pair", 0.0051),
        ("json", "list", 0.0051),
        ("json", "rubric", 1 / 6),
    ],
)
def test_a_chat_model_as_the_judge(project, server, answers, strategy, tolerance):
    result = answer(project, server, "chat", answers=answers, strategy=strategy)
    assert result.scores == pytest.approx(WORTH, abs=tolerance)
    assert result.usage["cost"] == pytest.approx(1e-5 * len(server.calls))


def test_a_judge_that_cannot_answer_a_strategys_questions_is_refused(project, server):
    with pytest.raises(RankgateError, match="no probabilities over passages"):
        answer(project, server, "chat", strategy="duel")


def _choice(**changes):
    return lambda reply: {"choices": [reply["choices"][0] | changes]}


def _answers(**changes):
    return lambda reply: {
        "answers": {name: changes.get(name, each) for name, each in reply["answers"].items()}
    }


@pytest.mark.parametrize(
    ("settings", "damage"),
    [
        ({"strategy": "list"}, _answers(p02={"type": "refusal"})),
        ({"strategy": "list"}, _answers(p02={"type": "noul", "noul": 7})),
        ({"strategy": "list"}, lambda reply: {"answers": {}}),
        ({"strategy": "choice"}, _answers(best={"type": "choice", "probabilities": {"p01": 1}})),
        ({"kind": "chat"}, _choice(logprobs=None)),
        ({"kind": "chat"}, _choice(logprobs={"content": [{"top_logprobs": [{"token": "I", "logprob": 0}]}]})),
        ({"kind": "chat"}, _choice(finish_reason="error", error={"code": 502})),
        ({"kind": "chat", "answers": "json", "strategy": "list"}, _choice(message={"content": '{"p01": 5}'})),
        ({"kind": "chat", "answers": "json"}, _choice(message={"content": '{"answer": "high"}'})),
        ({"kind": "chat", "answers": "json"}, _choice(message={"content": None})),
        ({"kind": "chat", "answers": "json"}, _choice(finish_reason="length")),
    ],
)
def test_a_missing_refused_or_unreadable_answer_is_never_a_zero(project, server, settings, damage):
    server.after = damage
    with pytest.raises(RankgateError, match="failed on 1 query"):
        answer(project, server, docs=DOCS[:2], retries=0, **settings)


def test_none_any_and_confidence_feed_the_probes(project, server):
    project.dataset(queries=12)
    project.edit("data/queries.jsonl", "explain", "zanzibar")
    options = ["--probe", "nothing-relevant", "--probe", "confidence", "--top-k", "4", "--json"]
    scorer = server.scorer(project, "jev", strategy="choice")
    found = (
        project.rankgate("eval", "--dataset", "data", "--scorer", scorer, *options)
        .passed()
        .json["systems"][0]["probes"]
    )
    assert (
        found["nothing-relevant"]["figures"]["any_auroc"]
        == found["nothing-relevant"]["figures"]["none_auroc"]
        == 1
    )
    assert (
        found["confidence"]["figures"]["pick_accuracy"]
        == 1
        > found["confidence"]["figures"]["mean_confidence"]
    )


def test_a_cascade_joins_any_two_scorers(project, server):
    project.write("cheap.py", "def score(query, docs): return [100 * len(doc) for doc in docs]")
    server.scorer(project, "cohere", "costly.yaml")
    spec = str(
        project.write("both.yaml", "kind: cascade\nfirst: cheap.py:score\nsecond: costly.yaml\nkeep: 5\n")
    )
    assert [index for _, index in load_scorer(spec).rank(QUERY, DOCS)][:7] == [7, 8, 9, 10, 11, 6, 5]
    assert [len(call["documents"]) for call in server.calls] == [5]
    before = resolve(spec).settings.identity()
    server.scorer(project, "cohere", "costly.yaml", model="other")
    assert resolve(spec).settings.identity() != before
    project.edit("both.yaml", "costly.yaml", "both.yaml")
    with pytest.raises(RankgateError, match="nested more than"):
        resolve(spec)


def test_the_cascade_strategy_equals_a_cascade_of_its_two_steps(project, server):
    price = {"as_of": "2026-09-30", "per_million_input_tokens": 1}
    for strategy in ("list", "pair"):
        server.scorer(project, "jev", f"{strategy}.yaml", strategy=strategy, price=price)
    joined = load_scorer(project.write("both.yaml", "kind: cascade\nfirst: list.yaml\nsecond: pair.yaml\n"))
    kind, strategy = joined.answer(QUERY, DOCS), answer(project, server, strategy="cascade")
    kept = best_first([round(worth, 2) for worth in WORTH])[:8]
    assert kind.scores == strategy.scores == [round(worth, 2) + (n in kept) for n, worth in enumerate(WORTH)]
    assert 1e6 * kind.usage["cost"] == pytest.approx(strategy.usage["input_tokens"])
    assert kind.usage["input_tokens"] == strategy.usage["input_tokens"]


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    path = tmp_path_factory.mktemp("judge") / "smol.yaml"
    path.write_text(f"kind: local-judge\nmodel: {SMOL}\n")
    return load_scorer(path)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_with_a_local_model(smol, strategy):
    scores = STRATEGIES[strategy].score(smol.model, QUERY, DOCS[2:8], reverse=False).scores
    assert len(set(scores)) == 6
    assert STRATEGIES[strategy].low <= min(scores) < max(scores) <= STRATEGIES[strategy].high


@pytest.mark.slow
@torch.inference_mode()
def test_the_local_judge_equals_a_plain_forward_pass_for_each_field(smol, monkeypatch):
    judge, tokens = smol.model, lambda text: smol.model.tokenizer(text, add_special_tokens=False)["input_ids"]
    questions = {
        "p01": Question("yes-no", "Is p01 it?", YES_NO),
        "p02": Question("rubric", "How good is p02?", RUBRIC),
        "best": Question("choice", "Which?", dict.fromkeys(["p01", "p02", "none"])),
    }
    prompt = judge.encode(Prompt(QUERY, {"p01": DOCS[7], "p02": DOCS[3]}, questions))

    def chance(key, label, whole):
        stem, ending = tokens(key), tokens(key + label)[len(tokens(key)) :][: None if whole else 1]
        steps = (
            judge.network(torch.tensor([prompt + stem + ending]))
            .logits[0, -len(ending) - 1 :]
            .log_softmax(-1)
        )
        return math.exp(sum(steps[position, token].item() for position, token in enumerate(ending)))

    plain = [
        [chance('  "p01":', f" {label}", False) for label in YES_NO],
        [chance('  "p02": "', f'{label}"', False) for label in RUBRIC],
        [chance('  "best": "', f'{label}"', True) for label in ("p01", "p02", "none")],
    ]
    fields = [judge.field(name, question) for name, question in questions.items()]
    for chunk in (1024, 1):
        monkeypatch.setattr("rankgate.backends.local.fields._CONTINUATION_TOKENS", chunk)
        for ours, theirs in zip(judge.probabilities(prompt, fields), plain, strict=True):
            assert ours == pytest.approx([share / sum(theirs) for share in theirs], abs=1e-4)
