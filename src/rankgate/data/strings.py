"""Text with white space folded and case ignored."""

from __future__ import annotations

import unicodedata

# Spreadsheets and word processors curl the quotes that people type.
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def fold(text: str) -> str:
    """Return the text in the form in which texts are compared.

    Default query ids and the keys of quotes are hashes of this, so it may not change.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_QUOTES)
    # A quote copied from rendered Markdown has lost its marks.
    return " ".join(text.casefold().replace("**", "").replace("`", "").split())
