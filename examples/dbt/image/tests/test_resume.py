import json
import random
import tempfile
import unittest
from pathlib import Path

from datatask_dbt import Arguments, Plan

from .support import Played, done, load, manifest, names, uid

GRAPH = "src_x a:src_x t_a:a b:a t_b:b c:src_x src_y y:src_y t_y:y"


def plan_after(attempt, project, selected=None):
    listed = set(map(uid, selected.split())) if selected else set(project.nodes)
    return Plan.make(project, "build", listed, done(attempt.sent))


class WhatRunsAgain(unittest.TestCase):
    def to_run(self, results, graph=GRAPH, selected=None, **commit):
        attempt = Played(load(manifest(graph))).play(results)
        return names(plan_after(attempt, load(manifest(graph, **commit)), selected).to_run)

    def test_an_error_spares_what_came_before_it(self):
        self.assertEqual(self.to_run("a t_a c y t_y b=error t_b=skipped"), "b t_b")

    def test_a_failed_test_spares_nothing_that_shares_its_sources(self):
        self.assertEqual(self.to_run("a t_a y t_y b t_b=fail c"), "a b c t_a t_b")

    def test_a_test_that_warned_or_never_ran_runs_without_its_model(self):
        self.assertEqual(self.to_run("a t_a=warn b t_b c y"), "t_a t_y")

    def test_source_data_is_tested_again_before_anything_is_built_from_it(self):
        graph = "src_x t_x:src_x v:src_x t_v:v a:v t_a:a w:a t_w:w b:w c:v"
        views = {name: {"config": {"materialized": "view"}} for name in "vw"}
        for results, expected in [("c b=error", "b"), ("b c=error", "c t_v t_x")]:
            project = load(manifest(graph, **views))
            attempt = Played(project).play(f"t_x v t_v a t_a w t_w {results}")
            self.assertEqual(names(plan_after(attempt, project).to_run), expected)

    def test_a_changed_model_takes_its_tests_along(self):
        edit = {"raw_code": "select 2"}
        self.assertEqual(self.to_run("a t_a b t_b c y t_y", a=edit), "a b t_a t_b")

    def test_a_rebuilt_ancestor_counts_through_one_that_is_not_selected(self):
        self.assertEqual(self.to_run("c d", "a b:a c:b d", selected="a c d"), "a c")

    def test_a_unit_test_takes_its_model_along(self):
        self.assertEqual(self.to_run("a b c", "a b:a unit_b:b c:b"), "b c unit_b")

    def test_a_failed_hook_spares_nothing(self):
        self.assertEqual(self.to_run("a b hook_end=error", "a b hook_end"), "a b")

    def test_what_was_kept_is_kept_again(self):
        project = load(manifest(GRAPH))
        first = Played(project).play("y t_y a=error")
        second = Played(project, plan_after(first, project)).play("a t_a b=error")
        self.assertEqual(names(plan_after(second, project).kept), "a t_a t_y y")

    def test_code_that_reads_the_selection_is_never_given_another(self):
        macros = {"chosen": "{{ selected_resources }}"}
        project = load(manifest("a b", macros, b={"raw_code": "{{ chosen() }}"}))
        plan = plan_after(Played(project).play("a"), project)
        self.assertEqual(plan.obstacle(), "model.p.b reads selected_resources")

    def test_the_narrowed_command_names_an_exact_set_and_still_defers(self):
        plan = Plan(load(manifest("a b")), {uid("a")}, {uid("b")})
        words = "-t prod build -s state:modified+ x --exclude=y --state old --defer --threads 2"
        with tempfile.TemporaryDirectory() as folder:
            narrowed = plan.narrow(Arguments(words.split(), {}), Path(folder))
            results = json.loads(Path(folder, "run_results.json").read_text())["results"]
        self.assertEqual([result["unique_id"] for result in results], [uid("b")])
        self.assertEqual(
            " ".join(narrowed.words()),
            "-t prod build --defer --threads 2 --select result:error --indirect-selection empty "
            f"--state {folder} --defer-state old",
        )


class World:
    """A random project, its data, and a model of `dbt build` that may be stopped at any node."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.parents = {f"src_{n}": [] for n in range(3)}
        for n in range(12):
            for name in [f"m{n}", f"t_{n}"][: self.random.randint(1, 2)]:
                tables = [it for it in self.parents if not it.startswith("t_")]
                self.parents[name] = self.random.sample(tables, self.random.randint(1, 2))
        self.values = dict.fromkeys(self.parents, "good")
        for name in self.random.sample(list(self.parents), 3):
            faults = ["bad"] if name.startswith("src") else ["bad", "error"]
            self.values[name] = self.random.choice(faults)

    def project(self):
        graph = " ".join(f"{name}:{','.join(it)}" for name, it in self.parents.items())
        code = {n: {"raw_code": it} for n, it in self.values.items() if not n.startswith("src")}
        return load(manifest(graph, **code))

    def ancestors(self, name):
        return {it for parent in self.parents[name] for it in (parent, *self.ancestors(parent))}

    def build(self, tables, chosen, limit=None):
        """A table's value names all that went into it, and a test fails on anything bad."""
        tables |= {name: it for name, it in self.values.items() if name.startswith("src")}
        results = {}
        for name in [name for name in self.parents if uid(name) in chosen][:limit]:
            above = self.ancestors(name)
            gates = [
                it
                for it in results
                if it in above
                or results[it] == "fail"
                and (set(self.parents[it]) <= above and not name.startswith("t_"))
            ]
            if any(results[it] != "success" for it in gates):
                results[name] = "skipped"
                continue
            value = f"{self.values[name]}({[tables[it] for it in self.parents[name]]})"
            if self.values[name] == "error":
                results[name] = "error"
            elif name.startswith("t_"):
                results[name] = "fail" if "bad" in value else "success"
            else:
                tables[name], results[name] = value, "success"
        return results

    def mend(self, results):
        """Mends some code, and some of the data that a test has just complained of."""
        failed = [name for name, status in results.items() if status == "fail"]
        blamed = {it for test in failed for it in self.ancestors(test)}
        for name in self.values:
            if (name in blamed or not name.startswith("src")) and self.random.random() < 0.5:
                self.values[name] = "good"


class AnyHistory(unittest.TestCase):
    def test_a_green_resume_leaves_the_tables_of_a_green_full_build(self):
        resumed = 0
        for seed in range(200):
            world, tables, finished = World(seed), {}, set()
            for _ in range(100):
                project = world.project()
                plan = Plan.make(project, "build", set(project.nodes), finished)
                results = world.build(tables, plan.to_run, world.random.choice([None, None, 3, 9]))
                if list(results.values()) == ["success"] * len(plan.to_run):
                    break
                words = " ".join(f"{name}={status}" for name, status in results.items())
                finished = done(Played(project, plan).play(words).sent)
                world.mend(results)
            expected = {}
            statuses = world.build(expected, project.runnable("build")).values()
            self.assertEqual((set(statuses), tables), ({"success"}, expected), f"seed {seed}")
            resumed += bool(plan.kept)
        self.assertGreater(resumed, 100)
