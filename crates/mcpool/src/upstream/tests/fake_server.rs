//! A small MCP server on in-memory streams, which records when things happen to it.
//!
//! It takes a call of any tool, and acts on the arguments:
//!
//! - `seconds`: how long it works before it replies.
//! - `progress_every`: the seconds between progress reports meanwhile.
//! - `ask`: it asks the user a question, and replies once that is answered.
//! - `ask_after_reply`: it asks a question this many seconds after its reply.
//! - `task_ttl_ms`: it replies with a modern task that has this time to live.
//! - `exit`: it exits in place of the reply.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpool_wire::Version;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, split};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep};

use crate::transport::memory;

/// What the server does at an event, in place of its usual answer.
#[derive(Clone, Copy)]
pub(super) enum Reaction {
    Ignore,
    Refuse,
    Exit,
}

#[derive(Default)]
struct Script {
    reactions: HashMap<&'static str, Reaction>,
    /// The processes up to this number answer nothing.
    frozen: usize,
    /// The time until which every task is said to be working.
    tasks_end: f64,
    events: Vec<(f64, String)>,
}

/// All processes of the server. An event is `start`, `end`, a method, or the name of a called tool.
#[derive(Clone)]
pub(super) struct FakeServer {
    epoch: Instant,
    script: Arc<Mutex<Script>>,
}

/// A message to write, or `None` to exit.
type Output = UnboundedSender<Option<Value>>;

impl FakeServer {
    pub fn listen() -> Self {
        let server = Self { epoch: Instant::now(), script: Arc::default() };
        let (this, mut connections) = (server.clone(), memory::listen());
        tokio::spawn(async move {
            while let Some(stream) = connections.recv().await {
                tokio::spawn(this.clone().run_process(stream));
            }
        });
        server
    }

    pub fn epoch(&self) -> Instant {
        self.epoch
    }

    /// The time, rounded to a tenth of a second since each timer may fire a millisecond late.
    pub fn now(&self) -> f64 {
        (self.epoch.elapsed().as_secs_f64() * 10.0).round() / 10.0
    }

    pub fn on(&self, event: &'static str, reaction: Reaction) {
        self.script.lock().reactions.insert(event, reaction);
    }

    /// Undoes every [`Self::on`].
    pub fn heal(&self) {
        self.script.lock().reactions.clear();
    }

    /// Makes the running processes answer nothing. Later processes work.
    pub fn freeze(&self) {
        let started = self.times("start").len();
        self.script.lock().frozen = started;
    }

    /// Makes `tasks/get` say that a task is working until this time.
    pub fn finish_tasks_at(&self, time: f64) {
        self.script.lock().tasks_end = time;
    }

    /// When `event` happened.
    pub fn times(&self, event: &str) -> Vec<f64> {
        let script = self.script.lock();
        script.events.iter().filter(|(_, name)| name == event).map(|(at, _)| *at).collect()
    }

    fn record(&self, event: &str) -> Option<Reaction> {
        let mut script = self.script.lock();
        script.events.push((self.now(), event.to_owned()));
        script.reactions.get(event).copied()
    }

    async fn run_process(self, stream: DuplexStream) {
        let mut is_running = self.record("start").is_none();
        let number = self.times("start").len();
        let (stdin, mut stdout) = split(stream);
        let (mut lines, (output, mut to_write)) =
            (BufReader::new(stdin).lines(), unbounded_channel());
        while is_running {
            tokio::select! {
                line = lines.next_line() => match line {
                    Ok(Some(line)) => {
                        self.on_message(number, serde_json::from_str(&line).unwrap(), &output);
                    }
                    _ => is_running = false,
                },
                message = to_write.recv() => {
                    is_running = match message.flatten() {
                        Some(it) => stdout.write_all(format!("{it}\n").as_bytes()).await.is_ok(),
                        None => false,
                    };
                }
            }
        }
        self.record("end");
    }

    fn on_message(&self, process: usize, message: Value, output: &Output) {
        let (id, params) = (&message["id"], &message["params"]);
        let Some(method) = message["method"].as_str() else {
            // The answer to a question, which has the id of its call.
            return send(output, json!({"id": id, "result": {"content": []}}));
        };
        let is_call = method == "tools/call";
        let reaction = self.record(if is_call { params["name"].as_str().unwrap() } else { method });
        if id.is_null() || process <= self.script.lock().frozen {
            return;
        }
        let capabilities = json!({"tools": {}});
        let result = match (reaction, method) {
            (Some(Reaction::Ignore), _) => return,
            (Some(Reaction::Exit), _) => return drop(output.send(None)),
            (Some(Reaction::Refuse), _) => {
                return send(output, json!({"id": id, "error": {"code": -32601, "message": "no"}}));
            }
            _ if is_call => return drop(tokio::spawn(run_tool(message.clone(), output.clone()))),
            (_, "initialize") => {
                json!({"protocolVersion": Version::LEGACY.name(), "capabilities": capabilities})
            }
            (_, "server/discover") => {
                json!({"supportedVersions": [Version::MODERN.name()], "capabilities": capabilities})
            }
            (_, "tools/list") => {
                json!({"tools": [{"name": "work", "inputSchema": {"type": "object"}}]})
            }
            (_, "tasks/get") if self.now() < self.script.lock().tasks_end => {
                json!({"status": "working"})
            }
            _ => json!({}),
        };
        send(output, json!({"id": id, "result": result}));
    }
}

async fn run_tool(request: Value, output: Output) {
    let (id, params) = (&request["id"], &request["params"]);
    let arguments = &params["arguments"];
    for second in 1..=arguments["seconds"].as_u64().unwrap_or(0) {
        sleep(Duration::from_secs(1)).await;
        if arguments["progress_every"].as_u64().is_some_and(|every| second.is_multiple_of(every)) {
            let params =
                json!({"progressToken": params["_meta"]["progressToken"], "progress": second});
            send(&output, json!({"method": "notifications/progress", "params": params}));
        }
    }
    if arguments["exit"] == true {
        let _ = output.send(None);
    } else if arguments["ask"] == true {
        let params = json!({"message": "Go on?"});
        send(&output, json!({"id": id, "method": "elicitation/create", "params": params}));
    } else if let Some(ttl) = arguments.get("task_ttl_ms") {
        let task = json!({"resultType": "task", "taskId": "1", "ttlMs": ttl});
        send(&output, json!({"id": id, "result": task}));
    } else {
        send(&output, json!({"id": id, "result": {"content": []}}));
    }
    if let Some(delay) = arguments["ask_after_reply"].as_u64() {
        sleep(Duration::from_secs(delay)).await;
        send(&output, json!({"id": id, "method": "elicitation/create", "params": {}}));
    }
}

fn send(output: &Output, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let _ = output.send(Some(message));
}
