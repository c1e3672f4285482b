"""The labels that `label` and `review` add to a dataset. They have a file of their own beside it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from rankgate.data.dataset import Dataset, DatasetSettings, Query
from rankgate.data.label_files.queries import LabelFile
from rankgate.data.label_files.reader import labels_in, stating
from rankgate.data.label_matching import Passages, apply_labels, stated_by
from rankgate.data.labels import Stated
from rankgate.data.questions import as_asked
from rankgate.files import digest
from rankgate.words import count, queries

SUFFIX = ".judgments.jsonl"


def judgments_file(settings: DatasetSettings, root: Path) -> Path:
    path = root / Path(settings.path).expanduser()
    if path.name.endswith(SUFFIX):
        return path
    path = Path(os.path.abspath(path)) if path.name in ("", "..") else path  # noqa: PTH100
    return path.with_name(Path(path.name.removesuffix(".gz")).stem + SUFFIX)


def read_judgments(path: Path, passages: Passages | None = None) -> dict[str, list[Stated]]:
    """By the query's text as it is asked, which outlasts its id. Where two people graded one pair, the later counts."""
    found: dict[str, list[Stated]] = {}
    if path.is_file() and path.stat().st_size:
        for entry in LabelFile(path, DatasetSettings(path=path.name)).by_id.values():
            found.setdefault(as_asked(entry.text), []).extend(labels_in(entry, passages, path))
    return found


def with_more(query: Query, more: list[Stated], passages: Passages) -> Query:
    return apply_labels(stating(query, stated_by(query) + more), passages) if more else query


def with_judgments(dataset: Dataset, path: Path) -> Dataset:
    passages = Passages(dataset.passages, dataset.metadata)
    found = read_judgments(path, passages if dataset.passages else None)
    every = dataset.queries + dataset.unlabelled
    if not (more := {query.id: labels for query in every if (labels := found.get(as_asked(query.text)))}):
        return dataset
    added = [label for labels in more.values() for label in labels]
    passages.finder.expect({label.quote for label in added if label.quote})
    # With nothing relevant, no ranking is better than another, so only the drift gate can watch a query.
    answered = {name for name, labels in more.items() if any(label.grade > 0 for label in labels)}
    unlabelled = [
        with_more(query, more.get(query.id, []), passages)
        for query in dataset.unlabelled
        if query.id not in answered
    ]
    labelled = dataset.queries + [query for query in dataset.unlabelled if query.id in answered]
    labelled = [with_more(query, more.get(query.id, []), passages) for query in labelled]
    content = digest([dataset.labels_hash, [[n, e.key, e.grade, e.judge] for n in more for e in more[n]]])
    note = f"{path.name} adds {count(len(added), 'label')} to {queries(len(more))}"
    return replace(
        dataset,
        queries=labelled if dataset.passages else [replace(query, unmatched=[]) for query in labelled],
        unlabelled=unlabelled,
        unjudged=dataset.unjudged - len(dataset.unlabelled) + len(unlabelled),
        sources={
            name: content if old == dataset.labels_hash else old for name, old in dataset.sources.items()
        },
        labels_hash=content,
        notes=[
            *(each.removesuffix(" No query has a label.") for each in dataset.notes),
            f"{note}; a model made {sum(bool(label.judge) for label in added):,} of them.",
        ],
    )
