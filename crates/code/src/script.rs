//! The host's handle on a running script.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::engine::{self, Event, STACK_BYTES, Settlement};
use crate::limits::{Limits, ScriptError};
use crate::usage::ScriptUsage;

/// The least time between two looks at a script's clock.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// A script that runs on a thread of its own. Dropping the handle stops it.
pub struct Script {
    usage: Arc<ScriptUsage>,
    /// The script's limits on calls and output bound this queue.
    events: UnboundedReceiver<Event>,
    settlements: mpsc::Sender<(usize, Settlement)>,
}

impl Script {
    /// Starts `code` as the body of an async function. `place` is dropped when the thread has
    /// ended, so that the host can count the threads.
    pub fn start(
        code: String,
        limits: Limits,
        place: impl Send + 'static,
    ) -> Result<Self, ScriptError> {
        let usage = Arc::new(ScriptUsage::new(limits));
        let ((sender, events), (settlements, receiver)) = (unbounded_channel(), mpsc::channel());
        let own = usage.clone();
        let run = move || {
            own.set_computing(true);
            let outcome = engine::run(&code, &own, sender.clone(), &receiver);
            own.set_computing(false);
            drop(place);
            let _ = sender.send(Event::Ended(outcome));
        };
        let thread = std::thread::Builder::new().name("mcpool-code".into()).stack_size(STACK_BYTES);
        thread.spawn(run).map_err(|error| ScriptError::Engine(error.to_string()))?;
        Ok(Self { usage, events, settlements })
    }

    /// Waits for the next event, and keeps the script's time meanwhile. No event is lost if the
    /// future is dropped.
    pub async fn next(&mut self) -> Event {
        loop {
            if self.usage.compute_left().is_zero() {
                self.usage.stop(ScriptError::Compute(self.usage.limits.compute));
            }
            if let Some(reason) = self.usage.stop_reason() {
                return self.events.try_recv().unwrap_or(Event::Ended(Err(reason.clone())));
            }
            let wait = self.usage.compute_left().max(CLOCK_STEP);
            if let Ok(event) = tokio::time::timeout(wait, self.events.recv()).await {
                let broke = || ScriptError::Engine("the engine broke".to_owned());
                return event.unwrap_or_else(|| Event::Ended(Err(broke())));
            }
        }
    }

    /// Gives the script the outcome of a call.
    pub fn settle(&self, id: usize, settlement: Settlement) {
        let (Ok(json) | Err(json), limit) = (&settlement, self.usage.limits.memory_bytes);
        match self.usage.unread_bytes.fetch_add(json.len(), Ordering::Relaxed) + json.len() {
            unread if unread > limit => self.usage.stop(ScriptError::Memory(limit)),
            _ => drop(self.settlements.send((id, settlement))),
        }
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.usage.stop(ScriptError::Engine("it was cancelled".to_owned()));
        self.usage.demote();
    }
}
