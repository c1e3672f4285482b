"""`rankgate init`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rankgate.cli.common import Corpus, show
from rankgate.errors import RankgateError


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
) -> None:
    """Add a suite of gates to a repository. Overwrites nothing."""
    from rankgate.cache import Cache
    from rankgate.candidates.frozen import build_candidates
    from rankgate.candidates.stages import FirstStage, StageSettings
    from rankgate.datasets.dataset import DatasetSettings
    from rankgate.datasets.load import load_dataset
    from rankgate.reports.coverage import coverage
    from rankgate.reports.text import may_show_text, wrap
    from rankgate.suite.scaffold import plan_files, write_new

    if corpus and not dataset:
        raise RankgateError("--corpus needs --dataset", "Give the gold set file with --dataset.")
    settings = DatasetSettings(path=dataset, corpus=corpus) if dataset else None
    files = plan_files(folder, settings, scorer or [])
    found = []
    if settings:
        stage = FirstStage(StageSettings(), settings.language, Path())
        candidates = build_candidates(load_dataset(settings, Path()), stage)
        found = coverage(Path(settings.path).name, candidates, show_text=may_show_text(False))
    write_new(files)
    Cache(folder / ".rankgate").folder("")
    gates = shlex.quote(str(folder / "gates"))
    show(
        wrap("\n".join(found)),
        f"The suite is set up in {folder / 'gates' / 'suite.yaml'}. Next:\n"
        f"  pytest {gates} --rankgate-update   # record baselines, then commit them\n"
        f"  pytest {gates}                     # on every change",
    )
