//! An object whose keys are asked for one by one, so that those left over are the unknown ones.

use super::leniency::IgnoredKeys;
use super::node::{Member, Node};
use super::{Read, Reader};
use crate::definition::notes::Notes;
use crate::definition::problem::{At, fold, quoted};

/// Keys with two spellings: the first, which is written back and which checks name, and a plain one.
pub(super) const SPELLINGS: [(&str, &str); 3] = [
    ("namespacetask", "task"),
    ("dependance", "after"),
    ("image-source", "image"),
];

/// What other tools call our keys, folded. Each is offered only where its key is known.
const SYNONYMS: [(&str, &[&str]); 15] = [
    (
        "dependance",
        &[
            "dependson",
            "depends",
            "dependencies",
            "dependency",
            "deps",
            "needs",
            "requires",
            "upstream",
        ],
    ),
    ("namespacetask", &["uses", "ref", "reference"]),
    ("tasks", &["steps", "jobs"]),
    ("cmd", &["command", "entrypoint"]),
    ("args", &["arguments"]),
    ("env", &["environment"]),
    ("params", &["parameters", "inputs"]),
    ("schedule", &["cron", "crontab"]),
    ("timezone", &["tz"]),
    ("type", &["kind"]),
    ("retries", &["retry", "maxretries", "backofflimit"]),
    ("cpu-limit", &["cpu", "cpus"]),
    ("memory-limit", &["memory"]),
    ("container-port", &["port"]),
    ("path", &["mountpath"]),
];

/// Keys that belong elsewhere, a key that tells the object in which they stray, and the fix.
const MISPLACED: [(&[&str], &str, &str); 4] = [
    (
        &["script", "cmd", "args", "image", "image-source"],
        "manifest",
        "it is a task's, so put it under `manifest`",
    ),
    (&["env"], "defaults", "put it under `defaults`"),
    (
        &["priority"],
        "pool",
        "put it in the task's manifest, or at the top of the pipeline",
    ),
    (
        &["vars"],
        "params",
        "vars are set in the host's configuration; here, declare `params`",
    ),
];

pub(in crate::definition) struct Object<'a, 'r> {
    members: Vec<Member<'a>>,
    known: Vec<&'static str>,
    at: &'r At<'r>,
    reader: &'r mut Reader,
}

impl<'a, 'r> Object<'a, 'r> {
    pub fn open(node: Node<'a>, at: &'r At<'r>, reader: &'r mut Reader) -> Option<Self> {
        let members = reader.members(node, at)?;
        Some(Self {
            members,
            known: Vec::with_capacity(24),
            at,
            reader,
        })
    }

    /// The value of `key`. `null` and `""` mean that it is absent.
    pub fn get<T: Read>(&mut self, key: &'static str) -> Option<T> {
        self.get_with(key, T::read)
    }

    pub fn get_with<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(Node<'a>, &At<'_>, &mut Reader) -> Option<T>,
    ) -> Option<T> {
        self.known.push(key);
        let index = self.members.iter().position(|member| member.key == key)?;
        let node = Some(self.members.swap_remove(index).value).filter(|node| !node.is_blank())?;
        read(node, &self.at.key(key), self.reader)
    }

    /// As [`get`](Self::get), for a key that release 0.1.0 did not know.
    pub fn get_new<T: Read>(&mut self, key: &'static str) -> Option<T> {
        self.drop_if_ignored(key);
        self.get(key)
    }

    /// As [`has`](Self::has), for a key that release 0.1.0 did not know.
    pub fn has_new(&mut self, key: &str) -> bool {
        self.drop_if_ignored(key);
        self.has(key)
    }

    /// Lets `key` be asked for by that name, whichever of its two spellings the file uses.
    pub fn accept_plain_spelling(&mut self, key: &'static str) {
        let Some((_, plain)) = SPELLINGS.into_iter().find(|(first, _)| *first == key) else {
            return;
        };
        self.known.push(plain);
        let is_given = self.has_new(plain);
        let Some(index) = self.members.iter().position(|member| member.key == plain) else {
            return;
        };
        let mut member = self.members.swap_remove(index);
        if is_given && self.has(key) {
            self.refuse(
                plain,
                &format!("this is another spelling of `{key}`; keep one"),
            );
        } else if is_given {
            self.members.retain(|blank| blank.key != key);
            member.key = key.into();
            self.members.push(member);
            self.drop_if_ignored(key);
        }
    }

    /// `name`, or for a whole file that gives none, the file's.
    pub fn title(&mut self) -> String {
        let is_file = matches!(self.at, At::Root);
        let default = self.reader.default_name.take_if(|_| is_file);
        self.get("name").or(default).unwrap_or_default()
    }

    fn drop_if_ignored(&mut self, key: &str) {
        let at = self.at.key(key);
        let is_ignored = match &self.reader.ignored_keys {
            IgnoredKeys::None => false,
            IgnoredKeys::At(paths) => self.has(key) && paths.contains(&at.to_string()),
            IgnoredKeys::All => self.has(key),
        };
        if is_ignored {
            self.members.retain(|member| member.key != key);
            self.reader.ignored.add(
                &at,
                "this key is ignored until the file's other warnings are mended",
            );
        }
    }

    /// Whether `key` has a value that has not been asked for yet.
    pub fn has(&self, key: &str) -> bool {
        self.members
            .iter()
            .any(|member| member.key == key && !member.value.is_blank())
    }

    pub fn refuse(&mut self, key: &str, message: &str) {
        self.reader.problems.add(&self.at.key(key), message);
    }

    /// Takes the keys that any object may have, and reports the rest.
    pub fn finish(mut self) -> Notes {
        let mut notes = Notes::default();
        if self.members.is_empty() {
            return notes;
        }
        notes.set_schema(self.get("$schema").unwrap_or_default());
        notes.describe(self.get("description").unwrap_or_default());
        for Member { key, value, .. } in std::mem::take(&mut self.members) {
            if !key.starts_with("x-") {
                self.report_unknown(&key);
            } else if let Some(value) = Read::read(value, &self.at.key(&key), self.reader) {
                notes.extend(key.into_owned(), value);
            }
        }
        notes
    }

    fn report_unknown(&mut self, key: &str) {
        let Reader {
            problems,
            warnings,
            allow_unknown_keys,
            ..
        } = &mut *self.reader;
        let problems = if *allow_unknown_keys {
            warnings
        } else {
            problems
        };
        if problems.is_full() {
            problems.left_out += 1;
            return;
        }
        let folded = fold(key);
        let is_meant = |(ours, theirs): &(&str, &[&str])| {
            self.known.contains(ours) && theirs.contains(&&*folded)
        };
        let is_misplaced = |(keys, beside, _): &(&[&str], &str, &str)| {
            keys.contains(&key) && self.known.contains(beside)
        };
        let synonym = SYNONYMS.into_iter().find(is_meant);
        let fix = match (synonym, MISPLACED.into_iter().find(is_misplaced)) {
            (Some((ours, _)), _) => format!("did you mean {}?", quoted(ours)),
            (None, Some((_, _, fix))) => fix.to_owned(),
            (None, None) => {
                let otherwise = format!(
                    "start it with `x-` if it is your own, or write one of {}",
                    self.known.join(", ")
                );
                problems.suggest(key, self.known.iter().copied(), &otherwise)
            }
        };
        problems.add(&self.at.key(key), format_args!("unknown key; {fix}"));
    }
}
