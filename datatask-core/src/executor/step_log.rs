//! Sends a function's `tracing` events to its step's log.

use std::fmt::{self, Write};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Instrument, Level, Subscriber};
use tracing_subscriber::layer::{self, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::Context;
use crate::LogStream;

tokio::task_local! {
    // A span alone would not do, since a host's filter may disable this crate's spans.
    static CURRENT: Context;
}

pub(super) async fn scope<T>(context: Context, work: impl Future<Output = T>) -> T {
    let span = CURRENT.sync_scope(context.clone(), || tracing::info_span!("function"));
    CURRENT.scope(context, work.instrument(span)).await
}

/// A `tracing-subscriber` layer that writes each event of a function to its step's log, as a line
/// such as `INFO loaded rows=42`. Warnings and errors go to standard error. Secrets are masked.
///
/// A task or thread that the function spawns is included if it runs in the function's span, or in
/// one that the function made.
///
/// It never waits for the store. Once 4 MiB of an attempt's lines are waiting, it drops further
/// ones, and the log says how many.
///
/// ```
/// use datatask_core::executor::StepLogLayer;
/// use tracing_subscriber::filter::LevelFilter;
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry()
///     .with(StepLogLayer::new().with_filter(LevelFilter::INFO))
///     .init();
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepLogLayer;

impl StepLogLayer {
    /// A layer that takes events of every level.
    pub fn new() -> Self {
        Self
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for StepLogLayer {
    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, spans: layer::Context<'_, S>) {
        if let Ok(context) = CURRENT.try_with(Context::clone)
            && let Some(span) = spans.span(id)
        {
            span.extensions_mut().replace(context);
        }
    }

    fn on_event(&self, event: &Event<'_>, spans: layer::Context<'_, S>) {
        let of_span = || {
            let mut scope = spans.event_scope(event)?;
            scope.find_map(|span| span.extensions().get::<Context>().cloned())
        };
        let Some(context) = CURRENT.try_with(Context::clone).ok().or_else(of_span) else {
            return;
        };
        let level = *event.metadata().level();
        let mut line = Line(level.to_string());
        event.record(&mut line);
        let stream = match level {
            Level::ERROR | Level::WARN => LogStream::Stderr,
            _ => LogStream::Stdout,
        };
        context.log_now(stream, &line.0);
    }
}

struct Line(String);

impl Visit for Line {
    /// Unescaped, or a secret with a quote in it would no longer match its mask.
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // A value that fails to format is left as far as it got.
        let _ = match field.name() {
            "message" => write!(self.0, " {value:?}"),
            // Where an event of the `log` crate came from.
            name if name.starts_with("log.") => Ok(()),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}
