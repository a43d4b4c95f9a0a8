"""The project's files, as they are now or at a commit."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True)


@dataclass(frozen=True)
class Tree:
    commit: str | None = None

    def read(self, path: str) -> str:
        if self.commit is None:
            return (ROOT / path).read_text()
        return git("show", f"{self.commit}:{path}")

    def search(self, pattern: str, paths: str) -> list[str]:
        """The text of each file in `paths` that matches `pattern`."""
        where = self.commit or "--untracked"
        names = git("grep", "-lE", "-e", pattern, where, "--", paths).splitlines()
        return [self.read(name.removeprefix(f"{self.commit}:")) for name in names]


def commit_that_added(path: str) -> str:
    commits = git("log", "--diff-filter=A", "--format=%H", "--", path).split()
    if not commits:
        raise SystemExit(f"{path} is in no commit; record it and commit it")
    return commits[-1]
