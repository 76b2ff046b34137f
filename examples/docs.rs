//! Compiles the Rust code in the documentation, as doctests.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/guides/rust-library.md")]
struct Library;
