"""How much of a drift the documents are shown to have caused. That much is excused, and no more."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from rankgate.data.label_matching import Passages
from rankgate.gates.common.causes import differences_from
from rankgate.gates.common.shifts import UNMOVED, shift_of, shifts, worst_case
from rankgate.stats.drift import TOP, Shift
from rankgate.stats.figures import Figure
from rankgate.store.aligning import HASH_DIGITS, passage_hash
from rankgate.store.baseline_file import Ranked
from rankgate.store.compared import Compared
from rankgate.store.rankings import DEPTH, Rankings
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.system import Output

MOST_PASSAGES = 100_000
"""A larger corpus is not listed in a baseline, so no passage can be shown to be new."""
_OWN_STAGES = ("bm25", "dense", "hybrid")


class Unexcused(NamedTuple):
    """The drift that is held to the limit, by query, and its cause."""

    shifts: dict[str, Shift]
    cause: str


class DriftEvidence:
    """What is known of one system's rankings today, and of the documents behind them."""

    def __init__(self, today: Rankings, stage: StageSettings) -> None:
        is_pipeline = today.output.made_by == "pipeline"
        self._today = today
        self._stage = stage.kind
        self.corpus = CorpusIndex(today.corpus, today.output, own_chunks=is_pipeline)
        self.has_own_stage = stage.kind in _OWN_STAGES and not is_pipeline
        """Whether rankgate finds the candidates, so that only its settings and the documents can change them."""

    def figure(self, compared: Compared, limit: float, names: Iterable[str]) -> Figure:
        """Return the mean worst case of these queries, less what the documents excuse."""
        left = self.unexcused(compared).shifts
        return worst_case({name: left[name] for name in names}, limit)

    def unexcused(self, compared: Compared) -> Unexcused:
        """Return the drift that is left when all that the documents are shown to have caused is taken out."""
        output = self._today.output
        stored = compared.header
        everything = shifts(compared)
        finder = "pipeline" if output.made_by == "pipeline" else "first stage"

        # Nothing is excused unless all but the documents is shown to be the same.
        if differences_from(self._today, stored):
            return Unexcused(everything, output.made_by)
        if stored.first_stage != output.candidates.first_stage:
            return Unexcused(everything, finder)
        if output.made_by == "scorer" and not _scores_agree(self._today, compared):
            return Unexcused(everything, "scorer")

        cause = output.made_by if self.has_own_stage else finder
        # Candidates that come with the queries are the whole corpus, so any change of them would look like its own.
        if stored.documents == output.candidates.documents or self._stage == "given":
            return Unexcused(everything, cause)
        if self.has_own_stage and output.made_by == "first stage":
            return Unexcused(dict.fromkeys(everything, UNMOVED), cause)
        changed = _ChangedPassages(self._today, compared, self.corpus)
        what_is_left = changed.behind_own_stage if self.has_own_stage else changed.of_the_others
        return Unexcused({name: what_is_left(name) for name in everything}, cause)


class CorpusIndex:
    """Today's corpus, by the hashes of its passages. It is read when it is first needed."""

    def __init__(self, read: Callable[[], Passages], output: Output, *, own_chunks: bool) -> None:
        """`own_chunks` is for a pipeline, whose passages need not be the corpus's."""
        self._read = read
        self._returned = output.candidates.passages
        self._own_chunks = own_chunks
        self._homes: dict[str, list[str]] = {}

    @cached_property
    def hashes(self) -> set[str]:
        return {passage_hash(text) for text in self._passages.texts.values()}

    def listing(self) -> str | None:
        """Return the hashes as a baseline stores them."""
        return "".join(sorted(self.hashes)) if 0 < len(self.hashes) <= MOST_PASSAGES else None

    def homes(self, doc: str) -> list[str]:
        """Return the hashes of the corpus's passages that a returned one comes from. There may be none."""
        if doc not in self._homes:
            self._homes[doc] = sorted({passage_hash(text) for text in self._home_texts(doc)})
        return self._homes[doc]

    def stored_homes(self, docs: Sequence[str]) -> str:
        """Return the homes of a ranking's passages as its line stores them."""
        if not (self._own_chunks and self.hashes):
            return ""
        return " ".join("+".join(self.homes(doc)) or "-" for doc in docs)

    def _home_texts(self, doc: str) -> list[str]:
        text, corpus = self._returned[doc], self._passages
        if not self._own_chunks or passage_hash(text) in self.hashes:
            return [text]
        found = corpus.finder.passages_with(text) or ([doc] if doc in corpus.texts else [])
        return [corpus.texts[home] for home in found]

    @cached_property
    def _passages(self) -> Passages:
        passages = self._read()
        if self._own_chunks and passages.texts:
            passages.finder.expect(self._returned.values())
        return passages


def _scores_agree(today: Rankings, compared: Compared) -> bool:
    """Whether some passages are unchanged, and the scorer gives every one of them the score that it did."""
    compares_passages = today.output.pointwise is False
    before = []
    now = []
    for name, scores in _all_scores(today.output):
        if not (line := compared.lines.get(name)):
            continue
        same = set(today.same_passages(line)).intersection(scores)
        # A scorer that compares passages may give one another score in another list.
        if compares_passages and (len(same) < len(line.ids) or len(scores) != line.size):
            continue
        for doc, score in zip(line.ids, line.scores, strict=True):
            if doc in same:
                before.append(score)
                now.append(scores[doc])
    return bool(before) and today.output.tolerance.covers_all(before, now)


def _all_scores(output: Output) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield each query's scores, those of the passages that were dropped or cut off included."""
    if output.results:
        for (name, listed), result in zip(output.candidates.lists.items(), output.results, strict=True):
            yield name, dict(zip(listed.ids, result.scores, strict=True))
    else:
        for name, ranking in output.run.items():
            yield name, dict(zip(ranking.ids, ranking.scores, strict=True))


class _ChangedPassages:
    """Tells which passages of two rankings the documents changed. Where it cannot tell, a passage is unchanged."""

    def __init__(self, today: Rankings, compared: Compared, corpus: CorpusIndex) -> None:
        self._today = today
        self._compared = compared
        self._corpus = corpus
        self._old_corpus = _unlisted(compared.header.corpus) if compared.header.corpus else None
        self._returned_before = {text for line in compared.lines.values() for text in line.texts.split()}
        self._returned_now = {
            today.text_hash(doc) for ranking in today.output.run.values() for doc in ranking.ids
        }

    def behind_own_stage(self, name: str) -> Shift:
        """Return what is left of a query's drift, when its first stage and its scorer are shown to be the same."""
        line = self._compared.lines[name]
        lacks_scores = line.size > len(line.ids) or line.characters is not None
        # An old passage whose score was never stored may have risen because the scorer changed after all.
        if lacks_scores and any(not self._is_new(doc) for doc in self._entrants(name, TOP).values()):
            return self.of_the_others(name)
        return UNMOVED

    def of_the_others(self, name: str) -> Shift:
        """Return the drift among the passages that did not change."""
        line = self._compared.lines[name]
        before, now = self._compared.orders(name)
        has_witness = not self._returned_before.isdisjoint(self._returned_now)
        if not has_witness and line.ids != list(self._today_ids(name)[:DEPTH]):
            return shift_of(before, now)

        gone = {doc for doc, text, homes in _stored_passages(line) if self._is_gone(text, homes)}
        new = {known_as for known_as, doc in self._entrants(name, DEPTH).items() if self._is_new(doc)}
        kept_before = [doc for doc in before if doc not in gone]
        kept_now = [doc for doc in now if doc not in new]
        # Each new passage that took no old one's place may have pushed one off the end of the list.
        for _ in range(len(new) - len(gone)):
            if kept_before and kept_before[-1] not in kept_now:
                kept_before.pop()
        if before and not kept_before:
            # Others have only filled the places of those that went. With no others, nothing shows that it still works.
            return UNMOVED if now else shift_of(before, now)
        return shift_of(kept_before, kept_now)

    def _today_ids(self, name: str) -> Sequence[str]:
        ranking = self._compared.settled.now.run.get(name)
        return ranking.ids if ranking else []

    def _entrants(self, name: str, depth: int) -> dict[Hashable, str]:
        """Return today's top passages that the stored ranking lacks, by what the two orders know them as."""
        before, now = self._compared.orders(name)
        pairs = zip(now[:depth], self._today_ids(name), strict=False)
        return {known_as: doc for known_as, doc in pairs if known_as not in before}

    def _is_new(self, doc: str) -> bool:
        if self._old_corpus is None or self._today.text_hash(doc) in self._returned_before:
            return False
        return not self._old_corpus.issuperset(self._corpus.homes(doc))

    def _is_gone(self, text: str, homes: list[str]) -> bool:
        if self._old_corpus is None or text in self._returned_now:
            return False
        return not self._corpus.hashes.issuperset(homes)


def _unlisted(listing: str) -> set[str]:
    return {listing[start : start + HASH_DIGITS] for start in range(0, len(listing), HASH_DIGITS)}


def _stored_passages(line: Ranked) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each passage's id, hash and homes. One that was the corpus's own is its own home."""
    texts = line.texts.split()
    for doc, text, homes in zip(line.ids, texts, line.homes.split() or texts, strict=False):
        yield doc, text, [] if homes == "-" else homes.split("+")
