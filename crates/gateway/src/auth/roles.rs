//! Roles in the admin API.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a caller may do in the admin API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Everything.
    Admin,
    /// List and decide the calls that wait for approval.
    Approver,
    /// Read the audit trail, and all that a viewer can.
    Auditor,
    /// Read how the gateway is set up and how it runs.
    Viewer,
}

impl Role {
    /// Every role.
    pub const ALL: [Self; 4] = [Self::Admin, Self::Approver, Self::Auditor, Self::Viewer];

    /// The role's name in the config, the API and the store.
    pub fn name(self) -> &'static str {
        ["admin", "approver", "auditor", "viewer"][self as usize]
    }

    /// The role of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }

    pub(crate) fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self, other) == (Self::Auditor, Self::Viewer)
    }
}
