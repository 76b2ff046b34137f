//! Protocol revisions and the two eras that they fall into.

use crate::method::named;

named! {
    /// How peers agree on a revision: by a handshake (legacy), or in every request (modern).
    Era {
        Legacy = "legacy",
        Modern = "modern",
    }
}

named! {
    /// A protocol revision, oldest first.
    Version {
        V2024_11_05 = "2024-11-05",
        V2025_03_26 = "2025-03-26",
        V2025_06_18 = "2025-06-18",
        V2025_11_25 = "2025-11-25",
        V2026_07_28 = "2026-07-28",
    }
}

impl Version {
    /// The newest revision with a handshake.
    pub const LEGACY: Self = Self::V2025_11_25;
    /// The newest revision without one.
    pub const MODERN: Self = Self::V2026_07_28;
    /// [`Self::MODERN`] as JSON.
    pub const MODERN_JSON: &[u8] = b"\"2026-07-28\"";
    /// Every revision, newest first.
    pub const ALL: [Self; 5] =
        [Self::MODERN, Self::LEGACY, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];

    /// The revision's era.
    pub fn era(self) -> Era {
        if self <= Self::LEGACY { Era::Legacy } else { Era::Modern }
    }
}
