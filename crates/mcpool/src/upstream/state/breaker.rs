//! The circuit breaker, which fails calls at once while a server keeps failing them.

use tokio::time::Instant;

use crate::config::BreakerSettings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BreakerState {
    /// Calls pass. Enough strikes (failed calls) in a row → `Open`.
    Closed { strikes: u32 },
    /// Calls are refused. From `until`, the next call goes as the trial → `Trial`.
    Open { until: Instant },
    /// One call is testing the server. A reply → `Closed`. A strike → `Open`.
    Trial,
}

/// Whether the breaker lets a call through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Pass,
    /// The call tests the server. Call [`Breaker::trial_ended`] however the call ends.
    Trial,
    /// Calls are refused until this time, if it is known.
    Refused(Option<Instant>),
}

/// The circuit breaker of one instance.
pub(crate) struct Breaker {
    settings: BreakerSettings,
    state: BreakerState,
}

impl Breaker {
    pub fn new(settings: BreakerSettings) -> Self {
        Self { settings, state: BreakerState::Closed { strikes: 0 } }
    }

    pub fn open_until(&self, now: Instant) -> Option<Instant> {
        match self.state {
            BreakerState::Open { until } if now < until => Some(until),
            _ => None,
        }
    }

    pub fn has_no_strikes(&self) -> bool {
        self.state == BreakerState::Closed { strikes: 0 }
    }

    pub fn admit(&mut self, now: Instant) -> Admission {
        match self.state {
            BreakerState::Closed { .. } => Admission::Pass,
            BreakerState::Open { until } if until <= now => {
                self.state = BreakerState::Trial;
                Admission::Trial
            }
            _ => Admission::Refused(self.open_until(now)),
        }
    }

    /// Closes the breaker. Any reply does this, since an error too shows that the server is alive.
    pub fn reset(&mut self) {
        self.state = BreakerState::Closed { strikes: 0 };
    }

    /// Counts a failed call.
    pub fn strike(&mut self, now: Instant) {
        self.state = match self.state {
            BreakerState::Closed { strikes } if strikes + 1 < self.settings.strikes => {
                BreakerState::Closed { strikes: strikes + 1 }
            }
            BreakerState::Open { until } if now < until => return,
            _ => BreakerState::Open { until: now + self.settings.open_for },
        };
    }

    /// Lets the next call be the trial, if this trial was cancelled and so showed nothing.
    pub fn trial_ended(&mut self, now: Instant) {
        if self.state == BreakerState::Trial {
            self.state = BreakerState::Open { until: now };
        }
    }

    /// Ends the open period, so that a new connection gets its trial at once.
    pub fn reconnected(&mut self, now: Instant) {
        if let BreakerState::Open { until } = &mut self.state {
            *until = now;
        }
    }

    /// The state's name in a server's status.
    pub fn name(&self, now: Instant) -> &'static str {
        match self.state {
            BreakerState::Closed { .. } => "closed",
            _ if self.open_until(now).is_some() => "open",
            _ => "half_open",
        }
    }
}
