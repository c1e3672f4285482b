"""What `label` and `review` did."""

from __future__ import annotations

from rankgate.data.pairs import GRADES
from rankgate.labelling.drafted_questions import Drafted
from rankgate.labelling.judge_labels import Labelled
from rankgate.labelling.review_sheet import Taken
from rankgate.layout import relative
from rankgate.reports.prose.text import wrap
from rankgate.words import count


def labelled_text(result: Labelled) -> str:
    grades = result.grades
    unreadable = grades[None]
    new = grades.total() - unreadable
    added = count(new, "new label")
    if new:
        spread = ", ".join(f"{grades[grade]:,} of grade {grade}" for grade in GRADES)
        added += f" ({spread})"
    lines = [f"{relative(result.path)}: {added}; {count(result.had_labels, 'pair')} had one."]
    if unreadable:
        lines.append(
            f"No label for {count(unreadable, 'pair')}: the answer was unreadable, or off the scale."
        )
    if new >= 20 and max(grades[grade] for grade in GRADES) >= 0.95 * new:
        lines.append(
            "The judge gave nearly every pair the same grade, so these labels can tell little apart."
        )
    if new:
        lines.append("These are a model's labels. `rankgate review` measures how far people agree.")
    return wrap("\n".join(lines))


def drafted_text(result: Drafted) -> str:
    lines = [
        f"{relative(result.path)}: {count(result.questions, 'question')}, of {result.wanted:,} asked for."
    ]
    if result.dropped:
        reasons = "; ".join(f"{number:,} with {why}" for why, number in result.dropped.most_common())
        lines.append(f"Dropped: {reasons}.")
    if result.questions:
        lines.append("A model wrote them, so read them. Real queries make a better test.")
    return wrap("\n".join(lines))


def taken_text(taken: Taken) -> str:
    text = f"Took {count(taken.answers, 'answer')}."
    if taken.blank:
        text += f" Left blank: {count(taken.blank, 'row')}."
    if taken.unknown:
        text += (
            f" Left out: {count(taken.unknown, 'pair')} that this queue lacks. "
            "If the sheet was for another challenger, name that one, and read it again."
        )
    return wrap(text)
