//! The thread that runs this process's pools, and values that must not be touched after a fork.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use crate::error::Raised;

/// The runtime, and the process that has its thread. It is locked only under the GIL, and so never
/// during a fork.
static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);

/// A handle on the runtime of one process.
#[derive(Clone, Copy)]
pub struct Runtime {
    pub handle: &'static Handle,
    pid: u32,
}

impl Runtime {
    /// The runtime, which is started on first use. A child that was forked after that cannot have
    /// one: locks that the parent's threads held stay held in it, and SQLite forbids it.
    pub fn current(_gil: pyo3::Python<'_>) -> pyo3::PyResult<Self> {
        let mut known = RUNTIME.lock();
        if let Some(runtime) = *known {
            drop(known);
            return if runtime.is_parents() { Err(forked().into()) } else { Ok(runtime) };
        }
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = Box::leak(Box::new(runtime.handle().clone()));
        let run = move || runtime.block_on(std::future::pending::<()>());
        std::thread::Builder::new().name("mcpool".to_owned()).spawn(run)?;
        Ok(*known.insert(Self { handle, pid: std::process::id() }))
    }

    pub fn is_parents(self) -> bool {
        self.pid != std::process::id()
    }
}

fn forked() -> Raised {
    let why = "this process was forked from one that had made a pool, so it can use none; \
               make pools only after the fork, or start the process with `spawn`";
    Raised::new("forked", why)
}

/// A value that belongs to a pool. In a forked child it can be neither used nor dropped, since
/// dropping it would stop the parent's servers.
pub struct Guarded<T> {
    /// `None` only while the value is dropped.
    value: Option<T>,
    owner: Owner,
}

/// The pool that a [`Guarded`] value belongs to.
#[derive(Clone)]
pub struct Owner {
    pub runtime: Runtime,
    is_closed: Arc<AtomicBool>,
}

impl Owner {
    pub fn new(runtime: Runtime) -> Self {
        Self { runtime, is_closed: Arc::default() }
    }

    pub fn guard<T>(&self, value: T) -> Guarded<T> {
        Guarded { value: Some(value), owner: self.clone() }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }
}

impl<T> Guarded<T> {
    /// The value, if its pool is open and this process's.
    pub fn get(&self) -> Result<&T, Raised> {
        let value = self.get_even_if_closed()?;
        match self.owner.is_closed.load(Ordering::Relaxed) {
            true => Err(Raised::new("closed", "the pool has been closed; make a new one")),
            false => Ok(value),
        }
    }

    pub fn get_even_if_closed(&self) -> Result<&T, Raised> {
        self.value.as_ref().filter(|_| !self.owner.runtime.is_parents()).ok_or_else(forked)
    }

    /// The value, if this process is a forked child of its own.
    #[cfg(unix)]
    pub fn of_parent(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.owner.runtime.is_parents())
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Runs `work`, which may start servers or read files, without the GIL.
    pub fn with<R: Send>(
        &self,
        py: pyo3::Python<'_>,
        work: impl FnOnce(&T) -> Result<R, Raised> + Send,
    ) -> Result<R, Raised>
    where
        T: Sync,
    {
        let value = self.get()?;
        py.detach(|| {
            let _context = self.owner.runtime.handle.enter();
            work(value)
        })
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.owner.runtime.is_parents() {
            std::mem::forget(self.value.take());
        } else {
            let _context = self.owner.runtime.handle.enter();
            self.value = None;
        }
    }
}
