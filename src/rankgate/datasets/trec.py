"""Qrels and run files, in TREC's layout or BEIR's."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path

from rankgate.datasets.labels import Labels, require_shared_ids
from rankgate.errors import RankgateError
from rankgate.files import read_lines
from rankgate.runs import Ranking, Run

_QRELS = "Write 'query 0 document grade' or 'query document grade' on each line."
_RUN = "Write 'query Q0 document rank score name' on each line."


def read_qrels(path: Path) -> dict[str, Labels]:
    grades: dict[str, dict[str, float]] = {}
    width = 0
    for line, fields in _records(path, (3, 4)):
        if len(fields) not in (3, 4) or width not in (0, len(fields)):
            cause = f"expected {width or '3 or 4'} columns, found {len(fields)}"
            raise RankgateError(cause, _QRELS, path=path, line=line)
        is_first, width = not width, len(fields)
        if is_first and _is_header(fields):
            continue
        query, doc, grade = fields[0], fields[-2], _number(fields[-1], "grade", fields[0], path, line)
        if grades.setdefault(query, {}).setdefault(doc, grade) != grade:
            cause = f"document '{doc}' has two different grades for query '{query}'"
            raise RankgateError(cause, "Keep one.", path=path, line=line)
    if not grades:
        raise RankgateError("the file has no judgments", _QRELS, path=path)
    return {query: Labels(graded) for query, graded in grades.items()}


def read_run(path: Path) -> Run:
    """Documents go by score, and equal scores by the rank column, whatever the order of the lines."""
    rows: dict[str, dict[str, tuple[float, float]]] = {}
    for line, fields in _records(path, (5, 6)):
        if len(fields) < 5:
            raise RankgateError(f"expected 6 columns, found {len(fields)}", _RUN, path=path, line=line)
        if not rows and _is_header(fields[:5]):
            continue
        query, doc = fields[0], fields[2]
        listed = rows.setdefault(query, {})
        if doc in listed:
            cause = f"document '{doc}' is listed twice for query '{query}'"
            raise RankgateError(cause, "List each document once for a query.", path=path, line=line)
        rank = _number(fields[3], "rank", query, path, line)
        listed[doc] = (-_number(fields[4], "score", query, path, line), rank)
    if not rows:
        raise RankgateError("the file has no results", _RUN, path=path)
    run = {}
    for query, listed in rows.items():
        ids = sorted(listed, key=listed.__getitem__)
        run[query] = Ranking(ids, array("d", [-listed[doc][0] for doc in ids]))
    return run


def require_overlap(labels: dict[str, Labels], run: Run, path: Path) -> None:
    require_shared_ids("query", labels, run, path)
    if all(labels[query].grades.keys().isdisjoint(run[query].ids) for query in labels if query in run):
        judged = dict.fromkeys(doc for label in labels.values() for doc in label.grades)
        found = dict.fromkeys(doc for ranking in run.values() for doc in ranking.ids)
        if judged:
            require_shared_ids("document", judged, found, path)


def _records(path: Path, widths: tuple[int, ...]) -> Iterator[tuple[int, list[str]]]:
    for line, text in read_lines(path):
        if text.lstrip().startswith("#"):
            continue
        # With tabs between the columns, ids may hold spaces.
        fields = text.strip().split("\t")
        if len(fields) not in widths:
            fields = text.split()
        if len(fields) == 1:
            fields = re.split("[,;]", fields[0])
        if any(fields := [field.strip().strip('"') for field in fields]):
            yield line, fields


def _is_header(fields: list[str]) -> bool:
    return bool(re.match("q|topic", fields[0], re.I) and re.search("score|rel|grade|label", fields[-1], re.I))


def _number(text: str, what: str, query: str, path: Path, line: int) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        cause = f"the {what} '{text}' for query '{query}' is not a finite number"
        raise RankgateError(cause, _QRELS if what == "grade" else _RUN, path=path, line=line)
    return number
