//! Looks for the update that a `wait.dataset` step needs.

use super::stored::{Day, Head, Key};
use crate::engine::shared_state;
use crate::plan::Window;
use crate::run::{Period, Time};
use crate::{Error, Store};

pub(in crate::engine) enum Search {
    Found,
    /// With the scheduled time of its freshest update, if it has any.
    Missing(Option<Time>),
}

impl Search {
    /// Each producer's updates are judged by its own schedule. Those of no environment belong to all.
    pub async fn of(store: &dyn Store, name: &str, period: &Period) -> Result<Self, Error> {
        let own = period.environment.as_deref().map(Some);
        let mut latest = None;
        for environment in own.into_iter().chain([None]) {
            let key = Key { name, environment };
            let Some(stored) = shared_state::read(store, &key.head()).await? else {
                continue;
            };
            let head: Head = shared_state::decode(&stored)?;
            latest = latest.max(Some(head.latest.scheduled.to_utc().into()));
            for producer in &head.producers {
                let own = Window(period.from.to_utc()..period.before.to_utc());
                let Some(window) = own.for_producer(producer.schedule.as_ref()) else {
                    continue;
                };
                let days = window.start.date_naive().iter_days();
                let days = days.take_while(|day| *day <= window.end.date_naive());
                let keys = Vec::from_iter(days.map(|day| key.day(day)));
                for stored in store.values(&keys).await? {
                    let Day { updates } = shared_state::decode(&stored)?;
                    let mut its = updates.iter().filter(|it| it.producer() == producer.target);
                    if its.any(|it| window.contains(&it.scheduled)) {
                        return Ok(Self::Found);
                    }
                }
            }
        }
        Ok(Self::Missing(latest))
    }
}
