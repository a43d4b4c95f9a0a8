#[cfg(feature = "yaml")]
mod both_syntaxes;
mod builders;
mod container;
mod files;
mod priority;
mod refusals;
mod schedule;
mod schema;
mod spellings;
#[cfg(feature = "yaml")]
mod yaml;
mod zones;

/// Runs one test again in a process of its own, since a test may not change its environment.
pub fn run_with_variables(test: &str, variables: &[(&str, &std::ffi::OsStr)]) {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test])
        .envs(variables.iter().copied());
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("ok. 1 passed"), "{variables:?}: {said}");
}

/// Between them these use every key.
const MANIFEST: &str = include_str!("manifest.json");
const PIPELINE: &str = include_str!("pipeline.json");
