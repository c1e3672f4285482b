"""The program that a worker runs: one pickled message in, one out. It is run by its path."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

NOTES = "RANKGATE_WORKER_NOTES"


def main() -> None:
    # The arguments are the parent's sys.path, so nothing of ours is imported before this.
    sys.path[:] = sys.argv[1:]
    del sys.argv[1:]
    from rankgate.errors import RankgateError
    from rankgate.processes.child import end_group, take_over_pipes
    from rankgate.processes.user_code.host import Host, UserCodeError
    from rankgate.processes.user_code.modules import CodeReference
    from rankgate.processes.user_code.plain_data import plain
    from rankgate.processes.user_code.watch import start_watching

    questions, answers = take_over_pipes()
    name, home, redirect = pickle.load(questions)
    reference = CodeReference(name, home)
    host = Host(reference)
    worker_pid = os.getpid()
    leak_error = _install_redirect(redirect)
    sys.breakpointhook = _no_debugger
    start_watching(os.environ[NOTES])

    def reply(value: object, error: Exception | None, edited: dict[int, object]) -> None:
        if os.getpid() != worker_pid:  # A fork that returned instead of exiting.
            os._exit(0)
        answers.write(pickle.dumps((value, error or leak_error(), edited)))
        answers.flush()

    def call_and_reply(method: str, arguments: tuple[object, ...]) -> None:
        # The parent repeats any edit that the code makes to a list in place.
        lists = {
            position: argument for position, argument in enumerate(arguments) if isinstance(argument, list)
        }
        before = {position: list(items) for position, items in lists.items()}
        value = error = None
        try:
            value = getattr(host, method)(*arguments)
        except (RankgateError, UserCodeError) as failure:
            error = failure
        edited = {}
        for position, items in lists.items():
            if not _same_items(items, before[position]):
                edited[position] = plain(items)
        reply(value, error, edited)

    # The code's folders stay importable for good, since a pool may start a process at any time.
    with reference.active():
        try:
            while message := pickle.load(questions):
                method, arguments = message
                if method == "call_each":
                    for answer in host.call_each(*arguments):
                        reply(answer, None, {})
                else:
                    call_and_reply(method, arguments)
        except (EOFError, BrokenPipeError):  # The parent is gone.
            os.unlink(os.environ[NOTES])  # noqa: PTH108
            end_group()


def _same_items(now: list[object], then: list[object]) -> bool:
    return len(now) == len(then) and all(a is b for a, b in zip(now, then, strict=True))


def _install_redirect(redirect: tuple[Path, Path] | None) -> Callable[[], Exception | None]:
    """Send imports to another commit's checkout. Return a check that none has reached the working tree."""
    if not redirect:
        return lambda: None
    from rankgate.errors import RankgateError
    from rankgate.processes.scorer_main import LEAK, Redirect
    from rankgate.words import some

    finder = Redirect(*redirect)
    loaded_before = set(finder.leaks())
    modules_checked = 0
    finder.install()

    def check() -> Exception | None:
        nonlocal modules_checked
        if len(sys.modules) != modules_checked:
            leaks = sorted(set(finder.leaks()) - loaded_before)
            if leaks:
                return RankgateError(
                    f"the base commit loaded code from the working tree: {some(leaks)}", LEAK
                )
        modules_checked = len(sys.modules)
        return None

    return check


def _no_debugger(*_: object, **__: object) -> None:
    raise RuntimeError("breakpoint() needs a terminal; run again with RANKGATE_IN_PLACE=1")


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # A process of the user's pool.
    from rankgate.processes.user_code.watch import start_watching

    start_watching(os.environ[NOTES])
