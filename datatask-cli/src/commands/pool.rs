//! `datatask pool`.

use clap::Subcommand;
use console::Color;
use datatask_core::{EngineBuilder, PoolStatus};
use serde_json::json;

use crate::args::{self, Global, values};
use crate::failure::{Exit, Failure, Result};
use crate::host::{State, command_line};
use crate::session::{Pools, Session};
use crate::ui::table::table;
use crate::ui::{self, text};

#[derive(Subcommand)]
pub enum Pool {
    /// Create or resize a pool, for every engine on the store
    Set {
        /// A name, or a pattern such as `tenant/*`, which gives each match its own slots
        name: String,
        /// How many slots. With 0, no more steps start
        #[arg(value_name = "N")]
        slots: usize,
    },
    /// Remove a pool's size from the store
    Remove {
        /// The name or pattern that was set
        name: String,
    },
    /// List the pools, with the runs that hold their slots
    List,
}

impl Pool {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Set { name, slots } => set(global, &name, slots).await?,
            Self::Remove { name } => remove(global, &name).await?,
            Self::List => list(global).await?,
        }
        Ok(Exit::Success)
    }
}

async fn set(global: &Global, name: &str, slots: usize) -> Result<()> {
    // A mistake must not make or upgrade a store.
    values::check_shared_pool(name, slots).map_err(Failure::invalid)?;
    let start = async |state: State| state.open(EngineBuilder::new()).await;
    let work = async |session: &Session| Pools(session).set(name, slots).await;
    Session::open(global, start).await?.with(work).await?;
    ui::result(&json!({ "name": name, "slots": slots }), || {
        let slots = text::counted(slots, "slot");
        ui::action_line(Color::Green, "Set", format_args!("{name} to {slots}"))
    });
    if args::settings()
        .pools
        .get(name)
        .is_some_and(|it| *it != slots)
    {
        ui::note("the configuration file has another size, which `serve` stores when it starts");
    }
    Ok(())
}

async fn remove(global: &Global, name: &str) -> Result<()> {
    let work = async |session: &Session| Pools(session).remove(name).await;
    if !Session::read(global).await?.with(work).await? {
        let list = command_line(&["pool", "list"]);
        return Err(Failure::invalid(format!("the store has no pool {name:?}"))
            .hint(format!("to see the pools: {list}")));
    }
    ui::result(&json!({ "removed": name }), || {
        ui::action_line(Color::Green, "Removed", name)
    });
    if args::settings().pools.contains_key(name) {
        ui::note("the configuration file still gives it a size");
    }
    Ok(())
}

async fn list(global: &Global) -> Result<()> {
    let builder = args::settings().with_pools(EngineBuilder::new());
    let start = async |state: State| state.open_existing(builder).await;
    let work = async |session: &Session| Pools(session).list().await;
    let pools = Session::open(global, start).await?.with(work).await?;
    if pools.is_empty() {
        ui::note("there are no shared pools");
    }
    ui::result(&pools, || {
        table(["NAME", "SLOTS", "USED", "RUNS"], pools.iter().map(row))
    });
    Ok(())
}

fn row(pool: &PoolStatus) -> [String; 4] {
    let runs: Vec<_> = pool.runs().keys().map(|run| run.as_str()).collect();
    [
        pool.name().to_owned(),
        pool.slots().map_or("none".to_owned(), |it| it.to_string()),
        pool.used().to_string(),
        runs.join(" "),
    ]
}
