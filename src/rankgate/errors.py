"""The one error that users see. It always says where, why and what to do."""

from __future__ import annotations

import os

WITHHELD = "(details withheld in CI, as they may quote your data; see publish_text)"


class RankgateError(Exception):
    """Bad input, or work that could not run. Shown without a traceback.

    `detail` is text from outside (an exception in the user's code, a server's reply) that may quote a
    query or a passage, so it is left out wherever text is private.
    """

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        path: str | os.PathLike[str] | None = None,
        line: int | None = None,
        detail: str = "",
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.path = path
        self.line = line
        self.detail = detail

    def message(self, *, show_text: bool = True) -> str:
        where = "".join(f"{part}:" for part in (self.path, self.line) if part is not None)
        detail = self.detail
        if detail and not show_text:
            detail = WITHHELD
        lines = [f"{where} {self.cause}".lstrip(), detail, self.remedy]
        return "\n".join(line for line in lines if line)

    def __str__(self) -> str:
        return self.message()
