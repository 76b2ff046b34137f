//! Work that Python waits for.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::callbacks::{CURRENT, CallbackSender};
use crate::channel::{Channel, Event};
use crate::error::Raised;
use crate::runtime::{Owner, Runtime};
use crate::values::Output;

type Work = Box<dyn FnOnce(&CallbackSender) -> BoxFuture<'static, Result<Output, Raised>> + Send>;

enum Stage {
    Prepared(Work),
    Started(AbortHandle),
}

/// One piece of work, which does nothing until it is started on a channel.
#[pyclass(frozen, module = "mcpool._native")]
pub struct Operation {
    runtime: Runtime,
    stage: Mutex<Stage>,
}

impl Operation {
    /// `work` gets the link to its caller, whose callbacks it may use.
    pub fn linked<T: Into<Output>, F>(
        owner: &Owner,
        work: impl FnOnce(&CallbackSender) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, Raised>> + Send + 'static,
    {
        let work =
            Box::new(|link: &CallbackSender| work(link).map(|it| it.map(Into::into)).boxed());
        Self { runtime: owner.runtime, stage: Mutex::new(Stage::Prepared(work)) }
    }

    pub fn new<T: Into<Output>>(
        owner: &Owner,
        work: impl Future<Output = Result<T, Raised>> + Send + 'static,
    ) -> Self {
        Self::linked(owner, |_| work)
    }
}

#[pymethods]
impl Operation {
    /// Starts the work, now or at the channel's next `flush`. Its events come under `id`.
    /// `callbacks` names the kinds of callback that the caller has.
    fn start(&self, channel: &Channel, id: u64, callbacks: Vec<String>, deferred: bool) {
        let (handle, registration) = AbortHandle::new_pair();
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Started(handle));
        let Stage::Prepared(work) = stage else { return };
        let link = CallbackSender::new(channel.0.clone(), id, callbacks);
        let task = async move {
            let work = AssertUnwindSafe(CURRENT.scope(link.clone(), work(&link))).catch_unwind();
            let Ok(outcome) = Abortable::new(work, registration).await else { return };
            let panicked = |_| Err(Raised::new("internal", "mcpool has a fault; see stderr"));
            link.post(Event::Ended(outcome.unwrap_or_else(panicked)));
        };
        match deferred {
            true => channel.0.defer(task.boxed()),
            false => drop(self.runtime.handle.spawn(task)),
        }
    }

    /// Cancels the work. A server that has its request is told.
    fn cancel(&self) {
        if let (Stage::Started(handle), false) = (&*self.stage.lock(), self.runtime.is_parents()) {
            handle.abort();
        }
    }
}
