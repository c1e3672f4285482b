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
    new = grades.total() - grades[None]
    spread = f" ({', '.join(f'{grades[grade]:,} of grade {grade}' for grade in GRADES)})" if new else ""
    lines = [
        f"{relative(result.path)}: {count(new, 'new label')}{spread}; {count(result.had_labels, 'pair')} had one."
    ]
    if grades[None]:
        lines += [f"No label for {count(grades[None], 'pair')}: the answer was unreadable, or off the scale."]
    if new >= 20 and max(grades[grade] for grade in GRADES) >= 0.95 * new:
        lines += ["The judge gave nearly every pair the same grade, so these labels can tell little apart."]
    lines += ["These are a model's labels. `rankgate review` measures how far people agree."] if new else []
    return wrap("\n".join(lines))


def drafted_text(result: Drafted) -> str:
    lines = [
        f"{relative(result.path)}: {count(result.questions, 'question')}, of {result.wanted:,} asked for."
    ]
    if result.dropped:
        lines += [f"Dropped: {'; '.join(f'{n:,} with {why}' for why, n in result.dropped.most_common())}."]
    lines += (
        ["A model wrote them, so read them. Real queries make a better test."] if result.questions else []
    )
    return wrap("\n".join(lines))


def taken_text(taken: Taken) -> str:
    blank = f" Left blank: {count(taken.blank, 'row')}." if taken.blank else ""
    unknown = (
        f" Left out: {count(taken.unknown, 'pair')} that this queue lacks. "
        "If the sheet was for another challenger, name that one, and read it again."
        if taken.unknown
        else ""
    )
    return wrap(f"Took {count(taken.answers, 'answer')}.{blank}{unknown}")
