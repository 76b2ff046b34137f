//! The clients of a chaos run.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::privacy::{self, Observation};
use super::{CallClock, Target};
use crate::{
    Client, ClientKind, ClientOptions, Era, Gateway, Message, Step, Via, WAIT_LIMIT, merged, plan,
};

/// In a soak, a client disconnects after this many calls and a new client takes its place.
const CALLS_PER_CLIENT: usize = 25;
/// How many tasks a client leaves unfetched, so that servers restart and reuse ids in between.
const WAITING_TASKS: usize = 3;

/// How one call ended, as its client saw it.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Answered,
    Cancelled,
    /// mcpool failed the call, with this kind of error.
    Failed(String),
    /// The reply belonged to another call.
    Misdelivered,
    /// A JSON-RPC error, which no scripted call asks for.
    Error(String),
    NeverReturned,
}

/// One call that a client made.
pub struct CallRecord {
    /// The call's text, which is unique in the run.
    pub text: String,
    pub is_write: bool,
    pub outcome: Outcome,
    pub took: Duration,
}

/// Everything that one client saw.
pub struct CallerLog {
    pub calls: Vec<CallRecord>,
    /// How many replies no call waited for, plus the progress reports of other clients' calls.
    pub strays: usize,
    pub observations: Vec<Observation>,
}

/// A task whose result its client has yet to fetch.
struct StartedTask {
    id: Value,
    /// The text of the call that started the task, which is also its result.
    text: String,
}

/// What a call does besides answering with its text.
#[derive(Clone, Copy, PartialEq)]
enum CallKind {
    Read,
    Write,
    Question,
    Task,
}

/// One client, which makes random calls with an API key of its own.
pub struct Caller<'a> {
    gateway: &'a Gateway,
    options: ClientOptions,
    client: Client,
    number: usize,
    rng: Rng,
    /// Oldest first.
    tasks: VecDeque<StartedTask>,
    observations: Vec<Observation>,
}

impl<'a> Caller<'a> {
    pub async fn new(gateway: &'a Gateway, number: usize, key: &str, rng: Rng) -> Self {
        let (era, via) = kind_of(number);
        let mut options = ClientOptions::new(era, via).at("/mcp", key);
        options.capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
        let client = gateway.client(options.clone()).await;
        let (tasks, observations) = Default::default();
        Self { gateway, options, client, number, rng, tasks, observations }
    }

    pub async fn run(
        mut self,
        calls: impl Iterator<Item = usize>,
        targets: &[Target],
        clock: &CallClock,
    ) -> CallerLog {
        let (mut records, mut strays) = (Vec::new(), 0);
        self.check_handshake().await;
        for (made, call) in calls.enumerate() {
            clock.start(call).await;
            if (made + self.number + 1).is_multiple_of(CALLS_PER_CLIENT) {
                let is_soak = clock.span.is_some();
                if is_soak {
                    strays += self.finish().await;
                    self.reconnect().await;
                }
                // A legacy client shakes hands only when it connects.
                if is_soak || self.options.era == Era::Modern {
                    self.check_handshake().await;
                }
            }
            let target = &targets[self.rng.usize(..targets.len())];
            let record = self.call(target, format!("{}/{call}", self.number)).await;
            if matches!(record.outcome, Outcome::Failed(_)) {
                // Without a pause, calls that fail fast would make up most of the run.
                sleep(Duration::from_millis(20)).await;
            }
            records.push(record);
            self.fetch_tasks(WAITING_TASKS).await;
        }
        strays += self.finish().await;
        CallerLog { calls: records, strays, observations: self.observations }
    }

    /// Fetches the remaining tasks and checks the questions, before the client is dropped. Returns
    /// the number of stray messages.
    async fn finish(&mut self) -> usize {
        self.fetch_tasks(0).await;
        self.observations.extend(privacy::check_questions(&self.client, self.number));
        self.strays()
    }

    async fn reconnect(&mut self) {
        if kind_of(self.number) == (Era::Legacy, Via::Http) {
            assert_eq!(self.client.http("DELETE").send().await.status, 200);
        }
        self.client = self.gateway.client(self.options.clone()).await;
    }

    async fn check_handshake(&mut self) {
        let handshake = self.client.handshake_result().await;
        self.observations.extend(privacy::check_instructions(&handshake, self.number));
    }

    /// Fetches the results of the oldest tasks, until `keep` are left.
    async fn fetch_tasks(&mut self, keep: usize) {
        let method = if self.options.era == Era::Legacy { "tasks/result" } else { "tasks/get" };
        while self.tasks.len() > keep
            && let Some(task) = self.tasks.pop_front()
        {
            let reply = self.client.request(method, json!({"taskId": task.id})).await;
            self.observations.push(privacy::check_task_result(&reply, &task.text));
        }
    }

    fn strays(&self) -> usize {
        let own = format!("{}/", self.number);
        let reports = self.client.received("notifications/progress");
        let foreign = reports.iter().filter(|report| {
            !report["params"]["message"].as_str().is_some_and(|text| text.starts_with(&own))
        });
        foreign.count() + self.client.received("").len()
    }

    async fn call(&mut self, target: &Target, text: String) -> CallRecord {
        let kind = match self.rng.u8(..20) {
            0 => CallKind::Question,
            1 | 2 if target.era == self.options.era => CallKind::Task,
            3..8 => CallKind::Read,
            _ => CallKind::Write,
        };
        let cancels = self.rng.u8(..if kind == CallKind::Question { 8 } else { 100 }) == 0;
        let params = self.params(target, kind, cancels, &text);
        // A modern server runs a call once for each round of questions.
        let is_write =
            kind != CallKind::Read && (kind, target.era) != (CallKind::Question, Era::Modern);

        let began = Instant::now();
        let pending = self.client.start("tools/call", params.clone());
        let outcome = if cancels {
            sleep(Duration::from_millis(self.rng.u64(..4))).await;
            self.client.cancel(&pending).await;
            Outcome::Cancelled
        } else {
            match timeout(WAIT_LIMIT, pending.unbounded_reply()).await {
                Ok(reply) if reply["result"]["resultType"] == "input_required" => {
                    self.answer(params, &reply, target, &text).await
                }
                Ok(reply) => self.classify(&reply, target, &text),
                Err(_) => Outcome::NeverReturned,
            }
        };
        CallRecord { text, is_write, outcome, took: began.elapsed() }
    }

    fn params(&mut self, target: &Target, kind: CallKind, cancels: bool, text: &str) -> Value {
        let mut steps = Vec::new();
        steps.extend((self.rng.u8(..4) == 0).then_some(Step::Progress));
        steps.extend((self.rng.u8(..4) == 0 || cancels).then(|| Step::Sleep(self.rng.u64(1..8))));
        let mut params = json!({"_meta": {"progressToken": text}});
        let tool = match kind {
            CallKind::Read => "peek",
            CallKind::Write => "echo",
            CallKind::Question => {
                // Some questions come when their caller has moved on, and others are calling.
                if cancels && self.rng.bool() {
                    steps.extend([Step::IgnoreCancel, Step::Sleep(self.rng.u64(10..200))]);
                } else if target.asks_late() && self.rng.bool() {
                    steps.extend([Step::ReplyEarly, Step::Sleep(self.rng.u64(1..50))]);
                }
                steps.push(Step::elicit(text));
                "ask"
            }
            CallKind::Task => {
                match target.era {
                    Era::Legacy => params["task"] = json!({}),
                    Era::Modern => steps.push(Step::Task),
                }
                "echo"
            }
        };
        let name = format!("{}__{tool}", target.name);
        merged(params, json!({"name": name, "arguments": plan(text, steps)}))
    }

    /// Sends a modern client's call again, with the answers to the questions in `asked`.
    async fn answer(
        &mut self,
        params: Value,
        asked: &Message,
        target: &Target,
        text: &str,
    ) -> Outcome {
        let retry = merged(params, self.client.answer_all(asked));
        let reply = self.client.request_answering("tools/call", retry).await;
        match reply.code() {
            // On a slow machine, the answer can come after `elicitation.timeout`.
            Some(-32602) => Outcome::Failed("expired".to_owned()),
            _ => self.classify(&reply, target, text),
        }
    }

    /// How a call ended. Also notes the task that it started, or that its question was refused.
    fn classify(&mut self, reply: &Message, target: &Target, text: &str) -> Outcome {
        let result = &reply["result"];
        // A legacy call that asks for a task fails with a JSON-RPC error.
        let error_kind = reply["error"]["data"]["mcpool/error"]["kind"].as_str();
        if let Some(kind) = reply.failure().or(error_kind) {
            Outcome::Failed(kind.to_owned())
        } else if reply.is_null() {
            Outcome::NeverReturned
        } else if reply.is_failure() {
            Outcome::Error(format!("{}: {}", target.name, reply["error"]))
        } else if let Some(id) = result.get("task").unwrap_or(result).get("taskId") {
            self.tasks.push_back(StartedTask { id: id.clone(), text: text.to_owned() });
            Outcome::Answered
        } else if reply.text() == text && reply.report()["server"] == target.name {
            target.pid.set(Some(reply.pid()));
            let was_refused = reply.report()["answers"][0].get("error").is_some();
            self.observations.extend(was_refused.then_some(Observation::RefusedQuestion));
            Outcome::Answered
        } else {
            Outcome::Misdelivered
        }
    }
}

fn kind_of(number: usize) -> ClientKind {
    [(Era::Modern, Via::Http), (Era::Legacy, Via::Http), (Era::Legacy, Via::Sse)][number % 3]
}
