"""Reading from git. Nothing here touches the user's working tree or index."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from rankgate.errors import RankgateError
from rankgate.words import excerpt


class GitError(RankgateError):
    """There is a repository, and git cannot say what it holds."""


def git(folder: Path, *arguments: str, **environment: str) -> str:
    environment = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", **environment}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True)
    except OSError as error:
        raise GitError(f"git could not be run ({error.strerror})", "Install git.") from None
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed ({excerpt(os.fsdecode(done.stderr), 300)})")
    return os.fsdecode(done.stdout)


def repository_of(path: Path) -> Path | None:
    """The top of the repository that holds `path`, which need not exist yet."""
    folders = [folder for folder in (path.resolve(), *path.resolve().parents) if folder.is_dir()]
    if "GIT_DIR" not in os.environ and not any((folder / ".git").exists() for folder in folders):
        return None
    return Path(git(folders[0], "rev-parse", "--show-toplevel").rstrip("\n")).resolve()


def find_commit(top: Path, ref: str) -> str | None:
    with suppress(GitError):
        return git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    return None


def commit_of(top: Path, ref: str) -> str:
    if commit := find_commit(top, ref):
        return commit
    raise GitError(
        f"git has no commit '{ref}'", UNSHALLOW if is_shallow(top) else "Check its name, or fetch it."
    )


UNSHALLOW = "This clone is shallow. Run `git fetch --unshallow`, or check out with `fetch-depth: 0`."


def is_shallow(top: Path) -> bool:
    return git(top, "rev-parse", "--is-shallow-repository").strip() == "true"


def files_at(top: Path, commit: str, *folders: str) -> list[str]:
    listing = git(
        top, "ls-tree", "-r", "-z", "--name-only", commit, "--", *folders, GIT_LITERAL_PATHSPECS="1"
    )
    return listing.split("\0")[:-1]


def text_at(top: Path, commit: str, name: str) -> str:
    """A file as a checkout of that commit would have it."""
    return git(top, "cat-file", "--filters", f"{commit}:{name}")


def changes(top: Path, pattern: str, kinds: str, lines: str = "") -> list[tuple[list[str], list[str]]]:
    """The commits that changed such files, newest first: each one's parents, and the files.

    `kinds` are git's letters, D for deleted and M for modified. `lines` is a pattern that a changed line must match.
    """
    options = [
        "-m",
        "--full-history",
        "--date-order",
        "--no-renames",
        f"--diff-filter={kinds}",
        "--name-only",
        "-z",
    ]
    if lines:
        options += ["--text", f"-G{lines}"]
    log = git(top, "log", *options, "--no-show-signature", "--format=%x01%P", "--", f":(glob){pattern}")
    entries = (entry.split("\0") for entry in log.split("\1")[1:])
    return [(parents.split(), [name.strip("\n") for name in names if name]) for parents, *names in entries]


def check_out(top: Path, commit: str, scratch: Path) -> Path:
    """The commit's files in a new folder, with those of its submodules that are on this machine."""
    folder = scratch / "tree"

    def unpack(repository: Path, tree: str, into: Path) -> None:
        into.mkdir(exist_ok=True)
        index = {"GIT_INDEX_FILE": str(scratch / f"index-{tree}")}
        git(repository, "-c", "core.sparseCheckout=false", "read-tree", tree, **index)
        git(repository, "checkout-index", "--all", f"--prefix={into}/", **index)
        if (into / ".gitmodules").exists():
            for entry in git(repository, "ls-files", "--stage", "-z", **index).split("\0"):
                about, _, name = entry.partition("\t")
                if about.startswith("160000") and (repository / name / ".git").exists():
                    unpack(repository / name, about.split()[1], into / name)

    unpack(top, commit, folder)
    return folder


def ignored(top: Path) -> list[str]:
    listing = git(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return [name.rstrip("/") for name in listing.split("\0") if name]
