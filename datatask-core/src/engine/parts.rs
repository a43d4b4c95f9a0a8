//! Makes the parts of an engine, and starts its tasks.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::actor::Actor;
use super::admission::Admission;
use super::alerts::{Alerts, Conditions};
use super::backfill::BackfillKeeper;
use super::background::Background;
use super::clock::LeaseTerm;
use super::datasets::Datasets;
use super::driver::{Driver, DriverParts};
use super::gauges::Gauges;
use super::health::HealthCheck;
use super::inbox::{Inbox, Message};
use super::leases::LeaseKeeper;
use super::lifecycle::{Lifecycle, Phase};
use super::metrics;
use super::monitor::Monitor;
use super::parked::{Children, Lot, Producers};
use super::pools::{Broker, Pools};
use super::queue::QueueKeeper;
use super::read::RunReader;
use super::recovery::Recovery;
use super::registry::Registry;
use super::retention::Pruner;
use super::schedules::{ScheduleStore, ScheduleSync, Scheduler, Schedules, Timetable};
use super::standing::Standings;
use super::submit::Submitter;
use super::subscriptions::Subscriptions;
use super::takeover::Takeover;
use super::triggers::{Dispatcher, Launcher, TriggerStore, Triggers};
use crate::{Error, Store};

pub(super) struct Settings {
    pub term: LeaseTerm,
    pub max_parallel: usize,
    pub max_log_bytes: u64,
    pub has_catalog: bool,
    pub recover: bool,
    pub fire_schedules: bool,
    pub retention: Option<Duration>,
    pub abandon_after: Option<Duration>,
}

/// What an engine's handles call on. It is dropped with the host's last handle, so the engine's own
/// tasks hold only the parts that they need.
pub(super) struct Parts {
    pub lifecycle: Lifecycle,
    pub registry: Arc<Registry>,
    pub admission: Arc<Admission>,
    pub submitter: Submitter,
    pub reader: Arc<RunReader>,
    pub takeover: Arc<Takeover>,
    pub recovery: Arc<Recovery>,
    pub pruner: Arc<Pruner>,
    pub health: HealthCheck,
    pub schedules: Schedules,
    pub triggers: Triggers,
    pub datasets: Datasets,
    pub backfills: Arc<BackfillKeeper>,
    pub pools: Pools,
    pub lot: Arc<Lot>,
    pub subscriptions: Subscriptions,
    pub alerts: Alerts,
    pub gauges: Arc<Gauges>,
}

impl Parts {
    pub async fn start(
        store: Arc<dyn Store>,
        admission: Arc<Admission>,
        settings: Settings,
    ) -> Result<Self, Error> {
        let (resources, clock) = (&admission.resources, &admission.clock);
        let term = settings.term;
        let recovers =
            settings.recover || settings.fire_schedules || settings.abandon_after.is_some();
        let lifecycle = Lifecycle::default();
        let monitor = Arc::new(Monitor::default());
        let (inbox, messages) = Inbox::new();
        let (refused, refused_runs) = mpsc::unbounded_channel();
        let registry = Arc::new(Registry::new(inbox));
        let reader = Arc::new(RunReader::new(
            store.clone(),
            registry.clone(),
            lifecycle.clone(),
            clock.clone(),
        ));
        let schedules = Arc::new(ScheduleStore::new(store.clone(), clock.clone()));
        let triggers = Arc::new(TriggerStore {
            store: store.clone(),
            clock: clock.clone(),
            edited: schedules.edited.clone(),
        });
        let sync = settings.has_catalog.then(|| {
            Arc::new(ScheduleSync::new(
                schedules.clone(),
                triggers.clone(),
                admission.clone(),
                monitor.clone(),
            ))
        });
        let takeover = Arc::new(Takeover {
            store: store.clone(),
            reader: reader.clone(),
            registry: registry.clone(),
            resources: resources.clone(),
            clock: clock.clone(),
            term,
            avoided: Default::default(),
        });
        let recovery = Arc::new(Recovery {
            store: store.clone(),
            takeover: takeover.clone(),
            registry: registry.clone(),
            monitor: monitor.clone(),
            lifecycle: lifecycle.clone(),
            term,
            abandon_after: settings.abandon_after,
        });
        let standings = Arc::new(Standings {
            kept_before: Default::default(),
            store: store.clone(),
            clock: clock.clone(),
            environment: resources
                .environment
                .clone()
                .filter(|_| settings.fire_schedules),
            schedules: Schedules {
                store: schedules.clone(),
                admission: admission.clone(),
                sync: sync.clone(),
                actor: Actor::default(),
            },
            triggers: Triggers {
                store: triggers.clone(),
                actor: Actor::default(),
            },
            datasets: Datasets {
                store: store.clone(),
                clock: clock.clone(),
                environment: resources.environment.clone(),
            },
        });
        let pruner = Arc::new(Pruner {
            standings: standings.clone(),
            store: store.clone(),
            clock: clock.clone(),
            monitor: monitor.clone(),
            triggers: triggers.clone(),
        });
        let leases = Arc::new(LeaseKeeper {
            store: store.clone(),
            registry: registry.clone(),
            monitor: monitor.clone(),
            term,
        });
        let queue = Arc::new(QueueKeeper {
            store: store.clone(),
            registry: registry.clone(),
            clock: clock.clone(),
        });
        let broker = Arc::new(Broker::new(
            admission.pools.clone(),
            registry.inbox.clone(),
            monitor.clone(),
            clock.clone(),
            term,
        ));
        let lot = Arc::new(Lot::new(
            store.clone(),
            registry.inbox.clone(),
            monitor.clone(),
            clock.clone(),
        ));
        let children = Arc::new(Children {
            admission: admission.clone(),
            reader: reader.clone(),
            takeover: takeover.clone(),
        });
        let driver = DriverParts {
            store: store.clone(),
            registry: registry.clone(),
            resources: resources.clone(),
            monitor: monitor.clone(),
            lifecycle: lifecycle.clone(),
            clock: clock.clone(),
            term,
            broker: broker.clone(),
            lot: lot.clone(),
            children,
            refused,
            max_parallel: settings.max_parallel,
            max_log_bytes: settings.max_log_bytes,
        };

        let syncs_itself = sync.clone().filter(|_| settings.fire_schedules);
        if let Some(sync) = &syncs_itself {
            // An edit made while no engine ran must be seen before any tick is caught up.
            sync.first_sync().await?;
        }
        metrics::register();
        tokio::spawn(Driver::new(driver).run(messages));
        tokio::spawn(takeover.clone().fail_refused_runs(refused_runs));
        let tasks = Background {
            lifecycle: lifecycle.clone(),
            monitor: monitor.clone(),
        };
        tasks.spawn(
            "lease renewal",
            Phase::Leaving,
            leases.clone(),
            LeaseKeeper::keep_renewing,
        );
        tasks.spawn(
            "lease watch",
            Phase::Leaving,
            leases,
            LeaseKeeper::keep_watch,
        );
        tasks.spawn("queue", Phase::Leaving, queue, QueueKeeper::keep_polling);
        tasks.spawn(
            "pools",
            Phase::Leaving,
            broker.clone(),
            Broker::keep_granting,
        );
        tasks.spawn("waits", Phase::Leaving, lot.clone(), Lot::keep_watching);
        let producers = Arc::new(Producers {
            lot: lot.clone(),
            reader: reader.clone(),
            monitor: monitor.clone(),
        });
        tasks.spawn(
            "waits for runs",
            Phase::Leaving,
            producers,
            Producers::keep_watching,
        );
        if recovers {
            tasks.spawn(
                "recovery",
                Phase::Closing,
                recovery.clone(),
                Recovery::keep_recovering,
            );
        }
        if settings.fire_schedules {
            let scheduler = Arc::new(Scheduler {
                store: store.clone(),
                schedules: schedules.clone(),
                admission: admission.clone(),
                registry: registry.clone(),
                clock: clock.clone(),
                term,
            });
            let launcher = Arc::new(Launcher {
                triggers: triggers.clone(),
                admission: admission.clone(),
                reader: reader.clone(),
                term,
            });
            let (records, watcher) = watch::channel(Vec::new());
            let shared = monitor.clone();
            tasks.spawn("triggers", Phase::Closing, launcher, move |launcher| {
                Dispatcher::new(launcher, shared.clone(), watcher.clone()).keep_firing()
            });
            let monitor = monitor.clone();
            tasks.spawn("scheduler", Phase::Closing, scheduler, move |scheduler| {
                Timetable::new(scheduler, monitor.clone(), records.clone()).keep_firing()
            });
        }
        if let Some(sync) = syncs_itself {
            tasks.spawn(
                "schedule sync",
                Phase::Closing,
                sync,
                ScheduleSync::keep_syncing,
            );
        }
        if let Some(age) = settings.retention {
            tasks.spawn("retention", Phase::Closing, pruner.clone(), move |pruner| {
                pruner.keep_pruning(age)
            });
        }

        let submitter = Submitter {
            admission: admission.clone(),
            store: store.clone(),
            registry: registry.clone(),
            lifecycle: lifecycle.clone(),
            term,
        };
        let backfills = Arc::new(BackfillKeeper::new(
            submitter.clone(),
            standings.schedules.clone(),
            monitor.clone(),
            recovers,
        ));
        tasks.spawn(
            "backfills",
            Phase::Closing,
            backfills.clone(),
            BackfillKeeper::keep_going,
        );

        let pools = Pools {
            sizes: admission.pools.clone(),
            claims: broker.claims.clone(),
        };
        let subscriptions = Subscriptions::new(reader.clone(), term);
        let conditions = Conditions {
            standings: standings.clone(),
            takeover: takeover.clone(),
            admission: admission.clone(),
        };
        let alerts = Alerts::new(conditions, subscriptions.clone(), monitor.clone());
        let gauges = Arc::new(Gauges {
            reader: reader.clone(),
            standings: standings.clone(),
            pools: pools.clone(),
            monitor: monitor.clone(),
            lease: term.ttl(),
            shown: Arc::default(),
        });
        Ok(Self {
            submitter,
            backfills,
            datasets: standings.datasets.clone(),
            health: HealthCheck {
                catalog: admission.catalog.clone(),
                store,
                resources: resources.clone(),
                registry: registry.clone(),
                takeover: takeover.clone(),
                schedules: schedules.clone(),
                triggers: triggers.clone(),
                monitor,
                lifecycle: lifecycle.clone(),
                term,
                recovers,
                last_probe: Default::default(),
            },
            schedules: standings.schedules.clone(),
            triggers: standings.triggers.clone(),
            pools,
            subscriptions,
            alerts,
            gauges,
            lifecycle,
            registry,
            admission,
            reader,
            takeover,
            recovery,
            pruner,
            lot,
        })
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.lifecycle.enter(Phase::Closing);
        self.registry.inbox.send(Message::HostLeft);
    }
}
