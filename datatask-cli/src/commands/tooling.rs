//! `datatask schema` and `datatask completions`: files for editors and shells.

use clap::{Args, ValueEnum};
use clap_complete::Shell;
use datatask_core::{Manifest, Pipeline};
use serde_json::json;

use crate::failure::Exit;
use crate::ui;

#[derive(Args)]
pub struct Schema {
    /// The kind of file
    file: File,
}

#[derive(Clone, Copy, ValueEnum)]
enum File {
    Manifest,
    Pipeline,
}

impl Schema {
    pub fn execute(self) -> Exit {
        ui::json(&match self.file {
            File::Manifest => Manifest::json_schema(),
            File::Pipeline => Pipeline::json_schema(),
        });
        Exit::Success
    }
}

#[derive(Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut root: clap::Command) -> Exit {
        // Not straight to the output, where a closed pipe would make the generator panic.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "datatask", &mut script);
        let script = String::from_utf8_lossy(&script);
        ui::result(&json!({ "script": script }), || script.to_string());
        Exit::Success
    }
}
