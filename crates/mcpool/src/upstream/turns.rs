//! Whose turn it is: `max_concurrent_calls`, interactive tools and spare processes.

use std::sync::Arc;
use std::time::Duration;

use mcpool_wire::Era;
use tokio::time::{Instant, timeout};

use super::listing::ListedItem;
use super::{Core, Upstream};
use crate::base::error::{Failure, FailureKind};

/// How long a tool that may have asked a question is treated as interactive.
const SUSPICION: Duration = Duration::from_secs(600);
/// A spare is for a busy moment, so it goes even where the server has no idle timeout.
const SPARE_IDLE: Duration = Duration::from_secs(60);

/// A call's place at one process, from its arrival to its end.
pub(super) struct Turn {
    pub core: Arc<Core>,
    pub is_exclusive: bool,
    held: u32,
}

impl Turn {
    fn join(core: &Arc<Core>, is_interactive: bool) -> Self {
        let mut state = core.state.lock();
        state.in_flight += 1;
        // A modern server's questions come back as results, so they need no exclusion.
        let is_exclusive =
            is_interactive && state.dialect.is_none_or(|dialect| dialect.era == Era::Legacy);
        Self { core: core.clone(), is_exclusive, held: 0 }
    }

    fn wanted(&self) -> u32 {
        if self.is_exclusive { self.core.config.max_concurrent_calls } else { 1 }
    }

    fn try_take(&mut self) -> bool {
        if let Ok(permit) = self.core.turns.try_acquire_many(self.wanted()) {
            permit.forget();
            self.held = self.wanted();
        }
        self.held > 0
    }

    async fn take(mut self) -> Self {
        if let Ok(permit) = self.core.turns.acquire_many(self.wanted()).await {
            permit.forget();
            self.held = self.wanted();
        }
        self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.core.turns.add_permits(self.held as usize);
        let mut state = self.core.state.lock();
        state.in_flight -= 1;
        if state.in_flight == 0 {
            state.last_used = Instant::now();
            drop(state);
            self.core.changed.notify_waiters();
        }
    }
}

impl Upstream {
    pub(super) async fn turn(&self, server: &str, name: Option<&str>) -> Result<Turn, Failure> {
        let is_interactive = name.is_some_and(|name| self.is_interactive(name));
        let mut turn = Turn::join(&self.core, is_interactive);
        if turn.try_take() {
            return Ok(turn);
        }
        let mut queues = vec![turn];
        for spare in self.spares_for_overflow() {
            let mut turn = Turn::join(&spare, is_interactive);
            if turn.try_take() {
                return Ok(turn);
            }
            queues.push(turn);
        }
        let limit = self.config.queue_timeout;
        let first =
            futures_util::future::select_all(queues.into_iter().map(|turn| Box::pin(turn.take())));
        timeout(limit, first).await.map(|(turn, ..)| turn).map_err(|_| {
            let message = format!(
                "The server {server:?} was busy with other calls for {} s (see max_concurrent_calls and interactive). The call was not sent.",
                limit.as_secs_f64()
            );
            Failure::new(FailureKind::Unavailable, message).with_retry_after(Duration::from_secs(1))
        })
    }

    /// The spares, with a new one if all are in use and another is allowed.
    fn spares_for_overflow(&self) -> Vec<Arc<Core>> {
        let mut spares = self.spares.lock();
        let has_room = spares.len() + 1 < self.config.max_processes as usize && !self.is_stopped();
        if has_room && spares.iter().all(|spare| spare.state.lock().in_flight > 0) {
            let spare = Arc::new(Core {
                idle_timeout: self.idle_timeout.or(Some(SPARE_IDLE)),
                credential: self.credential.clone(),
                suspected_askers: self.suspected_askers.clone(),
                ..Core::new(self.config.clone(), self.label.clone(), self.deps.clone())
            });
            spare.state.lock().dialect = self.state.lock().dialect;
            self.deps.io.tasks.spawn(spare.clone().drive());
            spares.push(spare);
        }
        spares.clone()
    }
}

impl Core {
    fn is_interactive(&self, name: &str) -> bool {
        self.config.interactive.matches(name)
            || self.suspected_askers.lock().get(name).is_some_and(|until| Instant::now() < *until)
    }

    pub(super) fn learn_interactive(&self, tools: &[Arc<ListedItem>]) {
        let (mut askers, now) = (self.suspected_askers.lock(), Instant::now());
        askers.retain(|_, until| now < *until);
        askers.extend(tools.iter().map(|tool| (tool.key.clone(), now + SUSPICION)));
    }
}
