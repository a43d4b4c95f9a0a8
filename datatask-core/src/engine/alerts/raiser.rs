//! Raises every alert, in whichever engine holds the subscription for that.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::conditions::{Condition, Conditions, Orphans};
use super::mailbox::Mailboxes;
use super::subject::{FIRST_WINDOW, Origin, Subject};
use super::subjects::Subjects;
use crate::Error;
use crate::engine::background::catch_panic;
use crate::engine::clock::Clock;
use crate::engine::monitor::Monitor;
use crate::engine::subscriptions::{Consumer, Delivery, EventHandler};
use crate::health::{Fault, FaultKind};
use crate::run::Time;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const USUAL_PAUSE: Duration = Duration::from_secs(10);

/// A large store is looked at less often, so that looking takes 5% of the time at most.
const PAUSE_PER_LOOK: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What a look that takes longer has raised stays, and the next goes on.
const LOOK_TIMEOUT: Duration = Duration::from_mins(2);

const TASK: &str = "alerts";

pub(super) struct Raiser {
    pub events: EventHandler,
    pub watch: Watch,
    /// Dropped with it, which subscribers wait for before their last look.
    pub _raising: watch::Receiver<()>,
}

#[async_trait]
impl Consumer for Raiser {
    async fn consume(&self, delivery: &Delivery<'_>) {
        tokio::select! {
            () = self.events.consume(delivery) => {}
            never = self.watch.keep_looking() => match never {},
        }
    }
}

/// Raises what time brings about: lasting conditions, and the repeats that were held back.
pub(super) struct Watch {
    pub conditions: Arc<Conditions>,
    pub subjects: Subjects,
    pub clock: Clock,
    pub monitor: Arc<Monitor>,
}

/// Clears the watch's fault when dropped: the next engine to hold it shows its own.
struct Shown<'a>(&'a Monitor);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.0.clear(FaultKind::Task, TASK);
    }
}

impl Watch {
    async fn keep_looking(&self) -> Infallible {
        let (mut orphans, _shown) = (Orphans::new(), Shown(&self.monitor));
        // A host subscribes one receiver after another, and the last must hear of what is wrong already.
        sleep(SHORTEST_PAUSE).await;
        loop {
            let began = Instant::now();
            // A fold that begins during the pause must not end before it.
            let mut pause = self.clock.poll(USUAL_PAUSE).min(FIRST_WINDOW);
            match timeout(LOOK_TIMEOUT, catch_panic(self.look(&mut orphans))).await {
                Ok(Ok(Ok(next_due))) => {
                    self.monitor.clear(FaultKind::Task, TASK);
                    pause = next_due.map_or(pause, |it| pause.min(it.since(self.clock.now())));
                }
                Ok(Ok(Err(error))) => self.report(&error.to_string()),
                Ok(Err(panic)) => self.report(&format!("it panicked: {panic}")),
                Err(_) => self.report("it took over two minutes"),
            }
            let rest = (began.elapsed() * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            sleep(pause.max(rest)).await;
        }
    }

    fn report(&self, why: &str) {
        self.monitor.report(Fault::new(
            FaultKind::Task,
            TASK,
            format!("cannot look for what is late, stale, broken or stranded: {why}"),
            "mend the store; it is tried again within a minute",
        ));
    }

    /// Says when something is next due.
    async fn look(&self, orphans: &mut Orphans) -> Result<Option<Time>, Error> {
        let (subjects, now) = (self.subjects.all().await?, self.clock.now());
        let mut next_due = Vec::new();
        // First, so that a survey which keeps failing holds nothing back.
        for (key, subject) in &subjects {
            let mut advanced = subject.clone();
            advanced.advance(now);
            next_due.extend(advanced.next_due());
            if advanced != *subject {
                self.subjects
                    .update(key, None, |it| it.advance(now))
                    .await?;
            }
        }
        let survey = self.conditions.survey(orphans).await?;
        let mailboxes = Mailboxes::read(&*self.subjects.0.store).await?;
        for condition in &survey.found {
            if subjects
                .get(&condition.subject)
                .is_none_or(|it| is_news(condition, it))
            {
                self.raise(condition, &mailboxes).await?;
            }
        }
        let found = HashSet::<_>::from_iter(survey.found.iter().map(|it| (&it.subject, &it.name)));
        for (key, subject) in &subjects {
            // One that begins after now was found by an engine whose clock is ahead.
            let lasts = |name: &String, since: Time| since > now || found.contains(&(key, name));
            if !subject.told.iter().all(|(name, since)| lasts(name, *since)) {
                let forget = |it: &mut Subject| it.told.retain(|name, since| lasts(name, *since));
                self.subjects.update(key, None, forget).await?;
            }
        }
        self.subjects.0.prune(&mailboxes, now).await?;
        Ok(next_due
            .into_iter()
            .chain(survey.next_due.map(Time::from))
            .min())
    }

    async fn raise(&self, condition: &Condition, mailboxes: &Mailboxes) -> Result<(), Error> {
        let Some(mut alert) = condition.alert.clone() else {
            return Ok(());
        };
        self.conditions.complete(&mut alert).await?;
        let (entry, now) = (mailboxes.address(alert), self.clock.now());
        let tell = |subject: &mut Subject| {
            if is_news(condition, subject) {
                subject.told.insert(condition.name.clone(), condition.since);
                subject.offer(entry.clone(), Origin::Present, now);
            }
        };
        self.subjects.update(&condition.subject, None, tell).await
    }
}

fn is_news(condition: &Condition, subject: &Subject) -> bool {
    subject.told.get(&condition.name) < Some(&condition.since)
}
