"""A stored limit applies until a reason records a wider one."""

import copy
from typing import get_args

import pytest
import yaml

from rankgate.config import Settings
from rankgate.suite.limits import Rules, limit_of
from rankgate.suite.settings import Pin, PinsFile, SuiteSettings

from desk import BURIES_THE_ANSWERS, Desk

LIMITS = "baselines/limits.jsonl"
WIDE = {"max_mean_drop": 1, "max_slice_drop": 1, "max_query_drop": 1}

NO_LIMITS = {
    # What is measured. A change of these shows as queries, scorers or figures that went or fell.
    "SuiteSettings": "version publish_text datasets first_stages scorers",
    "PinsFile": "version",
    "QualitySettings": "primary_metric metrics",
    "ProbeSettings": "run queries negation_pairs",
    # How hard the latency gate tries. It fails if it cannot tell.
    "LatencySettings": "queries max_rounds replaces",
    # Which claim or pin it is.
    "Expectation": "scorer over metric datasets first_stage basis",
    "Pin": "query dataset first_stage scorers metric note",
    # What a decision is about. It is stale if these change.
    "Profile": "default default_from import_path metric datasets first_stage basis",
    "Budgets": "recall_metric",
}
STRICT = {
    "version": 1,
    "datasets": {"data": {"path": "data"}},
    "scorers": ["a"],
    "quality": {"min_lift": 0.1},
    "latency": {"max_p95_ms": {"a": 100}},
    "probes": {"run": ["ties", "negation"], "limits": {"tied_top_share": 0.1, "paired_accuracy": 0.9}},
    "expectations": [{"scorer": "a", "over": "b", "by": 0.1, "adopt": True}],
    "profiles": {
        "better": {
            "default": "a",
            "guardrails": {
                "max_recall_drop": 0.1,
                "max_slice_drop": 0.1,
                "max_degraded_share": 0.1,
                "max_new_regressions": 0,
                "max_latency_ratio": 1.1,
                "max_p95_ms": 10,
                "max_cost_per_1000": 0,
                "max_memory_mb": 10,
                "max_probe_worsening": {"auroc": 0.1},
                "require_audit": True,
            },
        },
        "fast": {"default": "a", "goal": "no-worse"},
    },
    "pins": [{"query": "q1", "floor": 0.9}, {"query": "q2"}],
}
GUARDRAILS = "profiles better guardrails"
LOOSER = [
    ("quality max_mean_drop", 0.5),
    ("quality max_slice_drop", 0.5),
    ("quality max_query_drop", 0.5),
    ("quality max_context_ratio", 2),
    ("quality min_lift", 0.05),
    ("quality min_lift", None),
    ("drift max_worst_loss", 0.5),
    ("latency max_ratio", 2),
    ("latency max_p95_ms", {"a": 101}),
    ("latency max_p95_ms", {"renamed": 101}),
    ("latency max_p95_ms", {}),
    ("probes default_worsening", 0.5),
    ("probes max_worsening", {"auroc": 0.03}),
    ("probes limits", {"tied_top_share": 0.2, "paired_accuracy": 0.9}),
    ("probes limits", {"tied_top_share": 0.1, "paired_accuracy": 0.8}),
    ("probes limits", {"tied_top_share": 0.1, "standard_gap": 0.9}),
    ("expectations 0 by", 0.05),
    ("expectations 0 adopt", False),
    ("profiles better goal", "no-worse"),
    ("profiles better margin", 0.01),
    ("profiles fast margin", 0.03),
    (f"{GUARDRAILS} max_recall_drop", 0.2),
    (f"{GUARDRAILS} max_slice_drop", None),
    (f"{GUARDRAILS} min_slice_queries", 16),
    (f"{GUARDRAILS} max_degraded_share", 0.2),
    (f"{GUARDRAILS} max_new_regressions", 1),
    (f"{GUARDRAILS} max_latency_ratio", 2),
    (f"{GUARDRAILS} max_p95_ms", 20),
    (f"{GUARDRAILS} max_cost_per_1000", None),
    (f"{GUARDRAILS} max_memory_mb", 20),
    (f"{GUARDRAILS} max_probe_worsening", None),
    (f"{GUARDRAILS} max_context_ratio", 1.3),
    (f"{GUARDRAILS} require_audit", None),
    ("pins 0 floor", 0.8),
    ("pins 1 floor", 0.9),
    ("pins 0 known_failure", "for now"),
]


def rules(path="", value=None):
    data = copy.deepcopy(STRICT)
    if path:
        *steps, key = path.split()
        section = data
        for step in steps:
            section = section[int(step)] if step.isdigit() else section.setdefault(step, {})
        section[key] = value
    pins = [Pin.model_validate(pin) for pin in data.pop("pins")]
    return Rules(SuiteSettings.model_validate(data), pins)


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
    for part in get_args(annotation):
        yield from sections_in(part)


def settings_in(section):
    """Yield every setting that is not listed as no limit, in this section and those inside it."""
    for key, field in section.model_fields.items():
        if key in NO_LIMITS.get(section.__name__, "").split():
            assert not limit_of(section, key)
        elif inner := list(sections_in(field.annotation)):
            for each in inner:
                yield from settings_in(each)
        else:
            yield section, key


def test_every_setting_is_a_limit_or_is_known_not_to_be():
    """For a new setting, put a `Limit` on its type and a row in LOOSER, or list it in NO_LIMITS."""
    settings = [*settings_in(SuiteSettings), *settings_in(PinsFile)]
    assert not [f"{section.__name__}.{key}" for section, key in settings if not limit_of(section, key)]
    assert {key for _, key in settings} == {path.split()[-1] for path, _ in LOOSER}
    assert (
        len(settings) == len({path for path, _ in LOOSER}) - 2
    )  # A margin and a floor are tried in two places.


@pytest.mark.parametrize(("path", "value"), LOOSER, ids=str)
def test_a_looser_limit_is_found_and_the_stored_one_put_back(path, value):
    strict, loose = rules(), rules(path, value)
    enforced, (loosened,) = loose.at_least(strict.limits())
    assert path.split()[-1] in loosened.key
    assert not enforced.at_least(strict.limits())[1]
    if not isinstance(value, dict):
        assert enforced == strict
    if "standard_gap" not in str(value) and "goal" not in path:
        assert strict.at_least(loose.limits()) == (strict, [])


@pytest.mark.parametrize("path", ["profiles", "expectations", "pins"])
def test_removing_a_section_loosens_it_and_renaming_it_does_not(path):
    stored = rules().limits()
    assert all(
        str(each).endswith("removed") for each in rules(path, type(STRICT[path])()).at_least(stored)[1]
    )
    assert rules(path, type(STRICT[path])()).at_least(stored)[1]
    renamed = {
        "profiles": {"quick": STRICT["profiles"]["fast"], "main": STRICT["profiles"]["better"]},
        "expectations": [STRICT["expectations"][0] | {"scorer": "renamed"}],
        "pins": [pin | {"dataset": "renamed"} for pin in STRICT["pins"]],
    }
    assert not rules(path, renamed[path]).at_least(stored)[1]


@pytest.mark.parametrize(
    ("path", "value"),
    [("pins 0 query", "q9"), ("pins 0 metric", "top-10"), ("expectations 0 metric", "top-10")],
)
def test_a_pin_or_a_claim_is_not_continued_by_one_about_something_else(path, value):
    assert rules(path, value).at_least(rules().limits())[1]


@pytest.fixture
def desk(project):
    return Desk(project, labelled=True).start()


@pytest.mark.parametrize("commits", [0, 2])
def test_loosened_limits_take_no_loss_until_a_reason_records_them(desk, commits):
    desk.settings["quality"] = WIDE
    desk.gates().passed("Not recorded: quality.max_mean_drop 0.002 -> 1.")
    for _ in range(commits):
        desk.project.commit()
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates().failed("limit 0.9980")
    desk.project.rankgate("diff", "HEAD", "--no-latency").failed()
    desk.needs_a_reason("quality.max_mean_drop 0.002 -> 1", "MRR@10 1.0000 -> 0.2500")
    desk.gates(base="HEAD").passed("Loosened the limits: quality.max_mean_drop 0.002 -> 1")
    desk.project.commit()
    desk.needs_no_reason()


def test_a_loosened_limit_alone_stops_an_update_of_any_gate(desk):
    desk.settings["latency"] = {"max_ratio": 9}
    desk.update("-k", "test_no_stale_files").failed("latency.max_ratio 1.25 -> 9", "Put the limits back")
    desk.needs_a_reason()


def test_a_stricter_limit_applies_at_once_and_is_recorded_with_no_reason(desk):
    desk.settings["quality"] = WIDE
    desk.needs_a_reason()
    desk.settings["quality"] = {}
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates().failed("limit 0.9980")
    desk.turn()
    desk.needs_no_reason()
    desk.settings["quality"] = WIDE
    desk.needs_a_reason()


def delete_the_file(desk):
    (desk.root / LIMITS).unlink()


def delete_the_line(desk):
    lines = desk.project.read(LIMITS).split("\n\n")
    desk.project.write(LIMITS, "\n\n".join(line for line in lines if '"quality"' not in line))


def edit_the_file(desk):
    desk.project.edit(LIMITS, "0.002", "1.0")
    desk.project.edit(LIMITS, '"value":0.1}', '"value":1.0}')


@pytest.mark.parametrize("tamper", [delete_the_file, delete_the_line, edit_the_file])
@pytest.mark.parametrize("commits", [0, 2])
def test_limits_that_are_taken_out_of_their_file_still_hold(desk, tamper, commits):
    start = desk.project.git("rev-parse", "HEAD").strip()
    tamper(desk)
    desk.settings["quality"] = WIDE
    desk.turn(boosts=BURIES_THE_ANSWERS)
    for _ in range(commits):
        desk.project.commit()
    desk.gates(base=start).failed("limit 0.9980")
    if tamper is delete_the_file:
        desk.gates().failed("limit 0.9980")
    desk.needs_a_reason("quality.max_mean_drop 0.002 -> 1")


def test_a_reason_covers_only_the_value_that_it_was_given_for(desk):
    desk.settings["quality"] = {"max_mean_drop": 0.01}
    desk.needs_a_reason()
    desk.project.edit(LIMITS, '"value":0.01}', '"value":1.0}')
    desk.settings["quality"] = {"max_mean_drop": 1}
    desk.needs_a_reason("quality.max_mean_drop 0.01 -> 1")


def test_a_shallow_clone_cannot_tell_what_the_limits_were(desk):
    delete_the_file(desk)
    desk.project.commit()
    desk.project.git("clone", "--quiet", "--depth=1", desk.root.as_uri(), "clone")
    desk.root = desk.project.root = desk.root / "clone"
    desk.needs_a_reason("Git cannot tell")


def test_the_limit_on_drift_and_a_profiles_audit_are_shown_and_held(project):
    profile = {"default": "app", "guardrails": {"require_audit": True}}
    desk = Desk(project, profiles={"main": profile}).start()
    desk.settings |= {"drift": {"max_worst_loss": 1}, "profiles": {"main": {"default": "app"}}}
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates(base="HEAD").failed(
        "the limit is 0.02",
        "Loosened: drift.max_worst_loss 0.02 -> 1.",
        "Loosened: profiles.main.guardrails.require_audit true -> none.",
    )
    desk.needs_a_reason()


@pytest.mark.parametrize("change", [{"floor": 0.1}, {"known_failure": "for now"}])
def test_a_pin_is_not_lowered_without_a_reason(desk, change):
    pin = {"query": "q-ec50a963", "floor": 1}
    desk.project.write("fixtures/known_regressions.yaml", yaml.safe_dump({"pins": [pin]}))
    desk.start()
    desk.project.write("fixtures/known_regressions.yaml", yaml.safe_dump({"pins": [pin | change]}))
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.gates(only="pinned").failed("is below its floor")
    desk.needs_a_reason("pins.q-ec50a963 on ndcg@10")


def test_branches_that_record_other_limits_merge(desk):
    settings, claim = desk.settings, {"scorer": "app", "over": "app"}
    for branch, key in (("left", "max_mean_drop"), ("right", "max_query_drop")):
        desk.project.git("checkout", "--quiet", "-b", branch, "main")
        desk.settings = settings | {
            "quality": {key: 0.5},
            "expectations": [claim | {"metric": f"top-{len(key)}"}],
        }
        desk.gates(reason=f"wider on the {branch}").passed()
        desk.project.commit()
    desk.project.run("git", "-c", "user.name=a", "-c", "user.email=a@example.invalid", "merge", "left")
    desk.settings = settings | {
        "quality": {"max_mean_drop": 0.5, "max_query_drop": 0.5},
        "expectations": [claim | {"metric": metric} for metric in ("top-13", "top-14")],
    }
    assert "Not recorded" not in desk.gates().passed().text
    desk.needs_no_reason(base="main")


def test_another_primary_metric_does_not_take_a_querys_loss_with_it(desk):
    desk.settings["quality"] = {"max_mean_drop": 1}
    desk.needs_a_reason()
    desk.settings["quality"]["primary_metric"] = "recall@10"
    desk.turn(boosts=BURIES_THE_ANSWERS)
    desk.needs_a_reason("3 queries lost 0.1 nDCG@10 or more")
