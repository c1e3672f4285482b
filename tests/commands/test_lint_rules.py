"""What `lint` finds through the matching of quotes, and across datasets."""

from pathlib import Path

from rankgate.commands.lint import lint, shared_queries
from rankgate.data.dataset import DatasetSettings
from rankgate.data.load import load_dataset
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.first_stages.stage import FirstStage, build_candidates


def candidates(project, labels):
    project.write("docs/a.md", "Leave is 45 days. " + "Filler. " * 20 + "Leave is [paid](pay.md) in full.")
    project.write("l.csv", f"id,query,expected\n{labels}")
    dataset = load_dataset(DatasetSettings(path="l.csv", corpus="docs"), Path())
    return build_candidates(dataset, FirstStage(StageSettings(), Path()))


def test_part_of_a_number_is_unmatched_and_a_quote_across_a_link_can_be_cut_off(project):
    lists = candidates(project, "part,leave days,5 days\nlate,leave pay,is paid in full\nfine,leave,45 days")
    found = {problem.rule: problem.queries for problem in lint(lists, 100, 0, {})}
    assert (found["unmatched-label"], found["cut-evidence"]) == (["part"], ["late"])


def test_queries_that_two_datasets_share_are_named(project):
    first, second = candidates(project, "1,Leave?,45\n"), candidates(project, "2,leave,45\n3,pay,45\n")
    ((name, problem),) = shared_queries({"first": first, "second": second})
    assert (name, problem.queries, "first" in problem.what) == ("second", ["2"], True)
