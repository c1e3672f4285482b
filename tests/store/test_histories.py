"""Random histories of a team, against a model of the true figures. RANKGATE_TEST_HISTORIES sets how many."""

import os
import random
import re
import shutil
from statistics import fmean

import pytest

from team import SYSTEMS, Query, Team


def losses(before, now, limits, among=None):
    """What is past the limits, under today's labels. A query that had none is held to its ranking all the same."""
    names = [name for name in before if among is None or name in among]
    labelled = [name for name in names if before[name].labels]
    found = [name for name in labelled if name not in now or before[name].is_weakened_in(now[name])]
    first_labelled = [name for name in names if name not in labelled and name in now and now[name].labels]
    for group in ([name for name in labelled if name in now], first_labelled):
        falls = {n: before[n].ndcg(now[n].labels) - now[n].ndcg(now[n].labels) for n in group}
        found += [name for name, fall in falls.items() if fall > limits["max_query_drop"] + 1e-9]
        if among is None and fmean(falls.values() or [0]) > limits["max_mean_drop"] + 1e-9:
            found.append("the mean")
    return found


def loses_anything(before, now):
    return any(
        each.loses_anything_in(now[name]) if name in now else each.labels for name, each in before.items()
    )


def still_unlabelled(before, now):
    return [(before[name], now[name]) for name in before if name in now and not now[name].labels]


def must_drift(before, now):
    """Whether a query with no labels has another first passage, though its documents are the same."""
    pairs = still_unlabelled(before, now)
    return any(was.present == today.present and was.ranking[0] != today.ranking[0] for was, today in pairs)


def may_drift(before, now):
    """Whether anything but the documents has changed for a query with no labels."""
    return any(was.order != today.order for was, today in still_unlabelled(before, now))


class History:
    def __init__(self, top, seed):
        self.rng, self.names, self.steps = random.Random(seed), 0, []
        self.team = Team(top, system=list(SYSTEMS)[seed % len(SYSTEMS)])
        for number, each in enumerate(self.team.queries.values()):
            self.rng.shuffle(each.order)
            if number >= 5:
                each.labels = {}
        self.team.update().passed()
        self.recorded = [self.team.state()]
        """The states that the baseline was last updated in: one, or after a merge, several."""
        self.reasons = []
        """The states in which a reason was recorded."""
        self.stored_limits = dict(self.team.limits)
        self.lost_reasons = False
        self.commits = []
        self.commit()

    @property
    def limits(self):
        """Those that apply."""
        return {key: min(value, self.stored_limits[key]) for key, value in self.team.limits.items()}

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{100 + self.names}"

    def edit(self):
        queries, rng = self.team.queries, self.rng
        each, doc = queries[name := rng.choice(sorted(queries))], rng.choice("abcde")
        kind = rng.choice(
            ["scorer"] * 5 + ["better"] * 3 + ["document", "label"] * 2 + ["unlabel", "add", "add", "remove"]
        )
        self.steps.append((kind, name, doc))
        if kind == "scorer":
            place = rng.randrange(4)
            each.order[place : place + 2] = each.order[place : place + 2][::-1]
        elif kind == "better":
            each.order.sort(key=lambda doc: -each.labels.get(doc, 0))
        elif kind == "document" and len(each.present ^ {doc}) > 1:
            each.present ^= {doc}
        elif kind == "label" and each.labels:
            each.labels.setdefault(doc, rng.randrange(3))
        elif kind == "label":
            each.labels["a"] = 1
        elif kind == "unlabel" and doc != "a":
            each.labels.pop(doc, None)
        elif kind == "add":
            queries[self.fresh("q")] = Query(rng.sample("abcde", 5), labels=rng.choice([{"a": 1}, {}]))
        elif kind == "remove" and sum(bool(query.labels) for query in queries.values()) > 3:
            del queries[name]

    def first_labels(self):
        """Often with a worse ranking, or under another name."""
        for each in self.team.queries.values():
            if not each.labels and self.rng.random() < 0.7:
                each.labels["a"] = 1
                if self.rng.random() < 0.3:
                    each.order.reverse()
        if self.rng.random() < 0.3:
            self.rename()

    def change_a_limit(self):
        key = self.rng.choice(sorted(self.team.limits))
        self.team.limits[key] = min(1, self.team.limits[key] * self.rng.choice([0.5, 2, 100]))
        self.steps.append(dict(self.team.limits))

    def delete_line(self):
        """Like a file, a line can only be brought back if it was committed."""
        self.commit()
        for path in self.team.root.glob("baselines/*/*/*.quality.jsonl"):
            text = path.read_text()
            if names := sorted(set(re.findall(r'"query":"(\w+)"', text))):
                name = self.rng.choice(names)
                path.write_text(re.sub(rf'(?m)^{{"query":"{name}".*\n', "", text))
                self.steps.append(name)
        if self.rng.random() < 0.7:
            self.commit()

    def rename(self):
        what = self.rng.choice(["scorer", "dataset", "stage", "folder"])
        self.steps.append(what)
        self.team.move(self.fresh("suite")) if what == "folder" else setattr(
            self.team, what, self.fresh(what)
        )

    def delete(self):
        """Only what git can bring back: an update that was never committed is gone with its files."""
        self.commit()
        folder = self.rng.choice(["baselines", "fixtures"])
        self.lost_reasons |= folder == "baselines" and bool(self.reasons)
        shutil.rmtree(self.team.root / folder, ignore_errors=True)

    def update(self):
        team, now = self.team, self.team.state()
        base = self.rng.choice([None, None, self.rng.choice(self.commits)])
        before, outcome = team.stored(), team.update(base=base and base["id"])
        if outcome.status:
            held_to = [
                *self.recorded,
                *self.commits[-1]["recorded"],
                *([base["state"], *base["recorded"]] if base else []),
            ]
            loosened = self.limits != team.limits or (
                self.lost_reasons and "Limits are looser" in outcome.text
            )
            assert loosened or any(loses_anything(each, now) for each in held_to), outcome.stdout
            assert team.stored() == before
            if self.rng.random() < 0.3:
                return
            team.update(reason="because", base=base and base["id"]).passed()
            self.reasons.append(now)
        else:
            assert self.limits == team.limits, outcome.stdout
            assert len(self.recorded) > 1 or not losses(self.recorded[0], now, self.limits), outcome.stdout
        self.recorded, self.stored_limits = [now], dict(team.limits)
        team.gates(base=base and base["id"]).passed()

    def commit(self):
        about = {"state": self.team.state(), "recorded": list(self.recorded), "reasons": len(self.reasons)}
        self.commits.append({"id": self.team.commit(), **about})

    def merge(self):
        """Two branches edit and update. The model merges their data, and git their baselines."""
        team = self.team
        self.update()
        self.commit()
        if self.stored_limits != team.limits or team.state() != self.recorded[0]:
            return
        if not (team.root / f"baselines/{team.dataset}/{team.stage}/{team.scorer}.quality.jsonl").exists():
            return
        start, recorded, commits, sides = team.state(), self.recorded, list(self.commits), []
        for branch in (self.fresh("left"), self.fresh("right")):
            team.git("checkout", "--quiet", "-b", branch, commits[-1]["id"])
            team.queries, self.recorded, self.commits = start, recorded, list(commits)
            team.queries = team.state()
            for step in (self.edit, self.edit, self.update, self.commit):
                step()
            sides.append((branch, team.state(), self.recorded))
        (left, theirs, their_records), (_, ours, our_records) = sides
        team.git("merge", "--no-commit", "--no-ff", left, check=False)
        merged = {n: (theirs if ours.get(n) == start.get(n) else ours).get(n) for n in {*ours, *theirs}}
        team.queries = {name: each for name, each in merged.items() if each}
        self.recorded = [*their_records, *our_records]
        self.commits[-1]["reasons"] = commits[-1]["reasons"]
        if self.rng.random() < 0.5:
            self.update()
        self.commit()

    def check(self):
        base, now = self.rng.choice(self.commits), self.team.state()
        outcome, reasons = self.team.gates(base=base["id"]), self.reasons[base["reasons"] :]
        # A reason can cover only the queries that had changed when it was given.
        uncovered = [n for n, each in base["state"].items() if all(state.get(n) == each for state in reasons)]
        uncovered = [
            n
            for n in uncovered
            if all(state.get(n) == base["state"][n] for state in base["recorded"]) or not reasons
        ]
        if not outcome.status:
            # A base whose recording is out of date cannot be run.
            if not self.team.is_recorded or base["recorded"] == [base["state"]]:
                labelled = {name: each for name, each in base["state"].items() if each.labels}
                assert not losses(labelled, now, self.limits, uncovered if reasons else None), outcome.stdout
            if len(self.recorded) == 1:
                assert not losses(self.recorded[0], now, self.limits), outcome.stdout
                assert not must_drift(self.recorded[0], now), outcome.stdout
        elif not any(
            loses_anything(each, now) for each in [base["state"], *base["recorded"], *self.recorded]
        ):
            drifted = len(self.recorded) > 1 or may_drift(self.recorded[0], now)
            allowed = ["has no baseline for", "no baseline for the unlabelled queries"]
            allowed += ["The top 10 drifted"] if drifted else []
            allowed += ["Record it where it can run"] if self.team.is_recorded else []
            assert any(phrase in outcome.text for phrase in allowed), outcome.stdout

    def play(self):
        steps = (
            [self.edit] * 8
            + [self.update, self.commit] * 3
            + [self.rename, self.check] * 2
            + [self.delete, self.merge, self.first_labels, self.change_a_limit, self.delete_line]
        )
        for step in [*self.rng.choices(steps, k=12), self.check]:
            self.steps.append(step.__name__)
            step()


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANKGATE_TEST_HISTORIES", 12))))
def test_no_history_hides_a_loss_or_asks_for_a_needless_reason(tmp_path, seed):
    history = History(tmp_path, seed)
    try:
        history.play()
    finally:
        print(history.steps)
