"""Qrels and run files, in TREC's layout or BEIR's, or as a table with a header."""

from __future__ import annotations

import csv
import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, groupby, islice, zip_longest
from operator import gt, itemgetter, neg
from pathlib import Path
from typing import NamedTuple

from rankgate.data.label_files.cells import GRADES_REMEDY, cell_detail, grade_of
from rankgate.data.labels import Labels, require_shared_ids
from rankgate.errors import RankgateError
from rankgate.files import read_blocks, read_lines
from rankgate.runs import Ranking, Run
from rankgate.words import some

_Splitter = Callable[[str], list[str]]

_HEADER_WITHIN = 20
_ABSENT = -1
"""The place of a column that the file lacks: a run needs only one of rank and score."""
_QUERY = "q|qid|query|queryid|topic|topicid"
_DOC = "doc|docid|docno|document|documentid|corpusid|passageid|pid|productid|itemid|chunkid|sku"
_GRADE = "score|rel|relevance|grade|label|judge?ment|rating|escilabel"


@dataclass(frozen=True)
class _Layout:
    """The columns of qrels, or of a run."""

    remedy: str
    width: str
    """The usual numbers of columns, for a message."""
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


class _Format(NamedTuple):
    """How the lines of one file are written."""

    split: _Splitter
    width: int
    places: Sequence[int]
    """Where each of the layout's columns is, or `_ABSENT`."""
    header_lines: int
    """How many of the first lines to skip, not counting blanks and comments. 0 if there is no header."""


class _Listing(NamedTuple):
    """One query's lines of a run, in the file's order."""

    ids: list[str]
    scores: array[float]
    """In a run with no scores, the ranks, negated."""
    packed_ranks: list[str]
    """The ranks of each stretch of lines, joined by spaces. They are parsed only if the lines need sorting."""


def read_qrels(paths: Path | Sequence[Path], words: Mapping[str, float] | None = None) -> dict[str, Labels]:
    """Return each query's labels. `words` give the grades of labels like Exact and Partial."""
    if isinstance(paths, Path):
        paths = [paths]
    words = words or {}
    grades: dict[str, dict[str, float]] = {}
    parsed: dict[str, float] = {}
    for path in paths:
        for line, (query, doc, text) in _judgments(path):
            grade = parsed.get(text)
            if grade is None:
                grade = grade_of(text, words)
                if grade is None:
                    raise _bad_grade_error(path, line, words)
                parsed[text] = grade
            earlier = grades.setdefault(query, {}).setdefault(doc, grade)
            if earlier != grade:
                cause = f"document '{doc}' has two different grades for query '{query}'"
                raise RankgateError(cause, "Keep one.", path=path, line=line)
    return {query: Labels(graded) for query, graded in grades.items()}


def _bad_grade_error(path: Path, line: int, words: Mapping[str, float]) -> RankgateError:
    """Return an error that lists the file's unreadable grades, not only the one on this line."""
    texts = dict.fromkeys(text for _, (_, _, text) in _judgments(path))
    unreadable = [text for text in texts if grade_of(text, words) is None]
    cause = "the grade is not a finite number"
    return RankgateError(cause, GRADES_REMEDY, path=path, line=line, detail=cell_detail(*unreadable))


def read_run(path: Path) -> Run:
    """Return the run. Documents go by score, and equal scores by the rank column, whatever the order of the lines."""
    try:
        listings, has_scores = _read_listings(path)
        if not has_scores:
            _require_ranks([listing.scores for listing in listings.values()], path)
        run = {}
        for query, listing in listings.items():
            has_repeats = len(set(listing.ids)) < len(listing.ids)
            if has_repeats or not math.isfinite(sum(listing.scores)):
                _refuse_faulty_line(path)
            run[query] = _ranking(listing)
    except (ValueError, OverflowError):
        _refuse_faulty_line(path)
        raise
    return run


def _read_listings(path: Path) -> tuple[dict[str, _Listing], bool]:
    """Return each query's lines, and whether the run has scores."""
    listings: dict[str, _Listing] = {}
    has_scores = True
    for _, (queries, docs, ranks, score_texts) in _column_blocks(path, _RUN):
        has_scores = bool(score_texts)
        scores = array("d", map(float, score_texts)) if has_scores else _negated_ranks(ranks)
        start = 0
        for query, lines in groupby(queries):
            end = start + len(list(lines))
            if query not in listings:
                listings[query] = _Listing([], array("d"), [])
            listing = listings[query]
            listing.ids.extend(docs[start:end])
            listing.scores.extend(scores[start:end])
            listing.packed_ranks.append(" ".join(ranks[start:end]))
            start = end
    return listings, has_scores


def _negated_ranks(texts: Sequence[str]) -> array[float]:
    """Return scores that keep the order of these ranks. A rank that is not a whole number gives NaN."""
    return array("d", [-rank if rank.is_integer() else math.nan for rank in map(float, texts)])


def _ranking(listing: _Listing) -> Ranking:
    """Return the documents by score, then by rank, then by line."""
    ids, scores, packed_ranks = listing
    is_descending = all(map(gt, scores, scores[1:]))
    if is_descending:
        return Ranking(ids, scores)
    rank_texts = " ".join(packed_ranks).split() or ["0"] * len(ids)
    ranks = map(int, map(float, rank_texts))
    order = [position for _, _, position in sorted(zip(map(neg, scores), ranks, count()))]
    return Ranking([ids[i] for i in order], array("d", [scores[i] for i in order]))


def _require_ranks(negated_ranks: Sequence[Sequence[float]], path: Path) -> None:
    """Raise unless the third column reads as ranks. Three columns could as well end in a score or a grade."""
    has_header = _detect_format(_first_lines(path), _RUN, path).header_lines > 0
    could_be_ranks = all(_could_be_ranks(values) for values in negated_ranks)
    if could_be_ranks and (has_header or not _look_like_scores(negated_ranks)):
        return
    cause = "the run has no scores, and its third column does not read as ranks"
    remedy = "Ranks count up from 1 for each query. If they are scores, add the header 'query doc score'."
    raise RankgateError(cause, remedy, path=path)


def _could_be_ranks(negated: Sequence[float]) -> bool:
    """Return whether one query's numbers are distinct, whole and not negative."""
    return len(set(negated)) == len(negated) and math.isfinite(sum(negated)) and max(negated) <= 0


def _look_like_scores(negated_ranks: Sequence[Sequence[float]]) -> bool:
    """Return whether the numbers count down for every query, or start above 1 for every query."""
    several = [values for values in negated_ranks if len(values) > 1]
    if several and all(_is_ascending(values) for values in several):
        return True
    lowest_rank = -max(map(max, negated_ranks))
    return lowest_rank > 1


def _is_ascending(values: Sequence[float]) -> bool:
    return all(map(gt, values[1:], values))


def require_overlap(labels: dict[str, Labels], run: Run, path: Path) -> None:
    """Raise if the run shares no query, or no document, with the labels."""
    require_shared_ids("query", labels, run, path)
    for query, query_labels in labels.items():
        if query in run and not query_labels.grades.keys().isdisjoint(run[query].ids):
            return
    judged = dict.fromkeys(chain.from_iterable(query_labels.grades for query_labels in labels.values()))
    ranked = dict.fromkeys(chain.from_iterable(ranking.ids for ranking in run.values()))
    if judged:
        require_shared_ids("document", judged, ranked, path)


def _refuse_faulty_line(path: Path) -> None:
    """Read a run again, slowly, and raise for the line at fault."""
    seen = set()
    for line, (query, doc, rank, score) in _records(path, _RUN):
        _require_number(rank or "0", "rank", query, path, line)
        _require_number(score or "0", "score", query, path, line)
        if (query, doc) in seen:
            cause = f"document '{doc}' is listed twice for query '{query}'"
            raise RankgateError(cause, "List each document once for a query.", path=path, line=line)
        seen.add((query, doc))


def _require_number(text: str, what: str, query: str, path: Path, line: int) -> None:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        cause = f"the {what} is not a finite number"
        remedy = "Write a plain number, with a point for decimals."
        detail = f"It is '{text}' for query '{query}'."
        raise RankgateError(cause, remedy, path=path, line=line, detail=detail)


def _judgments(path: Path) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield each line's number with its query, document and unparsed grade."""
    if not path.name.lower().removesuffix(".gz").endswith((".parquet", ".jsonl", ".xlsx")):
        yield from _records(path, _QRELS)
        return
    from rankgate.data.formats.rows import read_table

    for row in read_table(path, ("query_id", "qid", "query", "topic")):
        names = list(row.fields)
        query, doc, grade = (names[place] for place in _places_in_header(names, _QRELS, path, row.line))
        yield row.line, (row.id(query), row.id(doc), str(row.get(grade)))


def _records(path: Path, layout: _Layout) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield each line's number with its cells. That of an absent column is empty."""
    for numbers, columns in _column_blocks(path, layout):
        yield from zip(numbers, zip_longest(*columns, fillvalue=""), strict=True)


def _column_blocks(path: Path, layout: _Layout) -> Iterator[tuple[Sequence[int], Sequence[Sequence[str]]]]:
    """Yield, block by block, the line numbers and the layout's columns. An absent column is empty."""
    first_lines = _first_lines(path)
    form = _detect_format(first_lines, layout, path)
    if form.header_lines == len(first_lines):
        raise RankgateError("the file has no records", layout.remedy, path=path)
    first_record, _ = first_lines[form.header_lines]

    for first, block in read_blocks(path):
        columns = _split_at_once(block, form) if first >= first_record else None
        if columns is not None:
            yield range(first, first + len(columns[0])), columns
            continue
        lines = enumerate(block.split("\n"), first)
        header_left = max(0, first_record - first)
        numbers, columns = _split_by_line(islice(lines, header_left, None), form, layout, path)
        if numbers:
            yield numbers, columns


def _split_at_once(block: str, form: _Format) -> list[Sequence[str]] | None:
    """Return a block's columns, or None unless every line has the same number of cells between white space.

    This is several times faster than splitting line by line.
    """
    if form.split is not str.split or block.startswith("#") or "\n#" in block:
        return None
    # Each line break becomes a cell of its own. Where those marks fall shows that no line is irregular.
    cells = block.replace("\n", " \0 ").split()
    line_breaks = block.count("\n")
    stride = form.width + 1
    if (
        len(cells) != line_breaks * stride + form.width
        or cells[form.width :: stride].count("\0") != line_breaks
    ):
        return None
    return [() if place == _ABSENT else cells[place::stride] for place in form.places]


def _split_by_line(
    lines: Iterable[tuple[int, str]], form: _Format, layout: _Layout, path: Path
) -> tuple[list[int], list[Sequence[str]]]:
    """Return the numbers of the lines that hold records, and their columns."""
    split, width = form.split, form.width
    present = [place for place in form.places if place != _ABSENT]
    pick = itemgetter(*present)
    # The name that ends a line of a TREC run may be missing, or hold spaces.
    width_may_vary = layout is _RUN and split is str.split and max(present) > 2
    numbers = []
    rows = []
    for number, text in lines:
        if _is_filler(text):
            continue
        cells = split(text)
        if len(cells) == 1:
            cells = text.split()
        fits = len(cells) == width or (width_may_vary and len(cells) > max(present))
        if not fits or not all(pick(cells)):
            cause = f"expected {width} columns, found {sum(map(bool, cells))}"
            raise RankgateError(cause, layout.remedy, path=path, line=number)
        numbers.append(number)
        rows.append(pick(cells))
    if not rows:
        return [], []
    by_place = dict(zip(present, zip(*rows, strict=True), strict=True))
    return numbers, [by_place.get(place, ()) for place in form.places]


def _first_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines in which a header may be, with their numbers."""
    lines = ((number, text) for number, text in read_lines(path) if not _is_filler(text))
    return list(islice(lines, _HEADER_WITHIN))


def _detect_format(first_lines: Sequence[tuple[int, str]], layout: _Layout, path: Path) -> _Format:
    """Return the file's format, which its header settles, or else its first line."""
    if not first_lines:
        raise RankgateError("the file is empty", layout.remedy, path=path)
    splitters = [_splitter(separator) for separator in "\t,;|"] + [str.split]
    for index, (_, text) in enumerate(first_lines):
        for split in splitters:
            names = split(text)
            with suppress(RankgateError):
                return _Format(split, len(names), _places_in_header(names, layout, path, None), index + 1)

    line, text = first_lines[0]
    if not re.search(r"\d", text):  # A header, then, which lacks a column.
        for split in splitters:
            _refuse_incomplete_header(split(text), layout, path, line)
    if not _needs_tabs(first_lines, layout):
        splitters = [str.split, *splitters]  # The fast way.
    for split in splitters:
        width = len(split(text))
        if width in layout.places:
            return _Format(split, width, layout.places[width], header_lines=0)
    cause = f"expected {layout.width} columns, found {len(text.split())}"
    raise RankgateError(cause, layout.remedy, path=path, line=line)


def _refuse_incomplete_header(names: list[str], layout: _Layout, path: Path, line: int) -> None:
    """Raise for the column that is missing, if these names start like a header."""
    names_a_query = any(len(name) > 1 and re.fullmatch(_QUERY, _bare_name(name)) for name in names[:2])
    if len(names) > 2 and names_a_query:
        _places_in_header(names, layout, path, line)


def _needs_tabs(first_lines: Sequence[tuple[int, str]], layout: _Layout) -> bool:
    """Return whether to split at tabs rather than at any white space. Between tabs, ids may hold spaces."""
    _, first = first_lines[0]
    if "\t" not in first:
        return False
    if layout is _QRELS or '"' in first:
        return True
    split = _splitter("\t")
    for _, text in first_lines:
        first_cells = split(text)[:3]
        if any(" " in cell for cell in first_cells):
            return True
    return False


def _places_in_header(names: Sequence[str], layout: _Layout, path: Path, line: int | None) -> list[int]:
    """Return where the layout's columns are in a header. Raises if one that is needed is missing."""
    bare_names = [_bare_name(name) for name in names]
    # An id goes before a bare `query` or `document`, which may be text.
    order = sorted(
        range(len(names)), key=lambda place: bare_names[place] in ("query", "topic", "document", "doc")
    )
    places = {}
    for role, pattern in layout.names.items():
        matching = [place for place in order if re.fullmatch(pattern, bare_names[place])]
        places[role] = matching[0] if matching else _ABSENT

    absent = [role for role, place in places.items() if place == _ABSENT]
    if absent and absent not in (["rank"], ["score"]):
        usual_names = layout.names[absent[0]].split("|")[:3]
        cause = f"no column holds the {absent[0]} (found: {some(names, 12)})"
        raise RankgateError(cause, f"Name it {' or '.join(usual_names)}.", path=path, line=line)
    return list(places.values())


def _bare_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _splitter(separator: str) -> _Splitter:
    """Return a function that splits a line at this separator, minding double quotes."""
    padding = "\r\n \t" if separator == "\t" else "\r\n "

    def split(text: str) -> list[str]:
        line = text.strip(padding)
        if '"' in line:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            cells = line.split(separator)
        return [cell.strip() for cell in cells]

    return split


def _is_filler(text: str) -> bool:
    """Return whether the line is a comment, or holds nothing but separators."""
    return text.lstrip().startswith("#") or not text.strip('\t\n ,;|"')
