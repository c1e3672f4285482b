"""`rankgate init`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from rankgate.cli.common import (
    DATASET,
    Columns,
    Corpus,
    FirstStageSpec,
    Grades,
    Language,
    OnlyQueriesOf,
    Pipelines,
    Split,
    chosen_systems,
    dataset_settings,
    show,
)
from rankgate.errors import RankgateError
from rankgate.layout import BUILT_IN, SUITE_FILE, starter_suite


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the suite goes.")] = Path(),
    dataset: Annotated[str | None, DATASET] = None,
    corpus: Corpus = None,
    scorer: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="A scorer to gate. Repeats.")
    ] = None,
    pipeline: Pipelines = None,
    first_stage: FirstStageSpec = None,
    language: Language = None,
    column: Columns = None,
    grade: Grades = None,
    split: Split = None,
    only_queries_of: OnlyQueriesOf = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Gate a seeded sample of N queries.")] = None,
    ci: Annotated[Literal["github"] | None, typer.Option(help="Also write a CI workflow.")] = None,
) -> None:
    """Add a suite of gates to a repository. Overwrites nothing."""
    from rankgate.cache import Cache
    from rankgate.commands.init import plan_files, plan_workflow, unwritten, write_new
    from rankgate.commands.inputs import Inputs
    from rankgate.data.dataset import DatasetSettings
    from rankgate.privacy import may_show_text
    from rankgate.progress import Progress
    from rankgate.reports.prose.coverage import coverage
    from rankgate.reports.prose.text import wrap

    if corpus and not dataset:
        raise RankgateError("--corpus needs --dataset", "Give the gold set file with --dataset.")
    if sample and not dataset:
        raise RankgateError("--sample needs --dataset", "Give the file of queries with --dataset.")
    if ci and (folder / SUITE_FILE).exists() and not (dataset or scorer or pipeline):
        workflow = plan_workflow(folder)
        write_new(workflow)
        paths = list(workflow)
        return show(f"Wrote {os.path.relpath(paths[0])}.")

    settings = None
    if dataset:
        settings = dataset_settings(
            dataset,
            column,
            grade,
            corpus=corpus,
            language=language,
            split=split,
            only_queries_of=only_queries_of,
            sample=sample,
        )
    systems = chosen_systems(scorer, pipeline)
    inputs = Inputs.of(
        settings or DatasetSettings(path=BUILT_IN),
        systems,
        first_stage,
        root=Path() if settings else starter_suite(),
    )
    files = plan_files(folder, settings, inputs.stage, systems, labelled=bool(inputs.dataset.queries))
    if ci:
        files = files | plan_workflow(folder)
    new_files = unwritten(files)

    coverage_lines = []
    # These first stages take long enough to be run only once, by the update.
    if inputs.stage.kind not in ("dense", "hybrid", "python"):
        candidates = inputs.candidates(Cache.locate(folder.resolve()), Progress())
        coverage_lines = coverage(Path(dataset or BUILT_IN).name, candidates, show_text=may_show_text(False))
    write_new(new_files)
    Cache(folder / ".rankgate").folder("")
    gates = shlex.quote(str(folder / "gates"))
    return show(
        wrap("\n".join(coverage_lines)),
        f"The suite is set up in {folder / 'gates' / 'suite.yaml'}. Next:\n"
        f"  pytest {gates} --rankgate-update   # record baselines, then commit them\n"
        f"  pytest {gates}                     # on every change",
    )
