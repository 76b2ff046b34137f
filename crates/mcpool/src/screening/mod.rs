//! Care with servers that others wrote: a check before a start, and checks of what they list.

mod osv;
mod pins;
mod scan;

pub(crate) use self::osv::{LaunchRefusal, OsvChecker};
pub(crate) use self::pins::{
    ALL_AGENTS, Definition, ListingSource, MemoryPinStore, PinRecord, Pins,
};
pub use self::pins::{PinChange, PinKey, PinStore};
pub use self::scan::Finding;
pub(crate) use self::scan::scan;
