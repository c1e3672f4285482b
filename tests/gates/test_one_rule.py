"""Each rule of the gates, broken alone. No other gate can then be red in its place."""

import pytest

from ladder import Ladder

PINS = "fixtures/known_regressions.yaml"
LIFT, QUERY, SLICE = "lift_over_first_stage", "every_query", "every_slice"
ALL = [f"q{n}" for n in range(10)]


def test_the_mean_of_each_metric(project):
    ladder = Ladder(project, max_mean_drop=0.04)
    ladder.update().passed()
    ladder.rank(q0=2)  # nDCG@10 loses 0.037, and MRR@10 0.05.
    assert ladder.red() == {"mean mrr@10"}
    ladder.rank(q0=3)
    assert ladder.red() == {"mean mrr@10", "mean ndcg@10", LIFT}


def test_a_slice_that_falls_while_the_mean_stands(project):
    ladder = Ladder(project, max_mean_drop=0, max_slice_drop=0.05)
    ladder.rank(q1=2)
    ladder.update().passed()
    ladder.rank(q0=2)
    assert ladder.red() == {SLICE}


def test_a_slice_as_it_was_before_its_column_was_edited(project):
    ladder = Ladder(project, max_slice_drop=0.07)
    ladder.update().passed()
    project.edit("data/queries.jsonl", '"half": 1', '"half": 0')
    ladder.rank(q0=2)
    assert ladder.red() == {SLICE}


def test_a_query_that_falls_while_its_slice_stands(project):
    ladder = Ladder(project, max_mean_drop=0, max_slice_drop=0, max_query_drop=0.3)
    ladder.rank(q2=2)
    ladder.update().passed()
    ladder.rank(q0=2)
    assert ladder.red() == {QUERY}


@pytest.mark.parametrize(
    ("limit", "red"),
    [
        ({"max_mean_drop": 0.06}, {"mean ndcg@10", "mean mrr@10", LIFT}),
        ({"max_slice_drop": 0.12}, {SLICE}),
    ],
)
def test_small_losses_of_several_queries_add_up_across_updates(project, limit, red):
    ladder = Ladder(project, **limit)
    ladder.update().passed()
    ladder.rank(q0=2)
    ladder.update().passed()
    ladder.rank(q0=2, q2=2)
    assert ladder.red() == red


def test_small_losses_of_one_query_add_up_across_updates(project):
    ladder = Ladder(project, max_query_drop=0.55)
    for rank in (1, 2, 3):
        ladder.rank(q0=rank)
        ladder.update().passed()
    ladder.rank(q0=4)
    assert ladder.red() == {QUERY}


def test_a_reason_clears_what_has_added_up(project):
    ladder = Ladder(project, max_query_drop=0.4)
    ladder.update().passed()
    ladder.rank(q0=2)
    ladder.gates(reason="it is intended").passed()
    ladder.rank(q0=3)
    assert ladder.red() == set()


@pytest.mark.parametrize("first", [1, 4], ids=["ahead of it", "level with it"])
def test_a_scorer_that_falls_below_its_first_stage(project, first):
    ladder = Ladder(project)
    project.edit("data/corpus.jsonl", "zanzibar topic0 filler filler", "zanzibar topic0" + " filler" * 20)
    ladder.rank(**dict.fromkeys(ALL, 4) | {"q0": 3, "q1": first})  # BM25 has q0's answer at rank 3.
    ladder.update().passed()
    ladder.rank(**dict.fromkeys(ALL, 4))
    assert ladder.red() == {LIFT}


def test_a_lift_below_the_one_that_is_asked_for(project):
    ladder = Ladder(project, min_lift=0.55)
    ladder.update().passed()
    ladder.rank(q0=2)  # The lift was 0.569.
    assert ladder.red() == {LIFT}


def test_a_metric_that_was_taken_out_holds_in_the_same_update(project):
    ladder = Ladder(project, max_mean_drop=0.04)
    ladder.update().passed()
    ladder.settings["quality"]["metrics"] = ["ndcg@10"]
    ladder.rank(q0=2)
    ladder.update().failed("MRR@10", "--rankgate-reason")
    ladder.rank()
    ladder.update().passed()
    ladder.rank(q0=2)
    ladder.update().failed("MRR@10", "--rankgate-reason")
    ladder.gates(reason="MRR is of no interest").passed()
    ladder.rank(q0=2, q1=2)
    ladder.update().passed()


def test_a_slice_is_held_on_every_gated_metric(project):
    ladder = Ladder(project, max_slice_drop=0.09)
    ladder.update().passed()
    ladder.rank(q0=2)  # Its slice loses 0.074 of nDCG@10, and 0.1 of MRR@10.
    assert ladder.red() == {SLICE}


def test_answers_that_no_longer_reach_the_llm(project):
    ladder = Ladder(project, "app", metrics=["mrr@1"], primary_metric="mrr@1", max_mean_drop=0.15)
    ranks = dict.fromkeys(ALL, 4)
    ladder.turn(rank=ranks)
    ladder.update().passed()
    ladder.turn(rank=ranks, top={"q0": 3})
    ladder.update().passed()
    ladder.turn(rank=ranks, top={"q0": 3, "q1": 3})
    assert ladder.red() == {QUERY}


def test_queries_that_now_get_nothing(project):
    ladder = Ladder(project, "app", max_mean_drop=0.15)
    ranks, top = dict.fromkeys(ALL, 4), dict.fromkeys(ALL, 3)
    ladder.turn(rank=ranks, top=top | {"q9": 4})
    ladder.update().passed()
    ladder.turn(rank=ranks, top=top | {"q9": 4, "q0": 0})
    ladder.update().passed()
    ladder.turn(rank=ranks, top=top | {"q9": 4, "q0": 0, "q1": 0})
    assert ladder.red() == {QUERY}
    ladder.gates().failed("20.0%")


def test_a_context_that_grows(project):
    ladder = Ladder(project, "app", max_context_ratio=1.25)
    ladder.update().passed()
    ladder.turn(padding=dict.fromkeys(ALL, 2))  # From 120 characters to 136, and then to 152.
    ladder.update().passed()
    ladder.turn(padding=dict.fromkeys(ALL, 4))
    assert ladder.red() == {QUERY}


def hide_answers(project, *numbers):
    """Make BM25 prefer another passage to each of these answers."""
    for n in numbers:
        project.append("data/corpus.jsonl", f'{{"_id": "x{n}", "text": "topic{n}"}}\n')


def test_a_first_stage_that_loses_a_querys_only_answer(project):
    ladder = Ladder(project)
    project.append("data/qrels/test.tsv", "q0\ta5\t1\n")  # It never found this one, so it loses only half.
    ladder.update().passed()
    hide_answers(project, 0)
    assert ladder.red(only="first_stage") == {"recall_at_depth"}


def test_small_losses_of_the_first_stages_recall_add_up(project):
    ladder = Ladder(project, max_mean_drop=0.07)
    project.append("data/qrels/test.tsv", "".join(f"q{n}\td{n}-0\t1\n" for n in range(10)))
    ladder.update().passed()
    hide_answers(project, 0)
    ladder.update(only="first_stage").passed()
    hide_answers(project, 1)
    assert ladder.red(only="first_stage") == {"recall_at_depth"}


@pytest.mark.parametrize(
    ("pin", "highest_red_rank"),
    [
        ("{query: q0}", 2),
        ("{query: q0, metric: recall@2}", 3),
        ("{query: q0, floor: 0.5}", 4),
    ],
)
def test_a_pin(project, pin, highest_red_rank):
    ladder = Ladder(project)
    project.write(PINS, f"pins: [{pin}, {{query: q1}}]")
    ladder.update().passed()
    project.commit()
    ladder.rank(q0=highest_red_rank - 1)
    assert ladder.red(base="HEAD") == set()
    ladder.rank(q0=highest_red_rank)
    assert ladder.red() == {"known_regression q0"}


def test_a_pin_with_no_floor_needs_a_baseline(project):
    ladder = Ladder(project)
    project.write(PINS, "pins: [{query: q1}]")
    ladder.update().passed()
    project.write(PINS, "pins: [{query: q0}, {query: q1}]")
    assert ladder.red() == {"known_regression q0"}


@pytest.mark.parametrize(
    ("claim", "ranks", "holds"),
    [
        ({"by": 0.5}, {}, True),
        ({"by": 0.6}, {}, False),
        ({"by": 0.1, "adopt": True}, {}, True),
        ({"by": 0.1}, dict.fromkeys(ALL[2:], 4), True),
        ({"by": 0.1, "adopt": True}, dict.fromkeys(ALL[2:], 4), False),
        ({"by": 0.6, "adopt": True}, {}, False),
        ({"by": 0.4, "adopt": True}, dict.fromkeys(ALL, 4), False),
        ({"by": -0.4, "adopt": True}, dict.fromkeys(ALL, 4), True),
    ],
)
def test_an_expectation(project, claim, ranks, holds):
    ladder = Ladder(project)
    ladder.settings["expectations"] = [{"scorer": "rerank", "over": "first-stage", **claim}]
    ladder.rank(**ranks)
    ladder.gates("-k", "expectation").exited(0 if holds else 1)


@pytest.mark.parametrize(
    "probes",
    [
        {"default_worsening": 0.15},
        {"default_worsening": 1, "max_worsening": {"tied_top_share": 0.15}},
        {"default_worsening": 1, "limits": {"tied_top_share": 0.15}},
    ],
)
def test_a_probe_whose_figure_should_stay_low(project, probes):
    ladder = Ladder(project)
    ladder.settings["probes"] = {"run": ["ties"], **probes}
    project.edit("app.py", "-order.index(doc)", "min(-order.index(doc), knob('ceiling', query, 0)) - 1")
    ladder.update().passed()
    ladder.turn(ceiling={"q0": -1})
    ladder.update().passed()
    project.append("data/qrels/test.tsv", "q9\td9-0\t1\n")
    ladder.turn(ceiling={"q0": -1, "q1": -1})
    ladder.gates(only="probes").failed("tied_top_share")


def test_a_probe_on_the_users_own_pairs(project):
    ladder = Ladder(project)
    ladder.settings["probes"] = {"run": ["negation"], "negation_pairs": "pairs.csv"}
    project.write("pairs.csv", "q1,q2,doc1,doc2\nsay topic0,say topic1,answer topic0,answer topic1\n")
    ladder.update(only="probes").passed()
    ladder.rank(q0=2)
    ladder.gates(only="probes").failed("paired_accuracy baseline 1.0000 now 0.0000")


def test_a_probe_is_measured_on_a_label_that_replaced_another(project):
    ladder = Ladder(project)
    ladder.settings["probes"] = {"run": ["ties"]}
    project.edit("app.py", "-order.index(doc)", "min(-order.index(doc), knob('ceiling', query, 0)) - 1")
    ladder.update().passed()
    project.edit("data/qrels/test.tsv", "q0\ta0", "q0\td0-0")
    ladder.turn(ceiling={"q0": -1})
    ladder.gates(only="probes").failed("on ndcg_tie_range")


@pytest.mark.parametrize("how", ["a better scorer", "easier queries"])
def test_a_probes_gain_holds_once_it_is_recorded(project, how):
    ladder = Ladder(project)
    ladder.settings["probes"] = {
        "run": ["ties"],
        "default_worsening": 1,
        "max_worsening": {"tied_top_share": 0.02},
    }
    project.edit("app.py", "-order.index(doc)", "min(-order.index(doc), knob('ceiling', query, 0)) - 1")
    ladder.turn(ceiling={"q0": -1, "q1": -1})
    ladder.update(only="probes").passed()
    if how == "a better scorer":
        ladder.turn()
    else:
        project.dataset(queries=20)
    ladder.update(only="probes").passed()
    ladder.turn(ceiling={"q0": -1, "q1": -1, "q2": -1} if how == "easier queries" else {"q0": -1})
    ladder.gates(only="probes").failed("tied_top_share")


def test_the_share_of_answered_queries_as_a_gated_metric(project):
    ladder = Ladder(project, metrics=["answered"], primary_metric="precision@1", max_mean_drop=0.05)
    ladder.rank(q0=4)
    ladder.update().passed()
    hide_answers(project, 0)
    ladder.gates("-k", "test_mean").failed("answered fell")


def test_a_default_whose_gate_file_is_gone(project):
    ladder = Ladder(project)
    ladder.settings["profiles"] = {"default": {"default": "rerank"}}
    ladder.update().passed()
    (project.root / "gates/test_decisions.py").unlink()
    assert ladder.red() == {"no_stale_files"}


def test_a_probe_that_is_added_needs_a_baseline(project):
    ladder = Ladder(project)
    ladder.settings["probes"] = {"run": ["ties"]}
    ladder.update().passed()
    ladder.settings["probes"] = {"run": ["ties", "order"]}
    ladder.gates(only="probes").failed("no baseline for the order probe")


def test_a_query_that_loses_exactly_its_limit(project):
    ladder = Ladder(project, max_query_drop=0.5)
    ladder.update().passed()
    ladder.rank(q0=3)
    assert ladder.red() == {QUERY}


def test_a_scorer_that_crashes_on_plain_input_stops_an_update(project):
    ladder = Ladder(project)  # Its scorer raises on a query that names no topic.
    ladder.update(only="quality or invariants").failed("one-score-each", "Nothing was written")


def test_the_users_own_code_is_given_no_allowance_for_varying(project):
    ladder = Ladder(project, max_query_drop=0.3)
    project.edit("app.py", "[-order.index(doc) for", "[-order.index(doc) + next(CALLS) // 4 * 9 for")
    project.append("app.py", "\nimport itertools\nCALLS = itertools.count()\n")
    ladder.update().passed()
    ladder.rank(q0=2)
    assert ladder.red() == {QUERY}


@pytest.mark.parametrize("only", ["latency", "invariants"])
def test_a_scorer_whose_file_cannot_be_read_keeps_its_gates(project, only):
    ladder = Ladder(project)
    project.write("scorers/rerank.yaml", "kind: nonsense\n")
    ladder.gates(only=only).failed("unknown kind")


def test_a_pipeline_that_returns_nothing_for_the_suites_queries(project):
    ladder = Ladder(project, "app")
    project.append("app.py", "\ndef search(query): return []\n")
    ladder.gates("-k", "returns-passages", only="invariants").failed("It returned nothing")


def test_code_is_checked_again_though_it_says_what_it_depends_on(project):
    ladder = Ladder(project)
    project.write("app.py", "def score(query, docs): return [len(doc) for doc in docs]\n")
    project.append("scorers/rerank.yaml", "depends_on: []\n")
    for _ in range(2):
        assert "not run again" not in ladder.gates("-k", "one-score-each", only="invariants").passed().text
