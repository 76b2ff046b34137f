//! A script's own thread: QuickJS, and the loop that feeds it the outcomes of its calls.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;

use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value};
use tokio::sync::mpsc::UnboundedSender;

use crate::allocator::Metered;
use crate::limits::ScriptError;
use crate::usage::ScriptUsage;

/// The stack of a script's thread. QuickJS may use half, which leaves room for the steps between
/// its checks.
pub(crate) const STACK_BYTES: usize = 16 << 20;
/// How much of an error's text, or of a tool's name, is kept.
const TEXT_BYTES: usize = 4096;

/// What a script tells its host.
#[derive(Debug, PartialEq)]
pub enum Event {
    /// It asks for a call, whose outcome goes to [`Script::settle`](crate::Script::settle).
    Call(Call),
    /// It printed or returned this line.
    Printed(String),
    /// It has ended. If it ended well, all its calls have been settled.
    Ended(Result<(), ScriptError>),
}

/// A call that a script asks for.
#[derive(Debug, PartialEq)]
pub struct Call {
    /// The number of calls that the script made before this one.
    pub id: usize,
    /// The tool's name, as the script wrote it.
    pub tool: String,
    /// The arguments. They are JSON unless the script meddled, so the host must check them.
    pub arguments: String,
}

/// The outcome of a call, as JSON: the value of its promise, or the fields of the error to throw.
pub type Settlement = Result<String, String>;

/// The host's side of the functions that the prelude is given.
struct Host {
    usage: Arc<ScriptUsage>,
    events: UnboundedSender<Event>,
    calls: Cell<usize>,
    /// The size of the arguments of each open call.
    open: RefCell<HashMap<usize, usize>>,
    printed_bytes: Cell<usize>,
    outcome: RefCell<Option<Result<(), ScriptError>>>,
}

impl Host {
    fn send(&self, mut tool: String, arguments: String) -> usize {
        let (limits, id) = (self.usage.limits, self.calls.replace(self.calls.get() + 1));
        let mut open = self.open.borrow_mut();
        if id >= limits.calls {
            self.usage.stop(ScriptError::Calls(limits.calls));
        } else if open.values().sum::<usize>() + arguments.len() > limits.memory_bytes {
            self.usage.stop(ScriptError::Memory(limits.memory_bytes));
        } else if self.usage.stop_reason().is_none() {
            open.insert(id, arguments.len());
            keep_start(&mut tool, TEXT_BYTES);
            let _ = self.events.send(Event::Call(Call { id, tool, arguments }));
        }
        id
    }

    fn print(&self, mut line: String) {
        if self.usage.stop_reason().is_some() {
            return;
        }
        let (limit, before) = (self.usage.limits.output_bytes, self.printed_bytes.get());
        self.printed_bytes.set(before + line.len() + 1);
        let is_too_long = before + line.len() > limit;
        keep_start(&mut line, limit.saturating_sub(before));
        let _ = self.events.send(Event::Printed(line));
        if is_too_long {
            self.usage.stop(ScriptError::Output(limit));
        }
    }

    fn finish(&self, thrown: Option<String>) {
        let thrown = thrown.map(|mut text| {
            keep_start(&mut text, TEXT_BYTES);
            ScriptError::Thrown(text)
        });
        self.outcome.borrow_mut().get_or_insert(thrown.map_or(Ok(()), Err));
    }

    /// How the script ends, if it has nothing more to do. Calls that it did not await still finish.
    fn ending(&self) -> Option<Result<(), ScriptError>> {
        match (self.outcome.borrow().clone(), self.open.borrow().is_empty()) {
            (Some(Err(error)), _) => Some(Err(error)),
            (outcome, true) => Some(outcome.unwrap_or(Err(ScriptError::Stalled))),
            (_, false) => None,
        }
    }
}

fn keep_start(text: &mut String, bytes: usize) {
    text.truncate(text.floor_char_boundary(bytes));
    text.shrink_to_fit();
}

/// Runs `code` to its end on the calling thread.
pub(crate) fn run(
    code: &str,
    usage: &Arc<ScriptUsage>,
    events: UnboundedSender<Event>,
    settlements: &Receiver<(usize, Settlement)>,
) -> Result<(), ScriptError> {
    let (calls, open, printed_bytes, outcome) = Default::default();
    let host = Rc::new(Host { usage: usage.clone(), events, calls, open, printed_bytes, outcome });
    let outcome = Runtime::new_with_alloc(Metered::new(usage.clone())).and_then(|runtime| {
        runtime.set_max_stack_size(STACK_BYTES / 2);
        let watched = usage.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || watched.stop_reason().is_some())));
        Context::full(&runtime)?.with(|context| drive(&context, code, &host, settlements))
    });
    match usage.stop_reason() {
        Some(reason) => Err(reason.clone()),
        None => outcome.unwrap_or_else(|error| Err(ScriptError::Engine(error.to_string()))),
    }
}

/// Starts the script, and resumes it with each outcome until it ends.
fn drive(
    context: &Ctx,
    code: &str,
    host: &Rc<Host>,
    settlements: &Receiver<(usize, Settlement)>,
) -> rquickjs::Result<Result<(), ScriptError>> {
    let (settle, usage) = (start(context, code, host)?, &host.usage);
    loop {
        while usage.stop_reason().is_none()
            && let Err(thrown) = context.drain_jobs()
        {
            thrown.into_value(context)?;
        }
        if let Some(ending) = usage.stop_reason().cloned().map(Err).or_else(|| host.ending()) {
            return Ok(ending);
        }
        usage.set_computing(false);
        let Ok((id, settlement)) = settlements.recv() else { return Ok(Ok(())) };
        usage.set_computing(true);
        host.open.borrow_mut().remove(&id);
        let is_result = settlement.is_ok();
        let (Ok(json) | Err(json)) = settlement;
        usage.unread_bytes.fetch_sub(json.len(), Ordering::Relaxed);
        settle.call::<_, ()>((id, is_result, json))?;
    }
}

/// Runs the script up to its first wait. Returns the function that settles its calls.
fn start<'js>(context: &Ctx<'js>, code: &str, host: &Rc<Host>) -> rquickjs::Result<Function<'js>> {
    let prelude = install(context, host)?;
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some("code".to_owned()));
    // The code begins on the first line, so that errors name its own lines. A NUL can only stand in
    // a literal, where its escape means the same.
    let source = format!("(async () => {{ {}\n}})", code.replace('\0', "\\x00"));
    let (entry, argument) = match context.eval_with_options::<Value, _>(source, options) {
        Ok(main) => ("start", main),
        Err(_) => ("fail", context.catch()),
    };
    prelude.get::<_, Function>(entry)?.call::<_, Value>((argument,))?;
    prelude.get("settle")
}

/// Runs the prelude, and returns its functions.
fn install<'js>(context: &Ctx<'js>, host: &Rc<Host>) -> rquickjs::Result<Object<'js>> {
    let [sender, printer, finisher] = [(); 3].map(|()| host.clone());
    context.eval::<Function, _>(include_str!("prelude.js"))?.call((
        Function::new(context.clone(), move |tool, arguments| sender.send(tool, arguments))?,
        Function::new(context.clone(), move |line| printer.print(line))?,
        Function::new(context.clone(), move |thrown| finisher.finish(thrown))?,
    ))
}
