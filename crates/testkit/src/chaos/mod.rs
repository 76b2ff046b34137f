//! Many clients call through one gateway while its servers are killed, frozen and cut off. The
//! servers' own ledgers then show whether mcpool's guarantees held.
//!
//! The seed fixes each client's calls and each server's faults. How they interleave is left to the
//! machine.

mod callers;
mod privacy;
mod report;
mod targets;
mod usage;

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};

use self::callers::Caller;
pub use self::report::Report;
use self::targets::Target;
use self::usage::ResourceUsage;
use crate::{Client, ClientOptions, Era, Gateway, Home, WAIT_LIMIT, eventually, process, retry};

/// The size of a run.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Settings {
    /// How many calls to make in all
    #[arg(long, default_value_t = 100_000)]
    pub calls: usize,
    /// How many clients make them
    #[arg(long, default_value_t = 64)]
    pub clients: usize,
    /// The seed of the calls and the faults
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Soak: spread the calls over this many minutes, with clients that come and go, and check
    /// that memory, descriptors and processes stay flat
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pub minutes: Option<u32>,
}

/// Runs the chaos test against the `mcpool` at `binary`.
pub async fn run(binary: &Path, settings: Settings) -> Report {
    let targets = Target::all();
    let gateway = Home::new(binary, config(&targets)).serve().await;
    let keys = create_keys(&gateway, settings.clients).await;
    // What the gateway opens once, such as its watchdog, is no leak, so the baseline is taken after
    // a first round.
    wait_until_all_serve(&gateway, &targets).await;
    remove_servers(&gateway, &targets).await;
    let baseline = settled_descriptors(&gateway).await;
    gateway.home().configure(config(&targets));
    wait_until_all_serve(&gateway, &targets).await;

    let mut seeds = fastrand::Rng::with_seed(settings.seed);
    let began = Instant::now();
    let span = settings.minutes.map(|minutes| minutes * Duration::from_secs(60));
    let clock = CallClock { started: Cell::new(0), end: settings.calls, began, span };
    let injectors =
        join_all(targets.iter().map(|target| target.inject_faults(seeds.fork(), &clock)));
    let callers =
        join_all(
            (0..settings.clients).map(|number| {
                let calls = (number..settings.calls).step_by(settings.clients);
                let (rng, gateway, targets, clock) = (seeds.fork(), &gateway, &targets, &clock);
                let key = &keys[number];
                async move {
                    Caller::new(gateway, number, key, rng).await.run(calls, targets, clock).await
                }
            }),
        );
    let mut usage = ResourceUsage::default();
    let (faults, logs) = tokio::select! {
        ended = async { tokio::join!(injectors, callers) } => ended,
        never = usage.sample_forever(gateway.pid()), if span.is_some() => never,
    };
    let took = began.elapsed();

    wait_until_all_serve(&gateway, &targets).await;
    let surplus = || targets.iter().map(Target::surplus_processes).sum();
    let mut processes = leftover(surplus).await;
    remove_servers(&gateway, &targets).await;
    let descriptors =
        leftover(|| process::descriptors(gateway.pid()).saturating_sub(baseline)).await;
    let children = process::children(gateway.pid());
    processes += leftover(|| children.iter().filter(|&&pid| is_zombie(pid)).count()).await;
    let peak_memory = process::peak_memory(gateway.pid());
    let panics = gateway.stderr().matches("panicked").count();
    gateway.stop().await;
    processes += leftover(|| children.iter().filter(|&&pid| process::is_alive(pid)).count()).await;
    processes += targets.iter().map(|target| target.server.ledger().alive().len()).sum::<usize>();

    let mut report = Report::new(settings, took, peak_memory, faults.concat());
    report.audit(&targets, &logs);
    report.add_violation("processes left over", processes);
    report.add_violation("descriptors left over", descriptors);
    report.add_violation("panics", panics);
    if span.is_some() {
        report.add_usage(usage);
    }
    report
}

/// A clock that counts started calls, so that a slow machine gets as many faults as a fast one.
struct CallClock {
    started: Cell<usize>,
    end: usize,
    began: Instant,
    /// The time over which a soak spreads its calls.
    span: Option<Duration>,
}

impl CallClock {
    /// Waits until the call with this number is due, and counts it.
    async fn start(&self, call: usize) {
        if let Some(span) = self.span {
            let due = self.began + span.mul_f64(call as f64 / self.end as f64);
            tokio::time::sleep_until(due.into()).await;
        }
        self.started.set(self.started.get() + 1);
    }
}

fn config(targets: &[Target]) -> Value {
    let entries = targets.iter().map(|target| (target.name, target.entry()));
    let policies = if targets.is_empty() { json!([]) } else { privacy::policies() };
    json!({"mcp_servers": Value::from_iter(entries), "policies": policies})
}

/// Makes an API key for each client, and returns the tokens.
async fn create_keys(gateway: &Gateway, clients: usize) -> Vec<String> {
    let mut tokens = Vec::new();
    for number in 0..clients {
        let key = json!({"agent": "default", "user": privacy::user_of(number)});
        let (_, made) = gateway.admin("POST", "/v1/keys", key).await;
        tokens.push(made["token"].as_str().expect("a key").to_owned());
    }
    tokens
}

async fn admin_client(gateway: &Gateway) -> Client {
    gateway.client(ClientOptions::http(Era::Modern).of_agent("default")).await
}

async fn wait_until_all_serve(gateway: &Gateway, targets: &[Target]) {
    let client = admin_client(gateway).await;
    for target in targets {
        let call = async || client.call(&format!("{}__peek", target.name), json!({})).await;
        let what = format!("{} to recover", target.name);
        target.pid.set(Some(eventually(&what, call, |reply| !reply.is_failure()).await.pid()));
    }
}

async fn remove_servers(gateway: &Gateway, targets: &[Target]) {
    gateway.home().configure(config(&[]));
    let client = admin_client(gateway).await;
    eventually("the reload", async || client.tools().await, Vec::is_empty).await;
    leftover(|| targets.iter().map(|target| target.server.ledger().alive().len()).sum()).await;
}

async fn settled_descriptors(gateway: &Gateway) -> usize {
    retry("the descriptors to settle", async || {
        let before = process::descriptors(gateway.pid());
        tokio::time::sleep(Duration::from_millis(300)).await;
        let after = process::descriptors(gateway.pid());
        if after == before { Ok(after) } else { Err((before, after)) }
    })
    .await
}

/// Waits for `count` to reach zero, and returns its last value.
async fn leftover(count: impl Fn() -> usize) -> usize {
    let deadline = Instant::now() + WAIT_LIMIT;
    loop {
        let left = count();
        if left == 0 || Instant::now() > deadline {
            return left;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn is_zombie(pid: u32) -> bool {
    !process::is_alive(pid) && process::exists(pid)
}
