import json
import random
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import settings

from rankgate.gates.invariants.cases import SenseCases, built_in
from rankgate.gates.invariants.checks import Checker
from rankgate.gates.invariants.harness import CALL_BUDGET
from rankgate.gates.invariants.names import NEEDS
from rankgate.processes.user_code import running
from rankgate.progress import Progress
from rankgate.systems.specs import resolve, resolve_live

from project import MINILM, SUPPORT

SCORERS = SUPPORT / "broken_scorers.py"
BROKEN = {
    "random_head": ("prefers-answers", "random, untrained head"),
    "right_padding": ("pointwise", "pad on the left"),
    "swapped_yes_and_no": ("prefers-answers", "yes and no are swapped"),
    "cut_suffix": ("reads-long-text", "cuts the prompt's suffix"),
    "cut_from_the_left": ("reads-long-text", "cuts the start"),
    "sorted_scores": ("pointwise", "sorted order"),
    "softmax_per_batch": ("pointwise", "softmax is taken over the batch"),
    "min_max": ("pointwise", "normalised over the list"),
    "idf_over_the_list": ("pointwise", "depend on the other documents"),
    "dropped_last_batch": ("one-score-each", "last batch is dropped"),
    "last_batch_left_at_zero": ("pointwise", "last batch is dropped"),
    "only_the_first_32": ("pointwise", "end of the list is not scored"),
    "nan_on_empty": ("empty-text", "Empty text"),
    "half_precision_sigmoid": ("not-constant-or-saturated", "saturate in half precision"),
    "clipped": ("not-constant-or-saturated", "clipped"),
    "ignores_query": ("query-matters", "query is ignored"),
    "constant": ("not-constant-or-saturated", "constant"),
    "dropout_left_on": ("repeatable", "Dropout is on"),
    "merges_duplicates": ("one-score-each", "Duplicate documents are merged"),
    "sorts_its_input": ("inputs-unchanged", "in place"),
    "position_bonus": ("pointwise", "depends on position"),
    "latin_1_only": ("unicode", "narrower than UTF-8"),
    "never_truncates": ("long-text", "not truncated"),
    "random_with_a_threshold": ("prefers-answers", "no better than chance"),
    "keeps_the_worst": ("prefers-answers", "inverted"),
    "drops_everything": ("not-constant-or-saturated", "threshold is above every score"),
    "refuses_special_tokens": ("special-tokens", "special tokens"),
}


def faults(scorer, seed=0, checks=NEEDS):
    checker = Checker(scorer, partial(SenseCases.of, [], seed), Progress(), seed)
    outcomes = {name: checker.outcome(name) for name in checks}
    assert checker.budget.calls <= CALL_BUDGET
    return {name: outcome.fault for name, outcome in outcomes.items() if outcome.failed and outcome.fault}


def user(name, **declared):
    with running("in place"):  # A worker for each would import torch again.
        return resolve(f"{SCORERS}:{name}", **declared)


@pytest.mark.parametrize("name", BROKEN)
def test_each_mistake_fails_one_check_which_names_its_cause(name):
    check, cause = BROKEN[name]
    found = faults(user(name))
    assert list(found) == [check]
    assert cause in found[check].cause


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("name", ["overlap", "logits"])
def test_no_false_alarm_on_word_overlap(name, seed):
    assert faults(user(name), seed) == {}


@pytest.mark.parametrize(
    ("name", "declared"),
    [
        ("threshold", {}),
        ("threshold", {"args": {"least": 8}}),
        ("top_two", {}),
        ("logits", {"top_n": 1}),
        ("logits", {"min_score": 2}),
    ],
)
def test_no_false_alarm_on_a_scorer_that_drops_passages(name, declared):
    assert faults(user(name, **declared)) == {}


def test_a_scorer_that_always_prefers_the_answer_is_not_called_weak(project):
    cases = SenseCases.of([], 0)
    project.write("answers.json", json.dumps([[trial.query, trial.answer] for trial in cases.trials]))
    project.write(
        "oracle.py",
        """
        import json
        ANSWERS = json.load(open("answers.json"))
        def score(query, docs): return [float([query, doc] in ANSWERS) for doc in docs]
        """,
    )
    with running("in place"):
        checker = Checker(resolve("oracle.py:score"), lambda: cases, Progress())
    warning = checker.outcome("prefers-answers").fault
    assert "100% of the time" in warning.what
    assert warning.cause.startswith("It finds the answer")


def test_made_up_passages_borrow_the_datasets_metadata():
    lists = built_in()
    titled = replace(lists, metadata={doc: {"title": text[:30]} for doc, text in lists.passages.items()})
    checker = Checker(user("boosts_by_title"), partial(SenseCases.of, [titled], 0), Progress())
    assert [name for name in NEEDS if checker.outcome(name).failed] == []


@pytest.mark.slow
def test_no_false_alarm_on_an_embedding_cosine():
    assert faults(user("cosine")) == {}


@pytest.mark.slow
def test_minilm_scores_a_pair_the_same_beside_a_long_document():
    scorer = resolve_live(MINILM)
    for path in (scorer, scorer.as_shipped()):
        (alone,) = path.score("capital of France", ["Paris"])
        assert path.score("capital of France", ["Paris", "filler " * 400])[0] == pytest.approx(
            alone, abs=1e-4
        )
    assert faults(scorer, checks=["pointwise", "special-tokens", "unicode"]) == {}


@pytest.mark.parametrize("seed", range(20))
def test_a_random_scorer_does_not_pass_by_luck(seed):
    scorer = user("overlap")
    scorer.function = lambda query, docs: [random.Random(f"{seed}{query}{doc}").random() for doc in docs]
    assert "no better than chance" in faults(scorer, seed, ["prefers-answers"])["prefers-answers"].cause


def test_what_a_scorer_declares_decides_what_is_checked():
    assert faults(user("softmax_per_batch", pointwise=False, probabilities=True)) == {}
    assert "sorted order" in faults(user("sorted_scores", pointwise=False))["prefers-answers"].cause
    assert "logits where probabilities" in faults(user("logits", probabilities=True))["one-score-each"].cause


@pytest.mark.parametrize(
    ("method", "mistake", "what"),
    [
        ("rank", lambda ranked: ranked[::-1], "not sorted"),
        ("rank", lambda ranked: ranked[1:], "each document once"),
        ("rank", lambda ranked: sorted(ranked, reverse=True), "ties in input order"),
        ("rerank", lambda rows: [{"text": row["text"]} for row in rows], "loses documents or their fields"),
    ],
)
def test_rank_and_rerank_are_checked(method, mistake, what):
    scorer = user("logits")
    right = getattr(scorer, method)
    setattr(scorer, method, lambda *arguments, **options: mistake(right(*arguments, **options)))
    assert what in faults(scorer, checks=["rank-and-rerank"])["rank-and-rerank"].what


def test_the_users_hypothesis_profile_is_left_alone():
    before = settings.default
    assert faults(user("nan_on_empty"))["empty-text"].case.docs == ("",)
    assert settings.default is before


def test_the_command_shows_the_smallest_input_and_is_repeatable(project):
    first, second = (project.rankgate("check", f"{SCORERS}:softmax_per_batch") for _ in range(2))
    first.failed("FAILED pointwise", "docs[1] = 'river'", "`pointwise: false`", "is BROKEN", "at most 600")
    assert first.stdout == second.stdout
    project.rankgate("check", f"{SCORERS}:weak").passed("warning prefers-answers", "weak", "works")
    project.rankgate("check", "first-stage").refused("is a run")


def test_in_a_suite_sense_is_judged_on_its_own_labels_and_past_the_cache(project):
    project.start()
    project.rankgate("check", "mine.py:score").passed()
    project.append("scorers/mine.yaml", "depends_on: mine.py\n")
    project.gates("--rankgate-update", only="invariants or quality").passed("21 passed")
    project.edit("mine.py", "[knobs.relevance", "[-knobs.relevance")
    project.gates(only="invariants").failed(
        "mine fails the invariant prefers-answers", "inverted", "explain topic"
    )
    assert "explain topic" not in project.gates(only="invariants", CI="1").failed("inverted").text
