"""What makes two queries the same question: their words, whatever the case, spacing or final punctuation."""

from __future__ import annotations

from rankgate.data.strings import fold
from rankgate.files import digest, digest_texts

_FINAL_PUNCTUATION = "?!.,;:\u2026\u3002\uff1f\uff01\u061f"
_USUAL_ENDINGS = ("", "?", ".", "!", " ?", "\u3002", "\uff1f")


def normalized_question(text: str) -> str:
    """Return the question folded, and without its final punctuation."""
    folded = fold(text)
    return folded.rstrip(_FINAL_PUNCTUATION + " ") or folded


def question_hash(text: str) -> str:
    """Return a hash of the question. Baselines store it, so it may not change."""
    return digest_texts([normalized_question(text)])[:12]


def default_id(text: str) -> str:
    """Return the id of a query whose row has none. It comes from the text, so that adding rows renames nothing."""
    return f"q-{digest(fold(text))[:8]}"


def spellings(text: str) -> list[str]:
    """Return the text, and the same question with each usual ending.

    A hash that covered the ending, such as a default id, is recognised by trying these.
    """
    bare = text.rstrip().rstrip(_FINAL_PUNCTUATION + " ")
    return [text, *(bare + ending for ending in _USUAL_ENDINGS)]
