"""Where in a passage a quote was met, though case, spacing, hyphens or markup differ."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from rankgate.data.quote_finder import QuoteFinder, readings

_MARKUP_ROOM = 200
"""How many letters of links and tags may stand inside a quote."""
_LEAST_PIECE = 3

Span = tuple[int, int]


def split(text: str, quotes: Sequence[str], most: int) -> list[str]:
    """Return the text in parts, of which every second is a match. If it is cut to `most`, its first match stays."""
    finder = QuoteFinder({"": text})
    spans: list[Span] = []
    for quote in quotes:
        if finder.passages_with(quote):
            spans += _spans(text, quote)
    spans.sort()

    start = 0
    if spans:
        match_start, match_end = spans[0]
        if match_end > most:
            start = max(0, match_start - most // 4)
    end = min(len(text), start + most)

    cuts = [start]
    for match_start, match_end in spans:
        if match_start >= end:
            continue
        shown_end = min(match_end, end)
        overlaps_previous = len(cuts) > 1 and match_start <= cuts[-1]
        if overlaps_previous:
            cuts[-1] = max(cuts[-1], shown_end)
        else:
            cuts += [match_start, shown_end]
    parts = [text[first:last] for first, last in pairwise([*cuts, end])]
    if start > 0:
        parts[0] = "\u2026" + parts[0]
    if end < len(text):
        parts[-1] += "\u2026"
    return parts


def _spans(text: str, quote: str) -> list[Span]:
    """Return where the quote stands in the text, or else where its pieces do."""
    letters, places = _letters(text)
    wanted, _ = _letters(readings(quote)[-1])
    if not wanted:
        return [match.span() for match in re.finditer(re.escape(quote.strip()), text)]

    # The punctuation around the quote is highlighted too, where the text has it.
    opening, closing = re.fullmatch(r"(?s)(\W*).*?(\W*)", quote.strip()).groups()  # type: ignore[union-attr]
    spans = []
    for match in re.finditer(re.escape(wanted), letters):
        first = places[match.start()]
        last = places[match.end() - 1] + 1
        if text.endswith(opening, 0, first):
            first -= len(opening)
        if text.startswith(closing, last):
            last += len(closing)
        with_neighbours = text[max(0, first - 2) : last + 2]
        if QuoteFinder({"": with_neighbours}).passages_with(quote):  # Not inside a longer word.
            spans.append((first, last))
    # With none, a link's address stands inside it, or the passage holds only a part of a long quote.
    return spans or list(_pieces(letters, places, wanted))


def _pieces(letters: str, places: list[int], wanted: str) -> Iterator[Span]:
    """Yield the runs of letters that the text shares with the quote, around the longest one."""
    matcher = SequenceMatcher(None, letters, wanted, autojunk=False)
    in_text, in_quote, _ = matcher.find_longest_match()
    quote_start = in_text - in_quote
    offset = max(0, quote_start - _MARKUP_ROOM)
    matcher.set_seq1(letters[offset : quote_start + len(wanted) + _MARKUP_ROOM])
    for start, _, size in matcher.get_matching_blocks():
        if size >= min(_LEAST_PIECE, len(wanted)):
            yield places[offset + start], places[offset + start + size - 1] + 1


def _letters(text: str) -> tuple[str, list[int]]:
    """Return the text's letters and digits with no case or accents, and where each stands."""
    letters = []
    places = []
    for place, character in enumerate(text):
        for letter in unicodedata.normalize("NFKD", character.casefold()):
            if letter.isalnum():
                letters.append(letter)
                places.append(place)
    return "".join(letters), places
