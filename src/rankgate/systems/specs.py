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
_SPEC_HELP = (
    "A scorer is a name in scorers/, first-stage, a Hugging Face id, a model folder, a YAML file, "
    "a run file, file.py:attr or package.module:attr."
)


def resolve(spec: str, start: Path | None = None, **overrides: Any) -> System:
    """Return the system that `spec` names.

    Paths in `spec` start from `start`, and names are looked up in the suite that holds it.
    """
    start = start or Path.cwd()
    file = scorer_file(spec, start)
    if not file:
        folders = (start, find_suite(start) or start)
        home = Home(tuple(dict.fromkeys(folders)))
        return build(spec, inline_settings(spec, start) | overrides, home)
    document = Document(file)
    home = Home((_root_for(file, start), file.parent.resolve()))
    # First as written, so that the file is blamed only for itself.
    system = build(spec, document.data, home, document)
    if overrides:
        return build(spec, document.data | overrides, home)
    return system


def _root_for(file: Path, start: Path) -> Path:
    """Return the suite that a scorer's file belongs to. One that rankgate ships takes the user's suite."""
    is_shipped = file.is_relative_to(starter_suite() / "scorers")
    own_suite = None if is_shipped else find_suite(file)
    return own_suite or find_suite(start) or start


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
    """Return the YAML file that a SPEC names, by its path or by its name in scorers/."""
    if spec.lower().endswith(_YAML):
        return start / Path(spec).expanduser()
    return _named_files(start).get(spec)


def inline_settings(spec: str, start: Path) -> dict[str, Any]:
    """Return the settings that a SPEC stands for when it has no YAML file."""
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
        f"unknown scorer '{spec}'", f"{suggest(spec, [FIRST_STAGE, *_named_files(start)])}\n{_SPEC_HELP}"
    )


def build(name: str, data: dict[str, Any], home: Home, source: Document | None = None) -> System:
    """Return the system that these settings describe. Errors point into `source`, if there is one."""

    def problem(key: str, cause: str, remedy: str) -> RankgateError:
        return source.error([key], cause, remedy) if source else RankgateError(cause, remedy)

    kind = data.get("kind") or _infer_kind(data, home)
    data = data | {"kind": kind}
    if kind == FIRST_STAGE:
        return NoReranker(name, validate(ScorerSettings, data, source))
    if kind == "run":
        settings = validate(RunFileSettings, data, source)
        path = home.find(settings.path)
        if not path:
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
    """Return the scorers' files by name.

    Those of the suite or, outside a suite, those in ./scorers take the place of any that rankgate ships.
    """
    files = {}
    for root in (starter_suite(), find_suite(start) or start):
        for file in root.glob("scorers/*"):
            if file.suffix in _YAML:
                files[file.stem] = file
    return files
