"""Keeping queries and passages out of logs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_CI_VARIABLES = ("CI", "GITHUB_ACTIONS", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION")


def may_show_text(publish_text: bool) -> bool:
    """Return whether output may quote the data. Logs in CI are read by more people than may read the data."""
    in_ci = any(os.environ.get(name, "").lower() not in ("", "0", "false") for name in _CI_VARIABLES)
    return publish_text or not in_ci


@contextmanager
def output_aside(*, show_text: bool) -> Iterator[None]:
    """Send whatever is printed, from Python or not, to standard error; or nowhere, if it may not quote the data."""
    with ExitStack() as stack:
        target = 2 if show_text else stack.enter_context(Path(os.devnull).open("w")).fileno()
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            saved = os.dup(descriptor)
            # On exit these run in reverse: flush, restore, close.
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            stack.callback(stream.flush)
            os.dup2(target, descriptor)
        yield
