"""ONNX Runtime, OpenVINO and int8, against torch. And which of a Hub repository's files are fetched."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest

from rankgate import RankgateError, load_scorer
from rankgate.backends.local.runtime import import_openvino
from rankgate.cache import Cache
from rankgate.systems.cache.keys import cache_key
from rankgate.systems.specs import resolve

import tiny_models
from project import MINILM
from tiny_models import DOCS, QUERY, configured

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A checkpoint, its scores in torch, and a folder with the files that rankgate makes of it."""
    model, cache = tiny_models.bert(tmp_path_factory.mktemp("bert")), tmp_path_factory.mktemp("exports")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RANKGATE_CACHE", str(cache))
        resolve(model, backend="onnx", precision="int8").load()
    (exports,) = cache.glob("exports/*/")
    return model, load_scorer(model).score(QUERY, DOCS), exports


def key(spec):
    scorer = resolve(str(spec))
    return cache_key(scorer, scorer.dependencies(), Cache.locate(None))


@pytest.mark.parametrize("backend", ["onnx", "openvino"])
def test_a_checkpoints_own_file_runs_without_its_other_weights(project, bert, backend):
    model, expected, exports = bert
    folder = Path(
        shutil.copytree(model, project.root / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    )
    (folder / backend).mkdir()
    if backend == "onnx":
        weights = folder / "onnx/model.onnx_data"
        onnx.save(
            onnx.load(exports / "model.onnx"),
            folder / "onnx/model.onnx",
            save_as_external_data=True,
            location=weights.name,
        )
    else:
        openvino, weights = import_openvino(), folder / "openvino/openvino_model.bin"
        openvino.save_model(
            openvino.Core().read_model(exports / "model.onnx"), weights.with_suffix(".xml"), False
        )
    scorer = load_scorer(spec := configured(project, model="model", backend=backend))
    for each in (scorer, scorer.as_shipped()):
        assert each.score(QUERY, DOCS) == pytest.approx(expected, abs=1e-4)
    before = key(spec)
    with weights.open("ab") as file:
        file.write(b" ")
    assert key(spec) != before


def test_changed_weights_are_exported_again(project, bert):
    def raised(model):
        model.classifier.bias += 1

    for change, gain in ((None, 0), (raised, 1)):
        spec = configured(
            project, model=tiny_models.bert(project.root / "model", change=change), backend="onnx"
        )
        assert load_scorer(spec).score(QUERY, DOCS) == pytest.approx(np.add(bert[1], gain), abs=1e-4)


def test_only_the_exports_used_last_are_kept(project, bert):
    exports = Cache.locate(None).folder("exports")
    for age in range(1, 7):
        (exports / f"old-{age}").mkdir()
        os.utime(exports / f"old-{age}", (1000 - age, 1000 - age))
    load_scorer(
        configured(
            project, model=bert[0], backend="onnx", model_file=bert[2] / "model.onnx", precision="int8"
        )
    )
    assert sorted(path.name for path in exports.glob("old-*")) == ["old-1", "old-2", "old-3"]


def test_a_head_in_further_modules_follows_the_runtime(project):
    model = tiny_models.ettin(project.root / "model")
    scorer = load_scorer(configured(project, model=model, backend="onnx"))
    for weights in scorer.model.library.model.parameters():
        weights.data = weights.data * 0  # torch must have no part in the transformer.
    assert scorer.score(QUERY, DOCS) == pytest.approx(load_scorer(model).score(QUERY, DOCS), abs=1e-4)


@pytest.mark.parametrize("backend", ["onnx", "openvino"])
def test_int8_is_close_to_fp32_and_a_pairs_score_is_its_own(project, bert, backend):
    model, expected, exports = bert
    scorer = load_scorer(
        configured(project, model=model, backend=backend, model_file=exports / "model.onnx", precision="int8")
    )
    found = scorer.score(QUERY, DOCS)
    assert 1e-3 < np.abs(np.subtract(found, expected)).max() < 0.5
    for each in (scorer, scorer.as_shipped()):
        assert each.score(QUERY, DOCS) == pytest.approx(
            [each.score(QUERY, [doc])[0] for doc in DOCS], abs=1e-6
        )


def test_a_model_file_in_the_suite_is_the_one_that_runs(project, bert):
    model, _, exports = bert
    shutil.copy(exports / "model_int8.onnx", "model_qint8.onnx")
    scorer = load_scorer(configured(project, model=model, backend="onnx", model_file="model_qint8.onnx"))
    made = resolve(model, backend="onnx", model_file=str(exports / "model.onnx"), precision="int8")
    assert (scorer.score(QUERY, DOCS), scorer.traits) == (made.score(QUERY, DOCS), made.traits)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"precision": "int8"}, "int8 needs"),
        ({"model_file": "model.onnx"}, "needs `backend"),
        ({"backend": "onnx", "precision": "fp16"}, "name a `model_file` in fp16"),
        ({"backend": "openvino", "device": "cuda"}, "does not run on cuda"),
        ({"backend": "onnx", "model_file": "absent.onnx"}, "'absent.onnx' is neither in"),
        ({"backend": "onnx", "model_file": "text.onnx"}, "'text.onnx' could not be loaded"),
        ({"backend": "onnx", "model_file": "small.onnx"}, "is quantised.*\nSet `precision: int8`"),
        ({"backend": "onnx", "model_file": "split.onnx"}, "keeps weights in 'elsewhere'"),
    ],
)
def test_a_backend_that_cannot_run_as_asked_says_why(project, bert, settings, cause):
    model, _, exports = bert
    project.write("text.onnx", "not a model")
    shutil.copy(exports / "model_int8.onnx", "small.onnx")
    onnx.save(
        onnx.load(exports / "model.onnx"), "split.onnx", save_as_external_data=True, location="elsewhere"
    )
    with pytest.raises(RankgateError, match=cause):
        load_scorer(configured(project, model=model, **settings))


def test_torch_as_a_backend_is_the_same_scorer_as_before():
    before = {"kind": "cross-encoder", "model": MINILM, "precision": "fp32"}
    assert (
        resolve(MINILM, backend="torch").settings.identity() == resolve(MINILM).settings.identity() == before
    )


def test_a_kind_and_a_key_need_no_torch_and_no_network(bert):
    resolve(MINILM).dependencies()
    program = f"""if True:
        import sys
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event))
        from rankgate.systems.specs import resolve
        for spec in ({MINILM!r}, {bert[0]!r}, "minilm-l6-int8"):
            assert resolve(spec).dependencies().files and resolve(spec).traits
        print(sorted({{"torch", "transformers", "onnxruntime"}} & sys.modules.keys()))
    """
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


def test_a_copy_from_the_hub_that_lacks_a_template_is_completed(tmp_path, monkeypatch, bert):
    """The Hub is a folder here. Its library leaves the list of a commit's files beside the copy."""
    commit, remote = "a" * 40, Path(shutil.copytree(bert[0], tmp_path / "remote"))
    cached = tmp_path / "hub/models--maker--model"
    snapshot = Path(shutil.copytree(remote, cached / "snapshots" / commit))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    (remote / "chat_template.jinja").write_text("{{ messages }}")
    (remote / "tf_model.h5").write_text("never needed")
    asked = []

    def download(model, revision, allow_patterns):
        asked.append(revision)
        (cached / "trees").mkdir(exist_ok=True)
        files = {path.name: {"size": 1, "blob_id": commit} for path in remote.iterdir()}
        (cached / f"trees/{commit}.json").write_text(json.dumps({"format_version": 1, "files": files}))
        for name in files.keys() & allow_patterns:
            shutil.copy(remote / name, snapshot)
        return snapshot

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    for _ in range(2):
        assert "chat_template.jinja" in resolve("maker/model").dependencies().files
    assert (asked, (snapshot / "tf_model.h5").exists()) == ([commit, commit], False)
