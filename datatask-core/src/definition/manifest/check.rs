//! The rules of a manifest, whether it was read or built.

use std::fmt::Display;

use super::{Fields, Kind, Manifest};
use crate::definition::duration::check_delay;
use crate::definition::problem::{At, Problems, quoted};
use crate::definition::rules::{
    Templates, check_carriable, check_depth, check_printable, check_resource, check_template,
    check_title,
};
use crate::definition::template::{Variable, is_template};
use crate::definition::{env, names, priority, volume};

impl Manifest {
    /// Each text that holds `${{`, with its key path. Allocates nothing when there is none.
    pub(crate) fn templates(&self) -> Vec<(String, &str)> {
        let mut templates = self.0.templates_outside_params();
        for (name, default) in self.0.params.iter() {
            templates.add(&At::Root.key("params").key(name), default);
        }
        templates.0
    }

    /// For a manifest that was read inside a pipeline.
    pub(in crate::definition) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        self.0.check(at, problems);
    }
}

impl Fields {
    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        check_title(&self.name, &at.key("name"), problems);
        self.check_program(at, problems);
        self.check_container(at, problems);
        self.check_resources(at, problems);
        self.check_service(at, problems);
        self.labels.check(&at.key("labels"), problems);
        self.limits.check(at, problems);
        self.datasets.check(at, problems);
        self.timing.check(at, problems);
        priority::check(self.priority, &at.key("priority"), problems);
        self.notes.check(at, problems);
        check_delay(self.stop_grace, &at.key("stop-grace"), problems);
        for (key, name) in [("executor", &self.executor), ("pool", &self.pool)] {
            check_printable(name.as_deref().unwrap_or_default(), &at.key(key), problems);
        }
        let is_not_a_param = |variable: &Variable| !matches!(variable, Variable::Param(_));
        self.params.check(
            self.timing.starts_by_itself(),
            is_not_a_param,
            &at.key("params"),
            problems,
        );
        for (path, text) in self.templates_outside_params().0 {
            check_template(text, &self.params, &at.key(&path), problems);
        }
    }

    fn images(&self) -> [(&'static str, Option<&str>); 2] {
        [
            ("image-source", self.image_source.as_deref()),
            ("image-destination", self.image_destination.as_deref()),
        ]
    }

    fn words(&self) -> impl Iterator<Item = (&'static str, usize, &str)> {
        let lists = [("cmd", &self.cmd), ("args", &self.args)].into_iter();
        lists.flat_map(|(key, words)| {
            words
                .iter()
                .enumerate()
                .map(move |(index, word)| (key, index, word.as_str()))
        })
    }

    fn templates_outside_params(&self) -> Templates<'_> {
        let mut templates = Templates::default();
        for (key, image) in self.images() {
            templates.add(&At::Root.key(key), image);
        }
        for (key, index, word) in self.words() {
            templates.add(&At::Root.key(key).index(index), Some(word));
        }
        templates.add_env(&self.env);
        templates
    }

    fn check_program(&self, at: &At<'_>, problems: &mut Problems) {
        for (key, image) in self.images() {
            let image = image.unwrap_or_default();
            if image
                .contains(|c: char| c.is_control() || (c.is_whitespace() && !is_template(image)))
            {
                problems.add(
                    &at.key(key),
                    format_args!(
                        "{} is not an image's name; remove its spaces and line breaks",
                        quoted(image)
                    ),
                );
            }
        }
        if self.cmd.first().is_some_and(String::is_empty) {
            problems.add(
                &at.key("cmd").index(0),
                "the program's name is empty; write one, or leave `cmd` out",
            );
        }
        for (key, index, word) in self.words() {
            check_carriable(word, 0, &at.key(key).index(index), problems);
        }
        env::check(&self.env, &at.key("env"), problems);
    }

    fn check_container(&self, at: &At<'_>, problems: &mut Problems) {
        if let Some(path) = &self.working_dir {
            let at = at.key("working-dir");
            if is_template(path) {
                problems.add(&at, "`${{ }}` is not filled in here; write the path itself");
            } else if !path.starts_with('/') {
                problems.add(
                    &at,
                    format_args!(
                        "{} is not an absolute path; write one such as `/app`",
                        quoted(path)
                    ),
                );
            } else {
                check_printable(path, &at, problems);
            }
        }
        if self.shm_size.is_some_and(|size| size.bytes() == 0) {
            problems.add(
                &at.key("shm-size"),
                "nothing fits in a size of 0; for the backend's default, leave the key out",
            );
        }
    }

    fn check_resources(&self, at: &At<'_>, problems: &mut Problems) {
        check_request(
            self.cpu_request,
            self.cpu_limit,
            &at.key("cpu-request"),
            problems,
        );
        check_request(
            self.memory_request,
            self.memory_limit,
            &at.key("memory-request"),
            problems,
        );
        let zeros = [
            (
                "cpu-limit",
                self.cpu_limit.is_some_and(|cpu| cpu.millis() == 0),
            ),
            (
                "memory-limit",
                self.memory_limit.is_some_and(|memory| memory.bytes() == 0),
            ),
        ];
        for (key, _) in zeros.into_iter().filter(|(_, is_zero)| *is_zero) {
            problems.add(
                &at.key(key),
                "nothing can run in a limit of 0; for no limit, leave the key out",
            );
        }
        if let Some(name) = &self.svc_account_secret {
            names::check(name, &at.key("svc-account-secret"), problems);
        }
        if let Some(name) = &self.service_account {
            check_resource(name, &at.key("service-account"), problems);
        }
        for (index, name) in self.image_pull_secrets.iter().enumerate() {
            names::check(name, &at.key("image-pull-secrets").index(index), problems);
        }
        volume::check(&self.volumes, &at.key("volumes"), problems);
        match &self.kubernetes {
            Some(patch) if patch.is_object() => check_depth(patch, &at.key("kubernetes"), problems),
            Some(_) => problems.add(
                &at.key("kubernetes"),
                "write an object, with keys of a pod's spec",
            ),
            None => {}
        }
    }

    fn check_service(&self, at: &At<'_>, problems: &mut Problems) {
        let kind = self.kind.unwrap_or_default();
        if kind != Kind::Job && self.timing.schedule().is_some() {
            problems.add(
                &at.key("schedule"),
                format_args!(
                    "a {kind} keeps running, so it has no schedule; remove it, or make `type` job"
                ),
            );
        }
        if kind != Kind::Job && !self.timing.triggers.is_empty() {
            problems.add(
                &at.key("triggers"),
                format_args!(
                    "a {kind} keeps running, so nothing starts it; remove them, or make `type` job"
                ),
            );
        }
        if self.container_port == Some(0) {
            problems.add(&at.key("container-port"), "write a port from 1 to 65535");
        }
        if let Some(published) = &self.published {
            published.check(&at.key("published"), problems);
        }
    }
}

fn check_request<T: Ord + Display>(
    request: Option<T>,
    limit: Option<T>,
    at: &At<'_>,
    problems: &mut Problems,
) {
    if let Some((request, limit)) = request
        .zip(limit)
        .filter(|(request, limit)| request > limit)
    {
        problems.add(at, format_args!("the request of {request} is above the limit of {limit}; lower it, or raise the limit"));
    }
}
