//! Finds the lasting conditions that no event tells of: late, stale, broken and stranded.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::{Instant, timeout};

use super::links;
use super::runs::AboutRun;
use super::subjects::SubjectKey;
use super::text::{minute, title};
use super::{Alert, AlertKind};
use crate::engine::admission::Admission;
use crate::engine::schedules::Source;
use crate::engine::standing::{LateTick, Standings, Watched};
use crate::engine::takeover::{Fit, Takeover};
use crate::health::Fault;
use crate::run::Time;
use crate::{DatasetStatus, Error, Plan, RunId, RunQuery, StepState, StepStatus};

/// Longer than a deploy leaves its runs with no engine.
const STRANDED_AFTER: Duration = Duration::from_mins(2);

const CATALOG_TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::engine) struct Conditions {
    pub standings: Arc<Standings>,
    pub takeover: Arc<Takeover>,
    pub admission: Arc<Admission>,
}

pub(super) struct Condition {
    pub subject: SubjectKey,
    /// Tells it from the subject's other conditions.
    pub name: String,
    /// It is told of again only if this is later than the last time.
    pub since: Time,
    /// It lacks what [`Conditions::complete`] adds. `None` while it is too early to tell.
    pub alert: Option<Alert>,
}

pub(super) struct Survey {
    pub found: Vec<Condition>,
    /// When time alone may next bring another about.
    pub next_due: Option<DateTime<Utc>>,
}

/// When each run with no engine was first seen so.
pub(super) type Orphans = HashMap<RunId, Instant>;

impl Conditions {
    pub(super) async fn survey(&self, orphans: &mut Orphans) -> Result<Survey, Error> {
        let now = self.admission.clock.utc();
        let (watched, datasets) = (
            self.standings.watched().await?,
            self.standings.datasets.list().await?,
        );
        let source = Source::read(&*self.takeover.store).await?;
        let words = Words {
            environment: source.environment.as_deref(),
            now,
        };
        let late = self.standings.late(&watched, now).await?;
        let mut found = Vec::from_iter(late.into_iter().map(|(it, late)| words.late(it, late)));
        found.extend(
            datasets
                .iter()
                .filter(|it| it.stale)
                .map(|it| words.stale(it)),
        );
        for fault in self.standings.broken().await? {
            let index = watched.binary_search_by(|it| it.id.as_str().cmp(fault.subject()));
            found.push(words.broken(index.ok().map(|index| &watched[index]), &fault));
        }
        found.extend(self.stranded(orphans, &words).await?);
        let deadlines = watched.iter().filter_map(|it| it.next_deadline(now));
        let expiries = datasets
            .iter()
            .filter(|it| !it.stale)
            .filter_map(|it| it.stale_at);
        let next_due = deadlines.chain(expiries).min();
        Ok(Survey { found, next_due })
    }

    /// Adds what is too costly to find at each survey.
    pub(super) async fn complete(&self, alert: &mut Alert) -> Result<(), Error> {
        if let (AlertKind::Stranded, Some(run)) = (alert.kind(), alert.run().cloned()) {
            let why = match self.takeover.assess(&run, None).await {
                Ok(Fit::Unfit(reason)) => reason,
                Ok(_) => "nothing has resumed it".to_owned(),
                Err(error) => error.to_string(),
            };
            alert
                .text
                .add_detail(&format!("This run has no engine, and {why}."));
            let fix = format!(
                "Start an engine that can take it, or abandon it: datatask cancel --abandon {run}"
            );
            alert.text.add_detail(&fix);
            return Ok(());
        }
        if let (AlertKind::Stale, Some(run)) = (alert.kind(), alert.run())
            && let Ok(run) = AboutRun::topmost(&self.takeover.reader, run).await
        {
            alert.target = Some(run.summary().target().to_owned());
            alert.labels = run.summary().labels().clone();
            return Ok(());
        }
        let Some(target) = alert.target.clone() else {
            return Ok(());
        };
        let mut of_target = RunQuery::new().target(&target).limit(1);
        of_target.labels.clone_from(&alert.labels);
        if let (AlertKind::Late, Some(tick)) = (alert.kind(), alert.scheduled_time()) {
            self.add_run_of_tick(of_target.clone().scheduled_from(tick.to_utc()), alert)
                .await?;
        }
        for (key, value) in self.labels(&target, &of_target).await? {
            alert.labels.entry(key).or_insert(value);
        }
        Ok(())
    }

    async fn add_run_of_tick(&self, query: RunQuery, alert: &mut Alert) -> Result<(), Error> {
        let reader = &self.takeover.reader;
        let Some(run) = reader.summaries(&query).await?.pop() else {
            alert.text.add_detail("No run was started for it.");
            return Ok(());
        };
        let waiting = run
            .waiting()
            .map(|why| format!(": {why}"))
            .unwrap_or_default();
        alert
            .text
            .add_detail(&format!("Its latest run is {}{waiting}.", run.state()));
        if let Ok(status) = reader.status(run.id()).await {
            let has_news = |step: &&StepStatus| {
                matches!(step.state(), StepState::Running | StepState::Failed)
                    || step.waiting().is_some()
            };
            let steps = Vec::from_iter(status.steps().iter().filter(has_news));
            let describe = |step: &StepStatus| {
                let why = step.explanation().unwrap_or(step.state().as_str());
                format!("step {}: {why}", step.name())
            };
            alert.text.add_list(steps.into_iter().map(describe), 3);
        }
        alert.set_run(run.id());
        Ok(())
    }

    /// Those of its pipeline. If that is broken or not in the catalog, those of its newest run.
    async fn labels(
        &self,
        target: &str,
        newest: &RunQuery,
    ) -> Result<BTreeMap<String, String>, Error> {
        if let Ok(Ok(plan)) = timeout(
            CATALOG_TIMEOUT,
            Plan::load(&*self.admission.catalog, target),
        )
        .await
        {
            let labels = plan
                .pipeline()
                .into_iter()
                .flat_map(|it| it.labels().iter());
            return Ok(labels
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect());
        }
        let newest = self.takeover.store.runs(newest).await?.pop();
        Ok(newest.map(|run| run.record.labels).unwrap_or_default())
    }

    async fn stranded(
        &self,
        orphans: &mut Orphans,
        words: &Words<'_>,
    ) -> Result<Vec<Condition>, Error> {
        let Takeover {
            store,
            registry,
            clock,
            term,
            ..
        } = &*self.takeover;
        let patience = STRANDED_AFTER + clock.poll(term.poll());
        let mut runs = store.orphans().await?;
        runs.retain(|run| registry.get(&run.record.id).is_none());
        let earlier = std::mem::take(orphans);
        let mut found = Vec::new();
        for run in runs {
            let id = run.record.id.clone();
            let since = earlier.get(&id).copied().unwrap_or_else(Instant::now);
            let run = AboutRun::new(run);
            let alert = || run.alert(AlertKind::Stranded, "is stranded", words.now);
            found.push(Condition {
                subject: run.key(),
                name: format!("stranded:{id}"),
                since: Time::default(),
                alert: (since.elapsed() >= patience).then(alert),
            });
            orphans.insert(id, since);
        }
        Ok(found)
    }
}

/// Puts conditions into words.
struct Words<'a> {
    /// The one that fires the schedules, whichever engine looks at them.
    environment: Option<&'a str>,
    now: DateTime<Utc>,
}

impl Words<'_> {
    fn late(&self, watched: &Watched, late: LateTick) -> Condition {
        let what = format!("is late for {}", minute(late.tick()));
        let mut alert = self.about_schedule(AlertKind::Late, &watched.id, Some(watched), &what);
        alert.scheduled_time = Some(late.tick());
        let due = minute(late.due_at().with_timezone(late.tick().offset()));
        alert
            .text
            .add_detail(&format!("It should have succeeded by {due}."));
        Condition {
            subject: self.subject(&watched.id, Some(watched)),
            name: "late".to_owned(),
            since: late.due_at().into(),
            alert: Some(alert),
        }
    }

    /// A record or a new file that cannot be read has no `watched`.
    fn broken(&self, watched: Option<&Watched>, fault: &Fault) -> Condition {
        let id = fault.subject();
        let mut alert =
            self.about_schedule(AlertKind::Broken, id, watched, "cannot start its runs");
        let lines = Vec::from_iter(fault.message().lines().map(str::to_owned));
        alert.text.add_list(lines.into_iter(), 6);
        alert
            .text
            .add_detail(&format!("To fix it, {}.", fault.fix()));
        Condition {
            subject: self.subject(id, watched),
            name: "broken".to_owned(),
            since: Time::default(),
            alert: Some(alert),
        }
    }

    fn stale(&self, dataset: &DatasetStatus) -> Condition {
        let (name, environment) = (&dataset.name, dataset.environment.as_deref());
        let title = title(&format!("The dataset {name}"), &[environment], "is stale");
        let mut alert = Alert::new(AlertKind::Stale, self.now, &title);
        let (target, time) = (
            &dataset.latest.target,
            minute(dataset.latest.scheduled_time),
        );
        alert
            .text
            .add_detail(&format!("Its newest data is for {time}, from {target}."));
        if let Some(since) = dataset.stale_at {
            alert.text.add_detail(&format!(
                "It passed its max-age at {}.",
                minute(since.fixed_offset())
            ));
        }
        alert.target = Some(target.to_owned());
        alert.environment.clone_from(&dataset.environment);
        alert.set_run(&dataset.latest.run);
        alert.dataset = Some(name.to_owned());
        alert.scheduled_time = Some(dataset.latest.scheduled_time);
        alert.url = Some(links::dataset(name));
        Condition {
            subject: SubjectKey::dataset(environment, name),
            name: "stale".to_owned(),
            since: Time::default(),
            alert: Some(alert),
        }
    }

    fn about_schedule(
        &self,
        kind: AlertKind,
        id: &str,
        watched: Option<&Watched>,
        what: &str,
    ) -> Alert {
        let target = watched.map_or(id, |it| &it.target);
        let notes = [self.environment, Some(id).filter(|id| *id != target)];
        let mut alert = Alert::new(kind, self.now, &title(target, &notes, what));
        alert.target = Some(target.to_owned());
        alert.environment = self.environment.map(str::to_owned);
        alert.labels = watched.map(|it| it.labels.clone()).unwrap_or_default();
        alert.url = Some(links::schedule(id));
        alert
    }

    /// A file's schedule shares its target's, so that its alerts stay in order with those of its runs.
    fn subject(&self, id: &str, watched: Option<&Watched>) -> SubjectKey {
        if watched.is_none_or(|it| it.target == id) {
            SubjectKey::target(self.environment, id, None)
        } else {
            SubjectKey::schedule(id)
        }
    }
}
