"""What each kind of change does to the gates, and what an update then needs."""

import shutil

import pytest

from engine import run_gates
from team import Query, Team

QUALITY = "baselines/data/bm25/mine.quality.jsonl"
NEEDS_A_REASON = "--rankgate-reason"


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path, 20)
    team.update().passed()
    team.commit()
    return team


def needs_a_reason(team, *phrases, **options):
    before = team.stored()
    team.update(**options).failed(NEEDS_A_REASON, "Nothing was written", *phrases)
    assert team.stored() == before
    team.update(reason="it is intended", **options).passed("Reason: it is intended")
    team.gates(**options).passed()


def test_changed_documents_that_cost_nothing_are_green_with_a_note(team):
    team.documents["lunch"] = "Soup on Tuesday"
    team.queries["q1"].present.add("e")
    team.gates().passed("the documents changed, so today's lists were used")
    team.update().passed("Froze the candidates")
    assert "changed" not in team.gates().passed().text


def test_changed_documents_that_cost_an_answer_are_red_and_blamed(team):
    team.queries["q1"].present.remove("a")
    team.gates().failed("q1 nDCG@10 1.000 -> 0.000", "The cause is in the documents")
    needs_a_reason(team)


@pytest.mark.parametrize("grade", [0, 1, 3])
def test_added_labels_are_green_though_they_lower_the_mean(team, grade):
    for each in team.queries.values():
        each.labels["d"] = grade
    team.gates().passed()
    team.update().passed()


def test_a_fall_is_seen_under_a_label_added_with_it(team):
    team.queries["q1"].labels["b"] = 3
    team.queries["q1"].order = list("acdb")
    team.queries["q2"].labels["b"] = 3
    team.queries["q2"].order = list("acdb")
    team.more = {"quality": {"max_mean_drop": 0.002}}
    team.gates().failed("nDCG@10 fell", "relevant q1b, rank 2 -> 4")


def test_added_queries_fail_one_gate_and_need_no_reason_however_hard(team):
    team.queries |= {f"hard{n}": Query(list("bcda")) for n in range(4)}
    assert len(team.gates().failed("has no baseline for 4 queries").failures) == 1
    team.update().passed()
    team.gates().passed()


def test_added_queries_do_not_hide_a_loss(team):
    team.queries["new"] = Query()
    team.sink("q1")
    team.gates().failed("has no baseline for 1 query: new", "q1 nDCG@10 1.000 -> 0.431")
    needs_a_reason(team)


@pytest.mark.parametrize("edit", ["remove the query", "remove a label", "lower a grade"])
def test_removing_or_weakening_needs_a_reason(team, edit):
    team.queries["q1"].labels = {"a": 2, "b": 1}
    team.update().passed()
    team.commit()
    if edit == "remove the query":
        del team.queries["q1"]
    else:
        team.queries["q1"].labels = {"a": 2} if edit == "remove a label" else {"a": 1, "b": 1}
    team.gates().failed("q1")
    needs_a_reason(team)
    team.gates(base="HEAD").passed("data/bm25, since HEAD", "(q1)")


def rename(what):
    return lambda team: setattr(team, what, "other")


def delete(team):
    shutil.rmtree(team.root / "baselines")


def commit(team):
    team.commit()


DISGUISES = {
    "the scorer renamed": [rename("scorer")],
    "the dataset renamed": [rename("dataset")],
    "the first stage renamed": [rename("stage")],
    "the suite moved": [lambda team: team.move("elsewhere")],
    "the baseline deleted": [delete],
    "the baseline deleted a commit earlier": [delete, commit, commit],
    "the scorer renamed and its baseline deleted": [rename("scorer"), delete, commit],
    "the suite moved without its baselines": [delete, lambda team: team.move("elsewhere"), commit],
    "all at once": [
        rename("scorer"),
        rename("dataset"),
        rename("stage"),
        lambda team: team.move("x"),
        delete,
    ],
}


@pytest.mark.parametrize("steps", DISGUISES.values(), ids=DISGUISES)
def test_a_rename_move_or_deletion_is_as_if_it_had_not_been(team, steps):
    start = team.git("rev-parse", "HEAD").stdout.strip()
    for step in steps:
        step(team)
    team.gates().passed()
    team.sink("q1")
    team.gates().failed("q1 nDCG@10 1.000 -> 0.431")
    team.update().failed(NEEDS_A_REASON)
    team.sink("q1", to=0)
    team.update().passed()
    assert len([name for name in team.stored() if name.startswith("baselines/") and "jsonl" in name]) == 3
    team.gates(base=start).passed("+0.0000")


def test_renaming_a_scorer_does_not_lower_its_probes(team):
    team.more = {"probes": {"run": ["ties"]}, "quality": {"max_mean_drop": 1, "max_query_drop": 1}}
    team.update(reason="only the probes count").passed()
    team.scorer = "other"
    team.sink("q1", "q2", "q3", to=1)
    team.update().failed("The ties probe got worse for other")


def test_probes_hold_when_harder_queries_or_labels_are_added(team):
    team.more = {"probes": {"run": ["ties"]}}
    team.update().passed()
    team.queries["q1"].labels["d"] = 1
    team.gates().passed()
    team.queries |= {f"hard{n}": Query(list("bcda")) for n in range(8)}
    team.update().passed()


def test_queries_numbered_afresh_are_the_same_queries(team):
    for name in ("data/queries.jsonl", "data/qrels/test.tsv", "mine.run"):
        lines = (team.root / name).read_text().splitlines(keepends=True)
        (team.root / name).write_text("".join(line.replace("q", "n", 1) for line in lines))
    run_gates(team.root).passed()
    run_gates(team.root, update=True).passed()
    assert '"query":"n1"' in team.stored()[QUALITY]


def test_dropping_a_guard_needs_a_reason_after_which_it_may_come_back_lower(team):
    team.more = {"scorers": ["first-stage", "mine"]}
    team.update().passed()
    team.commit()
    team.more = {"scorers": ["first-stage"]}
    team.gates().failed("No gate uses these baselines")
    (team.root / QUALITY).unlink()
    needs_a_reason(team, "mine.quality.jsonl")
    team.gates(base="HEAD").passed()
    team.commit()
    team.more = {"scorers": ["first-stage", "mine"]}
    team.sink("q1")
    team.update().passed()


@pytest.mark.parametrize(
    "content", ["version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "<<<<<<< HEAD\n"]
)
def test_an_update_is_refused_where_git_holds_no_readable_baseline(team, content):
    (team.root / QUALITY).write_text(content)
    team.commit()
    (team.root / QUALITY).unlink()
    team.update().failed(NEEDS_A_REASON, "Git cannot tell")
    team.sink("q1")
    needs_a_reason(team, "q1 nDCG@10 1.000 -> 0.431")


def test_an_update_is_refused_where_git_distrusts_the_repository(team, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    team.update().passed()
    (team.root / QUALITY).unlink()
    team.sink("q1")
    team.update().failed("Git cannot tell", "dubious ownership")


def test_an_update_is_refused_where_a_shallow_clone_cannot_tell(team):
    delete(team)
    team.commit()
    team.git("clone", "--quiet", "--depth=1", team.top.as_uri(), "clone")
    team.top = team.top / "clone"
    team.update().failed("Git cannot tell", "git fetch --unshallow")


def test_outside_a_repository_nothing_was_committed(tmp_path):
    team = Team(tmp_path, git=False)
    team.update().passed()
    delete(team)
    team.gates().failed("no baseline")
    team.update().passed()


def test_a_gain_is_green_and_holds_against_a_base_that_never_recorded_it(team):
    team.sink("q1", "q2")
    team.update(reason="start low").passed()
    team.commit()
    team.sink("q1", "q2", to=0)
    team.gates().passed("baseline out of date")
    team.commit()
    team.sink("q1", "q2")
    team.commit()
    team.gates().passed()
    team.gates(base="HEAD~1").failed("against HEAD~1", "--rankgate-base HEAD~1")
    needs_a_reason(team, base="HEAD~1")
    team.gates(base="HEAD~1").passed("vs base", "-0.0569")


def test_a_reason_covers_only_the_loss_that_it_was_given_for(team):
    team.sink("q1", "q2", to=1)
    team.update(reason="start low").passed()
    team.sink("q1", "q2", to=0)
    team.commit()
    team.sink("q1", to=1)
    team.sink("q2", "q3")
    team.update(reason="q2 and q3 may fall a little").passed()
    outcome = team.gates(base="HEAD").failed("q1 nDCG@10 1.000 -> 0.631", "q2 nDCG@10 1.000 -> 0.431")
    assert "q3 nDCG@10 1.000" not in outcome.text


def test_falls_within_the_limits_add_up_across_updates(team):
    team.more = {"quality": {"metrics": ["ndcg@10"], "max_mean_drop": 0.03, "max_query_drop": 0.55}}
    team.update(reason="wider limits").passed()
    team.sink("q1", to=1)
    team.update().passed()
    team.commit()
    team.sink("q2", to=1)
    team.gates().failed("baseline 1.0000 now 0.9631 limit 0.9700", "add up")
    team.sink("q2", to=0)
    team.sink("q1", to=2)
    team.update().passed()
    team.commit()
    team.sink("q1", to=3)
    team.gates().failed("1 query lost 0.55 nDCG@10 or more")
    needs_a_reason(team)
    team.sink("q2", to=1)
    team.update().passed()


def test_a_baseline_lowered_by_hand_is_not_accepted_by_an_update_or_against_a_base(team):
    team.sink("q1")
    team.update(reason="for now").passed()
    shutil.rmtree(team.root / "baselines/reasons")
    team.gates(base="HEAD").failed("against HEAD")
    team.update().failed(NEEDS_A_REASON)


def branches(team, left, right):
    """Merges two branches that each made a change and updated."""
    start = team.state()
    for name, change in (("left", left), ("right", right)):
        team.git("checkout", "--quiet", "-b", name, "main")
        team.queries = start
        team.queries = team.state()
        change()
        team.update(reason=f"the {name} branch's").passed()
        team.commit()
    team.git("merge", "--no-commit", "left", check=False)
    return team.git("diff", "--name-only", "--diff-filter=U", "--", "*/baselines/*", "*/fixtures/*").stdout


@pytest.mark.parametrize("attributes", [True, False], ids=["locally", "on a host that ignores attributes"])
def test_branches_that_touch_neighbouring_queries_merge_and_keep_both_reasons(team, attributes):
    if not attributes:
        (team.top / ".git/info/attributes").write_text("* merge=text\n")
    assert not branches(team, lambda: team.sink("q1"), lambda: team.sink("q10"))
    team.sink("q1")
    team.gates(base="main").passed()
    assert sum("branch's" in text for text in team.stored().values()) == 2


def test_branches_that_add_queries_in_the_same_place_merge(team):
    assert not branches(
        team, lambda: team.queries.update(x1=Query()), lambda: team.queries.update(x2=Query())
    )
    team.queries["x1"] = Query()
    team.gates().passed()


@pytest.mark.parametrize("attributes", [True, False], ids=["both lines kept", "conflict markers"])
def test_an_update_resolves_a_real_conflict_against_both_sides(team, attributes):
    if not attributes:
        (team.top / ".git/info/attributes").write_text("* merge=text\n")
    conflicts = branches(
        team,
        lambda: team.queries["q1"].order.insert(3, team.queries["q1"].order.pop(2)),
        lambda: team.sink("q1"),
    )
    assert bool(conflicts) != attributes
    team.update().failed("q1 nDCG@10 1.000 -> 0.431", NEEDS_A_REASON)
    team.sink("q1", to=0)
    team.update().passed()
    assert team.stored()[QUALITY].count('"query":"q1"') == 1
    assert "<<<" not in "".join(team.stored().values())


def test_an_update_that_was_killed_while_writing_is_finished_by_the_next_run(team, monkeypatch):
    team.queries["new"], move, calls = Query(), shutil.move, []

    def die_at_the_second(*arguments):
        if calls:
            raise KeyboardInterrupt
        calls.append(move(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(shutil, "move", die_at_the_second)
        team.update()
    assert not [name for name in team.stored() if name.endswith(".tmp")]
    team.gates().passed()


def test_an_update_that_cannot_write_one_file_writes_none(team):
    before = team.stored()
    team.queries["new"], team.stage = Query(), "other"
    (team.root / "baselines/data/other").write_text("in the way")
    team.update().failed("cannot be written, so nothing was")
    (team.root / "baselines/data/other").unlink()
    assert team.stored() == before


def test_a_metric_that_is_taken_out_and_put_back_launders_nothing(team):
    team.more = {"quality": {"primary_metric": "recall@10", "metrics": ["recall@10"]}}
    team.update().passed()
    team.commit()
    team.sink("q1")
    team.gates().passed()
    needs_a_reason(team, "nDCG@10 fell")
    team.sink("q2")
    team.update().passed()


@pytest.fixture
def handbook(project):
    """Labels that name files, over a folder of documents."""
    for name in ("lunch", "leave", "parking"):
        project.write(f"docs/{name}.md", f"All about {name} for staff.")
    project.write("labels.csv", "question,file\nstaff lunch,lunch.md\nstaff leave,leave.md\n")
    project.write("it.py", "def score(query, docs): return [query.split()[1] in doc for doc in docs]")
    settings = "{version: 1, datasets: {it: {path: labels.csv, corpus: docs}}, scorers: 'it.py:score'}"
    project.write("gates/suite.yaml", settings)
    run_gates(project.root, update=True).passed()
    return project


def test_documents_that_are_moved_or_renamed_keep_their_labels(handbook):
    (handbook.root / "docs").rename(handbook.root / "hr")
    (handbook.root / "docs").mkdir()
    (handbook.root / "hr").rename(handbook.root / "docs/hr")
    run_gates(handbook.root).passed()
    (handbook.root / "docs/hr/lunch.md").rename(handbook.root / "docs/meals.md")
    handbook.edit("labels.csv", "lunch.md", "meals.md")
    run_gates(handbook.root).passed()
    handbook.edit("it.py", "in doc for", "in doc and 'lunch' not in doc or 'parking' in doc for")
    run_gates(handbook.root).failed("relevant meals.md#1, rank 1 -> 2", "Fix the scorer")


def test_a_label_that_is_pointed_at_another_file_is_a_removed_label(handbook):
    handbook.edit("labels.csv", "lunch.md", "parking.md")
    run_gates(handbook.root).failed("a label was removed or weakened")


def test_a_person_may_overrule_a_models_label(handbook):
    rows = "question,file,grade,judge\nstaff lunch,lunch.md,1,\nstaff leave,leave.md,1,\n"
    rows += "staff leave,parking.md,2,a-model\n"
    handbook.write("labels.csv", rows)
    run_gates(handbook.root, update=True).passed()
    handbook.write("labels.csv", rows.replace("2,a-model", "0,a-model"))
    run_gates(handbook.root).failed("weakened")
    handbook.write("labels.csv", rows + "staff leave,parking.md,0,\n")
    run_gates(handbook.root).passed()


def test_a_scorer_that_changes_with_a_document_is_not_hidden_by_it(handbook):
    handbook.append("docs/lunch.md", " Ask your manager.")
    handbook.edit("it.py", "in doc for", "in doc and 'lunch' not in doc or 'parking' in doc for")
    run_gates(handbook.root).failed("relevant lunch.md#1, rank 1 -> 2", "Fix the scorer")


def test_an_edited_passage_that_falls_may_be_the_scorers_fault(handbook):
    handbook.edit("docs/lunch.md", "lunch", "meals")
    handbook.edit("docs/leave.md", "leave", "leave and lunch")
    run_gates(handbook.root).failed("The cause is in the documents", "If the scorer changed too")


def test_a_fall_is_shown_by_the_first_passage_that_meets_a_label(handbook):
    handbook.write("docs/lunch.md", "lunch " * 300)
    for n in range(20):
        handbook.write(f"docs/other{n}.md", f"staff {n}")
    run_gates(handbook.root, update=True).passed()
    scores = "[3 * ('leave' in doc) + 2 * (len(doc) > 1100) + ('staff' in doc) for doc in docs]"
    handbook.write("it.py", f"def score(query, docs): return {scores}")
    run_gates(handbook.root).failed("relevant lunch.md#1, rank 1 -> 2")


def test_a_base_that_renamed_a_dataset_and_did_not_update_is_still_run(team):
    team.dataset = "renamed"
    team.queries["q99"] = Query(list("abcde"))
    team.commit()
    del team.queries["q99"]
    team.gates().passed()
    team.gates(base="HEAD").failed("q99")
