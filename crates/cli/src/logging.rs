//! mcpool's own log, on stderr.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::args::Command;

/// If stderr is not being read, lines past this are dropped rather than stall the gateway.
const BUFFERED_LINES: usize = 4096;

/// `MCPOOL_LOG` takes a level, or `target=level` pairs; `MCPOOL_LOG_FORMAT=json` makes each line
/// an object. Dropping the guard flushes the log.
pub fn start(command: &Command) -> WorkerGuard {
    // The other commands report on the servers themselves.
    let level = if command.is_gateway() { LevelFilter::INFO } else { LevelFilter::OFF };
    let chosen = std::env::var("MCPOOL_LOG").ok().and_then(|targets| targets.parse().ok());
    let targets = chosen.unwrap_or_else(|| {
        // It says why a call waits, or why its rule failed.
        let policy = level.max(LevelFilter::WARN);
        Targets::new().with_target("mcpool", level).with_target("mcpool_gateway::policy", policy)
    });
    // rmcp quotes a server's challenges and URLs unredacted.
    let targets = targets.with_target("rmcp", LevelFilter::OFF);
    // sqlx quotes a malformed line of `.pgpass`, password and all.
    let targets = targets.with_target("sqlx_postgres::options", LevelFilter::OFF);
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .finish(std::io::stderr());
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_ansi(has_colour)
        .with_target(false);
    let lines = match std::env::var_os("MCPOOL_LOG_FORMAT").is_some_and(|format| format == "json") {
        true => lines.json().flatten_event(true).with_target(true).boxed(),
        false => lines.boxed(),
    };
    tracing_subscriber::registry().with(lines).with(targets).init();
    guard
}
