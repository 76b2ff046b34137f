//! The three levels at which rules are written.

/// Where a rule was written, the highest authority first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Level {
    /// The top level of the config. Its rules bind every agent.
    Gateway,
    Agent,
    Session,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Gateway, Self::Agent, Self::Session];

    pub fn name(self) -> &'static str {
        ["gateway", "agent", "session"][self as usize]
    }
}
