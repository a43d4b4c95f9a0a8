#!/usr/bin/env python3
"""Runs dbt with these arguments, and reports its nodes and relations to DataTask.

It needs Python 3.10 or later, and `dbt` on the PATH. The log and the exit code are dbt's.

    STATE_FOLDER   keeps the last successful build's artifacts, and gives them to dbt as --state
    FAILING_ROWS   how many rows of each failed test to put in its report
"""

import ctypes
import hashlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import IO, Any

Json = dict[str, Any]

RELATIONS = {"model", "seed", "snapshot"}
TESTS = {"test", "unit_test"}
# dbt lists these among its results, but runs nothing for them.
NO_OPS = {"exposure", "saved_query"}
# The commands that are reported, and the kinds of node that each runs.
COMMANDS = {
    "build": RELATIONS | TESTS | NO_OPS | {"function"},
    "run": {"model"},
    "seed": {"seed"},
    "snapshot": {"snapshot"},
    "test": TESTS,
    "source freshness": {"source"},
}
# A part's state for each of dbt's statuses. Any other is a failure.
STATES = dict.fromkeys(["success", "pass", "no-op", "reused"], "succeeded")
STATES |= {"warn": "warned", "skipped": "blocked"}
SHORT_OPTIONS = dict.fromkeys(["-s", "-m", "--model", "--models"], "--select")
SHORT_OPTIONS |= {"-d": "--debug", "-q": "--quiet", "-f": "--full-refresh", "-h": "--help"}
SCHEMAS = "https://schemas.getdbt.com/dbt"
MANIFEST_SCHEMA = f"{SCHEMAS}/manifest/v12.json"
SECRETS = [v for k, v in os.environ.items() if k.startswith("DBT_ENV_SECRET") and v.strip()]


def write_line(line: str) -> None:
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def say(message: str) -> None:
    write_line(f"datatask: {message}")


def scrubbed(text: str) -> str:
    """Hides what dbt hides in its own log, but misses in its artifacts and once JSON escapes it."""
    for secret in SECRETS:
        text = text.replace(secret, "*****").replace(json.dumps(secret)[1:-1], "*****")
    return text


def digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def reach(starts: Iterable[str], edges: Callable[[str], Iterable[str]]) -> set[str]:
    """The starts, and all that their edges lead to."""
    found = set(starts)
    unvisited = list(found)
    while unvisited:
        new = set(edges(unvisited.pop())) - found
        found |= new
        unvisited += new
    return found


# The command line


class Arguments:
    """dbt's command line, as groups of an option or a command's word and the values after it."""

    # The options that take a value and may stand before the command.
    GLOBAL = re.compile(
        r"-[rt]|--(target|profile|(defer-|deprecated-)?state|indirect-selection|printer-width"
        r"|log-(path|file-max-bytes|(format|level)(-file)?)|partial-parse-file-path"
        r"|record-timing-info|warn-error-options)"
    )

    def __init__(self, words: Iterable[str], environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.groups: list[list[str]] = []
        self.command = ""
        for word in words:
            last = self.groups[-1] if self.groups else []
            is_value = len(last) == 1 and self.GLOBAL.fullmatch(last[0])
            if word.startswith("-") and not is_value:
                self.groups.append([word])
            elif self.command in ("", "source") and not is_value:
                self.command = f"{self.command} {word}".strip()
                self.groups.append([word])
            else:
                last.append(word)

    def _name(self, group: list[str]) -> str:
        name = group[0].partition("=")[0]
        return SHORT_OPTIONS.get(name, name)

    def _variable(self, option: str) -> str | None:
        name = option.removeprefix("--").upper().replace("-", "_")
        return self.environment.get(f"DBT_ENGINE_{name}") or self.environment.get(f"DBT_{name}")

    def value(self, option: str) -> str | None:
        """The option's value, from the command line or else from its variable."""
        for group in reversed(self.groups):
            if self._name(group) == option:
                return group[0].partition("=")[2] or " ".join(group[1:])
        return self._variable(option)

    def flag(self, option: str, default: bool = False) -> bool:
        for name in map(self._name, reversed(self.groups)):
            if name in (option, option.replace("--", "--no-")):
                return name == option
        value = self._variable(option)
        return value.lower() in ("1", "true", "t", "yes", "y", "on") if value else default

    def words(self) -> list[str]:
        return [word for group in self.groups for word in group]

    def without(self, *options: str) -> "Arguments":
        groups = (group for group in self.groups if self._name(group) not in options)
        return Arguments((word for group in groups for word in group), self.environment)

    def plus(self, *words: str) -> "Arguments":
        return Arguments([*self.words(), *words], self.environment)

    def for_command(self, command: str) -> "Arguments":
        """Another command, less the options that only say how to execute nodes."""
        executing = """--full-refresh --threads --empty --no-empty --store-failures --show --sample
            --event-time-start --event-time-end --export-saved-queries --no-export-saved-queries"""
        words = []
        for group in self.without(*executing.split()).groups:
            if group[0] == self.command:
                words += [command, *group[1:]]
            elif self._name(group) == "--select":
                # To `dbt ls`, --models means models alone.
                words += ["--select", *group[0].split("=", 1)[1:], *group[1:]]
            else:
                words += group
        return Arguments(words, self.environment)

    def without_selection(self) -> "Arguments":
        types = ["--resource-type", "--resource-types"]
        types += ["--exclude-resource-type", "--exclude-resource-types"]
        return self.without("--select", "--exclude", "--selector", "--indirect-selection", *types)

    def project_folder(self) -> Path:
        return Path(self.value("--project-dir") or ".")

    def target_folder(self) -> Path:
        return self.project_folder() / (self.value("--target-path") or "target")


# The project


@dataclass(frozen=True)
class Node:
    """As much of an entry of manifest.json as is needed here. A macro is one too."""

    kind: str
    name: str
    package: str
    parents: tuple[str, ...] = ()
    # The digest of its code and config, and the words in them, some of which name macros.
    content: str = ""
    words: frozenset[str] = frozenset()
    dataset: str | None = None
    # The node on which a generic test is declared.
    attached: str | None = None
    ephemeral: bool = False
    # A view or an ephemeral model, which reads its parents whenever it is read.
    is_live: bool = False
    # dbt never runs a file with no code.
    empty: bool = False

    @staticmethod
    def parse(entry: Json) -> "Node | Json":
        """An `object_hook`, so that a large manifest is never whole in memory."""
        if not {"unique_id", "resource_type", "package_name", "original_file_path"} <= entry.keys():
            return entry
        kind, depends_on = entry["resource_type"], entry.pop("depends_on", {})
        root = entry.pop("root_path", None)
        entry.pop("created_at", None)
        if kind == "seed" and entry["checksum"]["name"] == "path":
            # dbt does not hash a seed of over 1 MiB.
            seed = Path(root, entry["original_file_path"])
            entry["checksum"] = hashlib.sha256(seed.read_bytes()).hexdigest()
        text = json.dumps(entry, sort_keys=True)
        # As a word, the strategy `delete+insert` is `delete_insert`.
        code = re.sub(r"\\[nrt]", " ", text).replace("delete+insert", "delete_insert")
        words = re.findall(r"\w+", " ".join([code, *depends_on.get("macros", [])]))
        materialized = entry.get("config", {}).get("materialized")
        ephemeral = materialized == "ephemeral"
        is_relation = kind in RELATIONS | {"source"} and not ephemeral
        table = entry.get("alias") or entry.get("identifier")
        return Node(
            kind=kind,
            name=entry["name"],
            package=entry["package_name"],
            parents=tuple(sorted(set(depends_on.get("nodes", [])))),
            content=digest(text),
            words=frozenset(map(sys.intern, words)),
            dataset=f"{entry['schema']}.{table}" if is_relation else None,
            attached=entry.get("attached_node"),
            ephemeral=ephemeral,
            is_live=ephemeral or materialized == "view",
            empty=kind in ("model", "test") and not entry["raw_code"].strip(),
        )


class Macros:
    """Finds the macros that code may call, by name.

    A node's `depends_on` misses those that are called only as it executes, or by dbt itself.
    """

    CHOSEN_BY_CONFIG = re.compile(
        r"materialization_(\w+)_\w+|get_incremental_(\w+)_sql|snapshot_(\w+)_strategy"
    )

    def __init__(self, macros: Iterable[Node]) -> None:
        self.by_word: dict[str, list[Node]] = defaultdict(list)
        for macro in macros:
            dispatched = macro.name.split("__", 1)[-1]
            chosen = self.CHOSEN_BY_CONFIG.fullmatch(dispatched)
            for word in {macro.name, dispatched, *filter(None, chosen.groups() if chosen else ())}:
                self.by_word[word].append(macro)
        self.calls = {
            word: set().union(*(self._names(macro) for macro in named))
            for word, named in self.by_word.items()
        }
        self.digests: dict[frozenset[str], str] = {}

    def _names(self, node: Node) -> frozenset[str]:
        return frozenset(word for word in node.words if word in self.by_word)

    def used_by(self, node: Node) -> list[Node]:
        names = reach(self._names(node), self.calls.__getitem__)
        return [macro for name in names for macro in self.by_word[name]]

    def digest_for(self, node: Node) -> str:
        names = self._names(node)
        if names not in self.digests:
            self.digests[names] = digest(*sorted(macro.content for macro in self.used_by(node)))
        return self.digests[names]


class Project:
    """The graph of a dbt project, with a fingerprint for each node."""

    def __init__(self, nodes: dict[str, Node], macros: Iterable[Node], settings: str) -> None:
        self.nodes = {
            uid: replace(node, parents=tuple(p for p in node.parents if p in nodes))
            for uid, node in nodes.items()
        }
        self.macros = Macros(macros)
        self.children: dict[str, list[str]] = {uid: [] for uid in nodes}
        self.fingerprints: dict[str, str] = {}
        graph = {uid: node.parents for uid, node in self.nodes.items()}
        for uid in TopologicalSorter(graph).static_order():
            node = self.nodes[uid]
            for parent in node.parents:
                self.children[parent].append(uid)
            inherited = (self.fingerprints[parent] for parent in node.parents)
            own = (uid, node.content, self.macros.digest_for(node), settings)
            self.fingerprints[uid] = digest(*own, *inherited)

    @staticmethod
    def load(file: Path, arguments: Arguments) -> "Project":
        manifest = json.loads(file.read_text(encoding="utf-8"), object_hook=Node.parse)
        version = manifest["metadata"]["dbt_version"]
        if manifest["metadata"]["dbt_schema_version"] != MANIFEST_SCHEMA or version[:2] != "1.":
            raise ValueError(f"the manifest of dbt {version} is not understood")
        sections = "nodes sources unit_tests exposures functions saved_queries metrics"
        nodes: dict[str, Node] = {}
        for section in [*sections.split(), "semantic_models"]:
            nodes |= manifest.get(section, {})
        settings = digest(version, *arguments.words(), *Project._settings_files(arguments))
        return Project(nodes, manifest["macros"].values(), settings)

    @staticmethod
    def _settings_files(arguments: Arguments) -> Iterator[str]:
        """The text of what the manifest leaves out: vars, project hooks and the target."""
        root, profiles = arguments.project_folder(), arguments.value("--profiles-dir")
        files = [root / "dbt_project.yml", root / "vars.yml"]
        files += sorted(root.glob("dbt_packages/*/dbt_project.yml"))
        folders = [profiles] if profiles else [str(root), ".", os.path.expanduser("~/.dbt")]
        files += [Path(folder, "profiles.yml") for folder in folders]
        # These blocks reach the config of the nodes that they concern, and so spare the others.
        configs = r"(?m)^(models|seeds|snapshots|sources|(data_|unit_)?tests):.*\n([ #].*\n|\n)*"
        for file in filter(os.path.isfile, files):
            yield re.sub(configs, "", file.read_text(encoding="utf-8", errors="replace"))

    def upstream(self, uids: Iterable[str]) -> set[str]:
        return reach(uids, lambda uid: self.nodes[uid].parents)

    def downstream(self, uids: Iterable[str]) -> set[str]:
        return reach(uids, self.children.__getitem__)

    def nearest(self, uid: str, wanted: Callable[[Node], object]) -> list[str]:
        """The node's parents, with each one that is not wanted replaced by its own."""

        def past(parent: str) -> Iterable[str]:
            return () if wanted(self.nodes[parent]) else self.nodes[parent].parents

        return sorted(p for p in reach(self.nodes[uid].parents, past) if wanted(self.nodes[p]))

    def tests_of_source_data(self, readers: set[str]) -> set[str]:
        """The tests of what these nodes read straight from a source, or through views alone."""

        def live(uids: Iterable[str]) -> Iterator[str]:
            return (u for u in uids if self.nodes[u].is_live or self.nodes[u].kind == "source")

        parents = (parent for uid in readers for parent in self.nodes[uid].parents)
        read = reach(live(parents), lambda uid: live(self.nodes[uid].parents))
        changing = reach(self.of_kind(read, "source"), lambda uid: live(self.children[uid])) & read
        return self.of_kind((child for uid in changing for child in self.children[uid]), "test")

    def runnable(self, command: str) -> set[str]:
        return {
            uid
            for uid, node in self.nodes.items()
            if node.kind in COMMANDS[command] and not node.ephemeral and not node.empty
        }

    def of_kind(self, uids: Iterable[str], *kinds: str) -> set[str]:
        return {uid for uid in uids if self.nodes[uid].kind in kinds}


# Resuming


@dataclass
class Plan:
    """Which of the selected nodes an attempt keeps, and which it runs."""

    project: Project
    kept: set[str]
    to_run: set[str]

    @staticmethod
    def make(project: Project, command: str, listed: set[str], done: set[str]) -> "Plan":
        if not listed <= project.nodes.keys():
            raise ValueError("dbt listed an unknown node, as when an id holds a secret's value")
        selected = listed & project.runnable(command)
        undone = {uid for uid in selected if project.fingerprints[uid] not in done}
        if command == "build":
            # `dbt build` runs a unit test only on its way to the test's model.
            for test in project.of_kind(selected, "unit_test"):
                model = project.nodes[test].parents[0]
                if model not in selected:
                    selected.remove(test)
                elif test in undone:
                    undone.add(model)
        to_run = project.downstream(undone & selected) & selected
        # A source may have changed since its tests passed.
        to_run |= project.tests_of_source_data(project.of_kind(to_run, *RELATIONS)) & selected
        return Plan(project, selected - to_run, to_run)

    def obstacle(self) -> str | None:
        """Why running `to_run` alone would not do."""
        project = self.project
        if not self.kept:
            return "nothing can be kept"
        if not self.to_run and project.of_kind(project.nodes, "operation"):
            return "only the project's hooks are left, and dbt does not run them alone"
        for uid in sorted(self.to_run):
            node = project.nodes[uid]
            # An adapter's own macros read the selection only to cope with a partial one.
            macros = (m for m in project.macros.used_by(node) if m.package != "dbt_duckdb")
            if any("selected_resources" in code.words for code in (node, *macros)):
                return f"{uid} reads selected_resources"
        return None

    def narrow(self, arguments: Arguments, folder: Path) -> Arguments:
        """The same command for exactly `to_run`.

        Only the `result:` selector takes unique ids. `dbt retry` takes them too, but then builds a
        model whose unit test has failed.
        """
        result: Json = {"status": "error", "timing": [], "thread_id": "", "execution_time": 0}
        result |= dict.fromkeys(["message", "failures", "compiled", "compiled_code"])
        result |= {"adapter_response": {}, "relation_name": None}
        results = [{**result, "unique_id": uid} for uid in sorted(self.to_run)]
        write_results(folder / "run_results.json", "run-results/v6", results)
        deferred = arguments.value("--defer-state") or arguments.value("--state")
        narrowed = arguments.without_selection().without("--state", "--defer-state")
        narrowed = narrowed.plus("--select", "result:error", "--indirect-selection", "empty")
        narrowed = narrowed.plus("--state", str(folder))
        return narrowed.plus("--defer-state", deferred) if deferred else narrowed


def write_results(file: Path, schema: str, results: list[Json]) -> None:
    metadata = {"dbt_schema_version": f"{SCHEMAS}/{schema}.json"}
    file.write_text(json.dumps({"metadata": metadata, "results": results, "elapsed_time": 0}))


# Reporting


class Reports:
    """Writes the lines that DataTask takes out of the log."""

    LINE_BYTES = 16_000

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.prefix = environment.get("DATATASK_REPORT_PREFIX")
        patterns = environment.get("DATATASK_PRODUCES", "").splitlines()
        self.admitted = tuple(pattern.removesuffix("*") for pattern in patterns)

    def send(self, report: Json) -> None:
        if not self.prefix:
            return
        report = {key: value for key, value in report.items() if value is not None}
        line = self.prefix + json.dumps(report, ensure_ascii=False)
        message, after, sources = (report.get(key, "") for key in ("message", "after", "from"))
        if len(line.encode(errors="replace")) <= self.LINE_BYTES:
            write_line(line)
        elif len(after) > 1:
            # A later line adds to `after`.
            self.send({**report, "after": after[::2]})
            self.send({"part": report["part"], "after": after[1::2]})
        elif len(message) > 100:
            # Between words, since half of a secret would not be masked.
            start = message[: min(len(message) * 3 // 4, self.LINE_BYTES)]
            self.send({**report, "message": start.rsplit(maxsplit=1)[0] + " …"})
        elif sources:
            self.send({**report, "from": sources[: len(sources) * 3 // 4]})


@dataclass
class Result:
    """How a node ended, as a part's state, message and metrics."""

    state: str
    message: str
    metrics: dict[str, int]
    sql: str = ""
    failing_rows: str = ""

    @staticmethod
    def parse(result: Json) -> "Result":
        """Reads a result in an event, in run_results.json or in sources.json."""
        state = STATES.get(result["status"], "failed")
        response = result.get("adapter_response") or {}
        numbers = {
            "rows": response.get("rows_affected"),
            "bytes": response.get("bytes_processed"),
            "failures": result.get("failures") or result.get("num_failures") or None,
            "age-seconds": result.get("max_loaded_at_time_ago_in_s"),
        }
        metrics = {k: int(n) for k, n in numbers.items() if isinstance(n, int | float) and n >= 0}
        message = result.get("message") or result.get("error") or ""
        if "max_loaded_at" in result:
            message = f"last loaded at {result['max_loaded_at']}"
        # The file that the log points to goes with the container.
        sql = result.get("compiled_code") if state in ("failed", "warned") else None
        sql = re.sub(r"\n\s*\n", "\n", sql or "").strip()
        return Result(state, without_colours(message).strip(), metrics, sql)

    def text(self) -> str:
        rows = self.failing_rows and f"Failing rows:\n{self.failing_rows}"
        pieces = [self.message, rows, self.sql and f"SQL:\n{self.sql}"]
        return scrubbed("\n\n".join(filter(None, pieces)))


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


class Parts:
    """Reports each node as a part, with a fingerprint if a later attempt may keep it."""

    NO_FINGERPRINT = "-"

    def __init__(self, reports: Reports, project: Project | None = None) -> None:
        self.reports, self.project = reports, project
        self.states: dict[str, str] = {}
        self.results: dict[str, Result] = {}
        self.failed_tests: set[str] = set()
        self.suspects: set[str] = set()

    def report(self, uid: str, state: str, fields: Json | None = None) -> None:
        report: Json = {"part": uid, "state": state, **(fields or {})}
        project = self.project
        if uid not in self.states:
            report["kind"] = uid.partition(".")[0]
            if project and uid in project.nodes:
                report["after"] = project.nearest(uid, lambda node: not node.ephemeral)
        if state == "succeeded" and project and uid not in self.suspects:
            report["fingerprint"] = project.fingerprints.get(uid)
        self.states[uid] = state
        self.reports.send(report)

    def end(self, uid: str, result: Result, time: str | None = None) -> None:
        """A result comes live, and again from the artifact, which may know more."""
        if result == self.results.get(uid):
            return
        if result.state == "failed" and uid.partition(".")[0] in TESTS | {"operation"}:
            self._suspect_all_around(uid)
        self.results[uid] = result
        fields = {"message": result.text() or None, "metrics": result.metrics or None}
        self.report(uid, result.state, {**fields, "finished-at": time})

    def _suspect_all_around(self, failed: str) -> None:
        """Withdraws the fingerprints of all that shares data with a failed test, or follows a hook.

        The mend may be in a source, where no fingerprint sees it. The next attempt is told only
        what is done, so it could not tell this test from one that never ran.
        """
        project = self.project
        if not project or failed not in project.nodes:
            return
        if project.nodes[failed].kind == "operation":
            suspects = set(project.nodes)
        else:
            self.failed_tests.add(failed)
            # What is suspect already has all that is downstream of it suspect too.
            suspects = project.downstream(project.upstream([failed]) - self.suspects)
        for uid in sorted(suspects - self.suspects):
            if self.states.get(uid) == "succeeded":
                self.reports.send({"part": uid, "fingerprint": self.NO_FINGERPRINT})
        self.suspects |= suspects


class Datasets:
    """Reports each relation once its tests have passed."""

    def __init__(self, project: Project, parts: Parts, command: str, kept: set[str]) -> None:
        self.project, self.parts, self.kept = project, parts, kept
        self.runs_tests = command == "build"
        self.reported: set[str] = set()

    def on_end_of(self, uid: str) -> None:
        node = self.project.nodes[uid]
        for relation in node.parents if node.kind == "test" else [uid]:
            is_new = relation not in self.reported and relation not in self.kept
            if is_new and self._has_passed(relation, complete=False):
                self.reported.add(relation)
                self._report(relation)

    def finish(self, complete: bool) -> None:
        """Repeats every report. `complete` says that dbt came to each node that it selected."""
        project, states = self.project, self.parts.states
        if complete:
            tested = (p for test in self.parts.failed_tests for p in project.nodes[test].parents)
            # A full build would have skipped these.
            blocked = project.downstream(tested) & self.kept
            candidates = (states.keys() & project.nodes.keys()) - blocked
            self.reported |= {uid for uid in candidates if self._has_passed(uid, complete)}
        for relation in sorted(self.reported):
            self._report(relation)
        for uid in sorted(project.of_kind(project.nodes, "exposure")):
            if self.parts.reports.admitted and states.keys() & self._inputs(uid):
                report = {"exposure": project.nodes[uid].name, "from": self._input_names(uid)}
                self.parts.reports.send(report)

    def _has_passed(self, uid: str, complete: bool) -> bool:
        if self.project.nodes[uid].kind not in RELATIONS:
            return False
        tests = self.project.of_kind(self.project.children[uid] if self.runs_tests else (), "test")
        passed = all(self._clears(test, uid, complete) for test in tests)
        return passed and self.parts.states.get(uid) == "succeeded"

    def _clears(self, test: str, relation: str, complete: bool) -> bool:
        state = self.parts.states.get(test)
        if test in self.parts.failed_tests:
            return False
        if state is None:
            return complete  # It was not selected.
        if state == "blocked":
            # Another model's `relationships` test says nothing of this one unless it runs.
            return self.project.nodes[test].attached not in (None, relation)
        return state in ("succeeded", "warned")

    def _inputs(self, uid: str) -> list[str]:
        return self.project.nearest(uid, lambda node: node.dataset)

    def _input_names(self, uid: str) -> list[str | None]:
        return [self.project.nodes[parent].dataset for parent in self._inputs(uid)]

    def _report(self, uid: str) -> None:
        name, result = self.project.nodes[uid].dataset, self.parts.results.get(uid)
        if name and name.startswith(self.parts.reports.admitted):
            metrics = result.metrics if result else {}
            report = {"dataset": name, "from": self._input_names(uid), "metrics": metrics}
            self.parts.reports.send(report)


class Progress:
    """Follows the events of one invocation of dbt."""

    def __init__(self, arguments: Arguments, reports: Reports, stopped: Callable[[], bool]) -> None:
        self.arguments, self.stopped = arguments, stopped
        self.parts = Parts(reports)
        self.datasets: Datasets | None = None
        self.artifacts: dict[str, Path] = {}
        # Each batch of a microbatch model starts and finishes under the model's id.
        self.active: Counter[str] = Counter()
        self.error = ""
        self.warnings: list[str] = []

    def resume(self, plan: Plan) -> None:
        self._use(plan.project, plan.kept)
        for uid in plan.project.fingerprints:
            if uid in plan.kept:
                self.parts.report(uid, "succeeded", {"kept": True})
            elif uid in plan.to_run:
                self.parts.report(uid, "pending")

    def _use(self, project: Project, kept: set[str]) -> None:
        self.parts.project = project
        self.datasets = Datasets(project, self.parts, self.arguments.command, kept)

    def on_event(self, event: Json) -> None:
        info, data = event["info"], event["data"]
        name, node = info["name"], data.get("node_info", {})
        uid = node.get("unique_id", "")
        if name == "ArtifactWritten":
            path = Path(data["artifact_path"])
            path = path if path.is_absolute() else self.arguments.target_folder() / path.name
            self.artifacts[data["artifact_type"]] = path
        elif name == "ConcurrencyLine" and not self.parts.project:
            self._begin(data["node_count"])
        elif name in ("NodeStart", "LogHookStartLine"):
            self.active[uid] += 1
            if self.active[uid] == 1 and node.get("materialized") != "ephemeral":
                self.parts.report(uid, "running", {"started-at": info["ts"]})
        elif name in ("NodeFinished", "LogHookEndLine"):
            self.active[uid] -= 1
            result = data.get("run_result", data)
            is_part = node.get("materialized") != "ephemeral" or result["status"] == "error"
            if self.active[uid] <= 0 and is_part:
                self._on_result(uid, result, info["ts"])
        elif name == "MainEncounteredError":
            self.error = without_colours(data["exc"])
        elif name in ("NoNodesForSelectionCriteria", "NothingToDo"):
            self.warnings.append(without_colours(info["msg"]))

    def _begin(self, selected: int) -> None:
        try:
            project = self.load_project()
        except (OSError, ValueError, KeyError) as error:
            say(f"nodes are reported without edges, datasets or fingerprints: {error}")
            return
        self._use(project, kept=set())
        # dbt does not list what it selected, but its count shows when that is everything.
        nodes = project.runnable(self.arguments.command)
        if self.arguments.command == "build":
            nodes -= project.of_kind(nodes, "unit_test")
        if len(nodes) == selected:
            for uid in filter(nodes.__contains__, project.fingerprints):
                self.parts.report(uid, "pending")

    def load_project(self) -> Project:
        if "WritableManifest" not in self.artifacts:
            raise ValueError("dbt wrote no manifest.json")
        return Project.load(self.artifacts["WritableManifest"], self.arguments)

    def _on_result(self, uid: str, raw: Json, time: str | None) -> None:
        result = Result.parse(raw)
        if time and raw["status"] == "error" and self.stopped():
            result.state = "cancelled"
        self.parts.end(uid, result, time)
        if self.datasets and uid in self.datasets.project.nodes:
            self.datasets.on_end_of(uid)

    def finish(self, code: int) -> None:
        # A file that this invocation did not announce may be an earlier one's.
        results = self.artifacts.get("RunExecutionResult") or self.artifacts.get("FreshnessResult")
        for result in json.loads(results.read_bytes())["results"] if results else ():
            self._on_result(result["unique_id"], result, None)
        if self.datasets:
            complete = code == 0 or (code == 1 and results is not None and not self.stopped())
            self.datasets.finish(complete)
        message = self.error or "\n".join(self.warnings)
        if message and not self.stopped():
            state = "failed" if self.error else "warned"
            report = {"part": "dbt", "kind": "command", "state": state, "message": message}
            self.parts.reports.send(report)


# Running dbt


def parse_event(line: str) -> Json | None:
    """None for a line that a model, an adapter or Python itself printed."""
    if "*****" in line:
        # dbt hides a secret such as 5432 even inside a number, which is then no JSON.
        line = re.sub(r'(?<=[^\\]": )[-+.\de]*\*{5}[-+.\de*]*', "null", line)
    try:
        event: Json = json.loads(line)
        texts = [event["info"][key] for key in ("name", "level", "ts", "msg")]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return event if all(isinstance(text, str) for text in texts) else None


def messages(events: list[Json], name: str, start: str) -> Iterator[str]:
    texts = (event["info"]["msg"] for event in events if event["info"]["name"] == name)
    return (text for text in texts if text.startswith(start))


class Log:
    """Prints events as dbt would have, had it not been asked for all of them as JSON."""

    LEVELS = ("debug", "info", "warn", "error", "none")
    OPTIONS = ("--log-format", "--log-level", "--quiet", "--no-quiet")

    def __init__(self, arguments: Arguments) -> None:
        level = (arguments.value("--log-level") or "info").lower()
        if level != "none" and arguments.flag("--quiet"):
            level = "error"
        elif level != "none" and arguments.flag("--debug"):
            level = "debug"
        self.hidden = self.LEVELS[: self.LEVELS.index(level)] if level in self.LEVELS else ()
        self.format = (arguments.value("--log-format") or "default").lower()
        self.reset = "\x1b[0m" if arguments.flag("--use-colors", default=True) else ""
        self.is_valid = level in self.LEVELS and self.format in ("default", "text", "debug", "json")

    def show(self, info: Json, line: str) -> None:
        is_print = info["name"] in ("PrintEvent", "ShowNode", "CompiledNode")
        if not is_print and info["level"] in self.hidden:
            return
        time, message = info["ts"][11:26], info["msg"]
        if self.format == "json":
            write_line(line)
        elif self.format == "debug":
            thread = f"[{info['level']:<5}] [{info.get('thread', '')!s:<10.10}]"
            write_line(f"{self.reset}{time} {thread}: {message}")
        else:
            write_line(message if is_print else f"{self.reset}{time[:8]}  {message}")


class Dbt:
    """Starts dbt, and passes it the signals that this process gets."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.signal: int | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, self._forward)

    def _forward(self, number: int, _frame: object) -> None:
        self.signal = number
        if self.process:
            self.process.send_signal(number)

    def stopped(self) -> bool:
        return self.signal is not None

    def run(self, arguments: Arguments, on_line: Callable[[str], None]) -> int:
        if self.signal:
            return 128 + self.signal
        # Results reach the log live only at the debug level.
        words = arguments.without(*Log.OPTIONS).words()
        words += ["--log-format", "json", "--log-level", "debug", "--no-quiet"]
        # Unless they are set, the log file would follow those options too.
        environment = {
            "DBT_LOG_FORMAT_FILE": arguments.value("--log-format") or "debug",
            "DBT_LOG_LEVEL_FILE": arguments.value("--log-level") or "debug",
            **arguments.environment,
        }
        process = subprocess.Popen(
            ["dbt", *words], stdout=subprocess.PIPE, env=environment, preexec_fn=self._detach
        )
        self.process = process
        if self.signal:
            process.send_signal(self.signal)
        with process:
            assert process.stdout
            for line in self._lines(process, process.stdout):
                on_line(scrubbed(line))
        self.process = None
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def ask(self, arguments: Arguments) -> list[Json]:
        """The events of a command that must succeed, and that stays out of the log."""
        lines: list[str] = []
        if code := self.run(arguments, lines.append):
            raise ValueError(f"`dbt {arguments.command}` exited with code {code}")
        return list(filter(None, map(parse_event, lines)))

    @staticmethod
    def _detach() -> None:
        # A signal for our whole group would reach dbt twice, and the second ends its cancelling.
        os.setpgid(0, 0)
        if sys.platform == "linux":
            set_parent_death_signal = 1
            ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)

    @staticmethod
    def _lines(process: subprocess.Popen[bytes], pipe: IO[bytes]) -> Iterator[str]:
        """Ends with the process, even if something that it started holds the pipe open."""
        pending = bytearray()
        while True:
            has_ended = process.poll() is not None
            if not select.select([pipe], [], [], 0 if has_ended else 0.5)[0]:
                if has_ended:
                    break
                continue
            chunk = os.read(pipe.fileno(), 1 << 16)
            if not chunk:
                break
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                yield from (line.decode(errors="replace") for line in lines)
        if pending:
            yield pending.decode(errors="replace")


class StateFolder:
    """The artifacts of the last successful build, and the latest check of source freshness."""

    LATEST_SOURCES = "latest-sources.json"

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder = folder
        # dbt reads a copy, in which what is missing is empty: all is then modified, or fresher.
        self.previous = scratch / "previous"
        self.sources = scratch / "sources.json"

    def prepare(self, arguments: Arguments) -> None:
        self.previous.mkdir()
        sections = "nodes sources macros docs exposures metrics groups selectors disabled parent_map"
        sections += " child_map group_map saved_queries semantic_models unit_tests"
        manifest: Json = {section: {} for section in sections.split()}
        manifest["metadata"] = {"dbt_schema_version": MANIFEST_SCHEMA}
        (self.previous / "manifest.json").write_text(json.dumps(manifest))
        write_results(self.previous / "sources.json", "sources/v3", [])
        for name in ("manifest.json", "run_results.json", "sources.json"):
            if (self.folder / name).exists():
                shutil.copyfile(self.folder / name, self.previous / name)
        if (self.folder / self.LATEST_SOURCES).exists():
            shutil.copyfile(self.folder / self.LATEST_SOURCES, self.sources)
            arguments.target_folder().mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.sources, arguments.target_folder() / "sources.json")

    def save(self, arguments: Arguments, code: int, progress: Progress) -> None:
        artifacts = progress.artifacts
        files = {self.LATEST_SOURCES: artifacts.get("FreshnessResult")}
        # A build that defers only borrows from the state, and must not replace it.
        if arguments.command in ("build", "run") and code == 0 and not arguments.flag("--defer"):
            # A kept table may be older than the latest check.
            has_kept = progress.datasets and progress.datasets.kept
            files["sources.json"] = self.sources if self.sources.exists() and not has_kept else None
            files["run_results.json"] = artifacts.get("RunExecutionResult")
            files["manifest.json"] = artifacts.get("WritableManifest")
        try:
            for name, file in files.items():
                if file:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    partial = self.folder / f".{name}.{os.urandom(4).hex()}"
                    shutil.copyfile(file, partial)
                    partial.replace(self.folder / name)
        except OSError as error:
            say(f"the state was not saved: {error}")


class Attempt:
    """One reported command: resumed if that is safe, and otherwise run as it was given."""

    TESTS_WITH_ROWS = 20
    ROWS_QUERY = """
        {%- for test, sql in fromjson(env_var('DATATASK_DBT_TESTS')).items() if execute -%}
            {%- set query = get_limit_subquery_sql('select * from (\n' ~ sql ~ '\n) failing', ROWS) -%}
            {%- set table, lines = run_query(query), [test] -%}
            {%- for row in [table.column_names] + table.rows | list -%}
                {%- do lines.append(row | map('string') | list) -%}
            {%- endfor -%}
            {%- do log('failing rows ' ~ tojson(lines)) -%}
        {%- endfor -%}
    """

    def __init__(self, arguments: Arguments, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        self.dbt, self.log = Dbt(), Log(arguments)
        self.reports = Reports(arguments.environment)
        self.progress = Progress(arguments, self.reports, self.dbt.stopped)
        self.is_reporting = True

    def run(self, failing_rows: int) -> int:
        plan = self._plan()
        code = self._resume(plan) if plan else None
        if code is None:
            self.progress = Progress(self.arguments, self.reports, self.dbt.stopped)
            code = self.dbt.run(self.arguments, self._on_line)
        self._guard(self.progress.finish, code)
        if failing_rows:
            self._guard(self._report_failing_rows, failing_rows)
        return code

    def _on_line(self, line: str) -> None:
        if event := parse_event(line):
            self.log.show(event["info"], line)
            self._guard(self.progress.on_event, event)
        else:
            write_line(line)

    def _guard(self, report: Callable[[Any], None], argument: object) -> None:
        """Keeps a fault in reporting from changing what dbt does, or its exit code."""
        try:
            if self.is_reporting:
                report(argument)
        except Exception as error:
            # After a missed event, later reports could call something done that is not.
            self.is_reporting = False
            say(f"reports stop here: {error!r}")

    def _plan(self) -> Plan | None:
        arguments = self.arguments
        done = set(arguments.environment.get("DATATASK_DONE", "").split()) - {Parts.NO_FINGERPRINT}
        if not done or arguments.command == "source freshness":
            return None
        try:
            if arguments.flag("--favor-state"):
                raise ValueError("--favor-state would pass over the kept relations")
            listed = self._list()
            plan = Plan.make(self.progress.load_project(), arguments.command, listed, done)
            if obstacle := plan.obstacle():
                raise ValueError(obstacle)
        except Exception as error:
            if not self.dbt.stopped():
                say(f"not resuming: {error}")
            return None
        return plan

    def _list(self) -> set[str]:
        """The nodes that the command selects. It also writes the manifest."""
        listing = self.arguments.for_command("ls")
        events = self.dbt.ask(listing.plus("--output", "json", "--output-keys", "unique_id"))
        for event in events:
            self.progress.on_event(event)
        listed = messages(events, "PrintEvent", '{"unique_id"')
        return {json.loads(line)["unique_id"] for line in listed}

    def _resume(self, plan: Plan) -> int | None:
        """The exit code, or None if the whole command must run after all."""
        say(f"resuming: {len(plan.kept)} nodes are kept, and {len(plan.to_run)} run")
        self._guard(self.progress.resume, plan)
        if not plan.to_run:
            return 0
        code = self.dbt.run(plan.narrow(self.arguments, self.scratch), self._on_line)
        required = plan.to_run - plan.project.of_kind(plan.to_run, *NO_OPS)
        left_some_out = code == 0 and not required <= self.progress.parts.results.keys()
        was_refused = code == 2 and not self.progress.active
        if not (left_some_out or was_refused):
            return code
        if self.dbt.stopped():
            return code or 1
        say("dbt did not run all that it was asked to resume, so the whole command runs")
        for uid in sorted(plan.kept):
            self.reports.send({"part": uid, "state": "pending", "kept": False})
        return None

    def _report_failing_rows(self, count: int) -> None:
        parts = self.progress.parts
        tests: dict[str, str] = {}
        for uid in sorted(parts.failed_tests)[: self.TESTS_WITH_ROWS]:
            result = parts.results[uid]
            # They travel in one variable, which Linux limits to 128 KiB.
            has_room = len(json.dumps([tests, uid, result.sql])) < 120_000
            if has_room and uid.startswith("test.") and result.sql and "failures" in result.metrics:
                tests[uid] = result.sql
        if not tests or self.dbt.stopped():
            return
        query = self.arguments.for_command("compile").without_selection()
        query = query.without("--write-json", "--no-write-json").plus("--no-write-json")
        query = query.plus("--inline", self.ROWS_QUERY.replace("ROWS", str(count)))
        query.environment = {**query.environment, "DATATASK_DBT_TESTS": json.dumps(tests)}
        try:
            events = self.dbt.ask(query)
        except ValueError as error:
            say(f"failing rows could not be read: {error}")
            return
        for text in messages(events, "JinjaLogDebug", "failing rows "):
            test, *rows = json.loads(text.removeprefix("failing rows "))
            parts.end(test, replace(parts.results[test], failing_rows=as_table(rows)))


def as_table(rows: list[list[str]]) -> str:
    cells = [[re.sub(r"\s", " ", cell) for cell in row] for row in rows]
    # A long value is left out whole, since half of a secret would not be masked.
    cells = [[cell if len(cell) <= 200 else "…" for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def main() -> int:
    environment = dict(os.environ)
    arguments = Arguments(sys.argv[1:], environment)
    failing_rows = environment.get("FAILING_ROWS") or "0"
    if not failing_rows.isdecimal() or int(failing_rows) > 100:
        say(f"FAILING_ROWS is {failing_rows!r}: set it to a number from 0 to 100")
        return 2
    with tempfile.TemporaryDirectory() as scratch:
        state = None
        if folder := environment.get("STATE_FOLDER"):
            state = StateFolder(Path(folder), Path(scratch))
            try:
                state.prepare(arguments)
            except OSError as error:
                say(f"STATE_FOLDER cannot be read: {error}")
                return 2
            environment.setdefault("DBT_STATE", str(state.previous))
        is_reported = arguments.command in COMMANDS and not arguments.flag("--help")
        is_wanted = state or environment.get("DATATASK_REPORT_PREFIX")
        # dbt has its own words for a wrong log option.
        if not (is_reported and is_wanted and Log(arguments).is_valid):
            if not state:
                os.rmdir(scratch)
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvpe("dbt", ["dbt", *sys.argv[1:]], environment)
        attempt = Attempt(arguments, Path(scratch))
        code = attempt.run(int(failing_rows))
        if state:
            state.save(arguments, code, attempt.progress)
        return code


if __name__ == "__main__":
    sys.exit(main())
