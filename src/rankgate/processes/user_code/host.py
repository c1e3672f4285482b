"""Loading and calling the user's code in this process, whether that is a worker or their application."""

from __future__ import annotations

import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from rankgate.errors import RankgateError
from rankgate.processes.user_code.frameworks import Role, adapt, is_factory, takes_two
from rankgate.processes.user_code.modules import CodeReference
from rankgate.processes.user_code.plain_data import plain

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class UserCodeError(Exception):
    """One call failed. `what` goes after the code's name, and never quotes the data; `detail` may."""

    def __init__(self, what: str, detail: str = "", remedy: str = "") -> None:
        super().__init__(what, detail, remedy)
        self.what = what
        self.detail = detail
        self.remedy = remedy


class Loaded(NamedTuple):
    """What the reference turned out to name."""

    callable: bool
    value: Any = None
    """Its value, if it cannot be called."""
    listwise: bool = False
    takes_two: bool = False
    """Whether it takes a second argument after the query: a scorer's documents, or a retriever's depth."""


Answer: TypeAlias = tuple[int, Any]
"""Which call it was, and its value or its UserCodeError."""

_ASYNC_CALLS = 16
"""How many async calls run at the same time, unless the user says otherwise."""


class Host:
    """Loads what a reference names, and calls it."""

    def __init__(self, reference: CodeReference) -> None:
        self._reference = reference
        self._function: Callable[..., Any]
        self._modules_before = set(sys.modules)

    def loaded_modules(self) -> set[str]:
        """Return the top-level modules that have been imported since the code was first needed."""
        names = sys.modules.keys() - self._modules_before
        return {name for name in names if "." not in name and not name.startswith(("_", "rankgate"))}

    def load(self, role: Role, args: Mapping[str, Any]) -> Loaded:
        code = self._reference
        with code.active():
            target = self._import_target()
            with _failing_as(f"building '{code.attribute}'", "Check `args` in its YAML file."):
                if role and is_factory(target, args):
                    target = self._awaited(target(**args))
                    args = {}
                adapted = adapt(role, target, args)
                if adapted is None:
                    return Loaded(callable=False, value=None if role else plain(target))
        self._function = adapted.function
        return Loaded(callable=True, listwise=adapted.listwise, takes_two=takes_two(adapted.function))

    def _import_target(self) -> Any:
        code = self._reference
        remedy = "Fix that, or install what it needs in this environment."
        with _failing_as(f"importing '{code.module}'", remedy):
            target: Any = code.import_module()
        try:
            for name in code.attribute.split("."):
                target = getattr(target, name)
        except AttributeError:
            cause = f"'{code.module}' has no attribute '{code.attribute}'"
            raise RankgateError(cause, "Check the name after the colon.", path=code.file) from None
        return target

    def call(self, *arguments: Any) -> Any:
        """Run the function to its end, whether it is plain, async or a generator."""
        with self._reference.active(), _catching_everything():
            return plain(self._awaited(self._function(*arguments)))

    def call_each(self, calls: Sequence[tuple[Any, ...]], concurrency: int | None) -> Generator[Answer]:
        """Yield the answers in the order in which the calls end.

        The first runs alone, since it may build an index on the way.
        Only code that turns out to be async runs concurrently by default.
        """

        def answer(position: int) -> Answer:
            nonlocal concurrency
            try:
                with _catching_everything():
                    returned = self._function(*calls[position])
                    if not concurrency and isinstance(returned, Awaitable | AsyncIterator):
                        concurrency = _ASYNC_CALLS
                    return position, plain(self._awaited(returned))
            except UserCodeError as error:
                return position, error

        with self._reference.active():
            if calls:
                yield answer(0)
            others = range(1, len(calls))
            if not concurrency or concurrency == 1:
                for position in others:
                    yield answer(position)
                return
            # Async code runs on the one loop all the same: each thread only waits for its call.
            pool = ThreadPoolExecutor(concurrency)
            try:
                for future in as_completed([pool.submit(answer, position) for position in others]):
                    yield future.result()
            finally:
                pool.shutdown(cancel_futures=True)

    def _awaited(self, returned: Any) -> Any:
        """Return the result of what async code returned, and anything else as it is."""
        if not isinstance(returned, Awaitable | AsyncIterator):
            return returned
        from asyncio import run_coroutine_threadsafe

        return run_coroutine_threadsafe(_wait(returned), self._loop).result()

    @cached_property
    def _loop(self) -> AbstractEventLoop:
        """One loop for all calls, since clients bind to it; in a thread, since the caller may run its own."""
        from asyncio import new_event_loop

        loop = new_event_loop()
        Thread(target=_keep_running, args=(loop,), daemon=True).start()
        return loop


def describe(error: BaseException) -> str:
    """Return what an exception in the user's code was, and the last line of theirs that it passed through."""
    if isinstance(error, UserCodeError):
        if error.what.startswith("raised"):
            return error.detail
        return f"It {error.what}. {error.detail}".strip()
    our_package = str(Path(__file__).parents[2])
    not_theirs = ("<", our_package, sys.prefix, sys.base_prefix)
    all_frames = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in all_frames if not frame.filename.startswith(not_theirs)]
    where = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    return f"{where}{type(error).__name__}: {error}"


@contextmanager
def _catching_everything() -> Iterator[None]:
    """Turn any failure into a UserCodeError. Not even `sys.exit` or `pytest.skip` may end the run."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise UserCodeError(f"raised {type(error).__name__}", describe(error)) from error


@contextmanager
def _failing_as(doing: str, remedy: str) -> Iterator[None]:
    """Turn any failure into a RankgateError that says what was being done."""
    try:
        with _catching_everything():
            yield
    except UserCodeError as error:
        if isinstance(error.__cause__, RankgateError):
            raise error.__cause__ from None
        cause = f"{doing} failed with {type(error.__cause__).__name__}"
        raise RankgateError(cause, remedy, detail=error.detail) from error.__cause__


async def _wait(returned: Awaitable[Any] | AsyncIterator[Any]) -> Any:
    if isinstance(returned, AsyncIterator):
        return [item async for item in returned]
    return await returned


def _keep_running(loop: AbstractEventLoop) -> None:
    while not loop.is_closed():
        # These two stop the loop as well as their task, whose caller would then wait for ever.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
