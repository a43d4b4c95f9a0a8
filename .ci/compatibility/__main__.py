"""Fails if anything that the latest release offered is lost. See docs/development.md.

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
from tree import ROOT, Tree, as_first_committed

RELEASE = "0.1.0"
RELEASED_COMMIT = "8fe4a1a29653624055ac00820700f91676fcd74e"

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


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 .ci/compatibility", description=__doc__)
    parser.add_argument("--record", metavar="VERSION", help="record this build as a new release")
    if version := parser.parse_args().record:
        path = ROOT / record_path(version)
        if path.exists():
            raise SystemExit(f"{version} is recorded already, and a record never changes")
        path.write_text("".join(f"{line}\n" for line in sorted(from_build())))
        return 0

    recorded = as_first_committed(record_path(RELEASE)).splitlines()
    released = from_files(Tree(RELEASED_COMMIT)).union(recorded)
    found = breaks(released, from_files(Tree()) | from_build())
    for line in found:
        print(line, file=sys.stderr)
    if found:
        print(f"These changes break programs that were written for {RELEASE}.", file=sys.stderr)
        return 1
    print(f"All {len(released)} facts of {RELEASE} hold")
    return 0


if __name__ == "__main__":
    sys.exit(main())
