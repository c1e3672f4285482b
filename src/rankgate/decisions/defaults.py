"""A profile's default: the one that is configured now, and the one that was accepted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rankgate.decisions.decision import Decision, Named
from rankgate.decisions.files import DEFAULTS_FILE, Default, read_decisions, read_defaults
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.layout import Home
from rankgate.processes.user_code import UserCode
from rankgate.store.history import History
from rankgate.suite.suite import Options, Suite
from rankgate.systems.cache.keys import file_hashes
from rankgate.systems.replay import FIRST_STAGE
from rankgate.systems.specs import build


def named(suite: Suite, spec: str) -> Named:
    """Return what a system is, whatever it is called."""
    system = suite.runs.system(spec)
    identity = system.settings.identity()
    if system.is_known_by_its_files:
        identity["files"] = files_hash(suite, spec)
    return Named(name=spec, identity=identity)


def files_hash(suite: Suite, spec: str) -> str | None:
    """Return a hash of the scorer's code or weights, where they are on this machine."""
    scorer = suite.runs.system(spec).live
    dependencies = scorer.dependencies(fetch=False) if scorer else None
    return digest(file_hashes(dependencies, suite.cache)) if dependencies and dependencies.files else None


def decisions_on(suite: Suite, profile: str | None = None) -> list[Decision]:
    """Return the decisions that were recorded for one profile, or for all."""
    decisions = suite.once("decisions", lambda: read_decisions(suite.root))
    return [decision for decision in decisions if profile in (None, decision.profile)]


def configured(suite: Suite, name: str) -> Default:
    """Return the default that suite.yaml, or the user's application, names now."""
    profile = suite.settings.profiles[name]
    value: Any = profile.default
    home = Home((suite.root,)).also(profile.import_path)
    if profile.default_from:
        value = UserCode(profile.default_from, home).load()
    if isinstance(value, Mapping):
        value = suite.runs.add(build(f"{profile.default_from}", dict(value), home))
    elif value is None or str(value).lower() == "none":
        value = FIRST_STAGE
    elif not isinstance(value, str | Path):
        cause = f"{profile.default_from} is a {type(value).__name__}"
        remedy = "It must be a scorer's name or model id, a dict of a scorer's settings, or None."
        raise suite.plan.document.error(["profiles", name, "default_from"], cause, remedy)
    spec = str.__str__(value) if isinstance(value, str) else str(value)  # An enum member counts as its value.
    return Default(profile=name, name=spec, identity=named(suite, spec).identity)


def accepted(suite: Suite, name: str) -> Default | None:
    """Return the default that a flip starts from.

    Deleting or editing its record, or renaming the profile, does not change it.
    """
    all_on_disk = read_defaults(suite.store.disk)
    decisions = decisions_on(suite, name)
    all_committed = _committed(suite.store.history, suite.options, needed=not all_on_disk)
    on_disk = all_on_disk.get(name)
    committed = all_committed.get(name)
    if on_disk and committed:
        allowed = _reachable(committed, decisions)
        return on_disk if _is_among(on_disk, allowed) else committed
    if on_disk or committed:
        return on_disk or committed
    if decisions:
        return Default(profile=name, **decisions[-1].incumbent.model_dump(include=set(Named.model_fields)))

    # The profile may have been renamed, so look at the records of profiles that no longer exist.
    records = (all_committed | all_on_disk).values()
    orphans = [default for default in records if default.profile not in suite.settings.profiles]
    for default in orphans:
        if configured(suite, name).is_same(default):
            return default
    return orphans[0] if orphans else None


def _reachable(start: Named, decisions: Sequence[Decision]) -> list[Named]:
    """Return `start`, and every default that a chain of permitted flips leads to from it."""
    reached = [start]
    for default in reached:  # The list grows while it is walked.
        flips = [flip for flip in decisions if flip.permits_flip and flip.incumbent.is_same(default)]
        reached += [flip.challenger for flip in flips if not _is_among(flip.challenger, reached)]
    return reached


def _is_among(system: Named, others: Sequence[Named]) -> bool:
    return any(system.is_same(other) for other in others)


def _committed(history: History, options: Options, *, needed: bool) -> dict[str, Default]:
    """Return the defaults that git has. Unless they are `needed`, it does not matter that git cannot tell."""
    try:
        defaults = read_defaults(history.at(options.base or "HEAD"))
        if defaults or not needed:
            return defaults
        for snapshot, deleted in history.before_deletions():
            if DEFAULTS_FILE in deleted:
                return read_defaults(snapshot)
    except RankgateError:
        if needed and options.update and not options.reason:
            raise
    return {}


def incumbent(suite: Suite, name: str) -> str:
    """Return a name under which the accepted default can be run, even if its file has been edited since."""
    now = configured(suite, name)
    default = accepted(suite, name) or now
    for spec in (now.name, default.name, *suite.settings.scorers):
        with suppress(RankgateError):
            if named(suite, spec).is_same(default):
                return spec
    settings = {key: value for key, value in default.identity.items() if key != "files"}
    if "code" in settings:
        settings["import_path"] = [*suite.settings.profiles[name].import_path, "scorers"]
    spec = suite.runs.add(build(f"{default.name} (as accepted)", settings, Home((suite.root,))))
    if not named(suite, spec).is_same(default):
        cause = (
            f"the weights of the accepted default '{default.name}' were replaced, so it cannot be measured"
        )
        raise RankgateError(cause, "Put them back, and give the new weights a folder of their own.")
    return spec
