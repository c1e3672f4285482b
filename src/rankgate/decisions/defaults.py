"""A profile's default: the one that is configured now, and the one that was accepted."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rankgate.decisions.decision import Decision, Named
from rankgate.decisions.files import DEFAULTS_FILE, Default, read_decisions, read_defaults
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.layout import Home
from rankgate.processes.user_code import UserCode
from rankgate.suite.suite import Suite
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
    """A hash of the scorer's code or weights, where they are on this machine."""
    scorer = suite.runs.system(spec).live
    dependencies = scorer.dependencies(fetch=False) if scorer else None
    return digest(file_hashes(dependencies, suite.cache)) if dependencies and dependencies.files else None


def decisions_on(suite: Suite, profile: str | None = None) -> list[Decision]:
    return [
        each
        for each in suite.once("decisions", lambda: read_decisions(suite.root))
        if profile in (None, each.profile)
    ]


def configured(suite: Suite, name: str) -> Default:
    """The default that suite.yaml, or the user's application, names now."""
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
    """The default that a flip starts from. Deleting or editing its record, or renaming the profile, keeps it."""
    on_disk, decisions = read_defaults(suite.store.disk), decisions_on(suite, name)
    committed = _committed(suite, needed=not on_disk)
    known, before = on_disk.get(name), committed.get(name)
    if known and before:
        reached: list[Named] = [before]
        for start in reached:
            steps = (
                each.challenger for each in decisions if each.permits_flip and each.incumbent.is_same(start)
            )
            reached += [step for step in steps if not any(step.is_same(default) for default in reached)]
        return known if any(known.is_same(default) for default in reached) else before
    if known or before:
        return known or before
    if decisions:
        return Default(profile=name, **decisions[-1].incumbent.model_dump(include=set(Named.model_fields)))
    dropped = [each for each in (committed | on_disk).values() if each.profile not in suite.settings.profiles]
    for default in dropped:
        if configured(suite, name).is_same(default):
            return default
    return dropped[0] if dropped else None


def _committed(suite: Suite, *, needed: bool) -> dict[str, Default]:
    """Unless they are `needed`, it does not matter that git cannot tell."""
    history = suite.store.history
    try:
        if (found := read_defaults(history.at(suite.options.base or "HEAD"))) or not needed:
            return found
        return next(
            (read_defaults(each) for each, names in history.before_deletions() if DEFAULTS_FILE in names), {}
        )
    except RankgateError:
        if needed and suite.options.update and not suite.options.reason:
            raise
        return {}


def incumbent(suite: Suite, name: str) -> str:
    """A name under which the accepted default can be run, even if its file has been edited since."""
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
