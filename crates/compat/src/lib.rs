//! Guards the released Rust API: this crate stops compiling when a change would break a user.
//!
//! Each module uses every documented item of one release, with the signature that the item had.
//! Nothing here is ever run. When this crate fails to compile, restore the item, with an alias or
//! a forwarding method if it has a new name. CONTRIBUTING.md says how to add a release.

#![allow(dead_code, deprecated, unused_imports, unused_variables, clippy::all)]

/// Compiles only if the type has all of these traits.
macro_rules! implements {
    ($type:ty: $($traits:tt)+) => {
        const _: fn() = {
            fn check<T: ?Sized + $($traits)+>() {}
            check::<$type>
        };
    };
}

#[path = "../releases/0.1.0/api.rs"]
mod v0_1_0;

/// Compiles only if the future can be spawned on a runtime with several threads.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}
