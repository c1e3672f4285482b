"""`rankgate init`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from rankgate.cli.common import Corpus, show
from rankgate.errors import RankgateError
from rankgate.layout import SUITE_FILE


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the suite goes.")] = Path(),
    dataset: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A BEIR folder or a gold set. Default: the built-in one."),
    ] = None,
    corpus: Corpus = None,
    scorer: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="A scorer to gate. Repeats.")
    ] = None,
    ci: Annotated[Literal["github"] | None, typer.Option(help="Also write a CI workflow.")] = None,
) -> None:
    """Add a suite of gates to a repository. Overwrites nothing."""
    from rankgate.cache import Cache
    from rankgate.candidates.frozen import build_candidates
    from rankgate.candidates.stages import FirstStage, StageSettings
    from rankgate.datasets.dataset import DatasetSettings
    from rankgate.datasets.load import load_dataset
    from rankgate.reports.coverage import coverage
    from rankgate.reports.text import may_show_text, wrap
    from rankgate.suite.scaffold import plan_files, plan_workflow, write_new

    if corpus and not dataset:
        raise RankgateError("--corpus needs --dataset", "Give the gold set file with --dataset.")
    if ci and (folder / SUITE_FILE).exists() and not (dataset or scorer):
        write_new(files := plan_workflow(folder))
        return show(f"Wrote {os.path.relpath(next(iter(files)))}.")
    settings = DatasetSettings(path=dataset, corpus=corpus) if dataset else None
    files = plan_files(folder, settings, scorer or []) | (plan_workflow(folder) if ci else {})
    found = []
    if settings:
        stage = FirstStage(StageSettings(), settings.language, Path())
        candidates = build_candidates(load_dataset(settings, Path()), stage)
        found = coverage(Path(settings.path).name, candidates, show_text=may_show_text(False))
    write_new(files)
    Cache(folder / ".rankgate").folder("")
    gates = shlex.quote(str(folder / "gates"))
    return show(
        wrap("\n".join(found)),
        f"The suite is set up in {folder / 'gates' / 'suite.yaml'}. Next:\n"
        f"  pytest {gates} --rankgate-update   # record baselines, then commit them\n"
        f"  pytest {gates}                     # on every change",
    )
