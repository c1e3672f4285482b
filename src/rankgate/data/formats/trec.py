"""Qrels and run files, in TREC's layout or BEIR's, or as a table with a header."""

from __future__ import annotations

import csv
import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, groupby, islice, zip_longest
from operator import gt, itemgetter, neg
from pathlib import Path

from rankgate.data.label_files.cells import GRADES_REMEDY, grade_of, holding
from rankgate.data.labels import Labels, require_shared_ids
from rankgate.errors import RankgateError
from rankgate.files import read_blocks, read_lines
from rankgate.runs import Ranking, Run
from rankgate.words import some

_HEADER_WITHIN = 20
_ABSENT = -1
"""The place of a column that the file lacks: a run needs only one of rank and score."""
_QUERY = "q|qid|query|queryid|topic|topicid"
_DOC = "doc|docid|docno|document|documentid|corpusid|passageid|pid|productid|itemid|chunkid|sku"
_GRADE = "score|rel|relevance|grade|label|judge?ment|rating|escilabel"


@dataclass(frozen=True)
class _Layout:
    remedy: str
    width: str
    names: dict[str, str]
    """What each wanted column may be called in a header."""
    places: dict[int, Sequence[int]]
    """Without a header: where they are, by the number of columns."""


_QRELS = _Layout(
    "Write 'query 0 document grade' or 'query document grade' on each line.",
    "3 or 4",
    {"query": _QUERY, "document": _DOC, "grade": _GRADE},
    {3: (0, 1, 2), 4: (0, 2, 3)},
)
_RUN = _Layout(
    "Write 'query Q0 document rank score name' or 'query document rank' on each line, or name the columns.",
    "3 or 6",
    {"query": _QUERY, "document": _DOC, "rank": "rank|position", "score": "score|sim"},
    {3: (0, 1, 2, _ABSENT)} | dict.fromkeys(range(5, 30), (0, 2, 3, 4)),
)


def read_qrels(paths: Path | Sequence[Path], words: Mapping[str, float] | None = None) -> dict[str, Labels]:
    """`words` give the grades of labels like Exact and Partial."""
    grades: dict[str, dict[str, float]] = {}
    numbers: dict[str, float | None] = {}
    for path in [paths] if isinstance(paths, Path) else paths:
        for line, (query, doc, text) in _judgments(path):
            if (grade := numbers.get(text)) is None:
                grade = numbers[text] = grade_of(text, words or {})
            if grade is None:
                others = {
                    each: None for _, (*_, each) in _judgments(path) if grade_of(each, words or {}) is None
                }
                cause = "the grade is not a finite number"
                raise RankgateError(cause, GRADES_REMEDY, path=path, line=line, detail=holding(*others))
            if grades.setdefault(query, {}).setdefault(doc, grade) != grade:
                cause = f"document '{doc}' has two different grades for query '{query}'"
                raise RankgateError(cause, "Keep one.", path=path, line=line)
    return {query: Labels(graded) for query, graded in grades.items()}


def read_run(path: Path) -> Run:
    """Documents go by score, and equal scores by the rank column, whatever the order of the lines."""
    listed: dict[str, tuple[list[str], list[str], array[float]]] = {}
    by_rank = False
    try:
        for _, (queries, docs, ranks, texts) in _columns(path, _RUN):
            by_rank = not texts
            numbers, start = array("d", map(neg, map(_whole, ranks)) if by_rank else map(float, texts)), 0
            for query, lines in groupby(queries):
                end = start + len(list(lines))
                ids, packed_ranks, scores = listed.setdefault(query, ([], [], array("d")))
                ids += docs[start:end]
                scores += numbers[start:end]
                packed_ranks.append(" ".join(ranks[start:end]))  # Read only if they have a tie to break.
                start = end
        if by_rank:
            _require_ranks([scores for *_, scores in listed.values()], path)
        run = {}
        for query, (ids, packed_ranks, scores) in listed.items():
            if len(set(ids)) < len(ids) or not math.isfinite(sum(scores)):
                _find_fault(path)
            if not all(map(gt, scores, scores[1:])):
                places = " ".join(packed_ranks).split() or "0" * len(ids)
                keys = sorted(zip(map(neg, scores), map(int, map(float, places)), count()))
                ids, scores = [ids[i] for *_, i in keys], array("d", [scores[i] for *_, i in keys])
            run[query] = Ranking(ids, scores)
    except (ValueError, OverflowError):
        _find_fault(path)
        raise
    return run


def _whole(text: str) -> float:
    """Not a number, unless it is a whole one."""
    return number if (number := float(text)).is_integer() else math.nan


def _require_ranks(lists: Sequence[Sequence[float]], path: Path) -> None:
    """Three columns could as well end in a score or a grade. The lists hold the ranks, negated."""
    distinct = all(
        len(set(each)) == len(each) and math.isfinite(sum(each)) and max(each) <= 0 for each in lists
    )
    longer = [each for each in lists if len(each) > 1]
    counts_down = bool(longer) and all(all(map(gt, each[1:], each)) for each in longer)
    named = _settle(_start(path), _RUN, path)[3]
    if not distinct or (not named and (counts_down or max(map(max, lists)) < -1)):
        remedy = "Ranks count up from 1 for each query. If they are scores, add the header 'query doc score'."
        raise RankgateError(
            "the run has no scores, and its third column does not read as ranks", remedy, path=path
        )


def require_overlap(labels: dict[str, Labels], run: Run, path: Path) -> None:
    require_shared_ids("query", labels, run, path)
    if all(labels[query].grades.keys().isdisjoint(run[query].ids) for query in labels if query in run):
        judged = dict.fromkeys(doc for label in labels.values() for doc in label.grades)
        found = dict.fromkeys(doc for ranking in run.values() for doc in ranking.ids)
        if judged:
            require_shared_ids("document", judged, found, path)


def _find_fault(path: Path) -> None:
    """Reads a run again, slowly, for the line at fault."""
    seen = set()
    for line, (query, doc, rank, score) in _records(path, _RUN):
        for what, text in (("rank", rank), ("score", score)):
            _number(text or "0", what, query, path, line)
        if (query, doc) in seen:
            cause = f"document '{doc}' is listed twice for query '{query}'"
            raise RankgateError(cause, "List each document once for a query.", path=path, line=line)
        seen.add((query, doc))


def _judgments(path: Path) -> Iterator[tuple[int, tuple[str, ...]]]:
    if not path.name.lower().removesuffix(".gz").endswith((".parquet", ".jsonl", ".xlsx")):
        yield from _records(path, _QRELS)
        return
    from rankgate.data.formats.rows import read_table

    for row in read_table(path, ("query_id", "qid", "query", "topic")):
        names = list(row.fields)
        query, doc, grade = (names[at] for at in _places(names, _QRELS, path, row.line))
        yield row.line, (row.id(query), row.id(doc), str(row.get(grade)))


def _records(path: Path, layout: _Layout) -> Iterator[tuple[int, tuple[str, ...]]]:
    for numbers, columns in _columns(path, layout):
        yield from zip(numbers, zip_longest(*columns, fillvalue=""), strict=True)


def _start(path: Path) -> list[tuple[int, str]]:
    return list(islice((line for line in read_lines(path) if not _is_filler(line[1])), _HEADER_WITHIN))


def _columns(path: Path, layout: _Layout) -> Iterator[tuple[Sequence[int], Sequence[Sequence[str]]]]:
    """Block by block, the line numbers and the wanted columns. A header, or else the first line, settles the layout."""
    start = _start(path)
    split, width, wanted, skip = _settle(start, layout, path)
    if skip == len(start):
        raise RankgateError("the file has no records", layout.remedy, path=path)
    places = [place for place in wanted if place != _ABSENT]
    pick, begins = itemgetter(*places), start[skip][0]

    def with_absent(columns: Iterable[Sequence[str]]) -> list[Sequence[str]]:
        present = iter(columns)
        return [() if place == _ABSENT else next(present) for place in wanted]

    for first, block in read_blocks(path):
        if split is str.split and first >= begins and not block.startswith("#") and "\n#" not in block:
            # Splitting a whole block at once is several times faster. The marks show that no line is irregular.
            cells, lines = block.replace("\n", " \0 ").split(), block.count("\n") + 1
            if len(cells) == lines * (width + 1) - 1 and cells[width :: width + 1].count("\0") == lines - 1:
                yield range(first, first + lines), with_absent(cells[place :: width + 1] for place in places)
                continue
        rows = {}
        for number, text in enumerate(block.split("\n"), first):
            if number >= begins and not _is_filler(text):
                fields = text.split() if len(fields := split(text)) == 1 else fields
                fits = len(fields) == width or (
                    layout is _RUN and split is str.split and len(fields) > max(places) > 2
                )
                if not (fits and all(pick(fields))):
                    cause = f"expected {width} columns, found {sum(map(bool, fields))}"
                    raise RankgateError(cause, layout.remedy, path=path, line=number)
                rows[number] = pick(fields)
        if rows:
            yield list(rows), with_absent(zip(*rows.values(), strict=True))


def _settle(
    start: Sequence[tuple[int, str]], layout: _Layout, path: Path
) -> tuple[Callable[[str], list[str]], int, Sequence[int], int]:
    splitters = [*map(_separated_by, "\t,;|"), str.split]
    for index, (_, text) in enumerate(start):
        for split in splitters:
            with suppress(RankgateError):
                return split, len(split(text)), _places(split(text), layout, path, None), index + 1
    for line, text in start[:1]:
        if not re.search(r"\d", text):  # A header, then, which lacks a column.
            for names in (names for split in splitters if len(names := split(text)) > 2):
                if any(re.fullmatch(_QUERY, _plain(name)) for name in names[:2] if len(name) > 1):
                    _places(names, layout, path, line)
    number, text = start[0] if start else (None, "")
    # With tabs between the columns, ids may hold spaces; otherwise plain white space is the fast way.
    spaced = "\t" in text and (
        layout is _QRELS or '"' in text or any(" " in f for _, t in start for f in splitters[0](t)[:3])
    )
    for split in splitters if spaced else [str.split, *splitters]:
        if (width := len(split(text))) in layout.places:
            return split, width, layout.places[width], 0
    cause = f"expected {layout.width} columns, found {len(text.split())}" if start else "the file is empty"
    raise RankgateError(cause, layout.remedy, path=path, line=number)


def _places(names: Sequence[str], layout: _Layout, path: Path, line: int | None) -> list[int]:
    """Where the wanted columns are in a header. An id goes before a bare `query` or `document`, which may be text."""
    order = sorted(
        range(len(names)), key=lambda at: _plain(names[at]) in ("query", "topic", "document", "doc")
    )
    found = {
        role: next((at for at in order if re.fullmatch(wanted, _plain(names[at]))), _ABSENT)
        for role, wanted in layout.names.items()
    }
    absent = [role for role, at in found.items() if at == _ABSENT]
    if absent and absent not in (["rank"], ["score"]):
        remedy = f"Name it {' or '.join(layout.names[absent[0]].split('|')[:3])}."
        cause = f"no column holds the {absent[0]} (found: {some(names, 12)})"
        raise RankgateError(cause, remedy, path=path, line=line)
    return list(found.values())


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _separated_by(mark: str) -> Callable[[str], list[str]]:
    def split(text: str) -> list[str]:
        line = text.strip("\r\n " + ("\t" if mark == "\t" else ""))
        fields = (
            next(csv.reader([line], delimiter=mark, skipinitialspace=True))
            if '"' in line
            else line.split(mark)
        )
        return [field.strip() for field in fields]

    return split


def _is_filler(text: str) -> bool:
    return text.lstrip().startswith("#") or not text.strip('\t\n ,;|"')


def _number(text: str, what: str, query: str, path: Path, line: int) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        cause, remedy = (
            f"the {what} is not a finite number",
            "Write a plain number, with a point for decimals.",
        )
        raise RankgateError(
            cause, remedy, path=path, line=line, detail=f"It is '{text}' for query '{query}'."
        )
    return number
