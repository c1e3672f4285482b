"""Files of format version 2. Its hashes were shorter, and only the texts can renew them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from rankgate.data.questions import spellings
from rankgate.files import digest_texts, short_hash
from rankgate.store.baseline_file import Header
from rankgate.stored import Plain

_QUESTION_DIGITS = 6
_PASSAGE_DIGITS = 5


def migrate_rankings(header: Plain, rows: list[Plain]) -> tuple[Plain, list[Plain]]:
    return header | {"from_version": 2}, rows


def predates_limits(header: Header) -> bool:
    """Whether these rankings are from a release that stored no limits."""
    return bool(header.from_version)


def lacks_origin(header: Header) -> bool:
    """It left it to the frozen lists to say what they were made from."""
    return bool(header.from_version) and not header.documents


def is_question_hash(stored: str) -> bool:
    return len(stored) == _QUESTION_DIGITS


def question_hashes(text: str) -> list[str]:
    """Return each hash that it may have stored for a question. They covered the final punctuation too."""
    return [short_hash(spelling) for spelling in spellings(text)]


def questions_by_hash(texts: Mapping[str, str]) -> dict[str, str]:
    """Return the id of the query that each of its hashes stands for. One that is the same to the letter wins."""
    by_hash: dict[str, str] = {}
    for name, text in texts.items():
        by_hash |= dict.fromkeys(question_hashes(text), name)
    return by_hash | {short_hash(text): name for name, text in texts.items()}


def are_passage_hashes(stored: list[str]) -> bool:
    return bool(stored) and len(stored[0]) == _PASSAGE_DIGITS


def renew_passage_hashes(
    stored: list[str], texts: Iterable[str], todays_hash: Callable[[str], str]
) -> list[str]:
    """It hashed white space too. Passages that are still among these texts, to the letter, get today's hash."""
    renewed = {digest_texts([text])[:_PASSAGE_DIGITS]: todays_hash(text) for text in texts}
    return [renewed.get(old, old) for old in stored]
