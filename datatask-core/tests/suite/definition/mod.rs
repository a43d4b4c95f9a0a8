mod builders;
mod container;
mod files;
mod refusals;
mod schedule;
mod schema;

/// Between them these use every key.
const MANIFEST: &str = include_str!("manifest.json");
const PIPELINE: &str = include_str!("pipeline.json");
