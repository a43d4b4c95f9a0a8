import unittest

from datatask_dbt import Plan

from .support import Played, load, manifest, uid

GRAPH = "src_x a:src_x t_a:a t_a2:a b:a t_b:b c"


def attempt(graph=GRAPH, **options):
    return Played(load(manifest(graph)), **options)


class Datasets(unittest.TestCase):
    def test_a_relation_is_reported_as_its_last_test_ends(self):
        played = attempt().play("c a t_a")
        self.assertEqual(played.datasets(), "c")
        self.assertEqual(played.play("t_a2=warn").datasets(), "a c")

    def test_one_whose_test_failed_erred_or_was_skipped_is_never_reported(self):
        for status in ("fail", "error", "skipped", "unheard-of"):
            played = attempt().play(f"c a t_a t_a2={status}").complete()
            self.assertEqual(played.datasets(), "c", status)

    def test_a_missing_test_was_not_selected_only_if_dbt_came_to_its_end(self):
        for code, expected in [(0, "a"), (1, ""), (2, ""), (137, "")]:
            played = attempt().play("a t_a")
            played.progress.finish(code)
            self.assertEqual(played.datasets(), expected, code)

    def test_a_kept_relation_is_held_back_by_a_test_that_fails_above_it(self):
        project = load(manifest(GRAPH))
        plan = Plan(project, set(map(uid, ["a", "t_a", "b", "t_b", "c"])), {uid("t_a2")})
        self.assertEqual(Played(project, plan).play("t_a2=fail").complete().datasets(), "c")
        self.assertEqual(Played(project, plan).play("t_a2").complete().datasets(), "a b c")

    def test_a_command_with_no_tests_reports_at_once(self):
        self.assertEqual(attempt(command="run").play("a").datasets(), "a")

    def test_only_what_the_task_produces_is_reported(self):
        for produces, expected in [("", ""), ("raw.*\nmain.b*", "b"), ("*", "a b")]:
            played = attempt("a b", produces=produces).play("a b").complete()
            self.assertEqual(played.datasets(), expected)

    def test_lineage_passes_through_ephemeral_models_to_sources_and_exposures(self):
        ephemeral = {"config": {"materialized": "ephemeral"}}
        project = load(manifest("src_x e:src_x a:e exposure_d:a", e=ephemeral))
        self.assertEqual(
            Played(project).play("a").complete().sent[-2:],
            [
                {"dataset": "main.a", "from": ["main.src_x"], "metrics": {}},
                {"exposure": "exposure_d", "from": ["main.a"]},
            ],
        )
