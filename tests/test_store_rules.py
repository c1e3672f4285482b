"""Rules of the baseline store that matter only in rare histories, each on its own."""

import json

import pytest
from ladder import Ladder

from desk import Desk

PINS = "fixtures/known_regressions.yaml"
QUALITY = "baselines/data/stage/rerank.quality.jsonl"
QRELS = "data/qrels/test.tsv"


def started(project, **limits):
    ladder = Ladder(project, **limits)
    ladder.update().passed()
    return ladder


def test_a_removed_query_hides_no_loss_in_those_after_it(project):
    ladder = started(project, max_query_drop=0.3)
    project.edit(QRELS, "q0\ta0\t1\n", "")
    project.edit("data/queries.jsonl", project.read("data/queries.jsonl").splitlines()[0] + "\n", "")
    ladder.rank(q5=2)
    ladder.gates().failed("went missing or changed text: q0", "q5 nDCG@10 1.000 -> 0.631")


@pytest.mark.parametrize("query", [0, 9])
def test_a_lower_grade_is_a_weakening_wherever_its_query_stands(project, query):
    ladder = Ladder(project)
    project.edit(QRELS, "\t1\n", "\t2\n")
    ladder.update().passed()
    project.edit(QRELS, f"a{query}\t2", f"a{query}\t1")
    ladder.gates().failed("a label was removed or weakened", f"q{query}")


def test_any_of_two_quotes_is_weaker_than_both(project):
    desk = Desk(project, labelled=True)
    row = {"question": "ask about leave", "expected": ["23 days", "paid leave"]}
    desk.settings["datasets"]["desk"]["path"] = "questions.jsonl"
    project.jsonl("questions.jsonl", [row | {"match": "all"}])
    desk.start()
    desk.gates().passed()
    project.jsonl("questions.jsonl", [row | {"match": "any"}])
    desk.needs_a_reason("weakened")


def test_a_label_that_the_stored_ranking_cannot_be_scored_under_hides_no_loss(project):
    """With no corpus, nobody knows whether the old passages held the new quote."""
    desk = Desk(project, labelled=True, datasets={"desk": {"path": "questions.csv"}})
    desk.turn(top=2, boosts={"badge": 0.5})
    desk.start()
    project.append("questions.csv", "ask about leave,three years\n")
    desk.turn(top=2, boosts={"laptop": 5})
    desk.gates().failed("nDCG@10 1.000 -> 0.631")


def test_a_label_below_the_stored_top_hides_no_loss(project):
    ladder = Ladder(project, max_query_drop=0.1, metrics=["ndcg@40"], primary_metric="ndcg@40")
    ladder.settings["first_stages"]["stage"]["top_k"] = 40
    project.edit("data/queries.jsonl", "explain", "zanzibar")
    ladder.update().passed()
    project.append(QRELS, "q0\td9-2\t3\n")  # It stood at rank 40.
    ladder.rank(q0=2)
    ladder.gates(only="quality").failed("q0 nDCG@40 1.000 -> 0.631")


def test_dropping_one_pin_keeps_the_baselines_of_the_others(project):
    ladder = Ladder(project)
    project.write(PINS, "pins: [{query: q0}, {query: q1}]")
    ladder.update().passed()
    project.write(PINS, "pins: [{query: q1}]")
    ladder.gates().failed("No gate uses these baselines", "(q0)")
    ladder.gates("-k", "stale", reason="q0 is of no interest").passed()
    assert ladder.red() == set()
    ladder.rank(q1=2)
    assert ladder.red() == {"known_regression q1"}


def test_a_baseline_that_no_gate_reads_is_found_though_it_was_never_committed(project):
    ladder = started(project)
    project.commit()
    ladder.settings["scorers"] = ["rerank", "app"]
    ladder.update().passed()
    ladder.settings["scorers"] = ["rerank"]
    assert ladder.red() == {"no_stale_files"}


def test_a_gate_file_that_cannot_be_imported_stops_an_update(project):
    ladder = started(project)
    project.write("gates/test_own.py", "import nowhere\n")
    ladder.rank(q0=2)
    ladder.gates("--continue-on-collection-errors", update=True).failed("Nothing was written")


@pytest.mark.parametrize("stricter_first", [True, False])
def test_of_two_limits_that_a_merge_left_the_stricter_holds(project, stricter_first):
    ladder = started(project, max_query_drop=0.3)
    lines = project.read("baselines/limits.jsonl").splitlines()
    (strict,) = (line for line in lines if "max_query_drop" in line)
    both = [strict, strict.replace("0.3", "1.0")]
    project.edit("baselines/limits.jsonl", strict, "\n".join(both if stricter_first else both[::-1]))
    ladder.settings["quality"]["max_query_drop"] = 1
    ladder.rank(q0=2)
    assert ladder.red() == {"every_query"}


def test_a_limit_that_was_made_stricter_since_the_base_holds_too(project):
    ladder = started(project)
    project.commit()
    ladder.settings["quality"]["max_query_drop"] = 0.3
    ladder.update().passed()
    ladder.settings["quality"]["max_query_drop"] = 1
    ladder.rank(q0=2)
    assert ladder.red(base="HEAD") == {"every_query"}
    ladder.update().failed("max_query_drop 0.3 -> 1")


def test_a_limit_that_was_edited_in_its_file_is_held_to_the_bases(project):
    ladder = started(project, max_query_drop=0.3)
    project.commit()
    project.edit("baselines/limits.jsonl", '"max_query_drop","value":0.3', '"max_query_drop","value":1.0')
    ladder.settings["quality"]["max_query_drop"] = 1
    ladder.rank(q0=2)
    assert ladder.red(base="HEAD") == {"every_query"}


def test_of_two_sides_of_a_merge_the_larger_fall_is_owed(project):
    ladder = started(project, max_query_drop=0.55)
    best = project.read(QUALITY)
    ladder.rank(q0=2)
    ladder.gates(reason="it is intended").passed()
    project.write(QUALITY, best + project.read(QUALITY))
    ladder.rank(q0=3)
    ladder.update().passed()
    ladder.rank(q0=4)  # That is 0.569 below one side, and 0.2 below the other.
    assert ladder.red() == {"every_query"}


def test_a_stricter_allowance_for_noise_applies_at_once_and_a_wider_one_does_not(project):
    ladder = Ladder(project, max_query_drop=0.3)
    project.append("scorers/rerank.yaml", "noise: 1.5\n")
    ladder.update().passed()
    ladder.rank(q0=2)
    assert ladder.red() == set()
    project.edit("scorers/rerank.yaml", "1.5", "0.5")
    assert ladder.red() == {"every_query"}
    ladder.rank()
    ladder.update().passed()
    project.edit("scorers/rerank.yaml", "0.5", "1.5")
    ladder.rank(q0=2)
    assert ladder.red() == {"every_query"}
    ladder.rank()
    ladder.update().failed("The allowance for noise", "0.5 -> 1.5")


def test_a_query_whose_text_changed_gets_new_candidates_and_not_its_frozen_ones(project):
    ladder = started(project)
    project.edit("data/queries.jsonl", "explain topic0", "explain topic1")
    ladder.gates(reason="it asks for something else").passed()
    frozen = [json.loads(line) for line in project.read("fixtures/candidates/data/stage.jsonl").split("\n\n")]
    assert "a1" in frozen[1]["candidates"]


def test_a_run_that_is_the_first_stage_is_read_again_when_it_changes(project):
    ladder = Ladder(project)
    ladder.settings["first_stages"]["stage"] = {"kind": "run", "path": "stage.run"}
    project.write("stage.run", "".join(f"q{n} Q0 a{n} 1 2 x\nq{n} Q0 d{n}-0 2 1 x\n" for n in range(10)))
    ladder.update().passed()
    project.edit("stage.run", "q0 Q0 a0", "q0 Q0 d0-1")
    assert ladder.red(only="first_stage") == {"recall_at_depth"}
