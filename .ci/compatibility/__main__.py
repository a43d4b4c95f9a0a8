"""Fails if anything that a release offered is lost. See docs/development.md.

It reads what `.ci/public-api` and `cargo build -p datatask-cli` leave in the target folder.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import arguments
import libraries
import metrics
import openapi
from facts import breaks
from outputs import Workspace
from tree import ROOT, Tree, commit_that_added

RELEASES = ["0.1.0", "0.1.1"]
# Any other release is the commit that added its record.
RECORDED_LATER = {"0.1.0": "8fe4a1a29653624055ac00820700f91676fcd74e"}

TARGET = (ROOT / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()


def record_path(release: str) -> str:
    return f".ci/compatibility/released/{release}.txt"


def from_files(tree: Tree) -> set[str]:
    """What a commit's files tell, with nothing built."""
    facts = openapi.operations(json.loads(tree.read("datatask-web/src/api/openapi.json")))
    for listing in tree.search("^pub mod ", ".ci/api"):
        facts |= libraries.items(listing)
    for source in tree.search(metrics.MACRO, "datatask-*/src/*.rs"):
        facts |= metrics.reported(source)
    return facts


def from_build() -> set[str]:
    """What only a build tells. A release's is recorded, so that it is never built again."""
    facts: set[str] = set()
    for rustdoc in (TARGET / "doc").glob("datatask_*.json"):
        facts |= libraries.traits(json.loads(rustdoc.read_text()))
    if not facts:
        raise SystemExit(f"{TARGET}/doc has no JSON from rustdoc; run .ci/public-api first")
    with TemporaryDirectory() as folder:
        workspace = Workspace(TARGET / "debug/datatask", Path(folder))
        facts |= arguments.commands(workspace.help_of, [])
        facts.update(workspace.commands())
        facts.update(workspace.server())
    return facts


def facts_of(release: str) -> set[str]:
    """Read from commits alone, so that no later edit counts."""
    commit = commit_that_added(record_path(release))
    recorded = Tree(commit).read(record_path(release)).splitlines()
    return from_files(Tree(RECORDED_LATER.get(release, commit))).union(recorded)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 .ci/compatibility", description=__doc__)
    parser.add_argument("--record", metavar="VERSION", help="record this build as a new release")
    if version := parser.parse_args().record:
        path = ROOT / record_path(version)
        if path.exists():
            raise SystemExit(f"{version} is recorded already, and a record never changes")
        path.write_text("".join(f"{line}\n" for line in sorted(from_build())))
        return 0

    present = from_files(Tree()) | from_build()
    for release in RELEASES:
        released = facts_of(release)
        if found := breaks(released, present):
            print(*found, sep="\n", file=sys.stderr)
            print(f"These changes break programs that were written for {release}.", file=sys.stderr)
            return 1
        print(f"All {len(released)} facts of {release} hold")
    return 0


if __name__ == "__main__":
    sys.exit(main())
