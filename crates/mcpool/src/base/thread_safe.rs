//! Spares the compiler from proving `Send` and `Sync` over and over.

/// States that a struct is `Send` and `Sync`, given the names of all its fields, and checks that it is.
///
/// To prove a future `Send`, the compiler walks every type that the future can reach, and it keeps no
/// result that involves a lifetime. A handle such as `Agent` reaches thousands of types, and hundreds of
/// futures hold one. A stated impl ends the walk, which is then made once, by the check below.
#[doc(hidden)]
#[macro_export]
macro_rules! __thread_safe {
    ($name:ident: $($field:tt)*) => {
        #[allow(unsafe_code)]
        const _: () = {
            // SAFETY: this compiles only if each field is `Send` and `Sync`, and no field is left out.
            unsafe impl Send for $name {}
            // SAFETY: as above.
            unsafe impl Sync for $name {}
            let _ = |value: &$name| {
                fn check<T: Send + Sync>(_: &T) {}
                let $name { $($field: _),* } = value;
                $(check(&value.$field);)*
            };
        };
    };
}

pub use __thread_safe as thread_safe;
