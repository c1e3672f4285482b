"""From a SPEC, as users type it, to a scorer that is not loaded yet."""

from __future__ import annotations

import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rankgate.backends.checkpoints.checkpoint import Checkpoint
from rankgate.backends.checkpoints.family import infer_kind
from rankgate.config import Document, validate
from rankgate.errors import RankgateError
from rankgate.layout import Home, find_suite, starter_suite
from rankgate.systems.live import LiveSystem, ScorerSettings
from rankgate.systems.pipelines.pipeline import Pipeline
from rankgate.systems.replay import FIRST_STAGE, NoReranker, Replay, RunFileSettings
from rankgate.systems.scorers.endpoint import DIALECTS
from rankgate.systems.scorers.scorer import Scorer
from rankgate.systems.system import System
from rankgate.words import suggest

KINDS = {
    "cross-encoder": "rankgate.systems.scorers.cross_encoder:CrossEncoder",
    "qwen3": "rankgate.systems.scorers.qwen3:Qwen3",
    "mxbai-v2": "rankgate.systems.scorers.families:MxbaiV2",
    "monot5": "rankgate.systems.scorers.families:MonoT5",
    "colbert": "rankgate.systems.scorers.families:Colbert",
    "rerankers": "rankgate.systems.scorers.rerankers:Rerankers",
    "python": "rankgate.systems.scorers.python:PythonScorer",
    "pipeline": "rankgate.systems.pipelines.python:PythonPipeline",
    "search": "rankgate.systems.pipelines.search:Search",
    "jev": "rankgate.systems.scorers.judged:Jev",
    "chat": "rankgate.systems.scorers.judged:Chat",
    "local-judge": "rankgate.systems.scorers.judged:LocalJudge",
    "cascade": "rankgate.systems.scorers.cascade:Cascade",
    **dict.fromkeys(DIALECTS, "rankgate.systems.scorers.endpoint:Endpoint"),
}

_YAML = (".yaml", ".yml")
_SPEC = (
    "A scorer is a name in scorers/, first-stage, a Hugging Face id, a model folder, a YAML file, "
    "a run file, file.py:attr or package.module:attr."
)


def resolve(spec: str, start: Path | None = None, **overrides: Any) -> System:
    """Paths in `spec` start from `start`, and names are looked up in the suite that holds it."""
    start = start or Path.cwd()
    if file := scorer_file(spec, start):
        document = Document(file)
        root = (
            (None if file.is_relative_to(starter_suite() / "scorers") else find_suite(file))
            or find_suite(start)
            or start
        )
        home = Home((root, file.parent.resolve()))
        system = build(
            spec, document.data, home, document
        )  # First as written, so that the file is blamed only for itself.
        return build(spec, document.data | overrides, home) if overrides else system
    folders = (start, find_suite(start) or start)
    return build(spec, inline_settings(spec, start) | overrides, Home(tuple(dict.fromkeys(folders))))


def resolve_pipeline(spec: str, start: Path | None = None) -> Pipeline:
    """Return what `--pipeline` names: `file.py:attr`, `package.module:attr`, or a pipeline's file."""
    start = start or Path.cwd()
    names_code = not scorer_file(spec, start) and inline_settings(spec, start).get("kind") == "python"
    system = resolve(spec, start, kind="pipeline") if names_code else resolve(spec, start)
    if not isinstance(system, Pipeline):
        raise RankgateError(
            f"'{spec}' is not a pipeline", "Name it like app.py:search, or give it with --scorer."
        )
    return system


def resolve_live(spec: str, start: Path | None = None) -> LiveSystem:
    """Return a scorer or a pipeline, which can be called on any text."""
    system = resolve(spec, start).live
    if not system:
        remedy = "It only orders a dataset's candidates. Use it with `rankgate eval` or in the gates."
        raise RankgateError(f"'{spec}' is a run, so it cannot score new text", remedy)
    return system


def resolve_scorer(spec: str) -> Scorer:
    scorer = resolve_live(spec).scorer
    if not scorer:
        raise RankgateError(f"'{spec}' is a pipeline, so it scores no documents", "Name a scorer.")
    return scorer


def scorer_file(spec: str, start: Path) -> Path | None:
    if spec.lower().endswith(_YAML):
        return start / Path(spec).expanduser()
    return _named_files(start).get(spec)


def inline_settings(spec: str, start: Path) -> dict[str, Any]:
    """The settings that a SPEC stands for when it has no YAML file."""
    path = start / Path(spec).expanduser()
    if spec == FIRST_STAGE:
        return {"kind": FIRST_STAGE}
    if path.is_dir():
        return {"model": spec}
    if spec.endswith(".py"):
        raise RankgateError(f"'{spec}' does not say what to call", f"Write it like {spec}:score.")
    if path.is_file():
        return {"kind": "run", "path": spec}
    if re.fullmatch(r".+:[\w.]+", spec):
        return {"kind": "python", "code": spec}
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", spec) and not spec.endswith((".run", ".gz", ".trec", ".txt")):
        return {"model": spec}
    raise RankgateError(
        f"unknown scorer '{spec}'", f"{suggest(spec, [FIRST_STAGE, *_named_files(start)])}\n{_SPEC}"
    )


def build(name: str, data: dict[str, Any], home: Home, source: Document | None = None) -> System:
    def problem(key: str, cause: str, remedy: str) -> RankgateError:
        return source.error([key], cause, remedy) if source else RankgateError(cause, remedy)

    kind = data.get("kind") or _infer_kind(data, home)
    data = data | {"kind": kind}
    if kind == FIRST_STAGE:
        return NoReranker(name, validate(ScorerSettings, data, source))
    if kind == "run":
        settings = validate(RunFileSettings, data, source)
        if not (path := home.find(settings.path)):
            raise problem("path", f"there is no run file '{settings.path}'", "Check the path.")
        return Replay(name, settings, path)
    if not isinstance(kind, str) or kind not in KINDS:
        cause = f"unknown kind '{kind}'" if kind else "the file needs 'kind', 'model' or 'code'"
        raise problem("kind", cause, suggest(str(kind or ""), [*KINDS, "run", FIRST_STAGE]))
    scorer_type: type[LiveSystem] = resolve_name(KINDS[kind])
    return scorer_type(name, validate(scorer_type.settings_type, data, source), home)


def _infer_kind(data: dict[str, Any], home: Home) -> str | None:
    if data.get("model"):
        return infer_kind(Checkpoint(str(data["model"]), data.get("revision"), home))
    return "python" if "code" in data else None


def _named_files(start: Path) -> dict[str, Path]:
    """Those that rankgate ships, and in their place the suite's own or, outside a suite, any in ./scorers."""
    roots = [starter_suite(), find_suite(start) or start]
    return {file.stem: file for root in roots for file in root.glob("scorers/*") if file.suffix in _YAML}
