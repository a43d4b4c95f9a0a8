//! The rules of a pipeline, whether it was read or built.

use std::sync::Arc;

use serde_json::Value;

use super::step::Options;
use super::{Fields, ForEach, MAX_ITEMS, Pipeline, RunIf, Step, TOO_MANY_ITEMS, Task, WaitFor};
use crate::definition::duration::check_timeout;
use crate::definition::problem::{At, Problems, quoted};
use crate::definition::rules::{
    Templates, check_carriable, check_depth, check_printable, check_template, check_title,
};
use crate::definition::template::{self, Variable};
use crate::definition::{AttemptLimits, Graph, Params, Produces, env, params, priority};

const TASKS: At<'static> = At::Key(&At::Root, "tasks");
const MAX_NAME_BYTES: usize = 1024;

impl Fields {
    /// `None` comes with a problem, but a problem may come with `Some`.
    pub(super) fn into_pipeline(mut self, problems: &mut Problems) -> Option<Pipeline> {
        let at = At::Root;
        check_title(&self.name, &at.key("name"), problems);
        check_timeout(self.timeout, &at.key("timeout"), problems);
        check_parallel(self.max_parallel, &at, problems);
        self.timing.check(&at, problems);
        self.params.check(
            self.timing.starts_by_itself(),
            Variable::is_known_at_the_start,
            &at.key("params"),
            problems,
        );
        self.notes.check(&at, problems);
        self.labels.check(&at.key("labels"), problems);
        priority::check(self.priority, &at.key("priority"), problems);
        self.defaults
            .check(&self.params, &at.key("defaults"), problems);
        if self.steps.is_empty() {
            problems.add(
                &TASKS,
                "a pipeline needs at least one step; list its steps here",
            );
        }
        for (index, step) in self.steps.iter().enumerate() {
            step.check(&self.params, &TASKS.index(index), problems);
        }
        let names = self
            .steps
            .iter()
            .map(|step| Arc::clone(&step.name))
            .collect();
        let graph = Graph::build(names, self.steps.iter().map(Step::dependencies), problems)?;
        self.check_outputs(&graph, problems);
        if self.steps.iter().any(|step| step.options.is_some()) {
            self.check_instance_names(&graph, problems);
            self.check_each_can_run(&graph, problems);
        }
        self.steps.shrink_to_fit();
        Some(Pipeline {
            fields: Arc::new(self),
            graph: Arc::new(graph),
        })
    }

    fn check_outputs(&self, graph: &Graph, problems: &mut Problems) {
        let at = At::Root.key("outputs");
        for (key, text) in &self.outputs {
            let at = at.key(key);
            params::check_name(key, &at, problems);
            check_template(text, &self.params, &at, problems);
            for used in template::expressions(text).flatten() {
                match &used.variable {
                    Variable::Output { step, .. } | Variable::State { step }
                        if graph.index_of(step).is_none() =>
                    {
                        let names = self.steps.iter().map(Step::name);
                        let fix = problems.suggest(step, names, "name one of this pipeline's");
                        problems.add(
                            &at,
                            format_args!("there is no step named {}; {fix}", quoted(step)),
                        );
                    }
                    Variable::Item | Variable::ItemKey(_) => {
                        problems.add(&at, "only a `for-each` step has an `item`; remove it");
                    }
                    _ => {}
                }
            }
        }
    }

    /// The instances of a `for-each` are named `step[0]`, so no other step may be.
    fn check_instance_names(&self, graph: &Graph, problems: &mut Problems) {
        for (index, step) in self.steps.iter().enumerate() {
            if let Some((base, number)) = step
                .name
                .strip_suffix(']')
                .and_then(|name| name.rsplit_once('['))
                && number.parse::<usize>().is_ok()
                && graph
                    .index_of(base)
                    .is_some_and(|base| self.steps[base as usize].get_for_each().is_some())
            {
                problems.add(
                    &TASKS.index(index).key("name"),
                    format_args!(
                        "an instance of {} has this name; choose another",
                        quoted(base)
                    ),
                );
            }
        }
    }

    fn check_each_can_run(&self, graph: &Graph, problems: &mut Problems) {
        let can_be_cut_short = self.timeout.is_some() || self.fail_fast;
        let mut runs_when_all_is_well = vec![true; graph.len()];
        let mut passes_on_failure = vec![false; graph.len()];
        for &index in graph.order() {
            let (step, parents) = (&self.steps[index as usize], graph.parents(index));
            let any_parent = |flags: &[bool]| parents.iter().any(|&parent| flags[parent as usize]);
            let can_follow_failure = any_parent(&passes_on_failure);
            let at = TASKS.index(index as usize);
            let mut never = |key, why| {
                problems.add(
                    &at.key(key),
                    format_args!("this step could never run: {why}"),
                )
            };
            match step.get_run_if() {
                RunIf::Failure if parents.is_empty() => {
                    never(
                        "run-if",
                        "it waits for a failure, but has nothing upstream; list the steps to watch in `dependance`",
                    );
                }
                RunIf::Failure if !can_follow_failure && !can_be_cut_short => {
                    never(
                        "run-if",
                        "it waits for a failure, but every step upstream has `allow-failure`; use `when` with their `state`",
                    );
                }
                RunIf::Success if !parents.is_empty() && !any_parent(&runs_when_all_is_well) => {
                    never(
                        "dependance",
                        "it runs if nothing failed, but waits only for steps that run if something did; set its `run-if`",
                    );
                }
                _ => {}
            }
            runs_when_all_is_well[index as usize] = step.get_run_if() != RunIf::Failure;
            passes_on_failure[index as usize] = can_follow_failure || !step.allows_failure();
        }
    }
}

fn check_parallel(limit: Option<u32>, at: &At<'_>, problems: &mut Problems) {
    if limit == Some(0) {
        problems.add(
            &at.key("max-parallel"),
            "nothing would ever start; write 1 or more, or leave the key out",
        );
    }
}

impl Step {
    /// Each of its texts that holds `${{`, other than names, with its key path.
    /// Allocates nothing when there is none.
    pub(crate) fn templates(&self) -> Vec<(String, &str)> {
        let (mut templates, at) = (Templates::default(), At::Root);
        match &self.task {
            Task::Approval(approval) => {
                templates.add(&at.key("approval").key("message"), approval.message())
            }
            Task::Wait(wait) => {
                if let WaitFor::Time(text) = wait.what() {
                    templates.add(&at.key("wait").key("until"), Some(text));
                }
            }
            _ => {}
        }
        let Some(options) = &self.options else {
            return templates.0;
        };
        templates.add_env(&options.env);
        for (name, value) in &options.params {
            templates.add(&at.key("params").key(name), Some(value));
        }
        if let Some(when) = &options.when {
            let at = at.key("when");
            templates.add(&at.key("input"), Some(&when.input));
            for (index, value) in when.values.iter().enumerate() {
                templates.add(
                    &at.key(if when.negated { "not-in" } else { "in" })
                        .index(index),
                    Some(value),
                );
            }
        }
        match &options.for_each {
            Some(ForEach::Value(expression)) => {
                templates.add(&at.key("for-each"), Some(expression))
            }
            Some(ForEach::List(items)) => {
                for (index, item) in items.iter().enumerate() {
                    add_texts_of(item, &at.key("for-each").index(index), &mut templates);
                }
            }
            None => {}
        }
        templates.0
    }

    /// Each name of a secret in its `env` that holds `${{`, with its key path.
    pub(crate) fn name_templates(&self) -> Vec<(String, &str)> {
        let mut templates = Templates::default();
        templates.add_secret_names(&At::Root, self.get_env());
        templates.0
    }

    fn check(&self, declared: &Params, at: &At<'_>, problems: &mut Problems) {
        if self.name.trim().is_empty() {
            problems.add(
                &at.key("name"),
                "a step needs a name; add one, such as `\"name\": \"load\"`",
            );
        } else if self.name.len() > MAX_NAME_BYTES {
            problems.add(
                &at.key("name"),
                "over the limit of 1,024 bytes; write a shorter name",
            );
        } else {
            check_printable(&self.name, &at.key("name"), problems);
        }
        if self.is_plain() {
            return;
        }
        self.options().check(at, problems);
        if !self.task.is_job() {
            self.check_jobless(at, problems);
        }
        for (path, text) in self.templates() {
            check_template(text, declared, &at.key(&path), problems);
        }
    }

    fn check_jobless(&self, at: &At<'_>, problems: &mut Problems) {
        match &self.task {
            Task::Wait(wait) => wait.check(&at.key("wait"), problems),
            Task::Approval(approval) => approval.check(&at.key("approval"), problems),
            _ => {}
        }
        let options = self.options();
        if options.datasets.produces.iter().any(Produces::is_pattern) {
            let message =
                "a `*` admits what a job reports, and this step runs none; write whole names";
            problems.add(&at.key("produces"), message);
        }
        let AttemptLimits {
            timeout: _,
            start_timeout,
            retry_delay,
            retry_max_delay,
            retries,
            interruption_retries,
            no_retry_exit_codes,
        } = options.limits;
        let takes_params = matches!(self.task, Task::Pipeline(_));
        let keys = [
            ("env", !options.env.is_empty()),
            ("params", !options.params.is_empty() && !takes_params),
            ("pool", options.pool.is_some()),
            ("poll", options.poll.is_some()),
            ("start-timeout", start_timeout.is_some()),
            ("retries", retries.is_some()),
            ("retry-delay", retry_delay.is_some()),
            ("retry-max-delay", retry_max_delay.is_some()),
            ("interruption-retries", interruption_retries.is_some()),
            ("no-retry-exit-codes", no_retry_exit_codes.is_some()),
        ];
        for (key, _) in keys.into_iter().filter(|(_, is_given)| *is_given) {
            problems.add(&at.key(key), "only a step that runs a task takes this key; remove it, or move it to one that does");
        }
    }
}

fn add_texts_of<'a>(value: &'a Value, at: &At<'_>, templates: &mut Templates<'a>) {
    match value {
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| add_texts_of(item, &at.index(index), templates));
        }
        Value::Object(entries) => entries
            .iter()
            .for_each(|(key, item)| add_texts_of(item, &at.key(key), templates)),
        other => templates.add(at, other.as_str()),
    }
}

impl Options {
    fn check(&self, at: &At<'_>, problems: &mut Problems) {
        if let Some(refusal) = &self.refused_task {
            problems.add(&at.key("namespacetask"), refusal);
        }
        env::check(&self.env, &at.key("env"), problems);
        for (name, value) in &self.params {
            params::check_name(name, &at.key("params").key(name), problems);
            check_carriable(value, 0, &at.key("params").key(name), problems);
        }
        check_printable(
            self.pool.as_deref().unwrap_or_default(),
            &at.key("pool"),
            problems,
        );
        if let Some(poll) = &self.poll {
            poll.check(&at.key("poll"), problems);
        }
        self.limits.check(at, problems);
        self.datasets.check(at, problems);
        self.notes.check(at, problems);
        self.check_for_each(at, problems);
        if let Some(when) = &self.when {
            if when.input.is_empty() {
                problems.add(
                    &at.key("when").key("input"),
                    "this is required; write the value to test, such as `${{ params.mode }}`",
                );
            }
            if when.values.is_empty() && !when.negated {
                problems.add(
                    &at.key("when").key("in"),
                    "this step could never run: nothing is in an empty list; add a value",
                );
            }
        }
    }

    fn check_for_each(&self, at: &At<'_>, problems: &mut Problems) {
        check_parallel(self.max_parallel, at, problems);
        let at = at.key("for-each");
        match &self.for_each {
            Some(ForEach::List(items)) if items.len() > MAX_ITEMS => {
                problems.add(&at, TOO_MANY_ITEMS)
            }
            Some(ForEach::List(items)) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| check_depth(item, &at.index(index), problems));
            }
            Some(ForEach::Value(text)) if !template::is_one_expression(text) => {
                problems.add(
                    &at,
                    "write a list, or one `${{ … }}` that yields a JSON list",
                );
            }
            None if self.max_parallel.is_some() => {
                problems.add(&at, "a step's `max-parallel` bounds its `for-each`; add one, or move `max-parallel` to the pipeline");
            }
            _ => {}
        }
    }
}
