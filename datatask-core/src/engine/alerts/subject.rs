//! What is remembered of the thing that alerts are about, and which of them it holds back. It does
//! no IO, and is told the time.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::AlertKind;
use super::log::Entry;
use crate::run::Time;

/// How long repeats are held back at first. It doubles twice while they go on.
pub(super) const FIRST_WINDOW: Duration = Duration::from_mins(15);
const FIRST_WINDOW_OF_BACKFILL: Duration = Duration::from_hours(1);
const MAX_DOUBLINGS: u32 = 2;

/// A folded alert lists all its runs, so it is raised early once it has this many.
const MAX_FOLDED: usize = 1000;

/// A target that has not run for this long is forgotten, and its next success is no recovery.
const FAILURE_KEPT_FOR: Duration = Duration::from_hours(400 * 24);

/// A target, one tenant's share of it, or a dataset. A stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    #[serde(rename = "failure")]
    failure: Option<Failure>,
    /// The lasting conditions that have been told of, each with the time at which it began.
    #[serde(rename = "told")]
    pub told: BTreeMap<String, Time>,
    #[serde(rename = "folds")]
    folds: Vec<Fold>,
    /// To be stored together with the rest, oldest first.
    #[serde(skip)]
    pub raised: Vec<Entry>,
}

/// The newest failure that no success has made up for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Failure {
    #[serde(rename = "scheduled")]
    scheduled: Time,
    #[serde(rename = "at")]
    at: Time,
}

/// Whose alerts they are. A backfill's are folded apart, so that they hide none of the present.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Origin {
    #[serde(rename = "present")]
    Present,
    #[serde(rename = "backfill")]
    Backfill,
}

/// A stretch of time in which like alerts are held back, to be raised as one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Fold {
    #[serde(rename = "type")]
    kind: AlertKind,
    #[serde(rename = "origin")]
    origin: Origin,
    #[serde(rename = "to")]
    to: Vec<String>,
    #[serde(rename = "until")]
    until: Time,
    #[serde(rename = "doublings")]
    doublings: u32,
    /// The latest, which has absorbed the others, and the time of the first.
    #[serde(rename = "held")]
    held: Option<(Entry, Time)>,
}

impl Subject {
    pub fn note_failure(&mut self, scheduled: Time, now: Time) {
        let scheduled = self
            .failure
            .map_or(scheduled, |it| it.scheduled.max(scheduled));
        self.failure = Some(Failure { scheduled, at: now });
    }

    /// Says whether it is a recovery.
    pub fn note_success(&mut self, scheduled: Time) -> bool {
        self.failure
            .take_if(|it| it.scheduled <= scheduled)
            .is_some()
    }

    /// Raises an alert now, or holds it back if one like it was raised a short while ago.
    pub fn offer(&mut self, entry: Entry, origin: Origin, now: Time) {
        self.advance(now);
        let kind = entry.alert.kind();
        let is_like =
            |fold: &&mut Fold| (fold.kind, fold.origin, &fold.to) == (kind, origin, &entry.to);
        if let Some(fold) = self.folds.iter_mut().find(is_like) {
            if fold.hold(entry) >= MAX_FOLDED {
                self.release();
            }
            return;
        }
        self.release();
        self.note_last_word(kind, origin);
        self.folds.push(Fold {
            kind,
            origin,
            to: entry.to.clone(),
            until: now.after(origin.first_window()),
            doublings: 0,
            held: None,
        });
        self.raised.push(entry);
    }

    /// Raises what has been held back for long enough, and forgets what is past.
    pub fn advance(&mut self, now: Time) {
        let mut is_due = false;
        for fold in &mut self.folds {
            if fold.until <= now && fold.held.is_some() {
                fold.doublings = MAX_DOUBLINGS.min(fold.doublings + 1);
                fold.until = now.after(fold.origin.first_window() * (1 << fold.doublings));
                is_due = true;
            }
        }
        if is_due {
            self.release();
        }
        self.folds.retain(|fold| fold.until > now);
        self.failure
            .take_if(|it| now.since(it.at) > FAILURE_KEPT_FOR);
    }

    /// When [`advance`](Self::advance) may next raise something.
    pub fn next_due(&self) -> Option<Time> {
        self.folds.iter().map(|fold| fold.until).min()
    }

    pub fn is_empty(&self) -> bool {
        self.failure.is_none() && self.told.is_empty() && self.folds.is_empty()
    }

    /// Raises all that is held, in order, so that the last word on the subject is the newest.
    fn release(&mut self) {
        let take = |fold: &mut Fold| Some((fold.held.take()?, fold.origin));
        let mut held = Vec::from_iter(self.folds.iter_mut().filter_map(take));
        held.sort_by_key(|((entry, _), _)| entry.alert.time());
        let mut last_result = None;
        for ((mut entry, since), origin) in held {
            let kind = entry.alert.kind();
            if origin == Origin::Present && matches!(kind, AlertKind::Failed | AlertKind::Recovered)
            {
                last_result = Some(kind);
            }
            entry.alert.mention_repeats(since.to_utc());
            self.raised.push(entry);
        }
        if let Some(kind) = last_result {
            self.note_last_word(kind, Origin::Present);
        }
    }

    /// Whoever was told that all is well must hear of the next failure at once.
    fn note_last_word(&mut self, kind: AlertKind, origin: Origin) {
        if (kind, origin) == (AlertKind::Recovered, Origin::Present) {
            let is_of_failures = |it: &Fold| (it.kind, it.origin) == (AlertKind::Failed, origin);
            self.folds.retain(|fold| !is_of_failures(fold));
        }
    }
}

impl Origin {
    fn first_window(self) -> Duration {
        match self {
            Self::Present => FIRST_WINDOW,
            Self::Backfill => FIRST_WINDOW_OF_BACKFILL,
        }
    }
}

impl Fold {
    /// Returns how many it holds then.
    fn hold(&mut self, mut entry: Entry) -> usize {
        let mut since = entry.alert.time().into();
        if let Some((earlier, first)) = self.held.take() {
            entry.alert.absorb(earlier.alert);
            since = first;
        }
        self.held.insert((entry, since)).0.alert.count()
    }
}

#[cfg(test)]
crate::golden::pin!("alert-subject": Subject);
