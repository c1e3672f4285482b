import pytest

from project import KNOBS, SCORER

EVAL = ("eval", "--dataset", "data", "--scorer")


@pytest.fixture(autouse=True)
def _files(project):
    project.dataset()
    project.write("mine.py", SCORER)
    project.write("knobs.py", KNOBS)


def test_json_is_one_object_even_when_the_scorer_prints(project):
    project.append("knobs.py", "\nimport os\nprint('loading')\nos.system('echo from a child')\n")
    result = project.rankgate(*EVAL, "first-stage", "--scorer", "mine.py:score", "--json").passed().json
    assert (result["queries"], result["answerable"]) == (50, 50)
    assert [system["name"] for system in result["systems"]] == ["first-stage", "mine.py:score"]
    assert result["systems"][1]["metrics"] == {"ndcg@10": 1, "recall@5": 1, "recall@10": 1, "mrr@10": 1}
    assert result["systems"][0]["answerable_metrics"]["mrr@10"] == 0.25
    (comparison,) = result["comparisons"]
    assert (comparison["verdict"], comparison["delta"]) == ("adopt", pytest.approx(0.5693, abs=1e-4))


def test_the_table_shows_floor_ceiling_and_misses(project):
    outcome = project.rankgate(*EVAL, "mine.py:score", "--top-k", "3", "--limit", "5", "--metric", "top-1")
    outcome.passed("first stage (floor)", "(ceiling)", "top@1", "nothing relevant for 5 queries", "NO LIFT")


def test_cutting_passages_is_the_scorers_setting(project):
    project.rankgate(*EVAL, "mine.py:score", "--max-chars", "5").passed("50 of 50 labels", "scores are tied")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine.py:absent"], "has no attribute 'absent'"),
        (["mine.py"], "mine.py:score"),
        (["no.such.module:f"], "ModuleNotFoundError"),
        (["data"], "it has no config.json"),
        (["first-stage", "--metric", "f1"], "unknown metric"),
        (["first-stage", "--top-k", "0"], "--top-k"),
    ],
)
def test_bad_input_exits_with_2(project, arguments, message):
    assert project.rankgate(*EVAL, *arguments).refused(message).stdout == ""
