mod directory;
mod git;
mod git_formats;
mod git_guards;
mod memory;
#[cfg(feature = "yaml")]
mod yaml;

use std::path::Path;

use datatask_core::Catalog;
use datatask_core::catalog::{CatalogError, Entry};

fn write(root: &Path, path: &str, text: &str) {
    let path = root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

fn write_task(root: &Path, folder: &str, name: &str) {
    write(
        root,
        &format!("{folder}/manifest.json"),
        &format!(r#"{{"name": "{name}"}}"#),
    );
}

async fn get(catalog: &impl Catalog, reference: &str) -> Result<Entry, CatalogError> {
    catalog.get(&reference.parse().unwrap()).await
}

async fn name(catalog: &impl Catalog, reference: &str) -> String {
    get(catalog, reference)
        .await
        .unwrap()
        .definition()
        .name()
        .to_owned()
}

async fn refusal(catalog: &impl Catalog, reference: &str) -> String {
    get(catalog, reference).await.unwrap_err().to_string()
}

async fn list(catalog: &impl Catalog) -> Vec<String> {
    catalog
        .list()
        .await
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect()
}
