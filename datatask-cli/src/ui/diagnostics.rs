//! Shows what the libraries report through `tracing`.

use std::fmt::{Debug, Write};

use chrono::{SecondsFormat, Utc};
use console::Color;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// A server's lines are read later, so they have a time, and tell of each run.
pub fn install(verbose: bool, is_server: bool) {
    let level = match (verbose, is_server) {
        (true, _) => Level::DEBUG,
        (false, true) => Level::INFO,
        (false, false) => Level::WARN,
    };
    let subscriber = tracing_subscriber::registry()
        .with(Targets::new().with_target("datatask", level))
        .with(StderrLayer { timed: is_server });
    // It fails only if there is one already.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

struct StderrLayer {
    timed: bool,
}

impl<S: Subscriber> Layer<S> for StderrLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        let mut fields = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(fields, " {name}={value:?}"),
            };
        });
        let level = *event.metadata().level();
        if level == Level::WARN && fields.is_empty() && !self.timed {
            return super::warning(message);
        }
        let (color, label) = match level {
            Level::ERROR => (Color::Red, "error"),
            Level::WARN => (Color::Yellow, "warning"),
            Level::INFO => (Color::Green, "info"),
            _ => (Color::Blue, "debug"),
        };
        let label = if self.timed {
            let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
            format!("{now} {label}")
        } else {
            label.to_owned()
        };
        let separator = if fields.is_empty() { "" } else { ":" };
        super::remark(color, &label, format_args!("{message}{separator}{fields}"));
    }
}
