"""A baseline follows its query: to another dataset, to its first labels, and out of git's history."""

import pytest

from desk import BURIES_THE_ANSWERS, QUOTES, Desk

QUALITY = "baselines/desk/stage/app.quality.jsonl"
FELL = "MRR@10 1.0000 -> 0.2500"


def label_in_place(desk):
    desk.questions("questions.csv", QUOTES)


def label_and_rename(desk):
    label_in_place(desk)
    desk.settings["datasets"] = {"gold": desk.settings["datasets"]["desk"]}


def label_in_a_new_file(desk):
    desk.questions("gold.csv", QUOTES)
    desk.settings["datasets"]["gold"] = {"path": "gold.csv", "corpus": "docs"}


def label_in_a_new_file_with_ids_and_drop_the_log(desk):
    rows = [f"{topic},Ask about {topic}?,{quote}\n" for topic, quote in QUOTES.items()]
    desk.project.write("gold.csv", "id,question,answer\n" + "".join(rows))
    desk.settings["datasets"] = {"gold": {"path": "gold.csv", "corpus": "docs"}}


def label_and_rename_the_system(desk):
    label_and_rename(desk)
    (name,) = desk.settings["scorers"]
    (desk.root / f"scorers/{name}.yaml").rename(desk.root / "scorers/other.yaml")
    desk.settings["scorers"] = ["other"]


LABELLINGS = [
    label_in_place,
    label_and_rename,
    label_in_a_new_file,
    label_in_a_new_file_with_ids_and_drop_the_log,
    label_and_rename_the_system,
]


@pytest.mark.parametrize("label", LABELLINGS)
@pytest.mark.parametrize("scorer", ["app", "rerank"])
def test_first_labels_are_held_to_the_stored_ranking(project, scorer, label):
    desk = Desk(project, scorer).start(git=False)
    label(desk)
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.update().failed("--rankgate-reason", "Nothing was written")
    desk.turn()
    desk.needs_no_reason()


def test_a_stored_ranking_that_the_new_labels_cannot_score_is_held_to_the_limit_on_drift(project):
    desk = Desk(project).start()
    label_in_place(desk)
    desk.turn(boosts={"23": -5})
    desk.needs_a_reason("cannot be scored under their first labels", "rank 1 -> none")
    desk.gates(base="HEAD").passed()


def test_first_labels_need_no_reason_for_drift_that_the_documents_caused(project):
    desk = Desk(project).start()
    project.edit("docs/leave.md", "paid", "payed")
    label_in_place(desk)
    desk.needs_no_reason(base="HEAD")


def test_first_labels_are_held_to_the_base_though_drift_was_recorded_between(project):
    desk = Desk(project).start()
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.update().passed()
    project.commit()
    label_in_place(desk)
    desk.update().passed()
    desk.gates(base="HEAD~1").failed("against HEAD~1")
    desk.needs_a_reason(base="HEAD~1")


@pytest.mark.parametrize("left_out", ["drift", "not quality"])
def test_an_update_of_some_gates_keeps_what_the_others_have_yet_to_read(project, left_out):
    desk = Desk(project).start(git=False)
    desk.questions("questions.csv", QUOTES if left_out == "not quality" else QUOTES | {"lunch": ""})
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.update(only=f"({left_out}) and not latency and not invariants").passed()
    desk.needs_a_reason(FELL)


def test_a_log_that_was_dropped_in_an_earlier_commit_still_holds_its_queries(project):
    desk = Desk(project).start()
    desk.questions("questions.csv", {"badge": ""})
    desk.update().passed()
    project.commit()
    project.commit()
    desk.questions("questions.csv", QUOTES | {"badge": ""})
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.needs_a_reason(FELL)


def test_the_same_question_about_other_documents_is_another_query(project):
    desk = Desk(project, "rerank").start()
    project.write("other/a.md", "We ask about leave, parking and lunch.")
    project.write("other/b.md", "An answer about anything.")
    desk.questions("other.csv", dict.fromkeys(QUOTES, "An answer"))
    desk.settings["datasets"]["other"] = {"path": "other.csv", "corpus": "other"}
    desk.needs_no_reason()


def delete_line(project, file, number=1):
    lines = project.read(file).split("\n\n")
    project.write(file, "\n\n".join(lines[:number] + lines[number + 1 :]))


@pytest.mark.parametrize("commits", [0, 1, 3])
def test_a_query_whose_line_was_deleted_is_held_to_it(project, commits):
    desk = Desk(project, labelled=True).start()
    for _ in QUOTES:
        delete_line(project, QUALITY)
    for _ in range(commits):
        project.commit()
    desk.gates().passed()
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates().failed("MRR@10 fell")
    desk.needs_a_reason(FELL)


@pytest.mark.parametrize("commits", [0, 2])
def test_deleting_its_line_too_does_not_let_a_query_go(project, commits):
    desk = Desk(project, labelled=True).start()
    for _ in QUOTES:
        delete_line(project, QUALITY)
    desk.questions("questions.csv", {"leave": "23 days"})
    for _ in range(commits):
        project.commit()
    desk.gates().failed("2 queries that app on desk/stage had a baseline for went missing")
    desk.needs_a_reason()
    desk.needs_no_reason()


def test_a_deleted_line_is_found_under_the_name_that_its_file_had(project):
    desk = Desk(project, labelled=True).start()
    delete_line(project, QUALITY)
    project.commit()
    label_and_rename_the_system(desk)
    desk.gates().passed()
    desk.needs_no_reason()


def test_a_query_that_a_reason_removed_comes_back_as_a_new_one(project):
    desk = Desk(project, labelled=True).start()
    desk.questions("questions.csv", {"leave": "23 days"})
    desk.needs_a_reason()
    project.commit()
    desk.questions("questions.csv", QUOTES)
    project.write("docs/zoo.md", "We zealously ask about parking lunch.")
    desk.gates().failed("has no baseline for 2 queries")
    desk.needs_no_reason()


def shallow_clone(desk):
    desk.project.commit()
    desk.project.git("clone", "--quiet", "--depth=1", desk.root.as_uri(), "clone")
    desk.root = desk.project.root = desk.root / "clone"


def test_a_shallow_clone_takes_a_new_query_but_not_one_whose_line_is_gone(project):
    desk = Desk(project, labelled=True).start()
    delete_line(project, QUALITY)
    shallow_clone(desk)
    desk.needs_a_reason("Git cannot tell")
    desk.questions("questions.csv", QUOTES | {"badge": "ten euros"})
    desk.needs_no_reason()


@pytest.fixture(params=["app", "rerank"])
def two(request, project):
    """Two datasets with baselines."""
    desk = Desk(project, request.param, labelled=True)
    desk.questions("more.csv", {"badge": "ten euros"})
    desk.settings["datasets"]["more"] = {"path": "more.csv", "corpus": "docs"}
    return desk.start()


def move_lunch(desk):
    desk.questions("questions.csv", {"leave": "23 days", "parking": "free on weekdays"})
    desk.questions("more.csv", {"badge": "ten euros", "lunch": "at noon"})


def merge_the_datasets(desk):
    desk.questions("more.csv", QUOTES | {"badge": "ten euros"})
    del desk.settings["datasets"]["desk"]


@pytest.mark.parametrize("move", [move_lunch, merge_the_datasets])
def test_a_query_that_moves_to_another_dataset_is_as_if_it_had_not(two, move):
    move(two)
    two.gates(base="HEAD").passed()
    two.turn(boosts={"noon": -5})
    two.gates().failed("MRR@10 fell")
    two.update().failed("Nothing was written")
    two.turn()
    two.needs_no_reason(base="HEAD")
    assert sum(text.count(b'"query"') for name, text in two.stored().items() if "quality" in name) == 4


@pytest.mark.parametrize("first", ["desk", "more"])
def test_a_moved_query_is_held_whichever_dataset_is_updated_first(two, first):
    (two.root / ".git").rename(two.root / ".rankgate/git")
    move_lunch(two)
    two.update("-k", first).passed()
    two.turn(boosts={"noon": -5})
    two.update().failed("Nothing was written")
    two.turn()
    two.needs_no_reason()


def test_a_moved_query_may_not_leave_a_label_behind(two):
    move_lunch(two)
    two.project.edit("more.csv", "at noon", "Ask about")
    two.needs_a_reason("a label was removed or weakened")


def test_a_query_that_two_datasets_had_does_not_move_by_leaving_one(two):
    two.questions("more.csv", {"badge": "ten euros", "lunch": "at noon"})
    two.needs_no_reason()
    two.project.commit()
    move_lunch(two)
    two.needs_a_reason("went missing")


def test_a_moved_query_keeps_a_gain_that_the_base_never_recorded(two):
    two.turn(boosts={"noon": -5})
    two.gates(reason="start low").passed()
    two.turn()
    two.project.commit()
    move_lunch(two)
    two.turn(boosts={"noon": -5})
    two.gates().passed()
    two.gates(base="HEAD").failed("against HEAD")
