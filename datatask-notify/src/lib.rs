//! Sends DataTask's alerts, heartbeats and OpenLineage events over HTTP.
//!
//! | To | See |
//! |---|---|
//! | Tell a chat or a program of [alerts](datatask_core::alert) | [`Webhook`] |
//! | Let an outside monitor notice that the engine has died | [`Heartbeat`] |
//! | Send runs, steps and datasets to a lineage service | [`OpenLineage`] and [`Namespace`] |
//!
//! ```no_run
//! use datatask_core::alert::Filter;
//! use datatask_notify::{Format, Heartbeat, Webhook};
//!
//! # async fn notify(engine: datatask_core::Engine) -> Result<(), Box<dyn std::error::Error>> {
//! let chat = Webhook::new(&std::env::var("CHAT_URL")?)?.format(Format::Slack);
//! chat.subscribe(&engine, "chat", Filter::new().label("team", "sales")).await?;
//! tokio::spawn(Heartbeat::new(&std::env::var("PING_URL")?)?.run(engine.clone()));
//! # Ok(()) }
//! ```
//!
//! A URL is a secret: no error, log line or `Debug` shows any of it, or the body of an answer.
//! Redirects are not followed. TLS uses the system's certificates, and the variables `HTTPS_PROXY`,
//! `HTTP_PROXY` and `NO_PROXY` apply.

mod endpoint;
mod error;
mod heartbeat;
mod openlineage;
mod webhook;

pub use error::{SendError, SetupError};
pub use heartbeat::Heartbeat;
pub use openlineage::{Namespace, OpenLineage};
pub use webhook::{Format, Webhook};
