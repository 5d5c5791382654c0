//! Writes the driver's log to standard error, at the level that `RESCL_LOG` names.

use std::fmt::{self, Write as _};
use std::io::Write as _;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};

/// Starts the log. The subscriber is private to this library, whatever the application uses.
pub fn start() {
    let setting = std::env::var("RESCL_LOG").ok().filter(|s| !s.is_empty());
    let level = setting.as_deref().map_or(Ok(LevelFilter::WARN), str::parse);
    let log = StandardError(*level.as_ref().unwrap_or(&LevelFilter::WARN));
    if tracing::subscriber::set_global_default(log).is_ok() && level.is_err() {
        tracing::warn!("RESCL_LOG must be one of off, error, warn, info and debug");
    }
}

/// tracing-subscriber formats in thread-local storage, which is gone by the time an
/// application's exit handlers release their OpenCL objects.
struct StandardError(LevelFilter);

impl Subscriber for StandardError {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= self.0
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.0)
    }

    fn event(&self, event: &Event<'_>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        let level = event.metadata().level().as_str().to_ascii_lowercase();
        let lines: String = message
            .lines()
            .map(|line| format!("rescl: {level}: {line}\n"))
            .collect();
        // One write keeps threads' messages apart; a closed stream is the application's choice.
        let _ = std::io::stderr().write_all(lines.as_bytes());
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
