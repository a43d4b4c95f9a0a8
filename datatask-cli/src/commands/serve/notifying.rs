//! Whom `serve` tells: the receivers of alerts, a monitor and a lineage service.

use datatask_core::Engine;
use datatask_core::alert::Filter;
use datatask_notify::{Heartbeat, OpenLineage, Webhook};

use crate::args::Settings;
use crate::failure::Result;

pub struct Notifying {
    receivers: Vec<(String, Filter, Webhook)>,
    heartbeat: Option<Heartbeat>,
    lineage: Option<(String, OpenLineage)>,
}

impl Notifying {
    /// Reads every secret, so that a missing one is found before anything starts.
    pub fn read(settings: &Settings) -> Result<Self> {
        let folder = &settings.folder;
        // Environments that share a store must not take each other's turn: their URLs may differ.
        let own = |name: &str| match &settings.environment {
            Some(environment) => format!("{name}@{environment}"),
            None => name.to_owned(),
        };
        let mut receivers = Vec::new();
        for receiver in settings.receivers() {
            let webhook = receiver.webhook(folder)?;
            receivers.push((own(&receiver.name), receiver.filter.clone(), webhook));
        }
        let heartbeat = settings.heartbeat();
        let lineage = settings.lineage().map(|it| it.service(folder));
        Ok(Self {
            receivers,
            heartbeat: heartbeat.map(|it| it.heartbeat(folder)).transpose()?,
            lineage: lineage.transpose()?.map(|it| (own("openlineage"), it)),
        })
    }

    pub async fn start(self, engine: &Engine) -> Result<()> {
        for (name, filter, webhook) in self.receivers {
            webhook.subscribe(engine, &name, filter).await?;
        }
        if let Some((name, lineage)) = self.lineage {
            lineage.subscribe(engine, &name).await?;
        }
        if let Some(heartbeat) = self.heartbeat {
            tokio::spawn(heartbeat.run(engine.clone()));
        }
        Ok(())
    }
}
