//! The queue through which the runtime's thread tells one event loop, or one waiting thread, what
//! has happened.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::{Condvar, Mutex};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::error::Raised;
use crate::values::Output;

/// The most bytes of progress and log messages that wait for Python. Later ones are dropped.
const MAX_REPORT_BYTES: usize = 16 << 20;

/// Something that happened to an operation.
pub enum Event {
    Ended(Result<Output, Raised>),
    /// The callback of this kind must be run on this JSON. With a question's id, its outcome is
    /// awaited.
    Callback {
        kind: &'static str,
        json: String,
        question: Option<u64>,
    },
    /// The answer to this question is no longer wanted.
    Withdrawn(u64),
}

/// A callback's value as JSON, or the text of its exception.
pub type Answer = Result<String, String>;

#[derive(Default)]
struct QueueState {
    /// The events, each with its operation's id.
    events: Vec<(u64, Event)>,
    report_bytes: usize,
    last_question: u64,
    questions: HashMap<u64, oneshot::Sender<Answer>>,
    /// The operations that wait for `flush`.
    deferred: Vec<BoxFuture<'static, ()>>,
}

/// The state that a [`Channel`] shares with its operations.
#[derive(Default)]
pub struct Queue {
    state: Mutex<QueueState>,
    filled: Condvar,
    /// A pipe that becomes readable with the first event, if an event loop watches the channel.
    #[cfg(unix)]
    pipe: std::sync::OnceLock<(std::os::unix::net::UnixStream, std::os::unix::net::UnixStream)>,
}

impl Queue {
    pub fn post(self: &Arc<Self>, operation: u64, event: Event) {
        let mut state = self.state.lock();
        if let Event::Callback { json, question: None, .. } = &event {
            if state.report_bytes > MAX_REPORT_BYTES {
                return;
            }
            state.report_bytes += json.len();
        }
        state.events.push((operation, event));
        if state.events.len() == 1 {
            drop(state);
            // As a task, the wake-up comes after the calls that ended together with this one.
            let this = self.clone();
            match Handle::try_current() {
                Ok(runtime) => drop(runtime.spawn(async move { this.wake_reader() })),
                Err(_) => this.wake_reader(),
            }
        }
    }

    fn wake_reader(&self) {
        #[cfg(unix)]
        if let Some((_, writer)) = self.pipe.get() {
            let _ = std::io::Write::write(&mut &*writer, &[0]);
        }
        self.filled.notify_one();
    }

    /// Has Python run a callback, and waits for its outcome. Dropping the future withdraws the
    /// question.
    pub async fn ask(self: &Arc<Self>, operation: u64, kind: &'static str, json: String) -> Answer {
        struct Open<'a>(&'a Arc<Queue>, u64, u64);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                let Self(queue, operation, id) = *self;
                let unanswered = queue.state.lock().questions.remove(&id);
                unanswered.inspect(|_| queue.post(operation, Event::Withdrawn(id)));
            }
        }
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut state = self.state.lock();
            state.last_question += 1;
            let id = state.last_question;
            state.questions.insert(id, sender);
            id
        };
        let _open = Open(self, operation, id);
        self.post(operation, Event::Callback { kind, json, question: Some(id) });
        answer.await.unwrap_or_else(|_| Err("it was not answered".to_owned()))
    }

    pub fn defer(&self, work: BoxFuture<'static, ()>) {
        self.state.lock().deferred.push(work);
    }

    fn take_events(&self) -> Vec<(u64, Event)> {
        let mut state = self.state.lock();
        state.report_bytes = 0;
        std::mem::take(&mut state.events)
    }
}

/// An event as Python gets it: the operation's id, a word for what happened, and a value.
type PyEvent<'py> = (u64, &'static str, Bound<'py, PyAny>);

/// The reader's end of a queue.
#[pyclass(frozen, module = "mcpool._native")]
#[derive(Default)]
pub struct Channel(pub Arc<Queue>);

#[pymethods]
impl Channel {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// A descriptor that is readable while there may be events.
    fn fileno(&self) -> PyResult<i32> {
        #[cfg(unix)]
        {
            let (reader, writer) = std::os::unix::net::UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            writer.set_nonblocking(true)?;
            Ok(std::os::fd::AsRawFd::as_raw_fd(&self.0.pipe.get_or_init(|| (reader, writer)).0))
        }
        #[cfg(not(unix))]
        Err(pyo3::exceptions::PyNotImplementedError::new_err("use `wait`"))
    }

    /// Takes the events that have come.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Vec<PyEvent<'py>>> {
        #[cfg(unix)]
        if let Some((reader, _)) = self.0.pipe.get() {
            let _ = std::io::Read::read(&mut &*reader, &mut [0; 64]);
        }
        let convert = |(operation, event)| {
            let (what, value) = match event {
                Event::Ended(Ok(output)) => ("done", Output::into_python(output, py)?),
                Event::Ended(Err(raised)) => ("failed", Raised::into_exception(raised, py)?),
                Event::Callback { kind, json, question } => {
                    ("callback", (kind, json, question).into_bound_py_any(py)?)
                }
                Event::Withdrawn(question) => ("withdrawn", question.into_bound_py_any(py)?),
            };
            Ok((operation, what, value))
        };
        self.0.take_events().into_iter().map(convert).collect()
    }

    /// Waits, without the GIL, until there are events or the time is up. Returns whether there are.
    fn wait(&self, py: Python<'_>, milliseconds: u64) -> bool {
        py.detach(|| {
            let (mut state, limit) = (self.0.state.lock(), Duration::from_millis(milliseconds));
            self.0.filled.wait_while_for(&mut state, |it| it.events.is_empty(), limit);
            !state.events.is_empty()
        })
    }

    /// Starts the deferred operations, with one wake-up of the runtime's thread.
    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        let deferred = std::mem::take(&mut self.0.state.lock().deferred);
        let start_all = async { deferred.into_iter().for_each(|work| drop(tokio::spawn(work))) };
        crate::runtime::Runtime::current(py)?.handle.spawn(start_all);
        Ok(())
    }

    /// Answers a question with JSON, or if `failed`, with the text of an error.
    fn answer(&self, question: u64, text: String, failed: bool) {
        let waiting = self.0.state.lock().questions.remove(&question);
        let _ = waiting.map(|it| it.send(if failed { Err(text) } else { Ok(text) }));
    }
}
