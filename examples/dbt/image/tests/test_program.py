"""The whole program, around a dbt that misbehaves on request."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from .support import done, event, manifest, node_events, sum_up, uid

HERE = Path(__file__).resolve().parent


def call(*lines, code=0, waits=False):
    return {"lines": lines, "code": code, "waits": waits}


def shown(message, level="info"):
    return event("Note", message, level)


class Program(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.manifest = self.artifact("WritableManifest", "manifest.json", manifest("a b:a t_b:b"))
        self.begin = [self.manifest, event("ConcurrencyLine", node_count=3)]

    def artifact(self, kind, name, document):
        (self.folder / name).write_text(json.dumps(document))
        return event("ArtifactWritten", artifact_type=kind, artifact_path=str(self.folder / name))

    def start(self, *calls, words="build", **variables):
        (self.folder / "calls.json").write_text(json.dumps(calls))
        (self.folder / "arguments.txt").write_text("")
        environment = {"PATH": f"{HERE}:{os.environ['PATH']}", "DBT_USE_COLORS": "false"}
        environment |= {"DATATASK_REPORT_PREFIX": "@@", "TMPDIR": str(self.folder), **variables}
        command = [sys.executable, HERE.parent / "datatask_dbt.py", *words.split()]
        return subprocess.Popen(
            command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, text=True
        )

    def finish(self, process):
        with process:
            lines = process.stdout.read().splitlines()
        self.log = [line for line in lines if not line.startswith("@@")]
        self.lines = [line for line in lines if line.startswith("@@")]
        self.reports = [json.loads(line[2:]) for line in self.lines]
        self.parts = sum_up(self.reports)
        self.calls = (self.folder / "arguments.txt").read_text().splitlines()
        return process.returncode

    def play(self, *calls, **options):
        return self.finish(self.start(*calls, **options))

    def states(self):
        return " ".join(f"{it.split('.')[-1]}={part['state']}" for it, part in self.parts.items())

    def test_the_log_has_dbts_levels_and_every_line_that_is_no_event(self):
        odd = ["plain", "5", '{"info": 1}', '{"info": {"name": 1}}', "{", "[" * 50_000]
        lines = call(shown("low", "debug"), shown("usual"), *odd, shown("high", "error"), code=7)
        for words, expected in [
            ("build", ["10:20:30  usual", *odd, "10:20:30  high"]),
            ("-q build", [*odd, "10:20:30  high"]),
            ("run --debug", ["10:20:30  low", "10:20:30  usual", *odd, "10:20:30  high"]),
            ("seed --log-format json --quiet", [*odd, json.dumps(shown("high", "error"))]),
        ]:
            self.assertEqual((self.play(lines, words=words), self.log), (7, expected))

    def test_an_event_of_an_unknown_shape_ends_the_reports_alone(self):
        strange = event("NodeFinished", node_info={"unique_id": uid("a")}, run_result=[])
        lines = [*self.begin, strange, *node_events("b", "success"), shown("Done.")]
        self.assertEqual(self.play(call(*lines)), 0)
        self.assertRegex(self.log[0], "^datatask: reports stop here")
        self.assertEqual(self.log[1:], ["10:20:30  Done."])
        self.assertEqual(self.states(), "a=pending b=pending t_b=pending")

    def test_an_unreadable_manifest_leaves_states_but_nothing_to_keep(self):
        (self.folder / "manifest.json").write_text('{"nodes": ')
        self.assertEqual(self.play(call(*self.begin, *node_events("a", "success"))), 0)
        self.assertEqual((self.states(), done(self.reports)), ("a=succeeded", set()))

    def test_the_results_of_an_earlier_invocation_are_not_read(self):
        (self.folder / "target").mkdir()
        stale = {"results": [{"unique_id": uid("a"), "status": "success"}]}
        self.artifact("RunExecutionResult", "target/run_results.json", stale)
        self.assertEqual(self.play(call(event("MainEncounteredError", exc="Bad ref"), code=2)), 2)
        self.assertEqual((self.states(), self.parts["dbt"]["message"]), ("dbt=failed", "Bad ref"))

    def test_a_selector_that_matches_nothing_is_a_warning(self):
        self.assertEqual(self.play(call(event("NoNodesForSelectionCriteria", "No match"))), 0)
        self.assertEqual(self.states(), "dbt=warned")

    def test_a_long_report_is_cut_to_fit_a_line_and_keeps_every_edge(self):
        parents = [f"parent{n:040}" for n in range(900)]
        graph = manifest(f"{' '.join(parents)} a:{','.join(parents)}")
        result = {"unique_id": uid("a"), "status": "error", "compiled_code": "sélect " * 50_000}
        results = self.artifact("RunExecutionResult", "results.json", {"results": [result]})
        self.artifact("WritableManifest", "manifest.json", graph)
        self.assertEqual(self.play(call(*self.begin, results, code=1)), 1)
        self.assertLess(max(len(line.encode()) for line in self.lines), 16 << 10)
        edges = [edge for report in self.reports for edge in report.get("after", [])]
        self.assertEqual(sorted(edges), list(map(uid, parents)))
        self.assertRegex(self.parts[uid("a")]["message"], "^SQL:\n(sélect )+…$")

    def test_a_signal_reaches_dbt_whose_end_gives_the_code(self):
        for number, code in [(signal.SIGINT, 3), (signal.SIGTERM, 143)]:
            process = self.start(call("ready", code=3, waits=True))
            self.assertEqual(process.stdout.readline(), "ready\n")
            process.send_signal(number)
            self.assertEqual(self.finish(process), code)

    def test_other_commands_and_other_hosts_get_plain_dbt(self):
        self.play(call(), words="docs generate")
        self.assertEqual(self.calls, ["docs generate"])
        self.play(call(), DATATASK_REPORT_PREFIX="")
        self.assertEqual(self.calls, ["build"])

    def test_a_resume_that_goes_wrong_becomes_the_whole_command(self):
        self.play(call(*self.begin, *node_events("a", "success")))
        finished = " ".join(done(self.reports))
        listed = [event("PrintEvent", json.dumps({"unique_id": uid(n)})) for n in ("a", "b", "t_b")]
        listing = call(self.manifest, *listed)
        hidden = event("PrintEvent", json.dumps({"unique_id": uid("t_*****")}))
        for name, calls in {
            "the listing fails": [call(code=2)],
            "the listing is not understood": [call(self.manifest, event("PrintEvent", "a"))],
            "an id holds a secret": [call(self.manifest, *listed[:2], hidden)],
            "the selection is refused": [listing, call(code=2)],
            "a test is dropped": [listing, call(*node_events("b", "success"))],
        }.items():
            with self.subTest(name):
                whole = call(*self.begin, *node_events("a", "error"), code=1)
                self.assertEqual(self.play(*calls, whole, DATATASK_DONE=finished), 1)
                self.assertRegex(self.calls[-1], "^build --log-format")
                self.assertEqual(self.states(), "a=failed b=pending t_b=pending")
                self.assertFalse(self.parts[uid("a")].get("kept"))

    def test_state_is_saved_only_by_a_build_that_succeeds(self):
        saved = self.folder / "state/manifest.json"
        for words, code, is_saved in [
            ("build", 1, False),
            ("test", 0, False),
            ("build --defer", 0, False),
            ("build", 0, True),
        ]:
            self.play(call(*self.begin, code=code), words=words, STATE_FOLDER=str(saved.parent))
            self.assertEqual(saved.exists(), is_saved)

    def test_a_resumed_build_leaves_fresher_sources_to_the_next(self):
        state = self.folder / "state"
        state.mkdir()
        (state / "latest-sources.json").write_text("{}")
        self.play(call(*self.begin, *node_events("a", "success"), code=1))
        listed = [event("PrintEvent", json.dumps({"unique_id": uid(n)})) for n in ("a", "b")]
        calls = call(self.manifest, *listed), call(*node_events("b", "success"))
        self.play(*calls, DATATASK_DONE=" ".join(done(self.reports)), STATE_FOLDER=str(state))
        saved = sorted(file.name for file in state.iterdir())
        self.assertEqual(saved, ["latest-sources.json", "manifest.json"])
        self.play(call(*self.begin), STATE_FOLDER=str(state))
        self.assertTrue((state / "sources.json").exists())

    def test_dbts_secrets_stay_hidden_where_it_misses_them(self):
        secret = 'pa"ss\\wörd'
        result = {"unique_id": uid("a"), "status": "error", "message": f"no {secret}"}
        results = self.artifact("RunExecutionResult", "results.json", {"results": [result]})
        number = json.dumps(event("Note", "took", "info", elapsed=0.154321))
        lines = shown(f"bad {secret}"), number.replace("5432", "*****"), results
        self.play(call(*self.begin, *lines, code=1), DBT_ENV_SECRET_KEY=secret)
        self.assertEqual(self.log, ["10:20:30  bad *****", "10:20:30  took"])
        self.assertEqual(self.parts[uid("a")]["message"], "no *****")

    def test_a_wrong_number_of_rows_is_refused_before_dbt_starts(self):
        self.assertEqual((self.play(FAILING_ROWS="all"), self.calls), (2, []))
        self.assertIn("a number from 0 to 100", self.log[0])
