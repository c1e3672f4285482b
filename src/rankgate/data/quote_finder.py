"""Finding quotes in passages: as whole words, in the text as it is typed or as it reads when rendered."""

from __future__ import annotations

import html
import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import pairwise

from rankgate.data.strings import fold

LONG_QUOTE = 150
"""From this many characters, a quote is a passage from another chunker, and ours may hold only a part of it."""
LEAST_OVERLAP = 40
"""In letters and digits."""
_FEW_QUOTES = 50
"""Up to this many, each quote is looked for in a pass of its own."""

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u00ab\u00bb\u201e", '"')
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff\ufffe\x02", "")
)
# Each mark has a pattern that starts with a plain character, which is what `re` finds quickly.
_MARKUP = [
    ("\\", re.compile(r"\\([!-/:-@\[-`{-~\n])"), r"\1"),
    ("![", re.compile(r"!\[[^\[\]]*\]\([^()]*\)"), ""),
    ("[^", re.compile(r"\[\^\w+\]"), ""),
    ("](", re.compile(r"\[([^\[\]]*)\]\((?:[^()]|\([^()]*\))*\)"), r"\1"),
    ("][", re.compile(r"\[([^\[\]]*)\]\[[^\[\]]*\]"), r"\1"),
    ("<", re.compile(r"<(https?://[^\s<>]+)>"), r"\1"),
    ("<", re.compile(r"</?(?:a|b|i|u|s|em|strong|code|span|sub|sup|mark|kbd)(?:\s[^<>]*)?>"), ""),
    ("<", re.compile(r"</?(?:br|p|div|li|ul|ol|td|th|tr|h\d)(?:\s[^<>]*)?/?>"), " "),
    ("\n", re.compile(r"\n(?:[ \t]*+(?:>|(?:#{1,6}|[-+\u2022])(?=\s)))+"), "\n"),
    ("*", re.compile(r"\*(?:(?<!\d\*)|(?!\d))"), ""),
    ("~~", re.compile("~~"), ""),
    ("_", re.compile(r"_(?:(?<!\w_)_*|_*+(?!\w))"), ""),
    ("|", re.compile(r"\|"), " "),
]
# A hyphen at the end of a line may belong to the word or not, so none after a letter counts.
_HYPHEN = re.compile(r"-(?:(?<=[^\W\d]-) ?(?=\w)|(?<=\d-) (?=\w))")
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uffdc\U00020000-\U0003ffff]"
)
"""Scripts in which a word need not end at a space: Chinese, Japanese, Korean, Thai and their neighbours."""
_NUMBER_GOES_ON = re.compile(r"(?<=\d)[.,:]\d|(?<=\d[.,:])\d")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


@lru_cache(4096)
def readings(text: str) -> tuple[str, ...]:
    """Return the text folded in up to three ways: as typed, as rendered, and with hyphenated words joined."""
    # The pattern for the start of a line needs a line break before the first line too.
    rendered = f"\n{text}"
    for mark, pattern, replacement in _MARKUP:
        if mark in rendered:
            rendered = pattern.sub(replacement, rendered)
    rendered = html.unescape(rendered)
    if not rendered.isascii():
        rendered = unicodedata.normalize("NFKC", rendered).translate(_TYPOGRAPHY)
    typed = fold(text)
    rendered = typed if rendered[1:] == text else fold(rendered)
    joined = _HYPHEN.sub(_hyphen_after_a_digit, rendered)
    distinct = dict.fromkeys([typed, rendered, joined])
    return tuple(filter(None, distinct))


def _hyphen_after_a_digit(match: re.Match[str]) -> str:
    return "-" if match.string[match.start() - 1].isdigit() else ""


class _JoinedTexts:
    """Many texts, joined so that they are searched at once. Folded text has no line breaks, so no match spans two.

    Each passage gives one text for each of its `forms`, and the texts are numbered from 0.
    """

    def __init__(self, passages: Mapping[str, str], forms: Callable[[str], Iterable[str]]) -> None:
        self.ids: list[str] = []
        """The passage that each text came from."""
        self.starts = [0]
        """Where each text starts in `text`, and lastly where `text` ends."""
        lines = []
        for name, passage in passages.items():
            for form in forms(passage):
                lines.append(f"{form}\n")
                self.ids.append(name)
                self.starts.append(self.starts[-1] + len(form) + 1)
        self.text = "".join(lines)
        self._positions_by_prefix: dict[str, list[int]] = {}

    def expect(self, needles: Iterable[str]) -> None:
        """Note where each needle could start, in one pass over the texts for all of them."""
        from ahocorasick_rs import AhoCorasick

        self._positions_by_prefix = {needle[:LEAST_OVERLAP]: [] for needle in needles if needle}
        positions = list(self._positions_by_prefix.values())
        automaton = AhoCorasick([_encodable(prefix) for prefix in self._positions_by_prefix])
        for start, end in pairwise(self.starts):
            text = _encodable(self.text[start:end])
            for prefix_number, offset, _ in automaton.find_matches_as_indexes(text, overlapping=True):
                positions[prefix_number].append(start + offset)

    def find(self, needle: str) -> Iterator[tuple[int, int]]:
        """Yield each match as the number of its text, and its position in the whole."""
        positions: Iterable[int] | None = self._positions_by_prefix.get(needle[:LEAST_OVERLAP])
        if positions is None:
            positions = self._scan(needle)
        for position in positions:
            if self.text.startswith(needle, position):
                yield bisect_right(self.starts, position) - 1, position

    def _scan(self, needle: str) -> Iterator[int]:
        position = self.text.find(needle)
        while position >= 0:
            yield position
            position = self.text.find(needle, position + 1)


def _encodable(text: str) -> str:
    """Return the text with `?` for any half of a surrogate pair, which JSON can hold and the library refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class QuoteFinder:
    """Finds the passages that meet a quote. Whether one does depends on that passage alone."""

    def __init__(self, passages: Mapping[str, str]) -> None:
        self._passages = passages

    def expect(self, quotes: Collection[str]) -> None:
        """Prepare for these quotes. Where they are many, that spares a pass over the passages for each."""
        if len(quotes) > _FEW_QUOTES:
            needles: list[str] = []
            for quote in quotes:
                needles += readings(quote)
            self._words.expect(needles)
        long_quotes = [quote for quote in quotes if _is_long(quote)]
        if len(long_quotes) > _FEW_QUOTES:
            ends = []
            for quote in long_quotes:
                for letters in _letters_of(quote):
                    ends += [letters[:LEAST_OVERLAP], letters[-LEAST_OVERLAP:]]
            self._letters.expect(ends)

    def passages_with(self, quote: str) -> list[str]:
        """Return the passages that meet the quote, in their own order."""
        words = self._words
        found = set()
        for needle in readings(quote):
            for number, start in words.find(needle):
                if is_boundary(words.text, start) and is_boundary(words.text, start + len(needle)):
                    found.add(words.ids[number])
        if _is_long(quote):
            for letters in _letters_of(quote):
                found.update(self._overlapping(letters))
        return sorted(found, key=self._order.__getitem__)

    def _overlapping(self, quote: str) -> Iterator[str]:
        """Yield the passages that overlap a long quote, which is given as letters and digits.

        Laid side by side, the two agree wherever both have text, and that is half of the shorter or more.
        """
        texts = self._letters
        if len(quote) < LEAST_OVERLAP:
            return
        for number, quote_start in self._alignments(quote):
            text_start = texts.starts[number]
            text_end = texts.starts[number + 1] - 1
            start = max(text_start, quote_start)
            end = min(text_end, quote_start + len(quote))
            shorter = min(text_end - text_start, len(quote))
            if 2 * (end - start) < shorter:
                continue
            if texts.text[start:end] == quote[start - quote_start : end - quote_start]:
                yield texts.ids[number]

    def _alignments(self, quote: str) -> set[tuple[int, int]]:
        """Return each way to lay the quote beside a text: the text's number, and where the quote would start."""
        texts = self._letters
        # The quote starts in the text.
        alignments = set(texts.find(quote[:LEAST_OVERLAP]))
        # The quote ends in the text.
        for number, position in texts.find(quote[-LEAST_OVERLAP:]):
            alignments.add((number, position + LEAST_OVERLAP - len(quote)))
        # The text starts in the quote.
        by_opening = self._by_opening
        for offset in range(len(quote)):
            for number in by_opening.get(quote[offset : offset + LEAST_OVERLAP], ()):
                alignments.add((number, texts.starts[number] - offset))
        return alignments

    @cached_property
    def _order(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._passages)}

    @cached_property
    def _words(self) -> _JoinedTexts:
        return _JoinedTexts(self._passages, readings)

    @cached_property
    def _letters(self) -> _JoinedTexts:
        return _JoinedTexts(self._passages, _letters_of)

    @cached_property
    def _by_opening(self) -> dict[str, list[int]]:
        """The numbers of the texts in `_letters`, by their first characters."""
        texts = self._letters
        by_opening = defaultdict(list)
        for number, start in enumerate(texts.starts[:-1]):
            by_opening[texts.text[start : start + LEAST_OVERLAP]].append(number)
        return by_opening


def _is_long(quote: str) -> bool:
    return len(fold(quote)) >= LONG_QUOTE


@lru_cache(4096)
def _letters_of(text: str) -> frozenset[str]:
    """Return the text's readings as letters and digits alone, since readers of one PDF or page differ in the rest."""
    forms = readings(text)
    # A short first line may be a title that a chunker put there, so the text is also taken without it.
    first_line, _, rest = text.partition("\n")
    if _may_be_a_title(first_line) and rest.lstrip()[:1].isupper():
        forms += readings(rest)
    return frozenset(_NOT_ALPHANUMERIC.sub("", form) for form in forms)


def _may_be_a_title(line: str) -> bool:
    return len(line) <= 100 and len(line.split()) <= 8 and not line.endswith((".", ",", ";", "!", "?"))


def is_boundary(text: str, position: int) -> bool:
    """Return whether a quote may start or end here: not inside a word, nor inside a number like 1,500 or 9:30."""
    inside_word = _is_in_word(text[position - 1]) and _is_in_word(text[position])
    return not inside_word and not _NUMBER_GOES_ON.match(text, position)


def _is_in_word(character: str) -> bool:
    """Return whether the character is part of a word, in a script that puts spaces between words."""
    is_word_character = character.isalnum() or character == "_" or unicodedata.category(character)[0] == "M"
    return is_word_character and not _UNSPACED.match(character)
