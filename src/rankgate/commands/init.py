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
    """Every file of the new suite. `dataset` and the names of `systems` hold paths from the working directory."""
    starter = starter_suite()
    # Every gate file is copied, even one that has no test yet. Without its file, a probe, a pin or a query
    # with no labels that is added later would never be gated, and nothing would say so.
    patterns = [
        "conftest.py",
        "gates/test_*.py",
        *([] if dataset else [f"{BUILT_IN}/**/*.*"]),
    ]
    files = {
        path.relative_to(starter): path.read_text("utf-8")
        for pattern in patterns
        for path in sorted(starter.glob(pattern))
    }
    names = list(
        dict.fromkeys(_add_scorer(each, root, files) for each in systems or [resolve(DEFAULT_SCORER)])
    )
    if dataset:
        path = Path(dataset.path).resolve()
        name = slug(path.parent.name if path.name.startswith("gold.") else path.name.partition(".")[0])
        publish_text = _tracked(dataset_files(dataset, Path.cwd()), root)
        where = _from(root, dataset.path) if path.exists() else dataset.path
        dataset = dataset.model_copy(
            update={
                "path": where,
                **{
                    key: value and _reference_from(root, value)
                    for key, value in (
                        ("corpus", dataset.corpus),
                        ("only_queries_of", dataset.only_queries_of),
                    )
                },
            }
        )
    else:
        name, publish_text, dataset = (
            "builtin",
            True,
            DatasetSettings(path=BUILT_IN, attribution=_BUILT_IN_CREDIT),
        )
    context = {"dataset": dataset, "dataset_name": name, "publish_text": publish_text, "scorers": names}
    context |= {
        "labelled": labelled,
        "pipelines_only": stage.kind == "none",
        "stage_name": "pipeline" if stage.kind == "none" else stage.kind,
        "stage": _stage_from(root, stage),
    }
    for target in (SUITE_FILE, PINS_FILE, Path("DECISIONS.md")):
        files[target] = render(f"{target.name}.jinja", **context)
    return {
        root / name: text
        for name, text in files.items()
        if not (str(name) in _OPTIONAL and (root / name).exists())
    }


def plan_workflow(root: Path) -> dict[Path, str]:
    """GitHub reads workflows only at the top of the repository, wherever the suite is."""
    top = repository_of(root) or Path.cwd()
    suite = Path(os.path.relpath(root.resolve(), top))
    name = slug("-".join(["rankgate", *suite.parts]))
    folders = {"gates": "gates", "cache": ".rankgate"}
    paths = {key: (suite / folder).as_posix() for key, folder in folders.items()}
    return {top / ".github" / "workflows" / f"{name}.yml": render("github.yml.jinja", name=name, **paths)}


def write_new(files: dict[Path, str]) -> None:
    """Writes all of them or, if anything is in the way, none."""
    for path, text in unwritten(files).items():
        write_text(path, text)


def unwritten(files: dict[Path, str]) -> dict[Path, str]:
    """Fails if anything is in their way. A file that is already right is no obstacle."""
    new = {path: text for path, text in files.items() if not _holds(path, text)}
    taken = {path for path in new if os.path.lexists(path)}
    taken |= {parent for path in new for parent in path.parents if parent.exists() and not parent.is_dir()}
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
    environment.filters["yaml"] = lambda value: yaml.safe_dump([value], default_flow_style=True, width=1e9)[
        1:-2
    ]
    return environment.get_template(template).render(context)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _add_scorer(system: System, root: Path, files: dict[Path, str]) -> str:
    """The name that suite.yaml uses for it. Adds a file to scorers/ if it needs one."""
    spec, here, shipped = system.name, Path.cwd(), starter_suite() / "scorers"
    if spec == FIRST_STAGE:
        return spec
    same_model = (
        path
        for path in sorted(shipped.glob("*.yaml"), key=lambda path: len(path.name))
        if Document(path).data.get("model") == spec
    )
    if copied := next(filter(Path.is_file, [shipped / f"{spec}.yaml"]), None) or next(same_model, None):
        if not (root / "scorers" / copied.name).exists():
            files[Path("scorers", copied.name)] = copied.read_text("utf-8")
        return copied.stem
    if file := scorer_file(spec, here):
        return file.stem if file.resolve().parent == root.resolve() / "scorers" else _from(root, file)
    settings = {"version": 1, "kind": ""} | inline_settings(spec, here) | {"kind": system.settings.kind}
    if "code" in settings:
        module, _, attribute = spec.rpartition(":")
        stem = Path(module).stem if module.endswith(".py") else module.rpartition(".")[2]
        name = stem if attribute in ("score", "search") else f"{stem}-{attribute}"
        settings |= _code_from(root, spec)
    else:
        name = Path(spec).resolve().name.lower().removesuffix(".gz").removesuffix(".run")
        settings |= {
            key: _from(root, spec) for key in ("model", "path") if key in settings and Path(spec).exists()
        }
    while (target := Path("scorers", f"{slug(name)}.yaml")) in files:
        name += "-2"
    files[target] = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    return target.stem


def _stage_from(root: Path, stage: StageSettings) -> dict[str, Any]:
    settings = stage.model_dump(exclude_defaults=True) | (
        {} if stage.kind == "none" else {"top_k": stage.top_k}
    )
    if stage.path:
        paths = [_from(root, each) for each in stage.path]
        settings["path"] = paths if len(paths) > 1 else paths[0]
    if stage.model and Path(stage.model).exists():
        settings["model"] = _from(root, stage.model)
    return settings | (_code_from(root, stage.code) if stage.code else {})


def _code_from(root: Path, reference: str) -> dict[str, str]:
    module, _, attribute = reference.rpartition(":")
    name, file = attribute.partition(".")[0], UserCode(reference, Home((Path.cwd(),))).file
    # Importing it could load a model, so this only looks for the name.
    if file and not re.search(rf"\b{re.escape(name)}\b|import \*", file.read_text("utf-8", "replace")):
        raise RankgateError(
            f"it has no '{name}'", "Check the name after the colon.", path=os.path.relpath(file)
        )
    elsewhere = {} if root.resolve() == Path.cwd().resolve() else {"import_path": _from(root, ".")}
    return {"code": f"{_from(root, module) if module.endswith('.py') else module}:{attribute}", **elsewhere}


def _reference_from(root: Path, value: str) -> str:
    """A path, or `file.py:attr`."""
    file, colon, attribute = value.partition(".py:")
    if colon:
        return f"{_from(root, f'{file}.py')}:{attribute}"
    return _from(root, value) if Path(value).exists() else value


def _from(root: Path, path: str | Path) -> str:
    """A path as the suite spells it: relative, so that it works in every checkout."""
    target, start = Path(path).expanduser().resolve(), root.resolve()
    if (
        Path(path).is_absolute()
        and not target.is_relative_to(Path.cwd())
        and not target.is_relative_to(start)
    ):
        return target.as_posix()
    return Path(os.path.relpath(target, start)).as_posix()


def _tracked(paths: Sequence[Path], root: Path) -> bool:
    """Whether whoever can read the repository can already read all of the data."""
    if not (top := repository_of(root)):
        return False
    tracked = {top / name for name in git(top, "ls-files", "-z").split("\0")}
    return all(path.resolve() in tracked for path in paths)
