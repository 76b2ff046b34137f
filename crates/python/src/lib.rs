//! `mcpool._native`, on which the Python package is built.
//!
//! The pools run on one thread that never takes the GIL. Whatever Python must do, from finishing a
//! call to running a callback, is posted to a `Channel` that the caller's thread or event loop
//! reads. So a callback runs where its call was made, and neither side can block the other's exit.

mod agent;
mod callbacks;
mod channel;
mod error;
mod logs;
mod operation;
mod pool;
mod runtime;
mod toolset;
mod values;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::agent::{Agent, Events, Login};
    #[pymodule_export]
    use crate::channel::Channel;
    #[pymodule_export]
    use crate::logs::forward_logs;
    #[pymodule_export]
    use crate::operation::Operation;
    #[pymodule_export]
    use crate::pool::Pool;
    #[pymodule_export]
    use crate::toolset::Toolset;
    #[pymodule_export]
    use crate::values::ToolResult;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
