"""The labels that `label` and `review` add to a dataset. They have a file of their own beside it."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path

from rankgate.data.dataset import Dataset, DatasetSettings, Query
from rankgate.data.label_files.queries import LabelFile
from rankgate.data.label_files.reader import labels_in, with_stated_labels
from rankgate.data.label_matching import Passages, apply_labels, stated_labels
from rankgate.data.labels import StatedLabel
from rankgate.data.questions import normalized_question
from rankgate.files import digest
from rankgate.words import count, queries

SUFFIX = ".judgments.jsonl"


def judgments_file(settings: DatasetSettings, root: Path) -> Path:
    """Return where the dataset's judgments are: `labels.judgments.jsonl` for `labels.csv`."""
    path = root / Path(settings.path).expanduser()
    if path.name.endswith(SUFFIX):
        return path
    if path.name in ("", ".."):  # The folder's own name is needed.
        path = Path(os.path.abspath(path))  # noqa: PTH100
    stem = Path(path.name.removesuffix(".gz")).stem
    return path.with_name(stem + SUFFIX)


def read_judgments(path: Path, passages: Passages | None = None) -> dict[str, list[StatedLabel]]:
    """Return the labels by the query's text as it is asked, which outlasts its id.

    Where two people graded one pair, the later counts.
    """
    if not path.is_file() or not path.stat().st_size:
        return {}
    judgments: dict[str, list[StatedLabel]] = {}
    for entry in LabelFile(path, DatasetSettings(path=path.name)).by_id.values():
        labels = labels_in(entry, passages, path)
        judgments.setdefault(normalized_question(entry.text), []).extend(labels)
    return judgments


def with_added_labels(query: Query, more: list[StatedLabel], passages: Passages) -> Query:
    """Return the query with these labels added to its own, and all of them applied to the passages."""
    if not more:
        return query
    return apply_labels(with_stated_labels(query, stated_labels(query) + more), passages)


def with_judgments(dataset: Dataset, path: Path) -> Dataset:
    """Return the dataset with the labels that this file of judgments adds to its queries."""
    passages = Passages(dataset.passages, dataset.metadata)
    judgments = read_judgments(path, passages if dataset.passages else None)
    added: dict[str, list[StatedLabel]] = {}
    for query in dataset.queries + dataset.unlabelled:
        labels = judgments.get(normalized_question(query.text))
        if labels:
            added[query.id] = labels
    if not added:
        return dataset
    all_added = list(chain.from_iterable(added.values()))
    passages.finder.expect({label.quote for label in all_added if label.quote})

    labelled = [with_added_labels(query, added.get(query.id, []), passages) for query in dataset.queries]
    unlabelled = []
    for query in dataset.unlabelled:
        labels = added.get(query.id, [])
        # With nothing relevant, no ranking is better than another, so only the drift gate can watch a query.
        if any(label.grade > 0 for label in labels):
            labelled.append(with_added_labels(query, labels, passages))
        else:
            unlabelled.append(with_added_labels(query, labels, passages))
    if not dataset.passages:
        labelled = [replace(query, unmatched=[]) for query in labelled]

    labels_hash = _hash_with(dataset.labels_hash, added)
    sources = {
        name: labels_hash if old == dataset.labels_hash else old for name, old in dataset.sources.items()
    }
    notes = [note.removesuffix(" No query has a label.") for note in dataset.notes]
    by_models = sum(bool(label.judge) for label in all_added)
    notes.append(
        f"{path.name} adds {count(len(all_added), 'label')} to {queries(len(added))}; "
        f"a model made {by_models:,} of them."
    )
    return replace(
        dataset,
        queries=labelled,
        unlabelled=unlabelled,
        unjudged=dataset.unjudged - len(dataset.unlabelled) + len(unlabelled),
        sources=sources,
        labels_hash=labels_hash,
        notes=notes,
    )


def _hash_with(labels_hash: str, added: dict[str, list[StatedLabel]]) -> str:
    """Return a hash of the dataset's own labels and those added to them."""
    rows = []
    for name, labels in added.items():
        rows += [[name, label.key, label.grade, label.judge] for label in labels]
    return digest([labels_hash, rows])
