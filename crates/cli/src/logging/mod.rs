//! mcpool's own log, on stderr.

mod rate_limit;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use self::rate_limit::RateLimit;

/// How many lines may wait to be written. If nothing reads stderr, further lines are dropped rather
/// than stall the gateway.
const BUFFERED_LINES: usize = 4096;
/// How long the exit waits for the queued lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts logging. `MCPOOL_LOG` takes a level, or `target=level` pairs; `MCPOOL_LOG_FORMAT=json`
/// makes each line an object. `stderr` takes the lines. Dropping the guard flushes the log.
pub fn start(is_gateway: bool, stderr: Box<dyn Write + Send>) -> FlushGuard {
    // Commands other than gateways print the servers' problems themselves.
    let level = if is_gateway { LevelFilter::INFO } else { LevelFilter::OFF };
    let chosen = std::env::var("MCPOOL_LOG").ok().and_then(|targets| targets.parse().ok());
    let targets = chosen.unwrap_or_else(|| {
        // Policy warnings always show, as they say why a call waits or why a rule failed.
        let policy = level.max(LevelFilter::WARN);
        Targets::new().with_target("mcpool", level).with_target("mcpool_gateway::policy", policy)
    });
    // sqlx quotes a malformed line of `.pgpass`, password and all.
    let targets = targets.with_target("sqlx_postgres::options", LevelFilter::OFF);
    let (writer, guard) = non_blocking(stderr);
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(Arc::new(writer))
        .with_ansi(has_colour)
        .with_target(false);
    let lines = match std::env::var_os("MCPOOL_LOG_FORMAT").is_some_and(|format| format == "json") {
        true => lines.json().flatten_event(true).with_target(true).boxed(),
        false => lines.boxed(),
    };
    tracing_subscriber::registry().with(lines).with(RateLimit::new()).with(targets).init();
    guard
}

/// Starts the thread that writes to `output`, so that logging never blocks.
fn non_blocking(mut output: impl Write + Send + 'static) -> (LineQueue, FlushGuard) {
    let (queue, lines) = mpsc::sync_channel::<Vec<u8>>(BUFFERED_LINES);
    let (running, finished) = mpsc::channel();
    thread::spawn(move || {
        let _running = running;
        for line in lines.iter().take_while(|line| !line.is_empty()) {
            let _ = output.write_all(&line);
        }
    });
    (LineQueue(queue.clone()), FlushGuard { queue, finished })
}

/// The lines on their way to the writing thread. An empty line ends that thread.
struct LineQueue(SyncSender<Vec<u8>>);

impl Write for &LineQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !line.is_empty() {
            let _ = self.0.try_send(line.to_vec());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// When dropped, waits up to [`FLUSH_TIMEOUT`] for the queued lines to be written.
pub struct FlushGuard {
    queue: SyncSender<Vec<u8>>,
    /// Disconnects when the writing thread ends.
    finished: Receiver<()>,
}

impl Drop for FlushGuard {
    fn drop(&mut self) {
        // Sending blocks while the queue is full, so it needs a thread that can be abandoned.
        let queue = self.queue.clone();
        let _ = thread::Builder::new().spawn(move || queue.send(Vec::new()));
        let _ = self.finished.recv_timeout(FLUSH_TIMEOUT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queued_lines_are_written_in_order() {
        let (reader, output) = io::pipe().unwrap();
        let (queue, guard) = non_blocking(output);
        (&queue).write_all(b"one\n").unwrap();
        (&queue).write_all(b"two\n").unwrap();
        drop(guard);
        assert_eq!(io::read_to_string(reader).unwrap(), "one\ntwo\n");
    }

    #[test]
    fn an_unread_output_blocks_neither_logging_nor_the_exit() {
        let (reader, output) = io::pipe().unwrap();
        let (queue, guard) = non_blocking(output);
        (0..2 * BUFFERED_LINES).for_each(|_| (&queue).write_all(&[b'x'; 1024]).unwrap());
        drop(guard);
        assert!(io::read_to_string(reader).unwrap().len() < 2 * BUFFERED_LINES * 1024);
    }
}
