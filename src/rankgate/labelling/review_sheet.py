"""The queue of `review` as a spreadsheet, and its answers read back."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rankgate.data.formats.rows import read_table
from rankgate.data.journal import as_cell
from rankgate.data.label_files.cells import grade_of, is_blank
from rankgate.data.pairs import GRADES, Pair
from rankgate.errors import RankgateError
from rankgate.files import write_bytes
from rankgate.labelling.review_queue import Queue
from rankgate.systems.judges.annotator import SCALE
from rankgate.words import printable

_HEADER = ("pair", "query", "passage", "grade")
_TITLE = "Grade each passage, from the top down. " + " ".join(
    f"{grade}: {text}" for grade, text in SCALE.items()
)


class Taken(NamedTuple):
    answers: int
    blank: int
    unknown: int
    """Rows whose pair is no longer in the queue: its text has changed, or it belongs to another decision."""


def write_sheet(path: Path, pairs: Sequence[Pair]) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".xlsx", ".csv"):
        raise RankgateError(
            "a sheet cannot be written in this format", "Name a .xlsx or .csv file.", path=path
        )
    if path.exists():
        raise RankgateError("it exists, and may hold someone's answers", "Name a new file.", path=path)
    rows = []
    for pair in pairs:
        rows.append([pair.id, as_cell(printable(pair.query.text)), as_cell(printable(pair.text)), ""])
    write_bytes(path, _workbook(rows) if suffix == ".xlsx" else _csv(rows))


def read_sheet(path: Path, queue: Queue) -> Taken:
    """Give the queue all of a sheet's answers, or none if any is bad. Rows may have been sorted or deleted."""
    grades: dict[str, int] = {}
    blank = 0
    for row in read_table(path, ("pair",), "pair"):
        if not {"pair", "grade"} <= row.fields.keys():
            raise row.error(
                "it lacks the column 'pair' or 'grade'", "Use a sheet from `rankgate review --to-sheet`."
            )
        name = str(row.fields["pair"]).strip()
        cell = row.fields["grade"]
        if is_blank(cell):
            blank += 1
            continue
        grade = grade_of(cell, {})
        if grade not in GRADES or not str(cell).strip()[0].isdigit():
            raise row.error("the grade is not 0, 1, 2 or 3", "Correct it, or clear it.", cell)
        first_grade = grades.setdefault(name, int(grade or 0))
        if first_grade != grade:
            raise row.error("this pair has another grade in an earlier row", "Keep one.")
    known = {name: grade for name, grade in grades.items() if name in queue.items}
    if grades and not known:
        remedy = "Name the challenger and profile that it was written for, and use the same documents."
        raise RankgateError(f"none of its pairs is in the queue for {queue.about}", remedy, path=path)
    queue.take(known)
    return Taken(len(known), blank, len(grades) - len(known))


def _csv(rows: list[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([[_TITLE], _HEADER, *rows])
    return text.getvalue().encode("utf-8-sig")  # Excel reads UTF-8 only after this mark.


def _workbook(rows: list[list[str]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment
    from openpyxl.worksheet.datavalidation import DataValidation

    workbook = Workbook()
    sheet = workbook.active
    for row in [[_TITLE], _HEADER, *rows]:
        sheet.append(row)
    for column, width in zip("ABCD", (16, 40, 110, 8), strict=True):
        sheet.column_dimensions[column].width = width
        for cell in sheet[column]:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    sheet.merge_cells("A1:D1")
    sheet.row_dimensions[1].height = 48
    sheet.freeze_panes = "A3"
    choices = DataValidation(type="list", formula1='"0,1,2,3"', allow_blank=True, showErrorMessage=True)
    choices.add(f"D3:D{len(rows) + 3}")
    sheet.add_data_validation(choices)
    data = io.BytesIO()
    workbook.save(data)
    return data.getvalue()
