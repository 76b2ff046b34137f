//! Screening servers that others wrote: a malware check before a start (`osv`), pins on the
//! definitions that a server lists (`pins`), and a scan of those for prompt injection (`scan`).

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
