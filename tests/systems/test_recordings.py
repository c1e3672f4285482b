"""A recording replays wherever its scorer is the same, and nowhere else."""

import hashlib
import json
import shutil

import pytest

from rankgate import RankgateError
from rankgate.backends.calls import Request
from rankgate.cache import Cache
from rankgate.files import digest_texts
from rankgate.progress import Progress
from rankgate.systems.cache.keys import weights_identity
from rankgate.systems.recording.recording import MissingScoresError, Recording
from rankgate.systems.runner import Runner
from rankgate.systems.specs import resolve

from project import Project

BOOSTED = """
    import json, pathlib

    def score(query, docs):
        path = pathlib.Path("boosts.json")
        boosts = json.loads(path.read_text()) if path.exists() else {}
        return [len(doc) + boosts.get(doc, 0) for doc in docs]
"""
REQUESTS = [Request(f"query {n}", ["bb", "ccc", "a"], f"q{n}") for n in range(3)]
SCORES = [[2, 3, 1]] * 3
FILE = "scores.jsonl"


def recording(project, **options):
    runner = Runner(resolve("it.yaml", project.root), Cache.locate(None), Progress(), **options)
    return Recording(project.root / FILE, runner, "pytest my/gates --rankgate-record")


def record(project, requests=REQUESTS):
    project.write(FILE, recording(project).record(requests)[1])


def replay(project, requests=REQUESTS):
    return [result.scores for result in recording(project).replay(requests)]


def clone(project, folder, *options):
    project.commit()
    project.git("clone", "--quiet", *options, project.root, folder)
    return Project(folder)


@pytest.fixture
def boosted(project):
    project.write("it.py", BOOSTED)
    project.write("boosts.json", "{\n}\n")
    project.write("it.yaml", "code: it.py:score\nrecorded: true\n")
    return project


def test_recording_writes_nothing_and_calls_add_up(boosted):
    file = recording(boosted)
    results, _ = file.record(REQUESTS[:1])
    _, text = file.record(REQUESTS[1:])
    assert (results[0].scores, file.path.exists()) == (SCORES[0], False)
    boosted.write(FILE, text)
    assert replay(boosted) == SCORES


def test_lists_that_it_lacks_ask_only_for_a_new_recording(boosted):
    with pytest.raises(MissingScoresError, match="no scores yet"):
        replay(boosted)
    record(boosted)
    with pytest.raises(MissingScoresError, match="pytest my/gates --rankgate-record") as caught:
        replay(boosted, [*REQUESTS, Request("query 0", ["other"], "new")])
    assert caught.value.queries == ["new"]


def test_only_a_listwise_recording_is_outdated_by_a_reordering(boosted):
    reordered = [Request("query 0", ["a", "bb", "ccc"], "q0")]
    record(boosted)
    assert replay(boosted, reordered) == [[1, 2, 3]]
    boosted.append("it.yaml", "pointwise: false\n")
    with pytest.raises(MissingScoresError):
        replay(boosted, reordered)


@pytest.mark.parametrize("declared", ["", "depends_on: it.py\n"])
def test_a_data_file_that_the_scorer_reads_outdates_it(boosted, declared):
    boosted.append("it.yaml", declared)
    for _ in range(2):  # The second takes its scores from a cache.
        boosted.write(FILE, recording(boosted, session="run").record(REQUESTS)[1])
    boosted.commit()
    for change in (lambda: boosted.write("boosts.json", '{"z": 1}'), (boosted.root / "boosts.json").unlink):
        change()
        with pytest.raises(RankgateError, match=r"has changed since .* \(boosts.json\)") as caught:
            replay(boosted)
        assert not isinstance(caught.value, MissingScoresError)


def test_keys_and_personal_settings_are_no_part_of_it(boosted):
    boosted.write(".env", "KEY=mine")
    boosted.append("it.py", "open('.env').read()\n")
    record(boosted)
    boosted.write(".env", "KEY=yours")
    assert replay(boosted) == SCORES


def test_it_replays_in_a_crlf_clone_that_lacks_the_ignored_weights(boosted, tmp_path_factory):
    for name in ("weights/model.bin", "weights/vocab.txt", "undeclared/head.bin", "undeclared/notes.txt"):
        boosted.write(name, f"{name}\n")
    boosted.append("it.py", "[path.read_bytes() for path in pathlib.Path('undeclared').iterdir()]\n")
    boosted.append("it.yaml", "depends_on: weights\n")
    record(boosted)
    boosted.write(".gitignore", "*.bin\n")
    other = clone(boosted, tmp_path_factory.mktemp("clone"), "--config", "core.autocrlf=true")
    assert b"\r\n" in (other.root / "boosts.json").read_bytes()
    assert replay(other) == SCORES
    (other.root / "weights/vocab.txt").unlink()
    with pytest.raises(RankgateError, match=r"\(weights/vocab.txt\)"):
        replay(other)


def test_a_listed_folder_may_lose_its_ignored_files_but_gain_none(boosted):
    boosted.write(".gitignore", "*.bak\n")
    boosted.write("rules/old.bak", "")
    boosted.append("it.py", "list(pathlib.Path('rules').iterdir())\n")
    boosted.commit()
    record(boosted)
    (boosted.root / "rules/old.bak").unlink()
    assert replay(boosted) == SCORES
    boosted.write("rules/new.txt", "")
    with pytest.raises(RankgateError, match=r"\(rules\)"):
        replay(boosted)


def test_a_file_that_only_a_library_looked_for_may_appear(boosted):
    boosted.write("site-packages/library.py", "import os\nos.path.exists('src')")
    boosted.append("it.py", "import library\n")
    boosted.append("it.yaml", "import_path: site-packages\n")
    record(boosted)
    boosted.write("src/app.py", "")
    assert replay(boosted) == SCORES


def test_a_git_lfs_pointer_stands_for_its_file(boosted):
    (boosted.root / "model.bin").write_bytes(b"\0weights")
    boosted.append("it.yaml", "depends_on: model.bin\n")
    record(boosted)
    oid = hashlib.sha256(b"\0weights").hexdigest()
    boosted.write("model.bin", f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 8\n")
    assert replay(boosted) == SCORES


def test_it_names_its_weights_even_where_they_are_absent(project, monkeypatch):
    for name, text in {"config.json": "{}", "vocab.txt": "a", "model.safetensors": "first"}.items():
        project.write(f"model/{name}", text)
    project.write("it.yaml", "kind: cross-encoder\nmodel: ./model\nrecorded: true\n")
    first, second = (hashlib.sha256(text).hexdigest()[:12] for text in (b"first", b"second"))
    assert weights_identity(resolve("it.yaml"), Cache.locate(None)) == first
    record(project, [])
    project.write("model/model.safetensors", "second")
    with pytest.raises(RankgateError, match=f"other weights are behind the same name: {first} -> {second}"):
        replay(project, [])
    (project.root / "model/model.safetensors").unlink()
    assert weights_identity(resolve("it.yaml"), Cache.locate(None)) is None
    assert recording(project).weights == first
    shutil.rmtree(project.root / "model")
    assert f"weights {first}" in recording(project).provenance()


def test_timings_last_until_the_scorer_changes(boosted):
    timings = {"median_ms": 12.5, "hardware": "a GPU"}
    record(boosted)
    boosted.write(FILE, recording(boosted).record_timings(timings))
    assert replay(boosted) == SCORES
    record(boosted)
    assert recording(boosted).timings == timings
    boosted.append("it.py", "# changed\n")
    assert recording(boosted).timings is None
    record(boosted)
    assert recording(boosted).timings is None


def merged(project, ours, theirs):
    project.commit()
    project.git("switch", "--quiet", "--create", "other")
    theirs()
    project.commit()
    project.git("switch", "--quiet", "main")
    ours()
    project.commit()
    project.git("merge", "--quiet", "--no-edit", "other")


def test_branches_that_touch_neighbouring_queries_merge(boosted):
    record(boosted)
    first, second = (request._replace(docs=["dddd"]) for request in REQUESTS[:2])
    merged(
        boosted,
        lambda: record(boosted, [first, *REQUESTS[1:]]),
        lambda: record(boosted, [REQUESTS[0], second, REQUESTS[2]]),
    )
    assert replay(boosted, [first, second, REQUESTS[2]]) == [[4], [4], SCORES[2]]


def test_a_merge_never_passes_off_the_old_scorers_rows_as_the_new_ones(boosted):
    boosted.write(".gitattributes", "*.jsonl merge=union\n")
    record(boosted)
    more = [*REQUESTS, Request("query 9", ["a"], "q9")]

    def retune():
        boosted.write("boosts.json", '{"a": 9}')
        record(boosted)

    merged(boosted, retune, lambda: record(boosted, more))
    assert replay(boosted) == [[2, 3, 10]] * 3
    with pytest.raises(MissingScoresError, match="1 query: q9"):
        replay(boosted, more)


PYTHON = {"kind": "python", "max_chars": 2000, "code": "it.py:score", "args": {}}
CASCADE = {"kind": "cascade", "max_chars": 10**9, "first": PYTHON, "second": PYTHON, "keep": 2}


@pytest.mark.parametrize(
    ("today", "settings", "roles"),
    [
        ("code: it.py:score", PYTHON, [""]),
        ("kind: cascade\nfirst: it.py:score\nsecond: it.py:score\nkeep: 2", CASCADE, ["first/", "second/"]),
    ],
    ids=["python", "cascade"],
)
def test_version_1_replays_at_the_cut_that_it_was_made_with(boosted, today, settings, roles):
    long = Request("query", ["b" * 3000, "a"], "q")
    files = {f"{role}it.py": digest_texts([boosted.read("it.py")]) for role in roles}
    header = {"settings": settings, "recipe": 1, "files": files, "libraries": {}}
    cut = digest_texts(["query", long.docs[0][: settings["max_chars"]], "a"])
    rows = [
        {"format": "rankgate scores", "version": 1, **header},
        {"query": "q", "hash": cut, "scores": [2, 1]},
    ]
    boosted.write(FILE, "\n".join(map(json.dumps, rows)))
    boosted.write("it.yaml", today)
    assert replay(boosted, [long]) == [[2, 1]]
    boosted.write(FILE, recording(boosted).record_timings({"median_ms": 1}))
    assert replay(boosted, [long]) == [[2, 1]]
    boosted.append("it.yaml", "\nmax_chars: 2500")
    with pytest.raises(RankgateError, match=r"max_chars: \d+ -> 2500"):
        replay(boosted, [long])


def test_code_that_runs_in_place_cannot_be_recorded(boosted, monkeypatch):
    monkeypatch.setenv("RANKGATE_IN_PLACE", "1")
    with pytest.raises(RankgateError, match="cannot be recorded in place"):
        record(boosted)
