"""The exit statuses and `--json` keys of the commands, and what `serve` has beside the API.

They are observed: each command is run on a small workspace, with the process executor.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

SECONDS_ALLOWED = 120

# `test` fails on the way to `blocked`, and every other step shows one optional key.
DEFINITIONS: dict[str, Any] = {
    "say/manifest.json": {
        "name": "say",
        "description": "Says a word",
        "params": {"word": "hello"},
        "schedule": "0 0 1 1 *",
        "cmd": ["sh", "-c", 'echo hello; echo rows=1 >>"$DATATASK_OUTPUT"'],
    },
    "fail/manifest.json": {"name": "fail", "cmd": ["false"]},
    "broken/manifest.json": {"name": "broken", "retrys": 1},
    "load/manifest.json": {
        "name": "load",
        "produces": [{"name": "raw.*", "max-age": "1h"}],
        "script": 'printf "$DATATASK_REPORT_PREFIX%s\\n" "$@"',
        "args": [
            '{"part": "a", "kind": "table", "state": "succeeded", "metrics": {"rows": 1}}',
            '{"dataset": "raw.a", "from": ["raw.b"], "metrics": {"rows": 1}}',
        ],
    },
    "gate/pipeline.json": {
        "name": "gate",
        "triggers": [{"run": "load"}],
        "tasks": [{"name": "ask", "approval": {"message": "Go on?"}}],
    },
    "flow/pipeline.json": {
        "name": "flow",
        "tasks": [
            {"name": "each", "namespacetask": "say", "for-each": ["x"]},
            {"name": "allowed", "namespacetask": "fail", "allow-failure": True},
            {"name": "skipped", "namespacetask": "say", "when": {"input": "a", "in": ["b"]}},
            {"name": "test", "namespacetask": "fail", "dependance": ["each", "allowed"]},
            {"name": "blocked", "namespacetask": "say", "dependance": ["test"]},
        ],
    },
}

COMMANDS = [
    "validate",
    "validate broken --allow-unknown-keys",
    "list",
    "graph flow",
    "run broken",
    "status last",
    "run flow --only each",
    "run flow --label team=data",
    "retry last",
    "status last --wait",
    "graph last",
    "cancel last",
    "backfill say --from 2020-01-01 --to 2020-01-02",
    "logs last",
    "runs",
    "schedule next say",
    "schedule pause say",
    "schedule resume say",
    "schedule list",
    "resume",
    "prune --older-than 1d",
    "completions bash",
    "run say --dry-run",
    "run load",
    "parts last load",
    "datasets",
    "datasets raw.a --remove",
    "pool set warehouse 1",
    "pool list",
    "pool remove warehouse",
    "doctor",
    "run gate --detach",
    "approve last ask",
    "subscription list",
    "alerts",
    "backfills list",
    "token new ci --group data",
    "init .fresh",
]

REQUESTS = [
    "GET /",
    "GET /catalog",
    "GET /catalog/say",
    "GET /runs",
    "GET /runs/any",
    "GET /schedules",
    "GET /datasets",
    "GET /alerts",
    "GET /pools",
    "GET /healthz",
    "GET /metrics",
    "POST /session",
    "DELETE /session",
]


def keys(place: str, value: object) -> Iterator[str]:
    """Each place in a document, with the type of what is there."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{place}.{key}"
            yield from keys(f"{place}.{key}", item)
    elif isinstance(value, list):
        yield f"{place} is a list"
        for item in value:
            yield from keys(f"{place}[]", item)
    elif value is not None:
        yield f"{place} is {type(value).__name__}"


class Workspace:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "DATATASK_EXECUTOR": "process"}
        for name, definition in DEFINITIONS.items():
            (folder / name).parent.mkdir()
            (folder / name).write_text(json.dumps(definition))

    def start(self, words: list[str]) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.program, *words],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def run(self, words: list[str]) -> tuple[int, str]:
        with self.start(words) as process:
            try:
                output, _ = process.communicate(timeout=SECONDS_ALLOWED)
            finally:
                process.kill()
        return process.returncode, output

    def help_of(self, words: list[str]) -> str:
        return self.run([*words, "--help"])[1]

    def commands(self) -> Iterator[str]:
        for line in COMMANDS:
            status, output = self.run([*line.split(), "--json"])
            yield f"`{line}` exits with {status}"
            yield from keys(f"`{line}` ", json.loads(output))

    def server(self) -> Iterator[str]:
        with self.start(["serve", "--listen", "127.0.0.1:0", "--json"]) as process:
            try:
                document = first_document(process)
                yield from keys("`serve` ", document)
                for request in REQUESTS:
                    yield f"`serve` answers {request} with {status_of(document['url'], request)}"
            finally:
                process.terminate()
        yield f"`serve` exits with {process.returncode}"


def first_document(process: subprocess.Popen[str]) -> Any:
    text = ""
    for line in process.stdout or []:
        text += line
        if line == "}\n":
            break
    return json.loads(text)


def status_of(url: str, request: str) -> int:
    method, path = request.split()
    body = json.dumps({"token": "any"}) if method == "POST" else None
    connection = HTTPConnection(url.removeprefix("http://"), timeout=SECONDS_ALLOWED)
    try:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        return connection.getresponse().status
    finally:
        connection.close()
