//! A pipeline from its file, and back.

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::step::Options;
use super::{
    Fields, ForEach, MAX_ITEMS, MAX_STEPS, Pipeline, RunIf, Step, TOO_MANY_ITEMS, TOO_MANY_STEPS,
    Task, When,
};
use crate::definition::duration::Span;
use crate::definition::items::keep_spelling;
use crate::definition::json::{self, Draft, Entries, Node, Object, Read, Reader, Shape, WriteKeys};
use crate::definition::priority::Priority;
use crate::definition::problem::{At, Problems};
use crate::definition::schedule::Timing;
use crate::definition::{AttemptLimits, DatasetKeys, Invalid, Manifest, ParseOptions, Parsed};

impl Pipeline {
    /// Reads the text of a `pipeline.json`. [`ParseOptions`] has other ways.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        ParseOptions::new().pipeline(json).map(Parsed::into_value)
    }

    /// The text of a `pipeline.json` that reads back as an equal pipeline.
    pub fn to_json(&self) -> String {
        json::to_text(self)
    }
}

impl Read for Fields {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        let steps = object.get_with("tasks", |node, at, reader| {
            reader.accept(
                at,
                node.has_at_most(MAX_STEPS)
                    .then_some(())
                    .ok_or(TOO_MANY_STEPS),
            )?;
            reader.list(node, at, || Step::new("", Manifest::placeholder()))
        });
        Some(Self {
            name: object.title(),
            labels: object.get_new("labels").unwrap_or_default(),
            defaults: object.get_new("defaults").unwrap_or_default(),
            original: object.get("original"),
            steps: steps.unwrap_or_default(),
            timeout: object.get("timeout").map(|Span(timeout)| timeout),
            max_parallel: object.get("max-parallel"),
            fail_fast: object.get("fail-fast").unwrap_or_default(),
            priority: object.get_new("priority").map(|Priority(number)| number),
            params: object.get("params").unwrap_or_default(),
            outputs: object
                .get_new("outputs")
                .map(|Texts(it)| it)
                .unwrap_or_default(),
            timing: Timing::read(&mut object),
            notes: object.finish(),
        })
    }
}

impl Draft for Fields {
    type Checked = Pipeline;

    fn into_checked(self, problems: &mut Problems) -> Option<Pipeline> {
        self.into_pipeline(problems)
    }
}

impl Read for Step {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        object.accept_plain_spelling("namespacetask");
        object.accept_plain_spelling("dependance");
        let name = object.get_with("name", |node, at, reader| reader.text(node, at));
        let step = Self::new(name.unwrap_or_default(), read_task(&mut object));
        let mut step = step.after(object.get::<Vec<String>>("dependance").unwrap_or_default());
        let options = Options {
            run_if: read_run_if(&mut object),
            allow_failure: object.get("allow-failure").unwrap_or_default(),
            rerun: object.get("rerun").unwrap_or_default(),
            when: object.get("when"),
            for_each: object.get("for-each"),
            max_parallel: object.get("max-parallel"),
            env: object.get("env").unwrap_or_default(),
            params: object.get("params").map(|Texts(it)| it).unwrap_or_default(),
            pool: object.get("pool"),
            poll: object.get_new("poll").map(Box::new),
            limits: AttemptLimits::read(&mut object),
            datasets: DatasetKeys::read(&mut object),
            notes: object.finish(),
            refused_task: None,
        };
        step.options = (options != *step.options()).then(|| Box::new(options));
        Some(step)
    }
}

fn read_task(object: &mut Object<'_, '_>) -> Task {
    let mut given = Vec::from_iter(
        ["namespacetask", "manifest"]
            .into_iter()
            .filter(|key| object.has(key)),
    );
    given.extend(
        ["pipeline", "wait", "approval"]
            .into_iter()
            .filter(|key| object.has_new(key)),
    );
    match given[..] {
        [] => object.refuse(
            "namespacetask",
            "the step has nothing to run; name a task here, or write a `manifest`",
        ),
        ["namespacetask", "manifest", ..] => object.refuse(
            "manifest",
            "a step names a task or has a `manifest`; keep one",
        ),
        [one, other, ..] => object.refuse(
            other,
            &format!("a step does one thing, and this has `{one}` too; make it two steps"),
        ),
        [_] => {}
    }
    let reference = object.get("namespacetask").map(Task::Reference);
    let inline = object.get_with("manifest", |node, at, reader| {
        let known_problems = reader.problems.list.len();
        let manifest = Manifest::read(node, at, reader)?;
        let mut broken_rules = Problems::default();
        manifest.check(at, &mut broken_rules);
        reader.problems.append_rules(known_problems, broken_rules);
        Some(Task::Inline(manifest))
    });
    let pipeline = object.get("pipeline").map(Task::Pipeline);
    let wait = object.get("wait").map(Task::Wait);
    let approval = object.get("approval").map(Task::Approval);
    reference
        .or(inline)
        .or(pipeline)
        .or(wait)
        .or(approval)
        .unwrap_or_else(|| Task::Inline(Manifest::placeholder()))
}

fn read_run_if(object: &mut Object<'_, '_>) -> RunIf {
    match (object.get("run-if-error"), object.get("run-if")) {
        (Some(true), Some(RunIf::Success | RunIf::Failure)) => {
            object.refuse(
                "run-if-error",
                "this means `\"run-if\": \"always\"`, but `run-if` says otherwise; keep one",
            );
            RunIf::Always
        }
        (Some(true), _) => RunIf::Always,
        (_, run_if) => run_if.unwrap_or_default(),
    }
}

/// An object whose values are text, in the order of the file.
struct Texts(Vec<(String, String)>);

impl Read for Texts {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let texts = reader.members(node, at)?.into_iter().filter_map(|member| {
            let value = String::read(member.value, &at.key(&member.key), reader)?;
            Some((member.key.into_owned(), value))
        });
        Some(Self(texts.collect()))
    }
}

impl Read for When {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        if object.has("in") == object.has("not-in") {
            object.refuse(
                "in",
                "`when` needs a list under either `in` or `not-in`; write exactly one",
            );
        }
        let input = object.get("input").unwrap_or_default();
        let (among, not_among) = (object.get("in"), object.get("not-in"));
        Some(Self {
            notes: object.finish(),
            input,
            negated: among.is_none(),
            values: among.or(not_among)?,
        })
    }
}

impl Read for ForEach {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        if node.shape() == Shape::Text {
            return String::read(node, at, reader).map(Self::Value);
        }
        reader.accept(
            at,
            node.has_at_most(MAX_ITEMS)
                .then_some(())
                .ok_or(TOO_MANY_ITEMS),
        )?;
        let mut items = Vec::new();
        reader.items(node, at, |item, at, reader| {
            let mut value = Value::read(item, at, reader).unwrap_or_default();
            keep_spelling(&mut value, item);
            items.push(value);
        })?;
        Some(Self::List(items))
    }
}

impl Serialize for Pipeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = &*self.fields;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &fields.name)?;
        fields.notes.write(&mut map)?;
        map.optional("original", self.original())?;
        fields.labels.write(&mut map)?;
        fields.timing.write(&mut map)?;
        fields.params.write(&mut map)?;
        map.optional("timeout", fields.timeout.map(Span))?;
        map.optional("max-parallel", fields.max_parallel)?;
        map.flag("fail-fast", fields.fail_fast)?;
        map.optional("priority", fields.priority)?;
        map.optional(
            "defaults",
            Some(&fields.defaults).filter(|defaults| !defaults.is_empty()),
        )?;
        map.serialize_entry("tasks", &fields.steps)?;
        map.optional(
            "outputs",
            (!fields.outputs.is_empty()).then_some(Entries(&fields.outputs)),
        )?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Pipeline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::deserialize(deserializer, Self::from_json)
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", self.name())?;
        match &self.task {
            Task::Reference(reference) => {
                map.serialize_entry("namespacetask", reference.as_str())?
            }
            Task::Inline(manifest) => map.serialize_entry("manifest", manifest)?,
            Task::Pipeline(reference) => map.serialize_entry("pipeline", reference.as_str())?,
            Task::Wait(wait) => map.serialize_entry("wait", wait)?,
            Task::Approval(approval) => map.serialize_entry("approval", approval)?,
        }
        map.optional(
            "dependance",
            self.dependencies().next().map(|_| Dependencies(self)),
        )?;
        if let Some(options) = &self.options {
            options.write(&mut map)?;
        }
        map.end()
    }
}

struct Dependencies<'a>(&'a Step);

impl Serialize for Dependencies<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.dependencies())
    }
}

impl Options {
    fn write<M: WriteKeys>(&self, map: &mut M) -> Result<(), M::Error> {
        self.notes.write(map)?;
        // The platform knows `always` only by this key.
        map.flag("run-if-error", self.run_if == RunIf::Always)?;
        map.optional(
            "run-if",
            Some(self.run_if).filter(|run_if| *run_if == RunIf::Failure),
        )?;
        map.flag("allow-failure", self.allow_failure)?;
        map.flag("rerun", self.rerun)?;
        map.optional("when", self.when.as_ref())?;
        match &self.for_each {
            Some(ForEach::List(items)) => map.serialize_entry("for-each", items)?,
            Some(ForEach::Value(expression)) => map.serialize_entry("for-each", expression)?,
            None => {}
        }
        map.optional("max-parallel", self.max_parallel)?;
        map.list("env", &self.env)?;
        map.optional(
            "params",
            (!self.params.is_empty()).then_some(Entries(&self.params)),
        )?;
        map.optional("pool", self.pool.as_ref())?;
        map.optional("poll", self.poll.as_ref())?;
        self.datasets.write(map)?;
        self.limits.write(map)
    }
}

impl Serialize for When {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("input", &self.input)?;
        map.serialize_entry(if self.negated { "not-in" } else { "in" }, &self.values)?;
        self.notes.write(&mut map)?;
        map.end()
    }
}
