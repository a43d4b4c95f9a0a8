"""Negative controls: each check fails on an edited copy of what it reads, and passes an addition."""

import json
import subprocess
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import arguments
import libraries
import metrics
import openapi
import outputs
import tree
from facts import breaks

RELEASE = tree.Tree("8fe4a1a")


class Edits(unittest.TestCase):
    """`facts` reads `text`, before and after `old` is replaced by `new`."""

    def found(self, old, new):
        self.assertIn(old, self.text)
        return "\n".join(breaks(self.facts(self.text), self.facts(self.text.replace(old, new))))

    def assert_breaks(self, old, new, words):
        self.assertIn(words, self.found(old, new))

    def assert_holds(self, old, new):
        self.assertEqual(self.found(old, new), "")


class Listings(Edits):
    text = RELEASE.read(".ci/api/datatask-core.txt") + RELEASE.read(".ci/api/datatask-web.txt")
    facts = staticmethod(libraries.items)

    def test_a_lost_or_changed_item(self):
        self.assert_breaks("Dashboard::token(", "Dashboard::secret(", "Dashboard::token(")
        self.assert_breaks("read_only(self, bool)", "read_only(self, u8)", "read_only")
        self.assert_breaks("impl core::marker::Send for datatask_web::Dashboard\n", "", "Send")
        self.assert_breaks("pub fn datatask_core::from_fn", "pub fn datatask_core::of", "from_fn")

    def test_a_widened_bound_holds_only_with_the_impl_that_covers_the_old_one(self):
        ((released, grounds),) = libraries.IMPLIED.items()
        self.text = released
        self.assert_holds(released, "\n".join(grounds))
        for ground in grounds:
            self.assert_breaks(released, ground, "IntoOutcome")

    def test_a_lost_path_to_a_type_that_has_another(self):
        self.assert_breaks("pub struct datatask_core::Step\n", "", "path datatask_core::Step")

    def test_a_new_variant_breaks_only_an_exhaustive_enum(self):
        line = "pub enum datatask_core::Definition\n"
        self.assert_breaks(line, line + "pub datatask_core::Definition::New\n", "requires New")
        line = "pub enum datatask_core::Error\n"
        self.assert_holds(line, line + "pub datatask_core::Error::New\n")

    def test_an_enum_that_stops_being_exhaustive(self):
        self.text = "pub enum a::Kind\npub a::Kind::One\n"
        self.assert_breaks("pub enum", "#[non_exhaustive] pub enum", "lost: exhaustive a::Kind")

    def test_a_new_field_breaks_only_an_exhaustive_variant(self):
        self.text = "pub enum a::Kind\npub a::Kind::One\npub a::Kind::One::x: u8\n"
        self.assert_breaks("x: u8\n", "x: u8\npub a::Kind::One::y: u8\n", "requires y")
        self.text = self.text.replace("pub a::Kind::One\n", "#[non_exhaustive] pub a::Kind::One\n")
        self.assert_holds("x: u8\n", "x: u8\npub a::Kind::One::y: u8\n")

    def test_private_changes_hold(self):
        self.assert_holds("datatask_core::engine::Engine", "datatask_core::moved::Engine")
        self.assert_holds("pub struct datatask_core::Engine(_)", "pub struct datatask_core::Engine")
        self.assert_holds("ProcessExecutor::warnings(", "ProcessExecutor::other(")


class Traits(Edits):
    text = "pub trait Store { fn get(&self); fn name(&self) {} }"

    def facts(self, source):
        with TemporaryDirectory() as folder:
            Path(folder, "a.rs").write_text(source)
            options = ["-Zunstable-options", "--output-format=json", "--out-dir=."]
            rustdoc = tree.ROOT / ".ci/list-api/rustdoc"
            subprocess.run([rustdoc, "a.rs", *options], cwd=folder, check=True)
            return libraries.traits(json.loads(Path(folder, "a.json").read_text()))

    def test_what_an_implementation_must_newly_define(self):
        self.assert_breaks("fn get", "fn put(&self); fn get", "Store requires put")
        self.assert_breaks("fn get", "type Key; fn get", "Store requires Key")
        self.assert_breaks("name(&self) {}", "name(&self);", "Store requires name")

    def test_defaults_and_new_traits_hold(self):
        self.assert_holds("fn get(&self);", "fn put(&self) {} fn get(&self) {}")
        self.assert_holds("pub trait", "pub trait New { fn put(&self); } pub trait")


class Api(Edits):
    text = json.dumps(json.loads(RELEASE.read("datatask-web/src/api/openapi.json")))

    def facts(self, text):
        return openapi.operations(json.loads(text))

    def test_a_lost_route_method_or_parameter(self):
        self.assert_breaks('"/api/info"', '"/api/about"', "lost: GET /api/info")
        self.assert_breaks('"post"', '"put"', "lost: POST /api/runs")
        self.assert_breaks('"id-prefix"', '"prefix"', "lost: GET /api/runs query id-prefix")
        self.assert_breaks('"Idempotency-Key"', '"Key"', "header Idempotency-Key")

    def test_a_lost_key_or_value(self):
        self.assert_breaks('"retry-of"', '"earlier"', "[].retry-of")
        self.assert_breaks('"retry-at"', '"retry"', "text/event-stream .retry-at")
        self.assert_breaks('"force"', '"kill"', "body application/json .force")
        self.assert_breaks('"out-of-memory", ', "", "may be out-of-memory")

    def test_a_key_that_changes_type_or_may_be_missing(self):
        self.assert_breaks('"paused": {"type": "boolean"', '"paused": {"type": "string"', "paused")
        self.assert_breaks('["path", "message"]', '["message"]', ".path is always there")

    def test_a_request_that_needs_more(self):
        self.assert_breaks('"required": ["id"]', '"required": ["id", "why"]', "requires why")
        self.assert_breaks('"name": "state"', '"required": true, "name": "state"', "query state")

    def test_additions_hold(self):
        self.assert_holds('"out-of-memory"', '"out-of-memory", "new"')
        self.assert_holds('"retry-of"', '"new": {"type": "string"}, "retry-of"')


class Metrics(Edits):
    text = "".join(RELEASE.search(metrics.MACRO, "datatask-*/src/*.rs"))
    facts = staticmethod(metrics.reported)

    def test_all_that_were_released_are_found(self):
        self.assertEqual(sum("label" not in line for line in self.facts(self.text)), 7)

    def test_a_changed_name_kind_or_label(self):
        self.assert_breaks("datatask_runs_total", "datatask_runs", "counter datatask_runs_total")
        self.assert_breaks("gauge!", "counter!", "gauge datatask_queued_steps")
        self.assert_breaks('"outcome" =>', '"result" =>', "label outcome")


class Arguments(Edits):
    text = """Usage: datatask [OPTIONS] --from <TIME> [REF]...

Commands:
  run   Run it
  help  Print this message

Arguments:
  [REF]...
          The tasks

Options:
  -q, --quiet
          Say less

      --from <TIME>
          The start

      --color <WHEN>
          When to use colour

          [env: DATATASK_COLOR=]
          [possible values: auto, never]
"""

    def facts(self, text):
        return arguments.commands(lambda words: "" if words else text, [])

    def test_a_loss(self):
        self.assert_breaks("  run ", "  go ", "lost: datatask run")
        self.assert_breaks("--color", "--colour", "--color takes a value")
        self.assert_breaks("--quiet", "--quiet <N>", "--quiet takes no value")
        self.assert_breaks("-q,", "   ", "--quiet is also -q")
        self.assert_breaks("DATATASK_COLOR", "DATATASK_HUE", "reads DATATASK_COLOR")
        self.assert_breaks("auto, never", "auto", "--color takes never")
        self.assert_breaks("[REF]...", "[REF]", "argument 1 repeats")

    def test_a_new_requirement(self):
        self.assert_breaks("[OPTIONS]", "[OPTIONS] --color <WHEN>", "requires --color")
        self.assert_breaks("[REF]", "<REF>", "requires argument 1")

    def test_additions_hold(self):
        self.assert_holds("auto, never", "auto, always, never")
        self.assert_holds("[OPTIONS] --from <TIME>", "[OPTIONS]")


class Outputs(Edits):
    text = '{"steps": [{"exit-code": 1, "message": null}]}'

    def facts(self, text):
        return set(outputs.keys("", json.loads(text)))

    def test_a_lost_key_or_a_changed_type(self):
        self.assert_breaks("exit-code", "exit_code", ".steps[].exit-code")
        self.assert_breaks("message", "text", ".steps[].message")
        self.assert_breaks("1", '"1"', ".steps[].exit-code is int")

    def test_additions_hold(self):
        self.assert_holds("null", '"text", "new": 1')


class Baseline(unittest.TestCase):
    def test_a_later_commit_does_not_move_it(self):
        with TemporaryDirectory() as folder, patch.object(tree, "ROOT", Path(folder)):
            tree.git("init", "--quiet")
            for text in ["released", "regenerated"]:
                Path(folder, "record").write_text(text)
                tree.git("add", "record")
                tree.git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m.")
            first = tree.Tree(tree.commit_that_added("record"))
            self.assertEqual(first.read("record"), "released")
