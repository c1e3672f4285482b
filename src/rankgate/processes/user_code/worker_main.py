"""The program that a worker runs: one pickled message in, one out. It is run by its path."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

NOTES = "RANKGATE_WORKER_NOTES"


def main() -> None:
    sys.path[:], sys.argv[1:] = sys.argv[1:], []
    from rankgate.errors import RankgateError
    from rankgate.processes.child import end_group, take_over_pipes
    from rankgate.processes.user_code.host import Host, UserCodeError
    from rankgate.processes.user_code.modules import CodeReference
    from rankgate.processes.user_code.plain_data import plain
    from rankgate.processes.user_code.watch import start_watching

    questions, answers = take_over_pipes()
    name, home, redirect = pickle.load(questions)
    host, ours, check = Host(reference := CodeReference(name, home)), os.getpid(), _redirected(redirect)
    sys.breakpointhook = _no_debugger
    start_watching(os.environ[NOTES])

    def reply(value: object, error: Exception | None, edited: dict[int, object]) -> None:
        if os.getpid() != ours:  # A fork that returned instead of exiting.
            os._exit(0)
        answers.write(pickle.dumps((value, error or check(), edited)))
        answers.flush()

    # For good, since a pool may start a process at any time.
    with reference.active():
        try:
            while message := pickle.load(questions):
                method, arguments = message
                if method == "call_each":
                    for answer in host.call_each(*arguments):
                        reply(answer, None, {})
                    continue
                before = [list(each) if isinstance(each, list) else each for each in arguments]
                try:
                    value, error = getattr(host, method)(*arguments), None
                except (RankgateError, UserCodeError) as failure:
                    value, error = None, failure
                pairs = enumerate(zip(arguments, before, strict=True))
                changed = ((n, now) for n, (now, then) in pairs if now is not then and not _same(now, then))
                reply(value, error, {n: plain(now) for n, now in changed})
        except (EOFError, BrokenPipeError):  # The parent is gone.
            os.unlink(os.environ[NOTES])  # noqa: PTH108
            end_group()


def _same(now: list[object], then: list[object]) -> bool:
    return len(now) == len(then) and all(a is b for a, b in zip(now, then, strict=True))


def _redirected(redirect: tuple[Path, Path] | None) -> Callable[[], Exception | None]:
    """Sends imports to another commit's checkout. Returns a check that none has reached the working tree."""
    if not redirect:
        return lambda: None
    from rankgate.errors import RankgateError
    from rankgate.processes.scorer_main import LEAK, Redirect
    from rankgate.words import some

    finder = Redirect(*redirect)
    ours, seen = set(finder.leaks()), 0
    finder.install()

    def check() -> Exception | None:
        nonlocal seen
        if seen != len(sys.modules) and (leaks := sorted(set(finder.leaks()) - ours)):
            return RankgateError(f"the base commit loaded code from the working tree: {some(leaks)}", LEAK)
        seen = len(sys.modules)
        return None

    return check


def _no_debugger(*_: object, **__: object) -> None:
    raise RuntimeError("breakpoint() needs a terminal; run again with RANKGATE_IN_PLACE=1")


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # A process of the user's pool.
    from rankgate.processes.user_code.watch import start_watching

    start_watching(os.environ[NOTES])
