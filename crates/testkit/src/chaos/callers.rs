//! The clients of a chaos run.

use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::{CallClock, Target};
use crate::{
    Client, ClientKind, ClientOptions, Era, Gateway, Message, Step, Via, WAIT_LIMIT, plan,
};

/// In a soak, a client disconnects after this many calls and a new client takes its place.
const CALLS_PER_CLIENT: usize = 25;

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
}

/// One client, which makes random calls.
pub struct Caller<'a> {
    gateway: &'a Gateway,
    client: Client,
    number: usize,
    rng: Rng,
}

impl<'a> Caller<'a> {
    pub async fn new(gateway: &'a Gateway, number: usize, rng: Rng) -> Self {
        let (era, via) = kind_of(number);
        Self { gateway, client: gateway.client(ClientOptions::new(era, via)).await, number, rng }
    }

    pub async fn run(
        mut self,
        calls: impl Iterator<Item = usize>,
        targets: &[Target],
        clock: &CallClock,
    ) -> CallerLog {
        let (mut records, mut strays) = (Vec::new(), 0);
        for (made, call) in calls.enumerate() {
            clock.start(call).await;
            if clock.span.is_some() && (made + self.number + 1).is_multiple_of(CALLS_PER_CLIENT) {
                strays += self.strays();
                self.reconnect().await;
            }
            let target = &targets[self.rng.usize(..targets.len())];
            let record = self.call(target, format!("{}/{call}", self.number)).await;
            if matches!(record.outcome, Outcome::Failed(_)) {
                // Without a pause, calls that fail fast would make up most of the run.
                sleep(Duration::from_millis(20)).await;
            }
            records.push(record);
        }
        CallerLog { calls: records, strays: strays + self.strays() }
    }

    async fn reconnect(&mut self) {
        let (era, via) = kind_of(self.number);
        if (era, via) == (Era::Legacy, Via::Http) {
            assert_eq!(self.client.http("DELETE").send().await.status, 200);
        }
        self.client = self.gateway.client(ClientOptions::new(era, via)).await;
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
        let is_write = self.rng.u8(..4) != 0;
        let cancels = self.rng.u8(..100) == 0;
        let mut steps = Vec::new();
        steps.extend((self.rng.u8(..4) == 0).then_some(Step::Progress));
        steps.extend((self.rng.u8(..4) == 0 || cancels).then(|| Step::Sleep(self.rng.u64(1..8))));
        let tool = format!("{}__{}", target.name, if is_write { "echo" } else { "peek" });

        let began = Instant::now();
        let pending = self.client.start_call(&tool, plan(&text, steps));
        let outcome = if cancels {
            sleep(Duration::from_millis(self.rng.u64(..4))).await;
            self.client.cancel(&pending).await;
            Outcome::Cancelled
        } else {
            match timeout(WAIT_LIMIT, pending.unbounded_reply()).await {
                Ok(reply) => classify(&reply, target, &text),
                Err(_) => Outcome::NeverReturned,
            }
        };
        CallRecord { text, is_write, outcome, took: began.elapsed() }
    }
}

fn kind_of(number: usize) -> ClientKind {
    [(Era::Modern, Via::Http), (Era::Legacy, Via::Http), (Era::Legacy, Via::Sse)][number % 3]
}

fn classify(reply: &Message, target: &Target, text: &str) -> Outcome {
    if let Some(kind) = reply.failure() {
        Outcome::Failed(kind.to_owned())
    } else if reply.is_null() {
        Outcome::NeverReturned
    } else if reply.is_failure() {
        Outcome::Error(format!("{}: {}", target.name, reply["error"]))
    } else if reply.text() == text && reply.report()["server"] == target.name {
        target.pid.set(Some(reply.pid()));
        Outcome::Answered
    } else {
        Outcome::Misdelivered
    }
}
