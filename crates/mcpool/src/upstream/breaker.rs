//! The circuit breaker: a state machine without I/O or a clock.

use tokio::time::Instant;

use crate::config::BreakerSettings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Enough strikes in a row → `Open`.
    Closed { strikes: u32 },
    /// From `until`, one call may go as the trial → `Trial`.
    Open { until: Instant },
    /// A reply → `Closed`. A strike → `Open`.
    Trial,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Pass,
    /// The caller must report [`Breaker::trial_ended`] whatever becomes of it.
    Trial,
    /// Until then, if that is known.
    Refused(Option<Instant>),
}

pub(crate) struct Breaker {
    settings: BreakerSettings,
    state: State,
}

impl Breaker {
    pub fn new(settings: BreakerSettings) -> Self {
        Self { settings, state: State::Closed { strikes: 0 } }
    }

    pub fn open_until(&self, now: Instant) -> Option<Instant> {
        match self.state {
            State::Open { until } if now < until => Some(until),
            _ => None,
        }
    }

    pub fn admit(&mut self, now: Instant) -> Admission {
        match self.state {
            State::Closed { .. } => Admission::Pass,
            State::Open { until } if until <= now => {
                self.state = State::Trial;
                Admission::Trial
            }
            _ => Admission::Refused(self.open_until(now)),
        }
    }

    /// Any reply proves life, an error too.
    pub fn replied(&mut self) {
        self.state = State::Closed { strikes: 0 };
    }

    pub fn strike(&mut self, now: Instant) {
        self.state = match self.state {
            State::Closed { strikes } if strikes + 1 < self.settings.strikes => {
                State::Closed { strikes: strikes + 1 }
            }
            State::Open { until } if now < until => return,
            _ => State::Open { until: now + self.settings.open_for },
        };
    }

    /// A trial that was cancelled proved nothing, and leaves its place to the next call.
    pub fn trial_ended(&mut self, now: Instant) {
        if self.state == State::Trial {
            self.state = State::Open { until: now };
        }
    }

    /// A new connection deserves its trial at once.
    pub fn reconnected(&mut self, now: Instant) {
        if let State::Open { until } = &mut self.state {
            *until = now;
        }
    }

    pub fn name(&self, now: Instant) -> &'static str {
        match self.state {
            State::Closed { .. } => "closed",
            _ if self.open_until(now).is_some() => "open",
            _ => "half_open",
        }
    }
}
