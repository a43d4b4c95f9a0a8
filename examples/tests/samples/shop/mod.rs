//! The shop project with real dbt: its parts, resumes, datasets, state and documentation.

mod docs;
mod resume;
mod state;

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use datatask_core::report::{Part, PartState};
use datatask_core::{Manifest, RunHandle};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::backend::{Backend, Volume};
use crate::git::GitServer;
use crate::stage::{EXAMPLES, Ended, Stage};

const BUILD: &str = "shop/build.task.yaml";
/// How many nodes a full build gives a result for.
const NODES: usize = 35;

/// The source data and dbt's artifacts go on the volume, where a test can reach them.
const TEST_ENV: &str = "REPOSITORY: shop
  LANDING: /warehouse
  DBT_TARGET_PATH: /warehouse/target";

/// Removes the artifacts too, so that dbt always starts cold, as in a new container.
const INSPECT: &str = "
import duckdb, glob, json, shutil
files = glob.glob('target/run_results.json') or ['target/sources.json']
results = json.load(open(files[0]))['results']
shutil.rmtree('target')
db = duckdb.connect('shop.duckdb')
names = db.sql(\"select table_schema || '.' || table_name from information_schema.tables\").fetchall()
tables = {name: sorted(map(repr, db.sql(f'from {name}').fetchall())) for name, in names}
print(json.dumps({'results': [r | {'compiled_code': None} for r in results], 'tables': tables}))
";

/// The rows of each table and view.
type Tables = BTreeMap<String, Vec<String>>;

/// The sample workspace, with a repository and an empty warehouse of its own.
struct Shop {
    stage: Stage,
    git: GitServer,
    warehouse: Volume,
}

impl Shop {
    async fn open(backend: Backend) -> Self {
        let git = GitServer::start("shop", "dbt/shop").await;
        let (stage, warehouse) = (Stage::with_triggers(backend).await, Volume::new(backend));
        for file in [BUILD, "shop/docs.task.yaml"] {
            let name = format!("name: {}", warehouse.name);
            stage.edit(file, "name: warehouse", &name);
        }
        stage.edit(BUILD, "REPOSITORY: shop", TEST_ENV);
        let shop = Self {
            stage,
            git,
            warehouse,
        };
        shop.land(&[]).await;
        shop
    }

    /// Puts the sample's source data on the volume, with these files added or replaced.
    async fn land(&self, changed: &[(&str, &str)]) {
        let sources = ["customers", "orders", "payments", "visits"];
        let mut files = BTreeMap::from(sources.map(|name| (name, source_data(name))));
        files.extend(changed.iter().map(|&(name, text)| (name, text.to_owned())));
        let files = json!(files);
        self.python(&format!(
            "for name, text in {files}.items(): open(name + '.csv', 'w').write(text)"
        ))
        .await;
    }

    async fn python(&self, program: &str) -> String {
        let manifest = json!({
            "name": "python", "image": "datatask-dbt:1", "cmd": ["python3", "-c", program],
            "volumes": [{"name": self.warehouse.name, "path": "/warehouse"}],
            "working-dir": "/warehouse",
        });
        let manifest = Manifest::from_json(manifest.to_string()).unwrap();
        let ended = Ended::of(self.stage.engine.run(manifest).await.unwrap()).await;
        ended.assert_states("succeeded: python=succeeded");
        ended.log("python")
    }

    async fn build(&self) -> Built {
        self.inspect(self.stage.start("shop/build", &[]).await)
            .await
    }

    async fn retry(&self, earlier: &Built) -> Built {
        self.inspect(earlier.ended.run.retry().await.unwrap()).await
    }

    /// Waits for a run, and checks the parts of its `build` against dbt's own results.
    async fn inspect(&self, run: RunHandle) -> Built {
        #[derive(Deserialize)]
        struct Found {
            results: Vec<Value>,
            tables: Tables,
        }
        let ended = Ended::of(run).await;
        let parts = ended.run.parts("build").await.unwrap();
        assert!(parts.len() > 1, "{parts:#?} {ended:#?}");
        let found: Found = serde_json::from_str(&self.python(INSPECT).await).unwrap();
        let built = Built {
            ended,
            parts,
            tables: found.tables,
        };
        built.assert_parts_are(&found.results);
        built
    }

    async fn datasets(&self) -> Vec<String> {
        let datasets = self.stage.engine.datasets().list().await.unwrap();
        datasets.into_iter().map(|dataset| dataset.name).collect()
    }
}

fn source_data(name: &str) -> String {
    fs::read_to_string(format!("{EXAMPLES}/dbt/shop/landing/{name}.csv")).unwrap()
}

/// A run of dbt that has ended, and the warehouse that it left.
#[derive(Debug)]
struct Built {
    ended: Ended,
    parts: Vec<Part>,
    tables: Tables,
}

impl Built {
    /// dbt lists no node that was kept, and none that a signal stopped or forestalled.
    fn assert_parts_are(&self, results: &[Value]) {
        let stopped = [PartState::Cancelled, PartState::Skipped];
        let parts = self.parts.iter();
        let parts = parts.filter(|part| !part.kept() && !stopped.contains(&part.state()));
        let reported = parts.map(|part| {
            let metric = |name| part.metrics().get(name).and_then(|it| it.as_i64());
            assert!(part.started_at().unwrap() <= part.finished_at().unwrap());
            let facts = (part.state(), metric("rows"), metric("failures"));
            (part.id(), facts)
        });
        let listed = results.iter().map(|result| {
            let state = match result["status"].as_str().unwrap() {
                "success" | "pass" | "no-op" => PartState::Succeeded,
                "warn" => PartState::Warned,
                "error" | "fail" => PartState::Failed,
                "skipped" => PartState::Blocked,
                other => panic!("a new status: {other}"),
            };
            let rows = result["adapter_response"]["rows_affected"].as_i64();
            let failures = result["failures"].as_i64().filter(|count| *count > 0);
            let facts = (state, rows.filter(|count| *count >= 0), failures);
            (result["unique_id"].as_str().unwrap(), facts)
        });
        let (reported, listed) = (BTreeMap::from_iter(reported), BTreeMap::from_iter(listed));
        assert_eq!(reported, listed, "{:#?}", self.ended);
        assert_eq!(self.ended.status.warnings(), [] as [&str; 0]);
        assert!(!self.ended.log("build").contains("::report"), "{self:#?}");
    }

    fn part(&self, name: &str) -> &Part {
        let part = self.parts.iter().find(|part| name_of(part) == name);
        part.unwrap_or_else(|| panic!("no {name} in {self:#?}"))
    }

    /// Sorted, with spaces between.
    fn names(&self, wanted: impl Fn(&Part) -> bool) -> String {
        let parts = self.parts.iter().filter(|part| wanted(part));
        let mut names: Vec<_> = parts.map(name_of).collect();
        names.sort_unstable();
        names.join(" ")
    }

    fn in_state(&self, state: PartState) -> String {
        self.names(|part| part.state() == state)
    }

    /// The models, seeds and snapshots that dbt built.
    fn built(&self) -> String {
        self.names(|part| is_relation(part) && !part.kept() && part.state() == PartState::Succeeded)
    }

    fn kept(&self) -> String {
        self.names(|part| is_relation(part) && part.kept())
    }
}

fn is_relation(part: &Part) -> bool {
    matches!(part.kind(), Some("model" | "seed" | "snapshot"))
}

/// From an id such as `test.shop.unique_orders_order_id.fed79b3a6e`.
fn name_of(part: &Part) -> &str {
    let has_owner = matches!(part.kind(), Some("source" | "unit_test"));
    let name = part.id().split('.').nth(2 + usize::from(has_owner));
    name.unwrap_or(part.id())
}

/// One uninterrupted build of the unchanged project, which all tests share.
struct FullBuild {
    tables: Tables,
    took: Duration,
}

async fn full_build(backend: Backend) -> &'static FullBuild {
    static SHARED: OnceCell<FullBuild> = OnceCell::const_new();
    let build = async || {
        let (shop, began) = (Shop::open(backend).await, Instant::now());
        let built = shop.build().await;
        built.ended.assert_states("succeeded: build=succeeded");
        assert_eq!((built.parts.len(), built.tables.len()), (NODES, 14));
        assert!(built.tables.values().all(|rows| !rows.is_empty()));
        FullBuild {
            tables: built.tables,
            took: began.elapsed(),
        }
    };
    SHARED.get_or_init(build).await
}
