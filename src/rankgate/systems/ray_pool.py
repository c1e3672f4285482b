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
from rankgate.systems.live import Dependencies, LiveSystem, ScoringError
from rankgate.systems.specs import build
from rankgate.words import differences, excerpt, some

_QUERIES_A_TASK = 4
_RESTARTS = 5


class _Actor:
    def __init__(
        self, name: str, settings: dict[str, Any], home: list[str], expected: dict[str, str]
    ) -> None:
        self._arguments, self._expected = (name, settings, Home(tuple(map(Path, home)))), expected
        self._scorer: LiveSystem | None = None

    def score(
        self, start: int, requests: Sequence[Request]
    ) -> tuple[list[ScoreResult], dict[str, str]] | RankgateError:
        try:
            scorer = self._ready()
            try:
                answers = list(scorer.results(requests))
            except ScoringError as error:
                if not isinstance(error.__cause__, EndedError):
                    raise
                answers = list(
                    scorer.results(requests)
                )  # Its worker died, and gets another try as an actor would.
            results = [each._replace(position=start + each.position) for each in answers]
            return results, files_read(scorer, Cache.locate(None))
        except RankgateError as error:
            return error

    def _ready(self) -> LiveSystem:
        if self._scorer is None:
            scorer = build(*self._arguments)
            assert isinstance(scorer, LiveSystem)
            # Its scores are cached under the caller's key, so it must be the same scorer.
            if changed := differences(self._expected, _fingerprint(scorer, Cache.locate(None))):
                cause = f"a Ray worker has other files or libraries for '{scorer.name}' ({some(changed)})"
                raise RankgateError(cause, "Give every node the same environment and weights.")
            self._scorer = scorer
        return self._scorer


def score_on_ray(
    scorer: LiveSystem, requests: Sequence[Request], cache: Cache, reads: dict[str, str]
) -> Iterator[ScoreResult]:
    """Adds the files that the actors read to `reads`."""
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
    arguments = (scorer.name, settings, list(map(str, scorer.home.folders)), _fingerprint(scorer, cache))
    with ExitStack() as stack:
        try:
            if not ray.is_initialized():
                os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
                local = (
                    {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
                    if plan.address == "local"
                    else {}
                )
                ray.init(plan.address, log_to_driver=False, logging_level="error", **local)
                stack.callback(ray.shutdown)
            needs = {"CPU": plan.cpus, "GPU": plan.gpus}
            room = min(
                ray.cluster_resources().get(name, 0) // amount for name, amount in needs.items() if amount
            )
            if plan.address == "local" and not room:
                raise RankgateError(
                    "this machine has no room for one Ray actor", "Lower `cpus` or `gpus` under `ray`."
                )
            # An actor that dies is started again, and its task runs again.
            remote = ray.remote(
                num_cpus=plan.cpus, num_gpus=plan.gpus, max_restarts=_RESTARTS, max_task_retries=_RESTARTS
            )
            actors = [remote(_Actor).remote(*arguments) for _ in range(max(1, min(plan.actors, int(room))))]
            for actor in actors:
                stack.callback(ray.kill, actor)
            starts = range(0, len(requests), _QUERIES_A_TASK)
            for done in ray.util.ActorPool(actors).map_unordered(
                lambda actor, start: actor.score.remote(start, requests[start : start + _QUERIES_A_TASK]),
                starts,
            ):
                if isinstance(done, RankgateError):
                    raise done
                reads |= done[1]
                yield from done[0]
        except (ray.exceptions.RayError, ConnectionError) as error:
            cause = f"scoring '{scorer.name}' on Ray at {plan.address} failed"
            raise RankgateError(cause, "Scores so far are kept.", detail=excerpt(str(error), 400)) from None


def _fingerprint(scorer: LiveSystem, cache: Cache) -> dict[str, str]:
    """A build's suffix, as in 2.13.0+cpu, may differ between the caller and a node with a GPU."""
    dependencies = scorer.dependencies() or scorer.dependencies(fetch=False) or Dependencies()
    versions = {name: number.partition("+")[0] for name, number in library_versions(dependencies).items()}
    return file_hashes(dependencies, cache) | versions | {"recipe": str(scorer.recipe)}
