"""What a suite gates, and where its files are. Reads only the YAML files."""

from __future__ import annotations

import os
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rankgate.config import Document
from rankgate.errors import RankgateError
from rankgate.layout import SUITE_FILE, find_suite
from rankgate.metrics.measures import Metric
from rankgate.store.baseline_file import Key
from rankgate.store.kinds import KINDS
from rankgate.suite.limits import Rules
from rankgate.suite.settings import Pin, PinsFile, Profile, Scope, SuiteSettings, following
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.replay import FIRST_STAGE
from rankgate.words import slug, suggest

PINS_FILE = Path("fixtures/known_regressions.yaml")


class Source(NamedTuple):
    """A dataset under one first stage."""

    dataset: str
    stage: str

    def __str__(self) -> str:
        return f"{self.dataset}/{self.stage}"

    @property
    def id(self) -> str:
        return f"{self.dataset}-{self.stage}"


class Subject(NamedTuple):
    """A scorer on one source: what a baseline is recorded for."""

    scorer: str
    source: Source

    def __str__(self) -> str:
        return f"{self.scorer} on {self.source}"

    @property
    def id(self) -> str:
        return f"{slug(self.scorer)}-{self.source.id}"

    def key(self, part: str = "quality") -> Key:
        return Key(*self.source, slug(self.scorer), part)


class Plan:
    def __init__(self, root: Path, outside: Path | None = None) -> None:
        """For another commit's suite, data that is in no commit is found from `outside`."""
        self.root = root
        self.being_pinned: list[str] = []
        """Queries that are not in the file of pins yet, and that a sample must keep all the same."""
        self.document = Document(root / SUITE_FILE)
        if outside:
            for section in ("datasets", "first_stages"):
                _find_outside(self.document.data.get(section), root, outside)
        self.settings = self.document.parse(SuiteSettings)
        self._check_scorers()

    def _check_scorers(self) -> None:
        scorers = self.settings.scorers
        slugs = [slug(name).casefold() for name in scorers]
        for index, name in enumerate(slugs):
            if name in slugs[:index]:
                cause = f"two scorers would share the baseline '{name}'"
                raise self.document.error(["scorers", index], cause, "Remove or rename one.")
        for name in self.settings.latency.max_p95_ms:
            if name not in scorers:
                where = ["latency", "max_p95_ms", name]
                raise self.document.error(where, f"'{name}' is not a gated scorer", suggest(name, scorers))

    @classmethod
    def find(cls, start: Path) -> Plan:
        if not (root := find_suite(start)):
            cause = f"there is no {SUITE_FILE.as_posix()} here or above"
            raise RankgateError(
                cause, "Run `rankgate init`, or name a suite with --suite.", path=start.resolve()
            )
        return cls(root)

    @cached_property
    def sources(self) -> dict[Source, StageSettings]:
        return {
            Source(name, stage): settings
            for name, dataset in self.settings.datasets.items()
            for stage, settings in (dataset.first_stages or self.settings.first_stages).items()
        }

    @cached_property
    def subjects(self) -> list[Subject]:
        return [Subject(scorer, source) for scorer in self.settings.scorers for source in self.sources]

    @cached_property
    def groups(self) -> dict[str | None, list[str]]:
        """Datasets by group, with the headline ones under None."""
        groups: dict[str | None, list[str]] = {}
        for name, dataset in sorted(self.settings.datasets.items(), key=lambda item: item[1].group or ""):
            groups.setdefault(dataset.group, []).append(name)
        return groups

    def scope(self, scope: Scope) -> list[Source]:
        """One source for each dataset of a comparison."""
        chosen = []
        for dataset in scope.datasets or self.groups.get(None) or self.settings.datasets:
            found = [
                source
                for source in self.sources
                if source.dataset == dataset and scope.first_stage in (None, source.stage)
            ]
            if not found:
                cause = f"there is no dataset '{dataset}' with first stage '{scope.first_stage or 'any'}'"
                raise RankgateError(cause, suggest(dataset, map(str, self.sources)), path=self.document.path)
            chosen.append(found[0])
        return chosen

    def profile(self, name: str | None) -> tuple[str, Profile]:
        profiles = self.settings.profiles
        name = name or ("default" if "default" in profiles else next(iter(profiles), "default"))
        if name not in profiles:
            raise self.document.error(["profiles"], f"there is no profile '{name}'", suggest(name, profiles))
        return name, profiles[name]

    @cached_property
    def metrics(self) -> list[Metric]:
        """The primary metric, and then the others that are gated."""
        return list(dict.fromkeys([self.settings.quality.primary_metric, *self.settings.quality.metrics]))

    @cached_property
    def all_pins(self) -> list[Pin]:
        if not (self.root / PINS_FILE).exists():
            return []
        document = Document(self.root / PINS_FILE)
        pins = document.parse(PinsFile).pins or []
        datasets = list(self.settings.datasets)
        stages = {source.stage for source in self.sources}
        for index, pin in enumerate(pins):
            if pin.dataset is None and len(datasets) > 1:
                cause = "the suite has several datasets, and this pin names none"
                raise document.error(["pins", index], cause, f"Add `dataset:`. {suggest('', datasets)}")
            for key, names, known in (
                ("dataset", [pin.dataset], datasets),
                ("first_stage", [pin.first_stage], stages),
                ("scorers", pin.scorers or [], self.settings.scorers),
            ):
                for name in names:
                    if name is not None and name not in known:
                        cause = f"'{name}' is not in suite.yaml"
                        raise document.error(["pins", index, key], cause, suggest(name, known))
        return [following(pin, self.settings.quality) for pin in pins]

    @property
    def rules(self) -> Rules:
        return Rules(self.settings, self.all_pins)

    def under(self, rules: Rules) -> Plan:
        """Return the same plan with other limits."""
        plan = copy(self)
        plan.settings, plan.all_pins = rules
        return plan

    def pins_on(self, source: Source) -> list[Pin]:
        return [
            pin
            for pin in self.all_pins
            if pin.dataset in (None, source.dataset) and pin.first_stage in (None, source.stage)
        ]

    def pins(self, subject: Subject) -> list[Pin]:
        return [
            pin for pin in self.pins_on(subject.source) if subject.scorer in (pin.scorers or [subject.scorer])
        ]

    def candidates_file(self, source: Source) -> str:
        return f"fixtures/candidates/{source}.jsonl"

    @cached_property
    def baselines(self) -> dict[Key, tuple[Subject, list[str] | None]]:
        """Each baseline that a gate may read: whose it is, and the pins or probes that it holds."""
        found: dict[Key, tuple[Subject, list[str] | None]] = {}
        for source in self.sources:
            stage = Subject(FIRST_STAGE, source)
            found |= {stage.key(part): (stage, None) for part, kind in KINDS.items() if kind.of_first_stage}
        for subject in self.subjects:
            named = {
                "pins": [pin.query for pin in self.pins(subject)],
                "probes": list(map(str, self.settings.probes.run)),
            }
            for part, kind in KINDS.items():
                if kind.named_lines and named[part]:
                    found[subject.key(part)] = subject, named[part]
                elif not (kind.named_lines or kind.of_first_stage):
                    found[subject.key(part)] = subject, None
        return found


def _find_outside(section: Any, root: Path, outside: Path) -> None:
    """Point the paths in a section of suite.yaml at `outside`, where only that has their files."""

    def found(name: str) -> str:
        file = name.rpartition(":")[0] if ".py:" in name else name
        is_outside = not (root / file).exists() and Path(os.path.normpath(outside / file)).exists()
        return os.path.normpath(outside / name) if is_outside else name

    for settings in filter(None, (section or {}).values()):
        for key in settings.keys() & {"path", "corpus", "model", "only_queries_of"}:
            value = settings[key]
            if isinstance(value, list):
                settings[key] = [found(path) for path in value]
            elif value:
                settings[key] = found(value)
        _find_outside(settings.get("first_stages"), root, outside)
