"""A suite's candidate lists: the frozen ones while their sources are unchanged, and otherwise today's."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from rankgate.cache import Cache
from rankgate.data.candidates import Candidates
from rankgate.data.corpus.load import corpus_is_code
from rankgate.data.dataset import Dataset, DatasetSettings
from rankgate.data.label_matching import Passages
from rankgate.data.load import dataset_files, load_dataset
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.progress import Progress
from rankgate.store.candidate_files import thaw
from rankgate.suite.memo import Memo
from rankgate.suite.plan import Plan, Source
from rankgate.suite.sampling import SampleClaims
from rankgate.systems.first_stages.stage import FirstStage

_KEPT = 3
"""Versions of one source's lists in the cache: today's, the base commit's, and the one before."""
_LIBRARIES = ("semantic-text-splitter", "pypdfium2", "mammoth", "markdownify", "bm25s")
_CODE = ("data/**/*.py", "systems/first_stages/*.py", "store/candidate_files.py")


@dataclass(frozen=True)
class Lists:
    plan: Plan
    cache: Cache
    progress: Progress
    on_load: Callable[[Source, Candidates, str], None] = lambda *_: None
    """Told of each source's lists, with the next text of its frozen file if that is out of date."""
    hides_slices: bool = False
    """Whether codes stand in for the values of slices that the user did not declare."""
    _once: Memo = field(default_factory=Memo)

    def of(self, source: Source) -> Candidates:
        def load() -> Candidates:
            candidates, text = self._remembered(source)
            if self.hides_slices:
                candidates = candidates.without_slice_values()
            self.on_load(source, candidates, text)
            return candidates

        return self._once(source, load)

    def unlabelled(self, source: Source) -> Candidates | None:
        return self.of(source).unlabelled

    def dataset(self, source: Source, settings: DatasetSettings | None = None) -> Dataset:
        """Read the source's dataset afresh, by default with the suite's settings."""
        return load_dataset(
            settings or self.plan.settings.datasets[source.dataset],
            self.plan.root,
            needs_corpus=self.has_stage(source),
            claims=self._claims(source),
        )

    def corpus(self, source: Source) -> Passages:
        """Return all of the source's passages. The lists hold only those that they name."""

        def read() -> Passages:
            dataset = self.dataset(source)
            return Passages(dataset.passages, dataset.metadata)

        return self._once((Passages, source), read)

    def _claims(self, source: Source) -> SampleClaims:
        return self._once((SampleClaims, source.dataset), lambda: SampleClaims(self.plan, source.dataset))

    def has_labels(self, source: Source) -> bool:
        return self._kinds_of_query(source)[0]

    def has_unlabelled(self, source: Source) -> bool:
        return self._kinds_of_query(source)[1]

    def has_stage(self, source: Source) -> bool:
        """A dataset for pipelines alone has none."""
        return self.plan.sources[source].kind != "none"

    def _kinds_of_query(self, source: Source) -> tuple[bool, bool]:
        """Return whether it has queries with labels, and any without. The corpus is not read if that can be avoided.

        A dataset that cannot be read keeps its gates, which then say why.
        """
        settings = self.plan.settings.datasets[source.dataset]
        root = self.plan.root

        def read() -> tuple[bool, bool]:
            if (root / Path(settings.path).expanduser()).is_file():
                with suppress(RankgateError):
                    dataset = load_dataset(
                        settings.model_copy(update={"corpus": None}), root, needs_corpus=False
                    )
                    return bool(dataset.queries), bool(dataset.unlabelled)
                with suppress(RankgateError):
                    return bool(self.of(source).lists), bool(self.of(source).unlabelled)
            return True, False

        return self._once(source.dataset, read)

    def stage(self, source: Source) -> FirstStage:
        make = partial(FirstStage, self.plan.sources[source], self.plan.root, self.cache, self.progress)
        return self._once((FirstStage, source), make)

    def _remembered(self, source: Source) -> tuple[Candidates, str]:
        """Return the lists and their file's next text. The cache spares parsing an unchanged corpus again."""
        settings = self.plan.settings.datasets[source.dataset]
        stage = self.stage(source)
        frozen = self.plan.root / self.plan.candidates_file(source)

        def compute() -> tuple[Candidates, str]:
            return thaw(frozen, self.dataset(source), stage, settings)

        if stage.is_opaque or corpus_is_code(settings):  # Nobody knows what the user's code depends on.
            return compute()
        adapter = TypeAdapter(tuple[Candidates, str])
        folder = self.cache.folder("lists")
        memo = folder / f"{digest(source)}-{self._stamp(source, frozen)}"
        with self.cache.lock(str(memo)):
            with suppress(OSError, ValueError):
                return adapter.validate_json(memo.read_bytes())
            result = compute()
            with suppress(OSError, ValueError):
                newest_first = sorted(
                    folder.glob(f"{digest(source)}-*"), key=lambda path: -path.stat().st_mtime
                )
                for old in newest_first[_KEPT - 1 :]:
                    old.unlink()
                memo.write_bytes(adapter.dump_json(result))
        return result

    def _stamp(self, source: Source, frozen: Path) -> str:
        """Return a hash of all that a source's lists are made from."""
        root = self.plan.root
        settings = self.plan.settings.datasets[source.dataset]
        stage = self.stage(source)
        code = sorted(path for pattern in _CODE for path in Path(__file__).parents[1].glob(pattern))
        files = [frozen] if frozen.exists() else []
        files += [*dataset_files(settings, root), *stage.files, *code]
        return digest([
            [(str(file).removeprefix(str(root)), self.cache.file_hash(file)) for file in files],
            [settings.model_dump(), stage.settings.model_dump()],
            list(map(version, _LIBRARIES)),
            vars(self._claims(source)),
        ])  # fmt: skip
