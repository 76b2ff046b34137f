//! Reads a child's stderr. It is always drained, so that the child never blocks on it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio_util::sync::CancellationToken;

use super::log::ServerLog;
use crate::base::redact::{Redactor, printable, shorten, without_colours};

/// How many of the last lines are kept. Node prints some ten lines of stack after the message that
/// matters.
const TAIL_LINES: usize = 16;
/// The most that an error message shows of one line. The log has more.
const TAIL_LINE_CHARS: usize = 240;
/// The most that is kept of one line. It is far more than is shown, so that a secret which begins
/// in the shown part is whole when it is redacted.
const LINE_BYTES: usize = 16 * 1024;
/// After this many bytes, reading pauses for a moment, so that a flood cannot occupy the runtime.
const BURST_BYTES: usize = 64 * 1024;

/// Copies a child's stderr to its log, and keeps the last lines for error messages.
pub(super) struct StderrCapture {
    tail: Mutex<StderrTail>,
    ended: CancellationToken,
    log: Option<Arc<ServerLog>>,
    redactor: Arc<Redactor>,
}

/// The last lines of stderr. The text is raw, and is redacted only when it is shown.
#[derive(Default)]
struct StderrTail {
    lines: VecDeque<String>,
    unfinished: Vec<u8>,
}

impl StderrCapture {
    pub(super) fn new(log: Option<Arc<ServerLog>>, redactor: Arc<Redactor>) -> Self {
        Self { tail: Mutex::default(), ended: CancellationToken::new(), log, redactor }
    }

    /// Reads `stderr` to its end.
    pub(super) async fn drain(self: Arc<Self>, mut stderr: ChildStderr) {
        // Most servers say little, so the buffer starts small.
        let mut buffer = vec![0; 512];
        let mut burst = 0;
        while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
            self.append(&buffer[..read]);
            if read == buffer.len() {
                buffer.resize(LINE_BYTES, 0);
            }
            burst += read;
            if burst >= BURST_BYTES {
                burst = 0;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        if !self.tail.lock().unfinished.is_empty() {
            self.append(b"\n");
        }
        self.ended.cancel();
    }

    fn append(&self, bytes: &[u8]) {
        let mut tail = self.tail.lock();
        let Some(end) = memchr::memrchr(b'\n', bytes) else {
            let room = LINE_BYTES.saturating_sub(tail.unfinished.len());
            return tail.unfinished.extend_from_slice(&bytes[..bytes.len().min(room)]);
        };
        let mut finished = std::mem::replace(&mut tail.unfinished, bytes[end + 1..].to_vec());
        finished.extend_from_slice(&bytes[..end]);
        let finished = String::from_utf8_lossy(&finished);

        let newest = finished.rsplit('\n').filter(|line| !line.trim().is_empty()).take(TAIL_LINES);
        let newest: Vec<&str> = newest.collect();
        tail.lines.extend(newest.into_iter().rev().map(str::to_owned));
        let excess = tail.lines.len().saturating_sub(TAIL_LINES);
        tail.lines.drain(..excess);
        if let Some(log) = &self.log {
            log.append(&finished);
        }
    }

    /// Appends a line that did not come from stderr to the log.
    pub(super) fn log_line(&self, line: &str) {
        if let Some(log) = &self.log {
            let line = line[..line.floor_char_boundary(LINE_BYTES)].trim_end();
            // A line break becomes a return, which is escaped, so a note cannot forge entries.
            log.append(&line.replace('\n', "\r"));
        }
    }

    pub(super) async fn wait_for_end(&self, limit: Duration) {
        let _ = tokio::time::timeout(limit, self.ended.cancelled()).await;
    }

    /// The last lines, redacted and printable, joined by ` | `.
    pub(super) fn last_lines(&self) -> String {
        let tail = self.tail.lock();
        let unfinished = String::from_utf8_lossy(&tail.unfinished);
        let lines = tail.lines.iter().map(String::as_str).chain([unfinished.as_ref()]);
        let shown = lines.filter(|line| !line.trim().is_empty()).map(|line| {
            let line = self.redactor.redact(&without_colours(line));
            shorten(&printable(line.trim()), TAIL_LINE_CHARS)
        });
        shown.collect::<Vec<_>>().join(" | ")
    }
}
