//! Tasks and pipelines: those of the workspace, or of a server's catalog.

use datatask_core::definition::{Outline, Problem};
use datatask_core::{Error, Plan, Reference, Schedule};
use serde::{Deserialize, Serialize};

use super::{Drawn, Format};
use crate::args::Global;
use crate::failure::Result;
use crate::host::Workspace;
use crate::remote::{PAGE_SIZE, Server};

pub enum Definitions {
    Local(Workspace),
    Remote(Server),
}

/// Its keys are those of the HTTP API's catalog.
#[derive(Deserialize, Serialize)]
pub struct Listed {
    pub target: Reference,
    #[serde(flatten)]
    pub outline: Option<Outline>,
    pub problems: Vec<Problem>,
}

impl Definitions {
    /// Fetches no repository until one is needed.
    pub fn open(global: &Global) -> Result<Self> {
        Ok(match Server::locate(global)? {
            Some(server) => Self::Remote(server),
            None => Self::Local(Workspace::open(global)?),
        })
    }

    /// With the newest commit of each repository.
    pub async fn fetch(global: &Global) -> Result<Self> {
        Ok(match Server::locate(global)? {
            Some(server) => Self::Remote(server),
            None => Self::Local(Workspace::fetch(global).await?),
        })
    }

    pub async fn list(&self) -> Result<Vec<Listed>> {
        match self {
            Self::Local(workspace) => list_files(workspace).await,
            Self::Remote(server) => list_catalog(server).await,
        }
    }

    pub fn is_empty_message(&self) -> String {
        match self {
            Self::Local(workspace) => workspace.is_empty_message(),
            Self::Remote(_) => "the server has no tasks or pipelines".to_owned(),
        }
    }

    /// The schedule of a REF, and the warnings of its file.
    pub async fn schedule(&self, text: &str) -> Result<(Option<Schedule>, Vec<Problem>)> {
        match self {
            Self::Local(workspace) => {
                let entry = workspace.entry(text).await?;
                let schedule = entry.definition().schedule().cloned();
                Ok((schedule, entry.warnings().to_vec()))
            }
            Self::Remote(server) => {
                let shape = server.shape(text).await?;
                Ok((shape.schedule, shape.warnings))
            }
        }
    }

    pub async fn drawing(&self, text: &str, format: Format) -> Result<Drawn> {
        match self {
            Self::Local(workspace) => Ok(Drawn::of(&workspace.plan(text).await?, None, format)),
            Self::Remote(server) => {
                let query = (("target", text), ("format", format));
                server.get("diagram", &query).await
            }
        }
    }

    /// What the runs, the schedule or the service of a REF are stored under.
    pub async fn stored_name(&self, text: &str) -> String {
        match self {
            Self::Local(workspace) => workspace.stored_name(text).await,
            Self::Remote(_) => text.to_owned(),
        }
    }
}

async fn list_files(workspace: &Workspace) -> Result<Vec<Listed>> {
    let catalog = workspace.snapshot().await?;
    let mut items = Vec::new();
    for target in catalog.list().await? {
        let (outline, problems) = match Plan::load(&*catalog, &target).await {
            Ok(plan) => (Some(Outline::of(plan.definition())), Vec::new()),
            Err(Error::Invalid(invalid)) => (None, invalid.problems().to_vec()),
            // It has gone since it was listed.
            Err(Error::NotFound(_)) => continue,
            Err(error) => return Err(error.into()),
        };
        items.push(Listed {
            target,
            outline,
            problems,
        });
    }
    Ok(items)
}

/// A page may be short without being the last, if a file went while it was read.
async fn list_catalog(server: &Server) -> Result<Vec<Listed>> {
    let mut items: Vec<Listed> = Vec::new();
    loop {
        let after = items.last().map_or("", |item| item.target.as_str());
        let query = (("after", after), ("limit", PAGE_SIZE), ("runs", false));
        let page: Vec<Listed> = server.get("catalog", &query).await?;
        if page.is_empty() {
            return Ok(items);
        }
        items.extend(page);
    }
}
