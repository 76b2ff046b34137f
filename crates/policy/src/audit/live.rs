//! The latest calls, kept in memory for whoever watches them, whether or not they are audited.
//!
//! Calls are collected only for a while after each read, so an unwatched call costs one atomic load.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mcpool::internal::intercept::CallerContext;
use mcpool_store::internal::now_ms;
use mcpool_wire::Method;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::caller::principal_id;

/// How many calls are kept: more than a person scrolls through.
const MAX_CALLS: usize = 500;
/// How long calls are collected after a read. A browser polls a hidden tab about once a minute.
const WATCH_TIME: Duration = Duration::from_secs(300);
/// The most bytes of a text that a caller chose.
const MAX_TEXT_BYTES: usize = 256;

/// A call that has ended. It holds no arguments, and no URI, which is a resource's argument.
#[derive(Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of an audit record")]
pub struct LiveCall {
    /// Counts the calls that this process has collected.
    pub number: u64,
    pub at: i64,
    pub agent: String,
    pub principal: String,
    pub user: Option<String>,
    pub method: String,
    pub server: String,
    pub tool: Option<String>,
    pub decision: String,
    pub rule: Option<String>,
    pub outcome: String,
    pub duration_ms: f64,
}

impl LiveCall {
    /// A call that no rule has objected to. `tool` is `<server>__<name>`.
    pub fn new(
        agent: &str,
        caller: &CallerContext,
        method: &str,
        (server, tool): (&str, &str),
    ) -> Self {
        let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        let is_named = [Method::CallTool, Method::GetPrompt].iter().any(|it| it.name() == method);
        Self {
            number: 0,
            at: 0,
            agent: agent.to_owned(),
            principal: cut(principal_id(caller)),
            user: caller.user.as_deref().map(cut),
            method: method.to_owned(),
            server: server.to_owned(),
            tool: is_named.then(|| cut(tool)),
            decision: "allow".to_owned(),
            rule: None,
            outcome: String::new(),
            duration_ms: 0.0,
        }
    }
}

/// The latest calls of this process.
#[derive(Default)]
pub struct LiveCalls {
    is_watched: AtomicBool,
    collected: Mutex<Collected>,
}

#[derive(Default)]
struct Collected {
    /// Newest first.
    calls: VecDeque<LiveCall>,
    count: u64,
    last_read: Option<Instant>,
}

impl LiveCalls {
    /// Whether calls are being collected. A [`LiveCall`] is worth making only then.
    pub fn is_watched(&self) -> bool {
        self.is_watched.load(Relaxed)
    }

    /// Adds a call that has just ended.
    pub fn add(&self, mut call: LiveCall, outcome: &str, duration: Duration) {
        (call.outcome, call.duration_ms) = (outcome.to_owned(), duration.as_micros() as f64 / 1e3);
        let mut collected = self.collected.lock();
        if collected.last_read.is_none_or(|at| at.elapsed() > WATCH_TIME) {
            // The next reader must not take the calls before this gap for the latest.
            self.is_watched.store(false, Relaxed);
            collected.calls = VecDeque::new();
            return;
        }
        collected.count += 1;
        (call.number, call.at) = (collected.count, now_ms());
        collected.calls.truncate(MAX_CALLS - 1);
        collected.calls.push_front(call);
    }

    /// The latest calls of one agent or of all, newest first. Reading keeps the collection going.
    pub fn read(&self, agent: Option<&str>, limit: usize) -> Vec<LiveCall> {
        let mut collected = self.collected.lock();
        collected.last_read = Some(Instant::now());
        self.is_watched.store(true, Relaxed);
        let is_wanted = |call: &&LiveCall| agent.is_none_or(|agent| agent == call.agent);
        collected.calls.iter().filter(is_wanted).take(limit).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(live: &LiveCalls, method: &str) {
        let caller = CallerContext { identity: None, user: None, session: None };
        live.add(LiveCall::new("a", &caller, method, ("s", "s__t")), "ok", Duration::ZERO);
    }

    #[test]
    fn only_the_latest_calls_are_kept_and_no_uri() {
        let live = LiveCalls::default();
        assert!(!live.is_watched() && live.read(None, 1).is_empty());
        (0..2 * MAX_CALLS).for_each(|_| add(&live, "tools/call"));
        add(&live, "resources/read");
        let calls = live.read(None, usize::MAX);
        assert_eq!(calls.len(), MAX_CALLS);
        assert_eq!([calls[0].tool.as_deref(), calls[1].tool.as_deref()], [None, Some("s__t")]);
    }

    #[test]
    fn collecting_stops_once_nobody_reads() {
        let live = LiveCalls::default();
        live.read(None, 1);
        add(&live, "tools/call");
        live.collected.lock().last_read = Instant::now().checked_sub(2 * WATCH_TIME);
        add(&live, "tools/call");
        assert!(!live.is_watched() && live.read(None, 1).is_empty());
    }
}
