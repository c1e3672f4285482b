"""Finding quotes in passages: as whole words, in the text as it is typed or as it reads when rendered."""

from __future__ import annotations

import html
import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import accumulate, chain, pairwise

from rankgate.data.strings import fold

LONG_QUOTE = 150
"""From this many characters, a quote is a passage from another chunker, and ours may hold only a part of it."""
LEAST_OVERLAP = 40
"""In letters and digits."""
_FEW = 50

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
    """The text folded as it is typed and, if that differs, as it reads when rendered."""
    shown = f"\n{text}"
    for mark, pattern, replacement in _MARKUP:
        if mark in shown:
            shown = pattern.sub(replacement, shown)
    shown = html.unescape(shown)
    if not shown.isascii():
        shown = unicodedata.normalize("NFKC", shown).translate(_TYPOGRAPHY)
    typed = fold(text)
    shown = typed if shown[1:] == text else fold(shown)
    joined = _HYPHEN.sub(lambda match: "-" * shown[match.start() - 1].isdigit(), shown)
    return tuple(filter(None, dict.fromkeys([typed, shown, joined])))


class _Joined:
    """Many texts, searched at once. Folded text has no line breaks, so no match spans two."""

    def __init__(self, texts: Iterable[tuple[str, str]]) -> None:
        pairs = list(texts)
        self.ids = [name for name, _ in pairs]
        self.text = "".join(f"{text}\n" for _, text in pairs)
        self.starts = [0, *accumulate(len(text) + 1 for _, text in pairs)]
        self._places: dict[str, list[int]] = {}

    def expect(self, needles: Iterable[str]) -> None:
        """Finds where each could start, in one pass over the texts for all of them."""
        from ahocorasick_rs import AhoCorasick

        self._places = {needle[:LEAST_OVERLAP]: [] for needle in needles if needle}
        places = list(self._places.values())
        automaton = AhoCorasick(list(map(_encodable, self._places)))
        for start, end in pairwise(self.starts):
            for which, at, _ in automaton.find_matches_as_indexes(
                _encodable(self.text[start:end]), overlapping=True
            ):
                places[which].append(start + at)

    def find(self, needle: str) -> Iterator[tuple[int, int]]:
        """Each match: the number of its text, and its position in the whole."""
        places = self._places.get(needle[:LEAST_OVERLAP])
        for position in self._scan(needle) if places is None else places:
            if self.text.startswith(needle, position):
                yield bisect_right(self.starts, position) - 1, position

    def _scan(self, needle: str) -> Iterator[int]:
        position = -1
        while (position := self.text.find(needle, position + 1)) >= 0:
            yield position


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which the library refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Finder:
    """Whether a passage meets a quote depends on that passage alone."""

    def __init__(self, passages: Mapping[str, str]) -> None:
        self._passages = passages

    def expect(self, quotes: Collection[str]) -> None:
        """Spares a pass over the passages for each quote, where many are to come."""
        if len(quotes) > _FEW:
            self._words.expect(needle for quote in quotes for needle in readings(quote))
        if len(long := [quote for quote in quotes if len(fold(quote)) >= LONG_QUOTE]) > _FEW:
            ends = (
                (each[:LEAST_OVERLAP], each[-LEAST_OVERLAP:]) for quote in long for each in _letters(quote)
            )
            self._letters.expect(chain.from_iterable(ends))

    def holding(self, quote: str) -> list[str]:
        """The passages that meet it, in their own order."""
        words = self._words
        found = {
            words.ids[number]
            for needle in readings(quote)
            for number, start in words.find(needle)
            if is_boundary(words.text, start) and is_boundary(words.text, start + len(needle))
        }
        if len(fold(quote)) >= LONG_QUOTE:
            found.update(name for letters in _letters(quote) for name in self._overlapping(letters))
        return sorted(found, key=self._order.__getitem__)

    def _overlapping(self, quote: str) -> Iterator[str]:
        """Laid side by side, the two agree wherever both have text, and that is half of the shorter or more."""
        texts = self._letters
        if len(quote) < LEAST_OVERLAP:
            return
        # Each way to lay them: a text's number, and where the quote would start in the whole.
        laid = {
            *texts.find(quote[:LEAST_OVERLAP]),
            *((n, at + LEAST_OVERLAP - len(quote)) for n, at in texts.find(quote[-LEAST_OVERLAP:])),
            *(
                (n, texts.starts[n] - at)
                for at in range(len(quote))
                for n in self._openings.get(quote[at : at + LEAST_OVERLAP], ())
            ),
        }
        for number, at in laid:
            start, end = texts.starts[number], texts.starts[number + 1] - 1
            low, high = max(start, at), min(end, at + len(quote))
            enough = 2 * (high - low) >= min(end - start, len(quote))
            if enough and texts.text[low:high] == quote[low - at : high - at]:
                yield texts.ids[number]

    @cached_property
    def _order(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._passages)}

    @cached_property
    def _words(self) -> _Joined:
        return _Joined((name, each) for name, text in self._passages.items() for each in readings(text))

    @cached_property
    def _letters(self) -> _Joined:
        return _Joined((name, each) for name, text in self._passages.items() for each in _letters(text))

    @cached_property
    def _openings(self) -> dict[str, list[int]]:
        texts, openings = self._letters, defaultdict(list)
        for number, start in enumerate(texts.starts[:-1]):
            openings[texts.text[start : start + LEAST_OVERLAP]].append(number)
        return openings


@lru_cache(4096)
def _letters(text: str) -> frozenset[str]:
    """Letters and digits alone, since readers of one PDF or page differ in the rest. A first line that is
    short may be a title that a chunker put there, so the text is also taken without it."""
    first, _, rest = text.partition("\n")
    titled = len(first) <= 100 and len(first.split()) <= 8 and not re.search(r"[.,;!?]", first[-1:])
    texts = [text, rest] if titled and rest.lstrip()[:1].isupper() else [text]
    return frozenset(_NOT_ALPHANUMERIC.sub("", each) for text in texts for each in readings(text))


def is_boundary(text: str, position: int) -> bool:
    """Whether a quote may start or end here: not inside a word, nor inside a number like 1,500 or 9:30."""
    inside_word = _is_in_word(text[position - 1]) and _is_in_word(text[position])
    return not inside_word and not _NUMBER_GOES_ON.match(text, position)


def _is_in_word(character: str) -> bool:
    spelled = character.isalnum() or character == "_" or unicodedata.category(character)[0] == "M"
    return spelled and not _UNSPACED.match(character)
