//! `datatask init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use console::Color;
use datatask_core::{Manifest, Pipeline};
use serde_json::json;

use crate::args::Global;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

#[derive(Args)]
pub struct Init {
    /// Where to write it [default: the workspace]
    folder: Option<PathBuf>,
}

impl Init {
    pub fn execute(self, global: &Global) -> Result<Exit> {
        let folder = self.folder.or(global.workspace.clone()).unwrap_or_default();
        let files = [
            (
                "hello/greet.task.yaml",
                include_str!("greet.yaml").to_owned(),
            ),
            (
                "hello/daily.pipeline.yaml",
                include_str!("daily.yaml").to_owned(),
            ),
            (
                ".schemas/task.schema.json",
                format!("{:#}\n", Manifest::json_schema()),
            ),
            (
                ".schemas/pipeline.schema.json",
                format!("{:#}\n", Pipeline::json_schema()),
            ),
        ]
        .map(|(name, text)| (folder.join(name), text));
        if let Some((path, _)) = files
            .iter()
            .find(|(path, _)| path.symlink_metadata().is_ok())
        {
            return Err(Failure::invalid(format!(
                "{} exists, so nothing was written; move it, or name another folder",
                path.display()
            )));
        }
        for (path, text) in &files {
            create(path, text).map_err(|error| {
                Failure::failed(format!("cannot write {}: {error}", path.display()))
            })?;
        }

        let created = files.map(|(path, _)| path.display().to_string());
        ui::result(&json!({ "created": created }), || {
            created
                .iter()
                .map(|path| ui::action_line(Color::Green, "Created", path))
                .collect()
        });
        let mut run = "datatask run hello/daily".to_owned();
        if !folder.as_os_str().is_empty() {
            run += &format!(
                " -C {}",
                shlex::try_quote(&folder.to_string_lossy()).unwrap_or_default()
            );
        }
        ui::hint(format_args!("to run it in Docker: {run}"));
        ui::hint(format_args!(
            "or on this machine:  {run} --executor process"
        ));
        Ok(Exit::Success)
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create_new(path)?.write_all(text.as_bytes())
}
