"""Where in a passage a quote was met, though case, spacing, hyphens or markup differ."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from rankgate.data.quote_finder import QuoteFinder, readings

_MARKUP_ROOM = 200
"""How many letters of links and tags may stand inside a quote."""
_LEAST_PIECE = 3


def split(text: str, quotes: Sequence[str], most: int) -> list[str]:
    """The text in parts, of which every second is a match. If it is cut to `most`, its first match stays."""
    finder = QuoteFinder({"": text})
    spans = sorted(span for quote in quotes if finder.passages_with(quote) for span in _spans(text, quote))
    start = max(0, spans[0][0] - most // 4) if spans and spans[0][1] > most else 0
    end, cuts = min(len(text), start + most), [start]
    for first, last in ((first, min(last, end)) for first, last in spans if first < end):
        if len(cuts) > 1 and first <= cuts[-1]:
            cuts[-1] = max(cuts[-1], last)
        else:
            cuts += [first, last]
    parts = [text[a:b] for a, b in zip(cuts, [*cuts[1:], end], strict=True)]
    parts[0] = "\u2026" * (start > 0) + parts[0]
    parts[-1] += "\u2026" * (end < len(text))
    return parts


def _spans(text: str, quote: str) -> Iterator[tuple[int, int]]:
    letters, places = _letters(text)
    wanted = _letters(readings(quote)[-1])[0]
    if not wanted:
        yield from (match.span() for match in re.finditer(re.escape(quote.strip()), text))
        return
    opening, closing = re.fullmatch(r"(?s)(\W*).*?(\W*)", quote.strip()).groups()  # type: ignore[union-attr]
    found = []
    for match in re.finditer(re.escape(wanted), letters):
        first, last = places[match.start()], places[match.end() - 1] + 1
        first -= len(opening) * text.endswith(opening, 0, first)
        last += len(closing) * text.startswith(closing, last)
        if QuoteFinder({"": text[max(0, first - 2) : last + 2]}).passages_with(
            quote
        ):  # Not inside a longer word.
            found.append((first, last))
    if found:
        yield from found
        return
    # A link's address stands inside it, or the passage holds only a part of a long quote.
    matcher = SequenceMatcher(None, letters, wanted, autojunk=False)
    at, within, _ = matcher.find_longest_match()
    offset = max(0, at - within - _MARKUP_ROOM)
    matcher.set_seq1(letters[offset : at - within + len(wanted) + _MARKUP_ROOM])
    for at, _, size in matcher.get_matching_blocks():
        if size >= min(_LEAST_PIECE, len(wanted)):
            yield places[offset + at], places[offset + at + size - 1] + 1


def _letters(text: str) -> tuple[str, list[int]]:
    """Its letters and digits with no case or accents, and where each stands."""
    found = [
        (letter, place)
        for place, character in enumerate(text)
        for letter in unicodedata.normalize("NFKD", character.casefold())
        if letter.isalnum()
    ]
    return "".join(letter for letter, _ in found), [place for _, place in found]
