"""Scoring on Ray: a pool of actors with one model each. Results go through the caller's cache as usual."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rankgate.backends.calls import Request, ScoreResult
from rankgate.cache import Cache
from rankgate.errors import RankgateError
from rankgate.layout import Home
from rankgate.processes.user_code.worker import EndedError
from rankgate.systems.cache.keys import file_hashes, library_versions
from rankgate.systems.cache.reads import files_read
from rankgate.systems.live import Dependencies, LiveSystem, RaySettings, ScoringError
from rankgate.systems.specs import build
from rankgate.words import differences, excerpt, some

_QUERIES_A_TASK = 4
_RESTARTS = 5


class _Actor:
    def __init__(
        self, name: str, settings: dict[str, Any], home: list[str], expected: dict[str, str]
    ) -> None:
        """`expected` is the fingerprint of the caller's scorer."""
        self._name = name
        self._settings = settings
        self._home = Home(tuple(Path(folder) for folder in home))
        self._expected = expected
        self._scorer: LiveSystem | None = None

    def score(
        self, start: int, requests: Sequence[Request]
    ) -> tuple[list[ScoreResult], dict[str, str]] | RankgateError:
        """Return the results, numbered from `start`, with the files that were read. An error is returned too."""
        try:
            scorer = self._checked_scorer()
            try:
                answers = list(scorer.results(requests))
            except ScoringError as error:
                if not isinstance(error.__cause__, EndedError):
                    raise
                # Its worker died, and gets another try as an actor would.
                answers = list(scorer.results(requests))
            results = [answer._replace(position=start + answer.position) for answer in answers]
            return results, files_read(scorer, Cache.locate(None))
        except RankgateError as error:
            return error

    def _checked_scorer(self) -> LiveSystem:
        if self._scorer is None:
            scorer = build(self._name, self._settings, self._home)
            assert isinstance(scorer, LiveSystem)
            # Its scores are cached under the caller's key, so it must be the same scorer.
            changed = differences(self._expected, _fingerprint(scorer, Cache.locate(None)))
            if changed:
                cause = f"a Ray worker has other files or libraries for '{scorer.name}' ({some(changed)})"
                raise RankgateError(cause, "Give every node the same environment and weights.")
            self._scorer = scorer
        return self._scorer


def score_on_ray(
    scorer: LiveSystem, requests: Sequence[Request], cache: Cache, reads: dict[str, str]
) -> Iterator[ScoreResult]:
    """Yield the results in any order, and add the files that the actors read to `reads`."""
    try:
        import ray
    except ModuleNotFoundError:
        raise RankgateError("Ray is not installed", 'Install pytest-rankgate with its "ray" extra.') from None
    if scorer.remote:
        raise RankgateError(
            f"'{scorer.name}' calls a server, under one spending cap", "Use `concurrency`, not `ray`."
        )
    plan = scorer.settings.ray
    assert plan
    settings = scorer.settings.model_dump(mode="json", exclude_unset=True)
    home = [str(folder) for folder in scorer.home.folders]
    arguments = (scorer.name, settings, home, _fingerprint(scorer, cache))

    def submit(actor: Any, start: int) -> Any:
        return actor.score.remote(start, requests[start : start + _QUERIES_A_TASK])

    with ExitStack() as stack:
        try:
            _connect(plan, stack)
            actors = _start_actors(plan, arguments, stack)
            starts = range(0, len(requests), _QUERIES_A_TASK)
            for outcome in ray.util.ActorPool(actors).map_unordered(submit, starts):
                if isinstance(outcome, RankgateError):
                    raise outcome
                results, actor_reads = outcome
                reads |= actor_reads
                yield from results
        except (ray.exceptions.RayError, ConnectionError) as error:
            cause = f"scoring '{scorer.name}' on Ray at {plan.address} failed"
            raise RankgateError(cause, "Scores so far are kept.", detail=excerpt(str(error), 400)) from None


def _connect(plan: RaySettings, stack: ExitStack) -> None:
    """Start or join a cluster until `stack` closes. A connection that is already open is left as it is."""
    import ray

    if ray.is_initialized():
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    options: dict[str, Any] = {}
    if plan.address == "local":
        options = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    ray.init(plan.address, log_to_driver=False, logging_level="error", **options)
    stack.callback(ray.shutdown)


def _start_actors(plan: RaySettings, arguments: tuple[Any, ...], stack: ExitStack) -> list[Any]:
    """Return as many of the planned actors as fit, and at least one. They are killed when `stack` closes."""
    import ray

    needs = {"CPU": plan.cpus, "GPU": plan.gpus}
    room = min(ray.cluster_resources().get(name, 0) // amount for name, amount in needs.items() if amount)
    if plan.address == "local" and not room:
        raise RankgateError(
            "this machine has no room for one Ray actor", "Lower `cpus` or `gpus` under `ray`."
        )
    # An actor that dies is started again, and its task runs again.
    remote = ray.remote(
        num_cpus=plan.cpus, num_gpus=plan.gpus, max_restarts=_RESTARTS, max_task_retries=_RESTARTS
    )
    number = max(1, min(plan.actors, int(room)))
    actors = [remote(_Actor).remote(*arguments) for _ in range(number)]
    for actor in actors:
        stack.callback(ray.kill, actor)
    return actors


def _fingerprint(scorer: LiveSystem, cache: Cache) -> dict[str, str]:
    """Return the file hashes, library versions and recipe, which the caller and every actor must share."""
    dependencies = scorer.dependencies() or scorer.dependencies(fetch=False) or Dependencies()
    # A build's suffix, as in 2.13.0+cpu, may differ between the caller and a node with a GPU.
    versions = {name: number.partition("+")[0] for name, number in library_versions(dependencies).items()}
    return file_hashes(dependencies, cache) | versions | {"recipe": str(scorer.recipe)}
