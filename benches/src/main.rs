//! DataTask's benchmarks, each beside its peer. `benches/run` builds and starts this program.
//!
//! It only starts other processes and times them, so that each has a peak memory of its own.

mod alerts;
mod browser;
mod containers;
mod dbt;
mod due;
mod graphs;
mod host;
mod http;
mod log_page;
mod logs;
mod measure;
mod neighbours;
mod pages;
mod parts;
mod peers;
mod processes;
mod pulls;
mod queued;
mod report;
mod serve;
mod stored;
mod waiting;
mod work;
mod workspace;
mod yaml;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::report::{Report, Row};

/// Runs DataTask's benchmarks and prints a Markdown table. It fails if a benchmark does not do all
/// its work, but not if one misses its target.
#[derive(Parser)]
#[command(name = "benches/run", args_conflicts_with_subcommands = true)]
#[command(disable_help_subcommand = true)]
struct Arguments {
    /// The benchmarks to run [default: all]
    names: Vec<Benchmark>,
    /// The image for containers and pods; it must have `true`
    #[arg(long, default_value = "busybox:1")]
    image: String,
    #[command(subcommand)]
    host: Option<host::Task>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// 100,000 no-op steps in memory, beside dagx and a bare tokio loop
    Graphs,
    /// The same at 1,000,000 steps
    Million,
    /// A for-each of 10,000 items, beside a static fan-out
    ForEach,
    /// 1,000 processes through the CLI, beside GNU make
    Processes,
    /// One process, as a whole command
    OneStep,
    /// A chain of 20 containers, beside `docker run --rm`; needs DOCKER_HOST
    Containers,
    /// A chain of 20 pods, beside Jobs awaited with kubectl; needs KUBECONFIG
    Pods,
    /// Five containers whose images are slow to pull; needs DOCKER_HOST, and --image at localhost
    Pulls,
    /// A chain of containers, beside Airflow; needs DOCKER_HOST and benches/peers/install
    AirflowDocker,
    /// A chain of pods, beside Airflow; needs KUBECONFIG and benches/peers/install
    AirflowPods,
    /// A reported `dbt build`, beside a plain one; needs DOCKER_HOST and datatask-dbt:1
    Dbt,
    /// 100,000 runs, 1,000 at once, on SQLite; then `runs` and `status` on that store
    Sqlite,
    /// 100,000 runs, 1,000 at once, on PostgreSQL; needs DATATASK_TEST_POSTGRES
    Postgres,
    /// 1,000 runs at once, beside DBOS; needs DATATASK_TEST_POSTGRES and benches/peers/install
    Dbos,
    /// 1,000 runs at once, beside Temporal; needs benches/peers/install
    Temporal,
    /// 10,000 schedules that are due in one minute
    Due,
    /// `serve`, idle and with 10,000 schedules
    Serve,
    /// From a failure to its alert at a webhook
    Alerts,
    /// A step that writes 1 GiB of logs
    Logs,
    /// What a job that reports 5,000 parts costs the engine
    Parts,
    /// What 1,000 queued runs cost while nothing happens
    Queued,
    /// Triggers, waits, 10,000 parked runs and child runs, on SQLite
    Waiting,
    /// Log pages of a 100,000-step run, through `serve`
    LogPage,
    /// The dashboard's pages in Chromium, with 100,000 runs stored; needs chromedriver
    Pages,
    /// A one-step run beside each of six heavy loads in its engine
    Neighbours,
    /// `validate` on 100,000 steps of YAML
    Yaml,
}

impl Benchmark {
    fn run(self, image: &str) -> Result<Vec<Row>> {
        match self {
            Self::Graphs => graphs::beside_peers(),
            Self::Million => graphs::million(),
            Self::ForEach => graphs::for_each(),
            Self::Processes => processes::beside_make(),
            Self::OneStep => processes::one_step(),
            Self::Containers => containers::on_docker(image),
            Self::Pods => containers::on_kubernetes(image),
            Self::Pulls => pulls::ahead(image),
            Self::AirflowDocker => peers::airflow_on_docker(image),
            Self::AirflowPods => peers::airflow_on_kubernetes(image),
            Self::Dbt => dbt::beside_plain_build(),
            Self::Sqlite => stored::on_sqlite(),
            Self::Postgres => stored::on_postgres(),
            Self::Dbos => peers::dbos(),
            Self::Temporal => peers::temporal(),
            Self::Due => due::in_one_minute(),
            Self::Serve => serve::at_rest(),
            Self::Alerts => alerts::to_webhook(),
            Self::Logs => logs::gibibyte(),
            Self::Parts => parts::five_thousand(),
            Self::Queued => queued::at_rest(),
            Self::Waiting => waiting::rows(),
            Self::LogPage => log_page::of_large_run(),
            Self::Pages => pages::on_long_history(),
            Self::Neighbours => neighbours::beside_each_load(),
            Self::Yaml => yaml::validate(),
        }
    }

    fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or_else(String::new, |value| value.get_name().to_owned())
    }
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if let Some(task) = arguments.host {
        return task.perform().map(|()| ExitCode::SUCCESS);
    }
    let chosen = match arguments.names.is_empty() {
        true => Benchmark::value_variants(),
        false => &arguments.names,
    };
    let mut report = Report::default();
    for benchmark in chosen {
        eprint!("{}: ", benchmark.name());
        let began = Instant::now();
        report.add(&benchmark.name(), benchmark.run(&arguments.image));
        eprintln!("{:.0?}", began.elapsed());
    }
    print!("{report}");
    Ok(ExitCode::from(u8::from(report.has_failure())))
}
