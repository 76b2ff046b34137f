//! The clients of a chaos run.

use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::{Clock, Target};
use crate::{Client, ClientOptions, Era, Gateway, Message, PATIENCE, Step, Via, plan};

/// How one call ended, as its client saw it.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Answered,
    Cancelled,
    /// mcpool failed it, with this kind.
    Failed(String),
    /// The reply was another call's.
    Misdelivered,
    /// A JSON-RPC error, which no scripted call asks for.
    Error(String),
    NeverReturned,
}

pub struct Record {
    /// Unique in the run.
    pub text: String,
    pub is_write: bool,
    pub outcome: Outcome,
    pub took: Duration,
}

pub struct Log {
    pub calls: Vec<Record>,
    /// Replies that no call waited for, and progress reports of other clients' calls.
    pub strays: usize,
}

pub struct Caller {
    client: Client,
    number: usize,
    rng: Rng,
}

impl Caller {
    pub async fn new(gateway: &Gateway, number: usize, rng: Rng) -> Self {
        let kinds = [(Era::Modern, Via::Http), (Era::Legacy, Via::Http), (Era::Legacy, Via::Sse)];
        let (era, via) = kinds[number % kinds.len()];
        Self { client: gateway.client(ClientOptions::new(era, via)).await, number, rng }
    }

    pub async fn run(mut self, calls: usize, targets: &[Target], clock: &Clock) -> Log {
        let own = format!("{}/", self.number);
        let mut records = Vec::new();
        for call in 0..calls {
            clock.started.set(clock.started.get() + 1);
            let target = &targets[self.rng.usize(..targets.len())];
            let record = self.call(target, format!("{own}{call}")).await;
            if matches!(record.outcome, Outcome::Failed(_)) {
                // Without a pause, calls that fail fast would make up most of the run.
                sleep(Duration::from_millis(20)).await;
            }
            records.push(record);
        }
        let reports = self.client.heard("notifications/progress");
        let foreign = reports.iter().filter(|report| {
            !report["params"]["message"].as_str().is_some_and(|text| text.starts_with(&own))
        });
        Log { calls: records, strays: foreign.count() + self.client.heard("").len() }
    }

    async fn call(&mut self, target: &Target, text: String) -> Record {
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
            match timeout(PATIENCE, pending.unbounded_reply()).await {
                Ok(reply) => judge(&reply, target, &text),
                Err(_) => Outcome::NeverReturned,
            }
        };
        Record { text, is_write, outcome, took: began.elapsed() }
    }
}

fn judge(reply: &Message, target: &Target, text: &str) -> Outcome {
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
