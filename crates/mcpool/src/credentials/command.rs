//! A program that prints a token, or headers.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;

use super::{Account, Shown, millis, now_ms, random_id};
use crate::base::redact::Redactor;
use crate::config::{CommandSpec, ServerEndpoint, TokenPlacement};
use crate::net::Cause;

const OUTPUT_BYTES: u64 = 64 * 1024;
/// Where the cloud providers' programs put the token in their JSON.
const TOKEN_FIELDS: &[&str] = &["access_token", "accessToken", "token"];

pub(super) async fn run(
    account: &Account,
    launch: &CommandSpec,
    ttl: Duration,
    limit: Duration,
    placement: &TokenPlacement,
) -> Result<Shown, Cause> {
    let failed = |what: &str| format!("the `auth` command {:?} {what}", launch.command);
    let mut launch = launch.clone();
    let ServerEndpoint::Remote(remote) = &account.config.endpoint else {
        return Ok(Shown::default());
    };
    let owner = &account.owner;
    let facts = [
        ("MCPOOL_SERVER", Some(&owner.server)),
        ("MCPOOL_SERVER_URL", Some(&remote.url)),
        ("MCPOOL_AGENT", Some(&owner.agent)),
        ("MCPOOL_USER", owner.user.as_ref()),
    ];
    launch
        .env
        .extend(facts.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))));

    let redactor = Arc::new(Redactor::new(account.config.secrets()));
    let spawned = account.io.spawner.spawn_unlogged(&launch, redactor).await;
    let (child, stdin, stdout) = spawned.map_err(|error| match error.is_permanent() {
        true => Cause::Misconfigured(failed(&format!("did not start: {error}"))),
        false => Cause::Unreachable(failed(&format!("did not start: {error}"))),
    })?;
    drop(stdin);
    let mut output = Vec::new();
    let finished = tokio::time::timeout(limit, async {
        let _ = stdout.take(OUTPUT_BYTES + 1).read_to_end(&mut output).await;
        if output.len() as u64 > OUTPUT_BYTES { None } else { Some(child.exited().await) }
    });
    let fault = match finished.await {
        Ok(Some(exit)) if exit.is_success() => {
            match read(&String::from_utf8_lossy(&output), placement) {
                Some((shown, life)) => {
                    let life = life.map_or(ttl, |life| ttl.min(life.mul_f64(0.9)));
                    let renew_at = Some(now_ms().saturating_add(millis(life)));
                    return Ok(Shown { renew_at, serial: random_id()?, ..shown });
                }
                None => "printed neither a token, nor JSON, nor `Name: value` lines".to_owned(),
            }
        }
        // Such a program usually says here that its own login has run out.
        Ok(Some(exit)) => format!("{exit}: {}", child.stderr_tail().await),
        Ok(None) => format!("printed more than {OUTPUT_BYTES} bytes"),
        Err(_) => {
            let late = format!("did not finish within {} s", limit.as_secs_f64());
            return Err(Cause::Unreachable(failed(&late)));
        }
    };
    Err(Cause::NeedsLogin(failed(fault.trim_end_matches([':', ' ']))))
}

/// What the output says to show, and for how long if it says so.
pub(super) fn read(output: &str, placement: &TokenPlacement) -> Option<(Shown, Option<Duration>)> {
    let output = output.trim();
    if output.starts_with('{') {
        let fields: Map<String, Value> = serde_json::from_str(output).ok()?;
        let Some(token) = TOKEN_FIELDS.iter().find_map(|name| fields.get(*name)?.as_str()) else {
            return headers(fields.iter().map(|(name, value)| Some((&**name, value.as_str()?))));
        };
        let seconds = |name| fields.get(name).and_then(Value::as_f64);
        let left =
            seconds("expires_in").or(seconds("expires_on").map(|at| at - now_ms() as f64 / 1e3));
        let life = left.and_then(|left| Duration::try_from_secs_f64(left).ok());
        return Some((Shown::of_token(token, placement).ok()?, life));
    }
    match output.contains(char::is_whitespace) || output.is_empty() {
        true => headers(output.lines().map(|line| line.split_once(':'))),
        false => Some((Shown::of_token(output, placement).ok()?, None)),
    }
}

fn headers<'a>(
    pairs: impl Iterator<Item = Option<(&'a str, &'a str)>>,
) -> Option<(Shown, Option<Duration>)> {
    let mut shown = Shown::default();
    for pair in pairs {
        let (name, value) = pair?;
        shown.add(HeaderName::try_from(name).ok()?, "", value.trim()).ok()?;
    }
    (!shown.headers.is_empty()).then_some((shown, None))
}
