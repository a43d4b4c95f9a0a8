//! An alert, as subscribers and the store have it.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::links;
use super::text::{Text, minute};
use crate::RunId;
use crate::id::hex;
use crate::state::worded_enum;

worded_enum! {
    /// What an [`Alert`] tells of.
    AlertKind, "a kind of alert" {
        /// A run that is no child has failed.
        Failed = "failed",
        /// A schedule's `deadline` has passed with no success for the tick, or for a later one.
        Late = "late",
        /// A dataset is past its `max-age`.
        Stale = "stale",
        /// A schedule or a trigger cannot start its runs.
        Broken = "broken",
        /// No engine takes a run.
        Stranded = "stranded",
        /// A step asks for an approval.
        Approval = "approval",
        /// A target has succeeded for the scheduled time of its newest failure, or for a later one.
        Recovered = "recovered",
        /// A run that is no child has succeeded.
        Succeeded = "succeeded",
        /// Someone tries the way to the subscribers. It passes every filter.
        Test = "test",
        /// Several alerts, which came too fast for a subscriber to be given each by itself.
        Folded = "folded",
    }
}

/// Something that a person should be told. It serialises with a kebab-case key for each method, but
/// `type` for [`kind`](Self::kind) and `alerts` for [`folded`](Self::folded).
///
/// Its words hold names and log lines as jobs wrote them, so escape them for wherever they go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    #[serde(rename = "id")]
    id: String,
    #[serde(rename = "type")]
    kind: AlertKind,
    #[serde(rename = "time")]
    time: DateTime<Utc>,
    #[serde(rename = "target")]
    pub(super) target: Option<String>,
    #[serde(rename = "environment")]
    pub(super) environment: Option<String>,
    #[serde(rename = "run")]
    run: Option<RunId>,
    #[serde(rename = "scheduled-time")]
    pub(super) scheduled_time: Option<DateTime<FixedOffset>>,
    #[serde(rename = "dataset")]
    pub(super) dataset: Option<String>,
    #[serde(rename = "labels")]
    pub(super) labels: BTreeMap<String, String>,
    /// Only a path, until it leaves the store.
    #[serde(rename = "url")]
    pub(super) url: Option<String>,
    #[serde(flatten)]
    pub(super) text: Text,
    #[serde(rename = "count")]
    count: usize,
    #[serde(rename = "runs")]
    runs: Vec<RunId>,
    #[serde(rename = "alerts")]
    folded: Vec<Alert>,
}

impl Alert {
    pub(super) fn new(kind: AlertKind, time: DateTime<Utc>, title: &str) -> Self {
        Self {
            id: RunId::random().to_string(),
            kind,
            time,
            target: None,
            environment: None,
            run: None,
            scheduled_time: None,
            dataset: None,
            labels: BTreeMap::new(),
            url: None,
            text: Text::new(title),
            count: 1,
            runs: Vec::new(),
            folded: Vec::new(),
        }
    }

    /// A new [test](AlertKind::Test) alert, to try a handler with. It is not stored.
    pub fn test(time: DateTime<Utc>) -> Self {
        let mut alert = Self::new(AlertKind::Test, time, "This is a test of DataTask's alerts");
        alert.text.add_detail("Nothing is wrong.");
        alert
    }

    /// One that stands for `alerts`, which are not empty. The same ones always give the same id.
    pub(super) fn digest(mut alerts: Vec<Self>) -> Self {
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        let mut ids = Sha256::new();
        for alert in &mut alerts {
            *counts.entry(alert.kind).or_default() += alert.count;
            ids.update(&alert.id);
            // The first detail of one with repeats only says so.
            alert.text.shorten(if alert.count > 1 { 2 } else { 1 });
        }
        let count = counts.values().sum();
        let kinds = Vec::from_iter(counts.iter().map(|(kind, n)| format!("{n} {kind}")));
        let time = alerts.iter().map(Self::time).max().unwrap_or_default();
        let title = format!("{count} alerts: {}", kinds.join(", "));
        let mut digest = Self::new(AlertKind::Folded, time, &title);
        let lines = Self::most_urgent(&alerts).map(|alert| alert.text.one_line());
        digest.text.add_list(lines, 10);
        Self {
            id: hex(&ids.finalize()[..10]),
            url: Some(links::ALERTS.to_owned()),
            count,
            folded: alerts,
            ..digest
        }
    }

    /// Approvals, and then the gravest. A recovery that a later failure undid is left out.
    fn most_urgent(alerts: &[Self]) -> impl ExactSizeIterator<Item = &Self> {
        let (mut fail_later, mut shown) = (HashSet::new(), Vec::new());
        for alert in alerts.iter().rev() {
            let subject = (&alert.target, &alert.environment);
            match alert.kind {
                AlertKind::Recovered if fail_later.contains(&subject) => continue,
                AlertKind::Failed => _ = fail_later.insert(subject),
                _ => {}
            }
            shown.push(alert);
        }
        shown.reverse();
        shown.sort_by_key(|alert| (alert.kind != AlertKind::Approval, alert.kind));
        shown.into_iter()
    }

    /// Makes it about that run, and links to it.
    pub(super) fn set_run(&mut self, run: &RunId) {
        self.run = Some(run.clone());
        self.runs = vec![run.clone()];
        self.url = Some(links::run(run));
    }

    /// Puts the dashboard's address before its paths. Without one it has no links.
    pub(super) fn linked_to(mut self, dashboard: Option<&str>) -> Self {
        self.url = dashboard
            .zip(self.url)
            .map(|(base, path)| format!("{base}{path}"));
        let members = self.folded.into_iter();
        self.folded = members.map(|it| it.linked_to(dashboard)).collect();
        self
    }

    /// Makes it stand for an `earlier` one of its kind too.
    pub(super) fn absorb(&mut self, mut earlier: Self) {
        self.count += earlier.count;
        earlier.runs.append(&mut self.runs);
        self.runs = earlier.runs;
    }

    /// Says in its words that it stands for others, if it does.
    pub(super) fn mention_repeats(&mut self, since: DateTime<Utc>) {
        if self.count > 1 {
            let (count, since) = (self.count, minute(since.fixed_offset()));
            let line = format!("This is the latest of {count} like it since {since}.");
            self.text.add_first_detail(&line);
        }
    }

    /// Its id, which is the same however often it is delivered.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What it tells of.
    pub fn kind(&self) -> AlertKind {
        self.kind
    }

    /// When that happened, or was found.
    pub fn time(&self) -> DateTime<Utc> {
        self.time
    }

    /// The pipeline or task that it is about. For a child run, that of its topmost parent.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    /// The environment of its run, dataset or schedule.
    pub fn environment(&self) -> Option<&str> {
        self.environment.as_deref()
    }

    /// The run that it is about. For a dataset, the one that last updated it.
    pub fn run(&self) -> Option<&RunId> {
        self.run.as_ref()
    }

    /// The scheduled time of that run, of the tick that is late, or of the dataset's newest data.
    pub fn scheduled_time(&self) -> Option<DateTime<FixedOffset>> {
        self.scheduled_time
    }

    /// The dataset that is stale.
    pub fn dataset(&self) -> Option<&str> {
        self.dataset.as_deref()
    }

    /// The labels of its run, or those that a run of its target would have.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// Its page in the dashboard, if the engine has a [`url`](crate::EngineBuilder::url).
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// One line that says what happened, and for which time.
    pub fn title(&self) -> &str {
        &self.text.title
    }

    /// Lines that say where and why: the steps and parts that failed, for instance.
    pub fn details(&self) -> &[String] {
        &self.text.details
    }

    /// The last lines that the first failed step wrote.
    pub fn log(&self) -> &[String] {
        &self.text.log
    }

    /// The title, the details and the log as one plain text, of under 2,000 characters.
    pub fn message(&self) -> String {
        self.text.message()
    }

    /// How many happenings it stands for: more than one if repeats were folded into it.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The runs that it stands for, oldest first. Those of a folded alert are in its members.
    pub fn runs(&self) -> &[RunId] {
        &self.runs
    }

    /// The members of a [`Folded`](AlertKind::Folded) alert, each with its first reason and no log.
    pub fn folded(&self) -> &[Alert] {
        &self.folded
    }
}
