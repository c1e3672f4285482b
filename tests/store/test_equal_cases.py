"""A stricter or equal case is no weakening, and a quote that the documents have lost is."""

import shutil

import pytest

from desk import BURIES_THE_ANSWERS, QUOTES, Desk

WEAKENED = "a label was removed or weakened"


@pytest.fixture(params=["app", "rerank"])
def desk(request, project):
    return Desk(project, request.param, labelled=True, probes={"run": ["ties"]}).start()


def test_a_longer_quote_is_the_same_label(desk):
    desk.project.edit("questions.csv", "23 days", "get 23 days of paid leave")
    desk.gates(base="HEAD").passed()
    desk.turn(boosts={"23": -5})
    desk.gates().failed("MRR@10 fell")
    desk.turn()
    desk.needs_no_reason(base="HEAD")


@pytest.mark.parametrize("quote", ["23", "paid leave", "123 days"])
def test_a_shorter_or_another_quote_is_a_weakening(desk, quote):
    desk.project.append("docs/leave.md", "Some get 123 days.")
    desk.project.edit("questions.csv", "23 days", quote)
    desk.gates().failed(WEAKENED)


def test_a_longer_quote_that_nothing_holds_is_a_loss(desk):
    desk.project.edit("questions.csv", "23 days", "23 days of holiday")
    desk.gates().failed("1.000 -> 0.000")


def test_a_policy_may_change_with_its_label(desk):
    desk.project.edit("docs/leave.md", "23 days", "25 days")
    desk.project.edit("questions.csv", "23 days", "25 days")
    desk.gates(base="HEAD").passed()
    desk.turn(boosts={"25": -5})
    desk.gates().failed("MRR@10 fell")
    desk.turn()
    desk.needs_no_reason(base="HEAD")


def test_a_new_quote_from_another_file_is_a_weakening(desk):
    desk.project.edit("docs/leave.md", "23 days", "some days")
    desk.project.append("docs/travel.md", "It takes 25 days.")
    desk.project.edit("questions.csv", "23 days", "25 days")
    desk.gates().failed(WEAKENED)


def test_a_new_quote_is_a_weakening_while_any_document_holds_the_old_one(desk):
    desk.project.edit("docs/leave.md", "23 days", "25 days")
    desk.project.write("docs/zz.md", "An old rule gave\n23 Days.")
    desk.project.edit("questions.csv", "23 days", "25 days")
    desk.gates().failed(WEAKENED)


def test_with_no_corpus_nothing_shows_that_the_old_quote_is_gone(project):
    desk = Desk(project, labelled=True, datasets={"desk": {"path": "questions.csv"}}).start()
    project.edit("questions.csv", "23 days", "get 23 days")
    desk.gates().passed()
    project.edit("docs/leave.md", "23 days", "25 days")
    project.edit("questions.csv", "get 23 days", "25 days")
    desk.gates().failed(WEAKENED)


def test_a_stale_index_does_not_answer_for_a_quote_that_the_documents_have_lost(project):
    desk = Desk(project, labelled=True)
    shutil.copytree(project.root / "docs", project.root / "index")
    desk.turn(index="index")
    desk.start()
    project.edit("docs/leave.md", "23 days", "25 days")
    desk.gates().failed("its quote is no longer in the documents", "its index may be stale")
    desk.needs_a_reason()


@pytest.mark.parametrize("text", ["Ask about leave", "ask about leave?", "Ask  about leave ?!"])
def test_case_spacing_and_final_punctuation_make_no_other_query(desk, text):
    desk.project.write("fixtures/known_regressions.yaml", "version: 1\n")
    desk.project.rankgate("pin", "ask about leave", "--answer", "paid leave").passed()
    (pin,) = [line for line in desk.project.read("fixtures/known_regressions.yaml").split() if "q-" in line]
    desk.start()
    desk.project.write("questions.csv", desk.project.read("questions.csv").replace("ask about leave", text))
    desk.gates(base="HEAD").passed()
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates(only="pinned").failed(f"The pinned query {pin.strip(',')} is below its floor")
    desk.turn()
    desk.needs_no_reason(base="HEAD")


def test_a_query_keeps_a_judges_labels_when_it_gains_a_question_mark(project):
    desk = Desk(project)
    row = {"query": "ask about leave", "expected": "23 days", "grade": 1, "judge": "a-model"}
    project.jsonl("questions.judgments.jsonl", [row])
    desk.start()
    project.edit("questions.csv", "about leave", "about leave?")
    desk.gates().passed()


def test_another_word_makes_another_query(desk):
    desk.project.edit("questions.csv", "ask about leave", "ask about my leave")
    desk.gates().failed("went missing or changed text")


@pytest.fixture(params=["23 days", ""], ids=["labelled", "unlabelled"])
def sampled(request, project):
    desk = Desk(project)
    desk.rows = lambda size: desk.questions(
        "questions.csv", {f"leave {n}": request.param for n in range(size)}
    )
    desk.rows(8)
    desk.settings["datasets"]["desk"]["sample"] = 4
    return desk.start()


def test_rows_added_to_a_sampled_dataset_evict_no_query(sampled):
    before = sampled.stored()
    sampled.rows(100)
    sampled.gates(base="HEAD").passed()
    sampled.update().passed()
    assert sampled.stored() == before
    sampled.settings["datasets"] = {"renamed": sampled.settings["datasets"]["desk"]}
    shutil.rmtree(sampled.root / "fixtures")
    sampled.gates().passed()


def test_another_seed_draws_another_sample(sampled):
    sampled.rows(100)
    sampled.settings["datasets"]["desk"]["seed"] = 1
    sampled.gates().failed("has no baseline for 4 queries")
    sampled.gates(reason="another sample").passed()
    sampled.gates().passed()


def test_init_takes_a_sample(project):
    Desk(project)
    given = "--dataset", "questions.csv", "--pipeline", "app.py:search", "--sample", "2"
    project.rankgate("init", "fresh", *given).passed()
    project.pytest("fresh/gates", "--rankgate-update", "-m", "drift").passed("new, 2 queries")


def test_pins_that_two_branches_add_both_survive_the_merge(project):
    desk = Desk(project, labelled=True)
    project.write(
        "questions.csv", "id,question,answer\na,ask about leave,23 days\nb,ask about lunch,at noon\n"
    )
    project.write("fixtures/known_regressions.yaml", "version: 1\npins:\n")
    desk.start()
    for query in "ab":
        project.git("checkout", "--quiet", "-b", query, "main")
        project.rankgate("pin", query, "--metric", "top-1").passed()
        desk.start()
    project.git("merge", "--no-edit", "a")
    desk.gates(only="pinned").passed("2 passed")

    # A host that ignores .gitattributes leaves a conflict, which people resolve by keeping both sides.
    project.git("reset", "--hard", "HEAD~1")
    project.write(".git/info/attributes", "*.yaml merge=text\n")
    project.run("git", "-c", "user.name=a", "-c", "user.email=a@example.invalid", "merge", "a").failed()
    lines = project.read("fixtures/known_regressions.yaml").splitlines(keepends=True)
    project.write("fixtures/known_regressions.yaml", "".join(line for line in lines if line[0] not in "<=>"))
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates(only="pinned").failed("2 failed", "is below its floor")
    assert project.read("fixtures/known_regressions.yaml").count("floor: 1") == 2


@pytest.mark.parametrize("scorer", ["app", "rerank"])
@pytest.mark.parametrize("row", ["23 days,", "23 days,old.md", "get 23 days,"])
def test_a_quote_that_may_now_be_in_another_file_is_a_weakening(project, scorer, row):
    desk = Desk(project, scorer)
    project.write("docs/old.md", "Once people did get 23 days.")
    project.write("questions.csv", "question,answer,file\nask about leave,23 days,leave.md\n")
    desk.start()
    (desk.root / "docs/leave.md").rename(desk.root / "docs/holidays.md")
    project.edit("questions.csv", "leave.md", "holidays.md")
    desk.gates().passed()
    project.edit("questions.csv", "23 days,holidays.md", row)
    desk.turn(boosts={"once": 9})
    desk.gates().failed(WEAKENED)


def test_a_changed_fact_is_not_succeeded_by_a_quote_that_other_files_hold(desk):
    desk.project.edit("docs/leave.md", "23 days", "25 days")
    desk.project.edit("questions.csv", "23 days", "Ask about it")
    desk.gates().failed(WEAKENED)


def test_a_complaint_joins_a_sample_and_pushes_nothing_out(project):
    desk = Desk(project)
    desk.questions("questions.csv", {f"leave {n}": "23 days" for n in range(30)})
    desk.settings["datasets"]["desk"]["sample"] = 3
    desk.start()
    for topic in ("lunch", "parking"):
        project.rankgate("pin", f"ask about {topic}", "--answer", QUOTES[topic]).passed()
    desk.gates().passed("5 queries")
    desk.needs_no_reason()


def test_a_merge_conflict_in_the_labels_is_not_read_as_queries(project):
    desk = Desk(project, labelled=True)
    project.append("questions.csv", "<<<<<<< HEAD\nask one,noon\n=======\nask two,noon\n>>>>>>> other\n")
    desk.update().failed("questions.csv:5: the file holds a merge conflict", "keep the rows of both sides")
