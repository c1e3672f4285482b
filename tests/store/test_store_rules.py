"""Rules of the baseline store that matter only in rare histories, each on its own."""

import json

import pytest

from rankgate.store.candidate_files import describe_frozen

from desk import QUOTES, Desk
from engine import run_gates
from ladder import Ladder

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
    desk.questions("questions.csv", {"leave": "23 days"})
    desk.turn(top=2, boosts={"badge": 0.5})
    desk.start()
    project.append("questions.csv", "ask about leave,three years\n")
    desk.turn(top=2, boosts={"laptop": 5})
    desk.gates().failed("nDCG@10 1.000 -> 0.631")


def test_a_label_below_the_stored_top_hides_no_loss(project):
    ladder = deep_lists(project, "ndcg@40")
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


def test_a_gate_file_that_cannot_be_imported_stops_an_update(project, monkeypatch):
    ladder = started(project)
    project.write("gates/test_own.py", "import nowhere\n")
    ladder.rank(q0=2)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    ladder.gates("--continue-on-collection-errors", update=True).failed("Nothing was written")
    assert "could not be loaded" in project.read("step.md")


@pytest.mark.parametrize("values", [(0.3, 1.0), (1.0, 0.3), (0.3, 1.0, 1.0)])
def test_of_two_limits_that_a_merge_left_the_stricter_holds(project, values):
    ladder = started(project, max_query_drop=0.3)
    lines = project.read("baselines/limits.jsonl").splitlines()
    (strict,) = (line for line in lines if "max_query_drop" in line)
    merged = "\n".join(strict.replace("0.3", str(value)) for value in values)
    project.edit("baselines/limits.jsonl", strict, merged)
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
    project.commit()
    ladder.update().failed("max_query_drop 0.3 -> 1")


def test_limits_whose_file_was_deleted_hold_in_a_plain_run(project):
    ladder = started(project, max_query_drop=0.3)
    project.commit()
    (project.root / "baselines/limits.jsonl").unlink()
    ladder.settings["quality"]["max_query_drop"] = 1
    ladder.rank(q0=2)
    assert ladder.red() == {"every_query"}


def test_a_floor_for_a_pin_that_had_none_is_a_looser_limit(project):
    ladder = Ladder(project)
    project.write(PINS, "pins: [{query: q0}]")
    ladder.update().passed()
    project.write(PINS, "pins: [{query: q0, floor: 0.1}]")
    ladder.rank(q0=2)
    assert ladder.red() == {"known_regression q0"}


def test_a_reason_for_a_fall_does_not_retire_a_baseline_that_is_then_deleted(project):
    ladder = Ladder(project)
    project.write(PINS, "pins: [{query: q0}]")
    ladder.update().passed()
    project.commit()
    ladder.rank(q0=2)
    ladder.gates(reason="it is intended").passed()
    (project.root / "baselines/data/stage/rerank.pins.jsonl").unlink()
    ladder.rank(q0=4)
    ladder.update(only="pinned").failed("--rankgate-reason")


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


def without_line(project, name, query):
    lines = project.read(name).splitlines(keepends=True)
    project.write(
        name, "".join(line for line in lines if f'"{query}"' not in line and f"{query}\t" not in line)
    )


def remove_query(project, query):
    without_line(project, "data/queries.jsonl", query)
    without_line(project, QRELS, query)


@pytest.mark.parametrize(("gone", "heir"), [("q0", "q9"), ("q9", "q0")])
def test_a_removed_query_is_missed_though_another_takes_its_id(project, gone, heir):
    ladder = started(project)
    remove_query(project, gone)
    project.edit("data/queries.jsonl", f'"{heir}"', f'"{gone}"')
    project.edit(QRELS, f"{heir}\t", f"{gone}\t")
    ladder.gates(only="quality").failed("1 query that", "went missing")


def test_a_labelled_id_is_not_followed_to_where_its_text_went(project):
    ladder = started(project, max_query_drop=0.3)
    project.edit("data/corpus.jsonl", '"a0"', '"swap"')
    project.edit("data/corpus.jsonl", '"d0-0"', '"a0"')
    project.edit("data/corpus.jsonl", '"swap"', '"d0-0"')
    assert ladder.red(only="quality") == {"every_query"}


def test_one_label_that_was_never_found_does_not_stand_for_another(project):
    ladder = Ladder(project)
    project.append("data/corpus.jsonl", '{"_id": "x.1", "text": "one"}\n{"_id": "x.2", "text": "two"}\n')
    project.append(QRELS, "q0\tx.1\t1\n")
    ladder.update().passed()
    project.edit(QRELS, "x.1", "x.2")
    ladder.gates(only="quality").failed("a label was removed or weakened")


def test_one_longer_quote_does_not_stand_for_two(project):
    desk = Desk(project, labelled=True)
    project.append("questions.csv", "ask about leave,paid leave\n")
    desk.start()
    desk.questions("questions.csv", QUOTES | {"leave": "23 days of paid leave"})
    desk.needs_a_reason("weakened")


def test_a_document_that_an_update_has_seen_is_no_longer_new(project):
    desk = Desk(project).start()
    project.write("docs/junk.md", "An advert.")
    desk.update().passed()
    desk.turn(boosts={"advert": 9})
    desk.gates().failed("The top 10 drifted")


def test_a_reason_for_removing_one_query_lets_no_other_line_go(project):
    ladder = started(project, max_query_drop=0.3)
    project.commit()
    remove_query(project, "q9")
    ladder.gates(reason="q9 is out of date").passed()
    without_line(project, QUALITY, "q0")
    project.commit()
    ladder.rank(q0=2)
    ladder.update().failed("q0 nDCG@10 1.000 -> 0.631")


@pytest.mark.parametrize("renamed", ["scorer", "first stage"])
def test_a_deleted_line_is_found_past_a_rename(project, renamed):
    ladder = started(project, max_query_drop=0.3)
    project.commit()
    without_line(project, QUALITY, "q0")
    project.commit()
    if renamed == "scorer":
        project.write("scorers/other.yaml", "code: app.py:score\nmax_chars: 999\n")
        ladder.settings["scorers"] = ["other"]
    else:
        ladder.settings["first_stages"] = {"other": {"top_k": 4}}
    ladder.rank(q0=2)
    ladder.update().failed("q0 nDCG@10 1.000 -> 0.631")


def test_an_allowance_that_was_widened_by_hand_is_held_to_the_commit(project):
    ladder = Ladder(project)
    project.append("scorers/rerank.yaml", "noise: 0.5\n")
    ladder.update().passed()
    project.commit()
    ladder.rank(q0=2)
    ladder.gates(reason="a small loss, which has nothing to do with noise").passed()
    project.edit("scorers/rerank.yaml", "0.5", "0.75")
    project.edit(QUALITY, '"allowance": 0.5', '"allowance": 0.75')
    ladder.update().failed("The allowance for noise", "0.5 -> 0.75")


def test_a_query_that_gets_its_first_label_needs_a_baseline_of_quality(project):
    desk = Desk(project)
    desk.questions("questions.csv", QUOTES | {"lunch": ""})
    desk.start()
    desk.questions("questions.csv", QUOTES)
    desk.gates(only="quality").failed("has no baseline for 1 query")


def test_accepting_one_profiles_default_keeps_the_others(project):
    ladder = Ladder(project)
    profiles = ladder.settings["profiles"] = {"one": {"default": "rerank"}}
    ladder.update(only="flip").passed()
    profiles["two"] = {"default": "rerank"}
    ladder.update(only="flip").passed()
    profiles["one"]["default"] = "first-stage"
    ladder.update(only="flip").failed("No decision")


def test_the_limits_of_a_suite_that_has_moved_are_found_in_its_old_folder(project):
    started(project, max_query_drop=0.3)
    project.commit()
    (project.root / "baselines/limits.jsonl").unlink()
    project.commit()
    entries = [path for path in project.root.iterdir() if path.name != ".git"]
    (project.root / "moved").mkdir()
    for path in entries:
        path.rename(project.root / "moved" / path.name)
    project.edit("moved/gates/suite.yaml", "max_query_drop: 0.3", "max_query_drop: 1")
    run_gates(project.root / "moved", update=True).failed("max_query_drop 0.3 -> 1")


def test_other_weights_make_another_first_stage(tmp_path):
    def first_stage(weights):
        header = {"format": "rankgate candidates", "version": 3, "first_stage": {"kind": "dense"}}
        return describe_frozen(tmp_path, json.dumps(header | {"files": {"model": weights}})).first_stage

    assert first_stage("old") != first_stage("new")


def test_of_two_lines_that_a_merge_left_for_a_query_the_higher_holds(project):
    ladder = started(project, max_query_drop=0.3)
    (higher,) = (line for line in project.read(QUALITY).splitlines() if '"q0"' in line)
    ladder.rank(q0=2)
    ladder.gates(reason="it is intended").passed()
    project.edit(QUALITY, '{"query":"q0"', higher + '\n\n{"query":"q0"')
    assert ladder.red() == {"every_query"}


@pytest.mark.parametrize("other", ["lunch.md", ""])
def test_a_second_row_that_seeks_a_quote_elsewhere_is_a_weakening(project, other):
    desk = Desk(project)
    project.write("questions.csv", "question,answer,file\nask about leave,23 days,leave.md\n")
    desk.start()
    project.append("questions.csv", f"ask about leave,23 days,{other}\n")
    desk.gates().failed("a label was removed or weakened")


def deep_lists(project, metric):
    """Each list has all 40 passages, of which 30 are stored. For q0, d6-2 is at rank 31 and d9-2 at rank 40."""
    ladder = Ladder(project, max_query_drop=0.1, metrics=[metric], primary_metric=metric)
    ladder.settings["first_stages"]["stage"]["top_k"] = 40
    project.edit("data/queries.jsonl", "explain", "zanzibar")
    return ladder


def test_a_label_just_below_the_stored_top_hides_no_loss(project):
    ladder = deep_lists(project, "ndcg@31")
    project.append(QRELS, "q0\td9-2\t1\n")
    ladder.update().passed()
    project.append(QRELS, "q0\td6-2\t3\n")
    ladder.rank(q0=2)
    ladder.gates(only="quality").failed("q0 nDCG@31 0.613 -> 0.387")


def test_a_fall_is_seen_under_a_new_label_in_the_stored_top_of_a_deep_list(project):
    ladder = deep_lists(project, "ndcg@10")
    project.edit(QRELS, "q0\ta0", "q0\td9-2")
    ladder.update().passed()
    project.append(QRELS, "q0\ta0\t1\n")
    ladder.rank(q0=2)
    ladder.gates(only="quality").failed("q0 nDCG@10 0.613 -> 0.387")


@pytest.mark.parametrize(
    ("worse", "better", "biased"), [(4, 0, False), (5, 0, True), (6, 1, False), (7, 1, True)]
)
def test_swaps_are_biased_from_one_chance_in_twenty(project, worse, better, biased):
    ladder = Ladder(project, max_query_drop=0.3)
    project.edit(
        "app.py", "-order.index(doc) for", "7.5 - 1e-6 * order.index(doc) if doc in order[:2] else 6.5 for"
    )
    ladder.rank(q9=2)
    ladder.update().passed()
    ladder.rank(**{f"q{n}": 2 for n in range(worse)}, q9=1 if better else 2)
    assert ladder.red() == ({"every_query"} if biased else set())


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_two_scorers_that_are_renamed_at_once_keep_their_own_baselines(project, names):
    ladder = Ladder(project, max_query_drop=0.3)
    project.append(
        "app.py", "\ndef backwards(query, docs): return [len(doc) % 7 - len(doc) for doc in docs]\n"
    )
    project.write("scorers/weak.yaml", "code: app.py:backwards\n")
    ladder.settings["scorers"] = ["rerank", "weak"]
    ladder.update().passed()
    for old, new in zip(ladder.settings["scorers"], names, strict=True):
        (project.root / f"scorers/{old}.yaml").rename(project.root / f"scorers/{new}.yaml")
    ladder.settings["scorers"] = list(names)
    ladder.rank(q0=2)
    assert ladder.gates().failed().failures == [f"test_every_query[{names[0]}-data-stage]"]


def test_a_removed_expectation_does_not_free_the_limits_after_it(project):
    ladder = Ladder(project, max_query_drop=0.3)
    ladder.settings["expectations"] = [{"scorer": "rerank", "over": "first-stage"}]
    ladder.update().passed()
    del ladder.settings["expectations"]
    ladder.settings["quality"]["max_query_drop"] = 1
    ladder.rank(q0=2)
    assert ladder.red() == {"every_query"}


def test_a_passage_that_is_no_longer_returned_still_counts_for_the_baseline(project):
    desk = Desk(project, labelled=True, datasets={"desk": {"path": "questions.csv"}}).start()
    desk.turn(skip=1)
    desk.gates().failed("nDCG@10 fell")


@pytest.mark.parametrize("how", ["the base never recorded its gain", "the base's file was replaced"])
def test_a_pin_is_held_to_the_base(project, how):
    ladder = Ladder(project)
    project.write(PINS, "pins: [{query: q0}]")
    ladder.rank(q0=2)
    ladder.update().passed()
    file = "baselines/data/stage/rerank.pins.jsonl"
    lower = project.read(file)
    ladder.rank()
    if how == "the base's file was replaced":
        ladder.update().passed()
        ladder.rank(q0=2)
    project.commit()
    project.write(file, lower)
    ladder.rank(q0=2)
    assert ladder.red(only="pinned") == set()
    assert ladder.red(only="pinned", base="HEAD") == {"known_regression q0"}


def test_a_quote_that_is_pointed_at_another_returned_file_is_a_weakening(project):
    desk = Desk(project)
    project.write("docs/old.md", "Once it was 23 days, if you ask about leave.")
    project.write("questions.csv", "question,answer,file\nask about leave,23 days,leave.md\n")
    desk.turn(boosts={"staff": 1})
    desk.start()
    project.edit("questions.csv", "leave.md", "old.md")
    desk.turn(boosts={"once": 1})
    desk.gates().failed("a label was removed or weakened")


@pytest.mark.parametrize("quote", ["23 days", "paid leave"])
def test_either_of_two_quotes_is_weakened_by_losing_its_file(project, quote):
    desk = Desk(project)
    rows = "ask about leave,23 days,leave.md\nask about leave,paid leave,leave.md\n"
    project.write("questions.csv", "question,answer,file\n" + rows)
    desk.start()
    project.edit("questions.csv", f"{quote},leave.md", f"{quote},")
    desk.gates().failed("a label was removed or weakened")
