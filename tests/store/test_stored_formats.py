"""Whole suites as earlier releases wrote them, gate files included. Add one for each format version."""

import shutil
from typing import get_args

import pytest

from rankgate.decisions.decision import Decision
from rankgate.store.baseline_file import Header
from rankgate.stored import Record

from engine import run_gates
from project import REPOSITORY

RELEASED = REPOSITORY / "tests/released"


def copy_of(release, project):
    shutil.copytree(RELEASED / release, project.root, dirs_exist_ok=True)
    return project


@pytest.fixture
def released(project):
    """A suite at version 1."""
    return copy_of("0.1.0", project)


@pytest.fixture
def second(project):
    """A committed suite at version 2, with a pipeline, a recording and queries that have no labels."""
    copy_of("0.2.0", project).commit()
    return project


@pytest.mark.parametrize(("release", "tally"), [("0.1.0", "xfailed"), ("0.2.0", "55 passed")])
def test_a_suite_from_a_release_passes_with_no_edit(project, release, tally):
    copy_of(release, project).gates(only=None).passed(tally)
    project.rankgate("report").passed()


def test_version_2_is_migrated_with_no_reason_and_keeps_its_records(second):
    before = second.snapshot("baselines", "fixtures")
    run_gates(second.root, update=True, base="HEAD").passed("Recorded the limits")
    after = second.snapshot("baselines", "fixtures")
    for name, content in before.items():
        if any(kept in name for kept in ("reasons", "decisions", "recorded", "known_regressions")):
            assert after[name] == content
        elif name.endswith(("quality.jsonl", "drift.jsonl")):
            assert b'"version": 3' in after[name]
    run_gates(second.root, base="HEAD").passed()
    run_gates(second.root, update=True).passed()
    assert second.snapshot("baselines", "fixtures") == after


@pytest.mark.parametrize("migrated", [False, True])
def test_version_2_catches_a_loss_and_a_drift(second, migrated):
    run_gates(second.root, update=migrated).passed()
    second.write("knobs.json", '{"boosts": {"noon": -1.5, "laptop": 5}}')
    run_gates(second.root, "-k", "not large").failed("nDCG@10 fell for app", "The top 10 drifted for rerank")


def test_version_2_takes_harmless_edits_before_any_update(second):
    second.edit("questions.csv", "ask about leave", "Ask about leave?")
    run_gates(second.root, "-k", "not large").passed()
    second.write("docs/new.md", "We zealously ask about badge travel.")
    run_gates(second.root, "-k", "rerank", only="drift").passed("Changed documents moved rerank")


def test_version_2_stores_too_little_to_show_that_a_quote_is_longer(second):
    second.edit("questions.csv", "23 days", "get 23 days")
    run_gates(second.root, "-k", "rerank").failed("a label was removed or weakened")


def test_version_2_holds_first_labels_to_its_rankings(second):
    second.edit("questions.csv", "badge,,", "badge,ten euros,")
    second.write("knobs.json", '{"boosts": {"noon": -1.5, "euros": -0.5, "badge": -1}}')
    run_gates(second.root, "-k", "rerank", update=True).failed("needs --rankgate-reason")


def test_version_2_takes_its_limits_from_the_settings(second):
    second.edit("gates/suite.yaml", "max_query_drop: 0.1", "max_query_drop: 0.2")
    run_gates(second.root, update=True).passed()
    second.edit("gates/suite.yaml", "max_query_drop: 0.2", "max_query_drop: 0.3")
    run_gates(second.root, update=True).failed("quality.max_query_drop 0.2 -> 0.3")


def test_a_suite_from_a_release_catches_a_loss(released):
    released.edit("overlap.py", '("comets",)', '("comets", "parking", "tides")')
    released.gates().failed("nDCG@10 fell for overlap on handbook/bm25", "pinned query parking")


def test_a_commit_at_version_1_holds_unless_a_reason_is_stored(released):
    released.commit()
    released.edit("overlap.py", '("comets",)', '("comets", "parking", "tides")')
    run_gates(released.root, reason="it is intended", only="quality").passed()
    shutil.rmtree(released.root / "baselines/reasons")
    run_gates(released.root, update=True, only="quality").failed("against HEAD", "--rankgate-reason")


def test_an_update_keeps_every_record_of_a_suite_from_a_release(released):
    most = "not latency and not invariants"
    released.commit()
    before = released.snapshot("baselines", "fixtures")
    released.gates("--rankgate-update", only=most).passed()
    after = released.snapshot("baselines", "fixtures")
    assert after.keys() >= before.keys()
    assert all(after[name] == before[name] for name in before if "recorded" in name or "decisions" in name)
    for name in ("quality", "pins", "probes"):
        assert b"Comets moved to another product" in after[f"baselines/notes/bm25/overlap.{name}.jsonl"]
    released.gates("--rankgate-base", "HEAD", "-v", only=most).passed("the default is large", "replayed")
    released.rankgate("report", "--out", "report.html").passed()
    assert "The large model is what we ship" in released.read("report.html")
    released.edit("overlap.py", '("comets",)', '("comets", "tides")')
    released.gates("--rankgate-update", only=most).failed("needs --rankgate-reason")


def test_a_suite_from_a_release_takes_harmless_edits_before_any_update(released):
    released.write("docs/lunch.md", "Soup on Tuesday.")
    released.append("notes/qrels/test.tsv", "q2\td2-1\t1\n")
    released.gates("-k", "overlap and not expectation", only="quality or pinned").passed()
    released.edit("notes/qrels/test.tsv", "q1\td1-0\t1\n", "")
    released.gates("-k", "overlap", only="quality").failed("a label was removed or weakened")


def test_a_result_that_the_end_of_the_default_cut_changes_says_so(released):
    released.edit("overlap.py", "for doc in docs]", "+ 9 * doc.endswith('the end') for doc in docs]")
    released.gates("-k", "overlap", only="quality").failed("add `max_chars: 2000` to the scorer's file")
    released.append("scorers/overlap.yaml", "max_chars: 2000\n")
    released.gates(only="quality or flip").passed()


@pytest.mark.parametrize("moved", [False, True])
def test_a_change_of_documents_is_no_gain_over_a_baseline_from_a_release(released, moved):
    released.write("docs/lunch.md", "Soup on Tuesday.")
    (released.root / "docs/hr").mkdir()
    for path in released.root.glob("docs/*.md") if moved else ():
        path.rename(released.root / "docs/hr" / path.name)
    released.gates("-k", "overlap and handbook", only="quality").passed("handbook/bm25 0.7123 +0.0000")


def test_whatever_is_left_out_of_a_header_as_null_reads_back_as_null():
    def with_parts(record):
        yield record
        for field in record.model_fields.values():
            for part in (field.annotation, *get_args(field.annotation)):
                if isinstance(part, type) and issubclass(part, Record):
                    yield from with_parts(part)

    records = [*with_parts(Decision), *with_parts(Header)]
    fields = {f"{each.__name__}.{n}": f for each in records for n, f in each.model_fields.items()}
    assert "Guardrail.holds" in fields
    assert not [
        name for name, f in fields.items() if type(None) in get_args(f.annotation) and f.default is not None
    ]
