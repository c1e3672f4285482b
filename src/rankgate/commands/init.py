"""`rankgate init`: a new suite that points at the user's data and scorers where they are."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from rankgate.config import Document
from rankgate.data.dataset import DatasetSettings
from rankgate.data.load import dataset_files
from rankgate.errors import RankgateError
from rankgate.files import write_text
from rankgate.layout import BUILT_IN, SUITE_FILE, Home, starter_suite
from rankgate.processes.user_code import UserCode
from rankgate.store.git import git, repository_of
from rankgate.suite.plan import PINS_FILE
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.replay import FIRST_STAGE
from rankgate.systems.specs import inline_settings, resolve, scorer_file
from rankgate.systems.system import System
from rankgate.words import slug, some

DEFAULT_SCORER = "minilm-l6"
_BUILT_IN_CREDIT = "rankgate's built-in dataset, model-labelled"
_OPTIONAL = ("conftest.py", "DECISIONS.md")
"""A repository's own copy of these serves as well."""


def plan_files(
    root: Path,
    dataset: DatasetSettings | None,
    stage: StageSettings,
    systems: Sequence[System],
    *,
    labelled: bool = True,
) -> dict[Path, str]:
    """Return the text of every file of the new suite, by path.

    `dataset` and the names of `systems` hold paths from the working directory.
    """
    files = _starter_files(with_dataset=not dataset)
    scorers = [_add_scorer(system, root, files) for system in systems or [resolve(DEFAULT_SCORER)]]
    if dataset:
        dataset_name = _dataset_name(dataset)
        publish_text = _all_tracked(dataset_files(dataset, Path.cwd()), root)
        dataset = _dataset_from(root, dataset)
    else:
        dataset_name = "builtin"
        publish_text = True
        dataset = DatasetSettings(path=BUILT_IN, attribution=_BUILT_IN_CREDIT)

    context = {
        "dataset": dataset,
        "dataset_name": dataset_name,
        "publish_text": publish_text,
        "scorers": list(dict.fromkeys(scorers)),
        "labelled": labelled,
        "pipelines_only": stage.kind == "none",
        "stage_name": "pipeline" if stage.kind == "none" else stage.kind,
        "stage": _stage_from(root, stage),
    }
    for target in (SUITE_FILE, PINS_FILE, Path("DECISIONS.md")):
        files[target] = render(f"{target.name}.jinja", **context)

    planned = {}
    for name, text in files.items():
        already_there = str(name) in _OPTIONAL and (root / name).exists()
        if not already_there:
            planned[root / name] = text
    return planned


def _starter_files(*, with_dataset: bool) -> dict[Path, str]:
    """Return the files that are copied as they are from the starter suite."""
    starter = starter_suite()
    # Every gate file is copied, even one that has no test yet. Without its file, a probe, a pin or a query
    # with no labels that is added later would never be gated, and nothing would say so.
    patterns = ["conftest.py", "gates/test_*.py"]
    if with_dataset:
        patterns.append(f"{BUILT_IN}/**/*.*")
    files = {}
    for pattern in patterns:
        for path in sorted(starter.glob(pattern)):
            files[path.relative_to(starter)] = path.read_text("utf-8")
    return files


def _dataset_name(dataset: DatasetSettings) -> str:
    path = Path(dataset.path).resolve()
    if path.name.startswith("gold."):
        return slug(path.parent.name)
    return slug(path.name.partition(".")[0])


def _dataset_from(root: Path, dataset: DatasetSettings) -> DatasetSettings:
    """Return the settings with their paths spelled from the suite's folder."""
    paths = {}
    if Path(dataset.path).resolve().exists():
        paths["path"] = _path_from(root, dataset.path)
    if dataset.corpus:
        paths["corpus"] = _reference_from(root, dataset.corpus)
    if dataset.only_queries_of:
        paths["only_queries_of"] = _reference_from(root, dataset.only_queries_of)
    return dataset.model_copy(update=paths)


def plan_workflow(root: Path) -> dict[Path, str]:
    """Return the workflow file. GitHub reads workflows only at the top of the repository, wherever the suite is."""
    top = repository_of(root) or Path.cwd()
    suite = Path(os.path.relpath(root.resolve(), top))
    name = slug("-".join(["rankgate", *suite.parts]))
    gates = (suite / "gates").as_posix()
    cache = (suite / ".rankgate").as_posix()
    text = render("github.yml.jinja", name=name, gates=gates, cache=cache)
    return {top / ".github" / "workflows" / f"{name}.yml": text}


def write_new(files: dict[Path, str]) -> None:
    """Write all of them or, if anything is in the way, none."""
    for path, text in unwritten(files).items():
        write_text(path, text)


def unwritten(files: dict[Path, str]) -> dict[Path, str]:
    """Return the files that are not already right on disk. Raise if anything is in their way."""
    new = {path: text for path, text in files.items() if not _holds(path, text)}
    taken = set()
    for path in new:
        if os.path.lexists(path):
            taken.add(path)
        for parent in path.parents:
            if parent.exists() and not parent.is_dir():
                taken.add(parent)
    if taken:
        raise RankgateError(
            f"nothing was written, because these already exist: {some(sorted(map(os.path.relpath, taken)), 10)}",
            "Edit the suite that is there, or put the new one in a subfolder: rankgate init reranking",
        )
    return new


def render(template: str, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("rankgate.commands"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["yaml"] = _inline_yaml
    return environment.get_template(template).render(context)


def _inline_yaml(value: Any) -> str:
    """Return a value as YAML on one line, by writing a list of it and dropping the brackets and the newline."""
    return yaml.safe_dump([value], default_flow_style=True, width=1e9)[1:-2]


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _add_scorer(system: System, root: Path, files: dict[Path, str]) -> str:
    """Return the name that suite.yaml uses for a system, and add a file for it to `files` if it needs one."""
    spec = system.name
    if spec == FIRST_STAGE:
        return spec
    shipped = _shipped_scorer(spec)
    if shipped:
        if not (root / "scorers" / shipped.name).exists():
            files[Path("scorers", shipped.name)] = shipped.read_text("utf-8")
        return shipped.stem
    file = scorer_file(spec, Path.cwd())
    if file:
        in_suite = file.resolve().parent == root.resolve() / "scorers"
        return file.stem if in_suite else _path_from(root, file)

    name, settings = _new_scorer(system, root)
    while Path("scorers", f"{slug(name)}.yaml") in files:
        name += "-2"
    target = Path("scorers", f"{slug(name)}.yaml")
    files[target] = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    return target.stem


def _shipped_scorer(spec: str) -> Path | None:
    """Return the starter suite's scorer file of this name, or else its shortest-named one for this model."""
    folder = starter_suite() / "scorers"
    named = folder / f"{spec}.yaml"
    if named.is_file():
        return named
    for path in sorted(folder.glob("*.yaml"), key=lambda path: len(path.name)):
        if Document(path).data.get("model") == spec:
            return path
    return None


def _new_scorer(system: System, root: Path) -> tuple[str, dict[str, Any]]:
    """Return a name and the settings for a system that has no file yet."""
    spec = system.name
    # The empty kind holds its place, second in the file.
    settings: dict[str, Any] = {"version": 1, "kind": ""}
    settings |= inline_settings(spec, Path.cwd())
    settings["kind"] = system.settings.kind
    if "code" in settings:
        module, _, attribute = spec.rpartition(":")
        stem = Path(module).stem if module.endswith(".py") else module.rpartition(".")[2]
        name = stem if attribute in ("score", "search") else f"{stem}-{attribute}"
        return name, settings | _code_from(root, spec)
    name = Path(spec).resolve().name.lower().removesuffix(".gz").removesuffix(".run")
    for key in ("model", "path"):
        if key in settings and Path(spec).exists():
            settings[key] = _path_from(root, spec)
    return name, settings


def _stage_from(root: Path, stage: StageSettings) -> dict[str, Any]:
    """Return a first stage's settings, with their paths spelled from the suite's folder."""
    settings = stage.model_dump(exclude_defaults=True)
    if stage.kind != "none":
        settings["top_k"] = stage.top_k
    if stage.path:
        paths = [_path_from(root, path) for path in stage.path]
        settings["path"] = paths if len(paths) > 1 else paths[0]
    if stage.model and Path(stage.model).exists():
        settings["model"] = _path_from(root, stage.model)
    if stage.code:
        settings |= _code_from(root, stage.code)
    return settings


def _code_from(root: Path, reference: str) -> dict[str, str]:
    """Return the settings that find the user's `module:attribute` from the suite's folder."""
    module, _, attribute = reference.rpartition(":")
    name = attribute.partition(".")[0]
    file = UserCode(reference, Home((Path.cwd(),))).file
    # Importing it could load a model, so this only looks for the name.
    if file and not re.search(rf"\b{re.escape(name)}\b|import \*", file.read_text("utf-8", "replace")):
        raise RankgateError(
            f"it has no '{name}'", "Check the name after the colon.", path=os.path.relpath(file)
        )
    if module.endswith(".py"):
        module = _path_from(root, module)
    settings = {"code": f"{module}:{attribute}"}
    if root.resolve() != Path.cwd().resolve():
        settings["import_path"] = _path_from(root, ".")
    return settings


def _reference_from(root: Path, value: str) -> str:
    """Return a path, or a `file.py:attr`, spelled from the suite's folder."""
    stem, colon, attribute = value.partition(".py:")
    if colon:
        file = _path_from(root, f"{stem}.py")
        return f"{file}:{attribute}"
    return _path_from(root, value) if Path(value).exists() else value


def _path_from(root: Path, path: str | Path) -> str:
    """Return a path as the suite spells it: relative, so that it works in every checkout."""
    target = Path(path).expanduser().resolve()
    start = root.resolve()
    in_project = target.is_relative_to(Path.cwd()) or target.is_relative_to(start)
    if Path(path).is_absolute() and not in_project:
        return target.as_posix()
    return Path(os.path.relpath(target, start)).as_posix()


def _all_tracked(paths: Sequence[Path], root: Path) -> bool:
    """Whether whoever can read the repository can already read all of the data."""
    top = repository_of(root)
    if not top:
        return False
    tracked = {top / name for name in git(top, "ls-files", "-z").split("\0")}
    return all(path.resolve() in tracked for path in paths)
