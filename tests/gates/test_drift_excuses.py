"""Changed documents excuse drift only where they are shown to be its cause."""

import pytest

from desk import BURIES_THE_ANSWERS, FACTS, Desk

DRIFTED = "The top 10 drifted"
EXCUSED = "Changed documents moved"
RETRIEVER = {"kind": "python", "code": "app.py:retrieve"}
SYSTEMS = {
    "a pipeline": ("app", None),
    "a pipeline in a suite with BM25": ("app", {"kind": "bm25"}),
    "the user's retriever": ("first-stage", RETRIEVER),
    "a scorer behind the user's retriever": ("rerank", RETRIEVER),
    "a scorer behind BM25": ("rerank", None),
}


@pytest.fixture(params=SYSTEMS)
def desk(request, project):
    return Desk(project, *SYSTEMS[request.param]).start()


def test_a_typo_fixed_in_an_earlier_commit_excuses_no_change_of_boosts(desk):
    desk.project.edit("docs/leave.md", "paid", "payed")
    desk.gates(base="HEAD").passed(EXCUSED)
    desk.project.commit()
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates(base="HEAD").failed(DRIFTED)
    desk.needs_no_reason()


def test_documents_that_come_and_go_are_excused(desk):
    desk.project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.gates().passed(EXCUSED)
    (desk.root / "docs/leave.md").unlink()
    desk.gates().passed(EXCUSED)


def test_a_formatter_that_adds_a_blank_line_moves_nothing(desk):
    for name in FACTS:
        desk.project.edit(f"docs/{name}.md", ". Ask about it.\n", ".\n\nAsk about it.\n\n")
    desk.gates().passed("no drift in 3 queries")


def test_an_edit_of_every_document_hides_no_change_that_comes_with_it(desk):
    for name in FACTS:
        desk.project.append(f"docs/{name}.md", "Reviewed in May.")
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates().failed(DRIFTED)


def test_white_space_is_no_drift_for_a_pipeline_with_no_corpus(project):
    desk = Desk(project, datasets={"desk": {"path": "questions.csv"}}).start()
    for name in FACTS:
        project.append(f"docs/{name}.md", " \n")
    desk.gates().passed("no drift")
    project.edit("docs/leave.md", "paid", "payed")
    desk.gates().failed(DRIFTED)


@pytest.mark.parametrize("scorer", ["first-stage", "rerank"])
def test_a_changed_document_hides_no_off_by_one_in_a_retriever(project, scorer):
    desk = Desk(project, scorer, RETRIEVER).start()
    project.edit("docs/badge.md", "ten", "twelve")
    desk.turn(skip=1)
    desk.gates().failed(DRIFTED, "rank 1 -> none")


def test_an_old_passage_that_a_boost_brings_in_is_not_taken_for_a_new_one(project):
    desk = Desk(project)
    desk.turn(top=2)
    desk.start()
    project.edit("docs/badge.md", "ten", "twelve")
    desk.turn(top=2, boosts={"laptop": 5})
    desk.gates().failed(DRIFTED, "the first passage changed for 100.0%")


def test_a_pipelines_new_chunks_are_not_taken_for_changed_documents(project):
    desk = Desk(project).start()
    project.edit("docs/badge.md", "ten", "twelve")
    desk.turn(cut=20)
    desk.gates().failed(DRIFTED)


def test_other_chunks_of_our_own_excuse_nothing(project):
    desk = Desk(project).start()
    desk.settings["datasets"]["desk"] |= {"chunk_chars": 34, "chunk_overlap": 0}
    desk.turn(boosts=BURIES_THE_ANSWERS, top=3)
    desk.gates().failed(DRIFTED)


def test_a_first_stage_that_changed_excuses_nothing_even_once_its_lists_are_frozen(project):
    desk = Desk(project, "rerank", {"top_k": 6}, labelled=True)
    project.append("questions.csv", "ask about badge,\n")
    desk.start()
    desk.settings["first_stages"]["stage"]["top_k"] = 1
    desk.gates(reason="fewer candidates", only="quality or first_stage").passed()
    project.edit("docs/travel.md", "week", "month")
    desk.gates(only="drift").failed(DRIFTED, "The cause is the first stage")


@pytest.mark.parametrize("document", ["edited", "deleted"])
def test_a_scorer_that_now_keeps_what_it_dropped_is_not_excused(project, document):
    desk = Desk(project, "rerank")
    project.edit("app.py", "return [worth", "return [None if knobs().get('drop', '?') in doc else worth")
    desk.turn(drop="laptop", boosts={"laptop": 5})
    project.write("docs/laptop.md", "A laptop for leave parking lunch.")
    desk.start()
    project.edit("docs/badge.md", "ten", "twelve")
    if document == "deleted":
        (desk.root / "docs/badge.md").unlink()
    desk.turn(boosts={"laptop": 5})
    desk.gates().failed(DRIFTED)


def test_an_update_keeps_the_scores_that_later_evidence_needs(project):
    desk = Desk(project, "rerank").start()
    desk.turn(shift=3)
    desk.needs_no_reason()
    project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.gates().passed(EXCUSED)


def test_queries_that_got_nothing_and_now_get_passages_have_drifted(project):
    desk = Desk(project)
    desk.turn(top=0)
    desk.start()
    desk.turn(top=4)
    assert "no drift" not in desk.gates().failed(DRIFTED, "it got nothing before").text
    desk.needs_no_reason()


def test_more_passages_below_the_others_are_not_called_no_drift(project):
    desk = Desk(project).start()
    desk.turn(top=5)
    assert "no drift" not in desk.gates().passed("the top 10s share 80.0%").text


def test_a_document_that_the_base_has_too_excuses_nothing_against_it(desk):
    desk.project.write("docs/junk.md", "An advert to ask for.")
    desk.gates().passed()
    desk.project.commit()
    desk.turn(boosts={"advert": 9})
    desk.gates(base="HEAD").failed(DRIFTED, "against HEAD")
    desk.project.rankgate("diff", "HEAD", "--no-latency").failed(DRIFTED)
    desk.needs_no_reason(base="HEAD")
    desk.project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.gates(base="HEAD").passed()


def test_candidates_that_come_with_their_query_excuse_nothing(project):
    desk = Desk(project, "first-stage", {"kind": "given"}, datasets={"desk": {"path": "lists.jsonl"}})
    project.jsonl("lists.jsonl", [{"query": "ask about leave", "candidates": list(FACTS.values())}])
    desk.start()
    project.jsonl(
        "lists.jsonl", [{"query": "ask about leave", "candidates": ["An advert.", *FACTS.values()]}]
    )
    desk.gates().failed(DRIFTED)


def test_a_pipelines_own_chunks_are_traced_to_their_documents(project):
    desk = Desk(project)
    desk.turn(cut=36, top=2)
    desk.start()
    project.edit("docs/leave.md", "Staff", "Folks")
    desk.gates().passed(EXCUSED)
    desk.turn(cut=36, top=2, boosts={"badge": 5})
    desk.gates().failed(DRIFTED)


def test_a_passage_that_no_document_holds_is_neither_new_nor_gone(project):
    desk = Desk(project)
    desk.questions("questions.csv", {"leave": ""})
    project.edit("app.py", '[: knobs().get("cut")],', '[: knobs().get("cut")] + " Read more.",')
    desk.turn(top=2)
    desk.start()
    project.edit("docs/laptop.md", "three", "four")
    desk.turn(top=2, boosts={"badge": 5})
    desk.gates().failed(DRIFTED)
    desk.turn(top=2, skip=1)
    desk.gates().failed(DRIFTED)


def test_a_corpus_that_is_too_large_to_list_excuses_nothing_behind_a_pipeline(project, monkeypatch):
    monkeypatch.setattr("rankgate.gates.common.drift_evidence.MOST_PASSAGES", len(FACTS) - 1)
    desk = Desk(project).start()
    project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.gates().failed(DRIFTED)
    (desk.root / "docs/new.md").unlink()
    (desk.root / "docs/leave.md").unlink()
    desk.gates().failed(DRIFTED)


def test_a_new_document_pushes_only_one_passage_off_the_end(project):
    desk = Desk(project).start()
    project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.turn(top=2)
    desk.gates().failed(DRIFTED)


def test_an_edited_document_pushes_none_off_the_end(project):
    desk = Desk(project)
    desk.questions("questions.csv", {"leave": ""})
    desk.turn(top=3)
    desk.start()
    project.edit("docs/leave.md", "paid", "payed")
    desk.turn(top=2)
    desk.gates().failed(DRIFTED)


def test_a_scorer_that_compares_passages_is_known_to_be_the_same_only_by_a_list_that_is(project):
    desk = Desk(project, "rerank")
    project.append("scorers/rerank.yaml", "pointwise: false\n")
    desk.start()
    project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.gates().failed(DRIFTED, "The cause is the scorer")
    (desk.root / "docs/new.md").unlink()
    project.edit("docs/leave.md", "paid", "payed")
    desk.gates().failed(DRIFTED, "The cause is the scorer")


@pytest.mark.parametrize("pointwise", ["true", "false"])
def test_a_query_that_shows_nothing_does_not_end_the_search_for_a_changed_score(project, pointwise):
    """Query b is new, or has another list than the one that a listwise scorer was given."""
    desk = Desk(project, "rerank", {"top_k": 2})
    project.append("scorers/rerank.yaml", f"pointwise: {pointwise}\n")
    a, b, c = "a,paid leave\n", "b,lost badge\n", "c,lunch served\n"
    project.write("docs/more.md", "The lunch of staff on leave is free.")
    project.write("questions.csv", "id,question\n" + a + (b if pointwise == "false" else "") + c)
    desk.start()
    project.write("questions.csv", "id,question\n" + a + b + c)
    project.edit("docs/badge.md", "ten", "twelve")
    project.edit(
        "app.py", "return [worth(query, doc)", "return [worth(query, doc) * (-1) ** ('lunch' in query)"
    )
    desk.gates().failed(DRIFTED, "The cause is the scorer")


def test_a_new_document_excuses_nothing_once_the_pipelines_settings_differ(project):
    desk = Desk(project).start()
    project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    project.append("scorers/app.yaml", "top_n: 4\n")
    desk.gates().failed(DRIFTED, "top_n: unset -> 4")


def test_a_new_document_excuses_nothing_once_the_pipelines_weights_differ(project):
    desk = Desk(project)
    project.write("model.bin", "old")
    project.append("scorers/app.yaml", "depends_on: model.bin\n")
    desk.start()
    project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.gates().passed(EXCUSED)
    project.write("model.bin", "new")
    desk.gates().failed(DRIFTED, "The weights")


def test_a_new_document_does_not_hide_the_fall_of_the_last_passage(project):
    desk = Desk(project)
    desk.questions("questions.csv", {"leave": ""})
    desk.turn(top=2, boosts={"lunch": 0.3})
    desk.start()
    project.write("docs/new.md", "We zealously ask about leave parking lunch.")
    desk.turn(top=4, boosts={"lunch": 0.3, "badge": 0.6})
    desk.gates().failed(DRIFTED)


def test_an_update_notes_where_an_unchanged_chunk_now_comes_from(project):
    desk = Desk(project)
    desk.questions("questions.csv", {"leave": ""})
    desk.turn(cut=36, top=2, boosts={"leave": 1})
    desk.start()
    project.append("docs/leave.md", "Reviewed in May.")
    desk.update().passed()
    project.edit("docs/laptop.md", "three", "four")
    desk.turn(cut=36, top=2, boosts={"leave": -9})
    desk.gates().failed(DRIFTED)


def test_edits_of_all_its_passages_do_not_excuse_a_query_that_now_gets_nothing(project):
    desk = Desk(project)
    project.edit(
        "app.py", "    return pages[", "    return [] if knobs().get('refuses') == query else pages["
    )
    desk.turn(top=1)
    desk.start()
    project.edit("docs/leave.md", "paid", "payed")
    desk.gates().passed(EXCUSED)
    desk.turn(top=1, refuses="ask about leave")
    desk.gates().failed(DRIFTED)
