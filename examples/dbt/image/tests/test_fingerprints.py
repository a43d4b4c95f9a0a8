import tempfile
import unittest
from pathlib import Path

from .support import load, manifest, names

GRAPH = "src_x a:src_x b:a t_b:b c:src_x"
ALL = "a b c src_x t_b"


def changed(before, after):
    old, new = before.fingerprints, after.fingerprints
    return names(uid for uid in new if old.get(uid) != new[uid])


class Fingerprints(unittest.TestCase):
    def test_code_and_config_reach_the_node_and_all_after_it(self):
        for edit in ({"raw_code": "select 2"}, {"config": {"unique_key": "id"}}, {"schema": "new"}):
            after = load(manifest(GRAPH, a=edit))
            self.assertEqual(changed(load(manifest(GRAPH)), after), "a b t_b")

    def test_a_new_clone_and_a_removed_model_change_nothing(self):
        before = load(manifest(f"{GRAPH} old:a", a={"created_at": 1, "root_path": "/tmp/1"}))
        after = load(manifest(GRAPH, a={"created_at": 2, "root_path": "/tmp/2"}))
        self.assertEqual(changed(before, after), "")

    def test_a_macro_counts_however_it_is_reached(self):
        for node, macro in [
            ({"raw_code": "{% if execute %}\nouter(){% endif %}"}, "inner"),
            ({"raw_code": "{{ adapter.dispatch('cents')() }}"}, "duckdb__cents"),
            ({"config": {"post-hook": [{"sql": "{{ inner() }}"}]}}, "inner"),
            ({"config": {"materialized": "lake"}}, "materialization_lake_default"),
            ({"config": {"strategy": "delete+insert"}}, "get_incremental_delete_insert_sql"),
        ]:
            with self.subTest(macro):
                before, after = (
                    load(manifest(GRAPH, {"outer": "{{ inner() }}", macro: sql}, b=node))
                    for sql in ("1", "2")
                )
                self.assertEqual(changed(before, after), "b t_b")

    def test_vars_and_the_target_reach_every_node(self):
        before = load(manifest(GRAPH))
        for after in [
            load(manifest(GRAPH), "build --vars {day:2}"),
            load(manifest(GRAPH), "build --target prod"),
            load(manifest(GRAPH), files={"dbt_project.yml": "vars: {day: 2}\n"}),
            load(manifest(GRAPH), files={"profiles.yml": "p: {target: prod}\n"}),
        ]:
            self.assertEqual(changed(before, after), ALL)

    def test_the_projects_model_configs_count_only_through_their_nodes(self):
        def project(tag, day):
            text = f"models:\n  p:\n\n    +tags: {tag}\nvars:\n  day: {day}\n"
            return load(manifest(GRAPH), files={"dbt_project.yml": text})

        self.assertEqual(changed(project("x", 1), project("y", 1)), "")
        self.assertEqual(changed(project("x", 1), project("x", 2)), ALL)

    def test_a_seed_too_large_for_dbt_to_hash_is_hashed(self):
        with tempfile.TemporaryDirectory() as root:

            def project(rows):
                Path(root, "file").write_text(rows)
                seed = {"checksum": {"name": "path"}, "root_path": root}
                return load(manifest("seed_s a:seed_s b", seed_s=seed))

            self.assertEqual(changed(project("1"), project("2")), "a seed_s")

    def test_an_unknown_dbt_gets_none(self):
        document = manifest(GRAPH)
        document["metadata"]["dbt_version"] = "2.0.0"
        with self.assertRaisesRegex(ValueError, "dbt 2.0.0 is not understood"):
            load(document)
