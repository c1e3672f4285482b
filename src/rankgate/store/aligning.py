"""A baseline under today's names, where queries, passages, files or quotes are the same but for those."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from rankgate.data.candidates import Candidates
from rankgate.data.dataset import Query
from rankgate.data.label_matching import Passages
from rankgate.data.labels import Label
from rankgate.files import digest_texts, short_hash
from rankgate.store.baseline_file import Baseline, Quote, Ranked
from rankgate.store.label_changes import relevant_labels
from rankgate.store.migrations import version_2
from rankgate.store.migrations.version_1_labels import lacks_labels
from rankgate.store.questions import Questions

HASH_DIGITS = 6


def passage_hash(text: str) -> str:
    """A passage is known by its words, so white space makes no other one."""
    return digest_texts([" ".join(text.split())])[:HASH_DIGITS]


class Aligner:
    """Holds what today's lists are called."""

    def __init__(self, candidates: Candidates, corpus: Callable[[], Passages]) -> None:
        """`corpus` reads all passages, which is only needed when a quote has been replaced."""
        self._candidates = candidates
        self._corpus = corpus
        self._hashes: dict[str, str] = {}
        self.questions = Questions({name: listed.query.text for name, listed in candidates.lists.items()})

    def text_hash(self, doc: str) -> str:
        """Return the hash of one of today's passages, or nothing for one that no list has."""
        if doc not in self._hashes:
            text = self._candidates.passages.get(doc)
            self._hashes[doc] = "" if text is None else passage_hash(text)
        return self._hashes[doc]

    def align(self, baseline: Baseline, *, by_id: bool = False) -> Baseline:
        """With `by_id`, as for pins, no line is given to a query of another id."""
        lines = {name: self._with_todays_question(line) for name, line in baseline.lines.items()}
        if not by_id:
            lines = self._under_todays_ids(lines)
        for name, line in lines.items():
            if name in self._candidates.lists and not lacks_labels(line):
                lines[name] = self._with_todays_labels(self._with_todays_passages(line), line)
        return replace(baseline, lines=lines)

    def _with_todays_question(self, line: Ranked) -> Ranked:
        text = self.questions.todays_hash(line.text)
        return line if text == line.text else line.model_copy(update={"text": text})

    def _under_todays_ids(self, lines: Mapping[str, Ranked]) -> dict[str, Ranked]:
        """A query is known by its text."""
        texts = self.questions.hashes
        aligned = {name: line for name, line in lines.items() if line.text in ("", texts.get(name))}
        free = {text: name for name, text in texts.items() if name not in aligned}
        new_ids = {old: free.pop(line.text, "") for old, line in lines.items() if old not in aligned}
        taken = set(new_ids.values())
        for old, new in new_ids.items():
            # A line whose query is gone must stay, to be reported, even if another query now has its id.
            name = new or (f"{old} (earlier)" if old in taken else old)
            aligned[name] = lines[old].model_copy(update={"query": name})
        return aligned

    def _with_todays_passages(self, line: Ranked) -> Ranked:
        """A passage is known by its text."""
        today = self._candidates.lists[line.query]
        hashes = line.texts.split()
        if version_2.are_passage_hashes(hashes):
            passages = self._candidates.passages
            texts = [passages[doc] for doc in {*line.ids, *today.ids} if doc in passages]
            hashes = version_2.renew_passage_hashes(hashes, texts, passage_hash)
            line = line.model_copy(update={"texts": " ".join(hashes)})
        stored = dict(zip(line.ids, hashes, strict=False))
        gone = {doc: text for doc, text in stored.items() if self.text_hash(doc) != text}
        if not gone:
            return line
        free = {self.text_hash(doc): doc for doc in reversed(today.ids) if doc not in stored or doc in gone}
        ids = [free.pop(gone[doc], doc) if doc in gone else doc for doc in line.ids]

        # An id that is a label stays one, whatever its text; and no two places may end up with one id.
        labels = _labels_by_key(today.query)
        renames_a_label = any(old != new and old in labels for old, new in zip(line.ids, ids, strict=True))
        if renames_a_label or len(set(ids)) < len(ids):
            return line
        return line.model_copy(update={"ids": ids})

    def _with_todays_labels(self, line: Ranked, as_stored: Ranked) -> Ranked:
        """Give each stored label that is gone the key of a new one that asks for no less."""
        stored = line.labels or {}
        labels = _labels_by_key(self._candidates.lists[line.query].query)
        keys: dict[str, str] = {}
        for old in [key for key in stored if key not in labels]:
            for new in [key for key in labels if key not in stored and key not in keys.values()]:
                if _is_quote(old) != _is_quote(new):
                    continue
                if _is_quote(old):
                    succeeds = self._quote_succeeds(line, old, new)
                else:
                    succeeds = _is_renamed(line, as_stored, old, labels[new])
                if succeeds:
                    keys[old] = new
                    break
        if not keys:
            return line
        renamed = {
            "labels": {keys.get(key, key): grade for key, grade in stored.items()},
            "met": {keys.get(key, key): ranks for key, ranks in line.met.items()},
            "quotes": {keys.get(key, key): quote for key, quote in line.quotes.items()},
            "absent": [keys.get(key, key) for key in line.absent],
            "by_model": [keys.get(key, key) for key in line.by_model],
        }
        return line.model_copy(update=renamed)

    def _quote_succeeds(self, line: Ranked, old: str, new: str) -> bool:
        """Whether the new quote contains the old one, or has taken its place in the same file and no other."""
        if old not in line.quotes:
            return False
        quote: Quote = line.quotes[old]
        query = self._candidates.lists[line.query].query
        if quote.trace.is_in(old, [label.quote for label in query.stated if label.key == new]):
            return True
        files = query.sightings[new].files if new in query.sightings else []
        if not files or not {short_hash(file) for file in files} <= set(quote.files):
            return False
        return not quote.trace.is_in(old, self._corpus().texts.values())


def _labels_by_key(query: Query) -> dict[str, Label]:
    return {label.key: label for label in relevant_labels(query.labels)}


def _is_quote(key: str) -> bool:
    return key.startswith("quote:")


def _is_renamed(line: Ranked, as_stored: Ranked, old: str, new: Label) -> bool:
    """A label for a file or an id is known by the stored passages that meet it."""
    by_id = [rank for rank, doc in zip(as_stored.ranks, as_stored.ids, strict=True) if doc == old]
    met = line.met.get(old, by_id)
    meeting = set(new.passages)
    met_today = [rank for rank, doc in zip(line.ranks, line.ids, strict=True) if doc in meeting]
    return met_today == met and (bool(met) or _stem(old) == _stem(new.key))


def _stem(key: str) -> str:
    return PurePosixPath(key.removeprefix("file:")).stem if key.startswith("file:") else key
