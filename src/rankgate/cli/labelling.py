"""`rankgate label` and `rankgate review`: labels from a model, and from people."""

from __future__ import annotations

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from rankgate.cli.common import (
    DATASET,
    Columns,
    Corpus,
    FirstStageSpec,
    Grades,
    Language,
    Pipelines,
    Split,
    SuitePath,
    chosen_systems,
    dataset_settings,
    opened,
    show,
    working,
)
from rankgate.errors import RankgateError
from rankgate.words import count


def label(
    judge: Annotated[
        str,
        typer.Option(metavar="SPEC", help="A chat, jev or local-judge scorer, or a function that grades."),
    ],
    dataset: Annotated[str | None, DATASET] = None,
    corpus: Corpus = None,
    scorer: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="A system to pool; in a suite, one more. Repeats."),
    ] = None,
    pipeline: Pipelines = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .jsonl or .csv file, new or to go on with.")
    ] = None,
    draft: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Write N questions from the corpus.")
    ] = None,
    depth: Annotated[int, typer.Option(min=1, help="How many of each system's passages to pool.")] = 10,
    first_stage: FirstStageSpec = None,
    top_k: Annotated[int | None, typer.Option(min=1, help="Candidates for each query. Default: 30.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N queries.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="A seeded sample of N queries.")] = None,
    language: Language = None,
    column: Columns = None,
    grade: Grades = None,
    split: Split = None,
    folder: SuitePath = Path(),
) -> None:
    """Have a model grade the top passages that have no label, by default the suite's, or draft questions."""
    from rankgate.cache import Cache
    from rankgate.commands.inputs import Inputs
    from rankgate.data.corpus.load import read_corpus
    from rankgate.data.journal import Journal
    from rankgate.labelling import judge_labels as labelling
    from rankgate.labelling.drafted_questions import draft as draft_questions
    from rankgate.layout import find_suite
    from rankgate.privacy import may_show_text
    from rankgate.reports.terminal.labelling import drafted_text, labelled_text
    from rankgate.systems.judges.annotator import Annotator
    from rankgate.systems.specs import resolve

    if not (dataset or draft):
        if any((corpus, out, first_stage, top_k, limit, sample, language, column, grade, split)):
            remedy = (
                "Add --dataset. For a suite's own datasets, give only --judge, and any more systems to pool."
            )
            raise RankgateError("these options describe a dataset, but none is named", remedy)
        with opened(folder) as suite:
            inside_suite = find_suite(Path()) == suite.root
            annotator = Annotator(resolve(judge, Path.cwd() if inside_suite else suite.root))
            more = list(scorer or ())
            more += [suite.runs.add(system) for system in chosen_systems(None, pipeline)]
            results = list(labelling.label_suite(suite, more, annotator, depth))
        texts = [labelled_text(result) for result in results]
        return show(*texts, "Record their baselines with --rankgate-update; that needs no reason.")
    if draft and (dataset or scorer or pipeline or not corpus):
        raise RankgateError(
            "--draft writes questions from documents alone", "Give it --corpus, --judge and --out."
        )
    if not (draft or scorer or pipeline):
        raise RankgateError("there is nothing to pool", "Name a --scorer or a --pipeline.")
    if not out:
        raise RankgateError("the labels have nowhere to go", "Name a file, like --out labels.jsonl.")
    settings = dataset_settings(
        dataset or str(out),
        column,
        grade,
        corpus=corpus,
        language=language,
        split=split,
        limit=limit,
        sample=sample,
    )
    with working(show_text=may_show_text(False)) as progress:
        cache = Cache.locate(find_suite(Path()))
        annotator = Annotator(resolve(judge))
        journal = Journal(out, cache)
        if draft:
            documents = read_corpus(settings, Path())
            drafted = draft_questions(documents, draft, annotator, journal, cache, progress)
            text = drafted_text(drafted)
        else:
            systems = chosen_systems(scorer, pipeline)
            candidates = Inputs.of(settings, systems, first_stage, top_k).candidates(cache, progress)
            outputs = labelling.outputs_on(candidates, systems, cache, progress)
            labelled = labelling.label_into(journal, outputs, annotator, depth, cache, progress)
            text = labelled_text(labelled)
    show(text)
    raise typer.Exit(1 if draft and not drafted.questions else 0)


def review(
    challenger: Annotated[
        str | None, typer.Argument(metavar="[CHALLENGER]", help="Default: that of the last `decide`.")
    ] = None,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="As for `decide`.")] = None,
    incumbent: Annotated[str | None, typer.Option(metavar="SPEC", help="As for `decide`.")] = None,
    to_sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the next pairs to a .xlsx or .csv file.")
    ] = None,
    pairs: Annotated[int, typer.Option(min=1, help="How many pairs the sheet gets.")] = 200,
    from_sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the answers in a sheet.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any that is free.")] = 0,
    folder: SuitePath = Path(),
) -> None:
    """Grade passages yourself, in a browser or a spreadsheet, to check a model's labels or to make the first."""
    from rankgate.labelling.review_queue import queue_for
    from rankgate.labelling.review_sheet import read_sheet, write_sheet
    from rankgate.reports.html.review_page import ReviewServer
    from rankgate.reports.terminal.labelling import taken_text

    with opened(folder) as suite:
        queue = queue_for(suite, challenger, incumbent, profile)
    if from_sheet:
        show(taken_text(read_sheet(from_sheet, queue)))
    if to_sheet:
        waiting = list(islice(queue.waiting(), pairs))
        write_sheet(to_sheet, waiting)
        show(
            f"Wrote {count(len(waiting), 'pair')} for {queue.about} to {to_sheet}. Read it back with --from-sheet."
        )
    if not (from_sheet or to_sheet):
        with ReviewServer(queue, port) as server, suppress(KeyboardInterrupt):
            show(f"Pairs for {queue.about}. Open this address, and stop with Ctrl-C:\n{server.url}")
            server.serve_forever()
