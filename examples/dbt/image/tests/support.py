"""Small manifests and events in dbt's shapes, and the sums that DataTask makes of reports."""

import json
import tempfile
from pathlib import Path

from datatask_dbt import MANIFEST_SCHEMA, Arguments, Progress, Project, Reports

KINDS = {"src": "source", "t": "test", "unit": "unit_test", "hook": "operation"}
KINDS |= {"seed": "seed", "exposure": "exposure"}
SECTIONS = {"source": "sources", "unit_test": "unit_tests", "exposure": "exposures"}


def uid(name):
    """The name's first word gives its kind: `t_a` is a test, and `a` a model."""
    return f"{KINDS.get(name.partition('_')[0], 'model')}.p.{name}"


def names(uids):
    return " ".join(sorted(it.split(".")[-1] for it in uids))


def manifest(graph, macros=None, **overrides):
    """`graph` reads `a:src_x b:a t_b:b`: each node, with its parents."""
    document = {"metadata": {"dbt_version": "1.11.0", "dbt_schema_version": MANIFEST_SCHEMA}}
    common = {"package_name": "p", "original_file_path": "file"}
    for word in graph.split():
        name, _, parents = word.partition(":")
        kind = uid(name).partition(".")[0]
        entry = {"unique_id": uid(name), "resource_type": kind, "name": name, **common}
        entry |= {"schema": "main", "alias": name, "raw_code": "select 1", "config": {}}
        entry |= {"depends_on": {"nodes": [uid(it) for it in parents.split(",") if it]}}
        entry |= {"checksum": {"name": "sha256"}, **overrides.get(name, {})}
        document.setdefault(SECTIONS.get(kind, "nodes"), {})[uid(name)] = entry
    document["macros"] = {
        name: {"unique_id": name, "resource_type": "macro", "name": name, "macro_sql": sql, **common}
        for name, sql in (macros or {}).items()
    }
    return document


def load(document, words="build", files=None):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"manifest.json": json.dumps(document), **(files or {})}.items():
            Path(folder, name).write_text(text)
        arguments = Arguments(words.split(), {"DBT_PROJECT_DIR": folder})
        return Project.load(Path(folder, "manifest.json"), arguments)


def event(name, message="", level="debug", **data):
    info = {"name": name, "level": level, "ts": "2026-03-02T10:20:30.400000Z", "msg": message}
    return {"info": info, "data": data}


def node_events(name, status):
    node = {"unique_id": uid(name)}
    end = event("NodeFinished", node_info=node, run_result={"status": status})
    return [event("NodeStart", node_info=node), end]


def sum_up(reports):
    parts = {}
    for report in reports:
        if "part" in report:
            parts.setdefault(report["part"], {}).update(report)
    return parts


def done(reports):
    parts = sum_up(reports).values()
    return {part.get("fingerprint") for part in parts if part["state"] == "succeeded"} - {None}


class Recorded(Reports):
    def __init__(self, produces):
        super().__init__({"DATATASK_PRODUCES": produces})
        self.sent = []

    def send(self, report):
        self.sent.append({key: value for key, value in report.items() if value is not None})


class Played:
    """An attempt whose events are made up."""

    def __init__(self, project, plan=None, command="build", produces="main.*"):
        reports = Recorded(produces)
        self.sent = reports.sent
        self.progress = Progress(Arguments([command], {}), reports, lambda: False)
        if plan:
            self.progress.resume(plan)
        self.progress.load_project = lambda: project
        self.progress.on_event(event("ConcurrencyLine", node_count=-1))

    def play(self, results):
        """`results` reads `a t_a=fail`: each node that ends, with its status if it is no success."""
        for word in results.split():
            name, _, status = word.partition("=")
            for it in node_events(name, status or "success"):
                self.progress.on_event(it)
        return self

    def complete(self):
        self.progress.datasets.finish(complete=True)
        return self

    def datasets(self):
        return names({report["dataset"] for report in self.sent if "dataset" in report})
