//! The limit on how many lines one server can cause in mcpool's log.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

/// The most lines of one kind about one server in each [`WINDOW`]. A stack trace or a banner fits.
const LINES: u32 = 100;
const WINDOW: Duration = Duration::from_secs(60);
/// How the targets of the pool's lines begin. The lines of policy and the gateway are not limited.
const LIMITED_TARGETS: &str = "mcpool::";

/// Leaves out the lines past [`LINES`]. Each statement that logs is counted apart for each server,
/// so a flood hides neither another server's lines nor the reason why its own server went down.
pub struct RateLimit(Mutex<Counts>);

struct Counts {
    window_start: Instant,
    lines: HashMap<(Identifier, Option<String>), u32>,
}

impl RateLimit {
    pub fn new() -> Self {
        Self(Mutex::new(Counts { window_start: Instant::now(), lines: HashMap::new() }))
    }

    /// Counts a line, and gives its number in the current window.
    fn count(&self, statement: Identifier, server: Option<String>) -> u32 {
        let mut counts = self.0.lock();
        if counts.window_start.elapsed() >= WINDOW {
            *counts = Counts { window_start: Instant::now(), lines: HashMap::new() };
        }
        let lines = counts.lines.entry((statement, server)).or_default();
        *lines = lines.saturating_add(1);
        *lines
    }
}

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        // Whoever turns on debug lines wants them all.
        if *metadata.level() > Level::INFO || !metadata.target().starts_with(LIMITED_TARGETS) {
            return true;
        }
        let mut server = ServerField(None);
        event.record(&mut server);
        let number = self.count(metadata.callsite(), server.0.clone());
        if number == LINES + 1 {
            tracing::warn!(
                target: "mcpool",
                server = server.0,
                "more than {LINES} lines of one kind came; the rest are left out for up to a minute"
            );
        }
        number <= LINES
    }
}

/// The value of a line's field `server`.
struct ServerField(Option<String>);

impl Visit for ServerField {
    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "server" {
            self.0 = Some(value.to_owned());
        }
    }
}
