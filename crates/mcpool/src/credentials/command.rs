//! The `auth` command: a program that prints a token, or headers.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;

use super::snapshot::{AuthMaterial, CredentialSnapshot};
use super::{Account, millis, now_ms, random_id};
use crate::base::deadline::timeout;
use crate::base::redact::Redactor;
use crate::config::{CommandSpec, ServerEndpoint, TokenPlacement};
use crate::net::Cause;

const MAX_OUTPUT_BYTES: u64 = 64 * 1024;
/// The JSON fields in which the cloud providers' programs put the token.
const TOKEN_FIELDS: &[&str] = &["access_token", "accessToken", "token"];

/// Runs the program for at most `limit`. The result is due for renewal after `ttl`, or sooner if
/// the output gives an expiry.
pub(super) async fn run(
    account: &Account,
    launch: &CommandSpec,
    ttl: Duration,
    limit: Duration,
    placement: &TokenPlacement,
) -> Result<CredentialSnapshot, Cause> {
    let failed = |what: &str| format!("the `auth` command {:?} {what}", launch.command);
    let mut launch = launch.clone();
    let ServerEndpoint::Remote(remote) = &account.config().endpoint else {
        return Ok(CredentialSnapshot::default());
    };
    let owner = account.owner();
    let variables = [
        ("MCPOOL_SERVER", Some(&owner.server)),
        ("MCPOOL_SERVER_URL", Some(&remote.url)),
        ("MCPOOL_AGENT", Some(&owner.agent)),
        ("MCPOOL_USER", owner.user.as_ref()),
    ];
    launch.env.extend(
        variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))),
    );

    let redactor = Arc::new(Redactor::new(account.config().secrets()));
    let spawned = account.io().spawner.spawn_unlogged(&launch, redactor).await;
    let (child, stdin, stdout) = spawned.map_err(|error| match error.is_permanent() {
        true => Cause::Misconfigured(failed(&format!("did not start: {error}"))),
        false => Cause::Unreachable(failed(&format!("did not start: {error}"))),
    })?;
    drop(stdin);
    let mut output = Vec::new();
    let finished = timeout(limit, async {
        let _ = stdout.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut output).await;
        if output.len() as u64 > MAX_OUTPUT_BYTES { None } else { Some(child.exited().await) }
    });
    let problem = match finished.await {
        Ok(Some(exit)) if exit.is_success() => {
            match parse_output(&String::from_utf8_lossy(&output), placement) {
                Some((material, lifetime)) => {
                    let lifetime = lifetime.map_or(ttl, |lifetime| ttl.min(lifetime.mul_f64(0.9)));
                    let renew_at = Some(now_ms().saturating_add(millis(lifetime)));
                    return Ok(CredentialSnapshot::new(
                        material,
                        random_id()?,
                        String::new(),
                        renew_at,
                    ));
                }
                None => "printed neither a token, nor JSON, nor `Name: value` lines".to_owned(),
            }
        }
        // Such a program usually says here that its own login has run out.
        Ok(Some(exit)) => format!("{exit}: {}", child.stderr_tail().await),
        Ok(None) => format!("printed more than {MAX_OUTPUT_BYTES} bytes"),
        Err(_) => {
            let late = format!("did not finish within {} s", limit.as_secs_f64());
            return Err(Cause::Unreachable(failed(&late)));
        }
    };
    Err(Cause::NeedsLogin(failed(problem.trim_end_matches([':', ' ']))))
}

/// Reads a token or headers from the program's output, with the token's lifetime if that is given.
pub(super) fn parse_output(
    output: &str,
    placement: &TokenPlacement,
) -> Option<(AuthMaterial, Option<Duration>)> {
    let output = output.trim();
    if output.starts_with('{') {
        let fields: Map<String, Value> = serde_json::from_str(output).ok()?;
        let Some(token) = TOKEN_FIELDS.iter().find_map(|name| fields.get(*name)?.as_str()) else {
            return parse_headers(
                fields.iter().map(|(name, value)| Some((&**name, value.as_str()?))),
            );
        };
        let seconds = |name| fields.get(name).and_then(Value::as_f64);
        let left =
            seconds("expires_in").or(seconds("expires_on").map(|at| at - now_ms() as f64 / 1e3));
        let lifetime = left.and_then(|left| Duration::try_from_secs_f64(left).ok());
        return Some((AuthMaterial::from_token(token, placement).ok()?, lifetime));
    }
    match output.contains(char::is_whitespace) || output.is_empty() {
        true => parse_headers(output.lines().map(|line| line.split_once(':'))),
        false => Some((AuthMaterial::from_token(output, placement).ok()?, None)),
    }
}

/// Makes headers of names and values. `None` if there is no pair, or if any is missing or invalid.
fn parse_headers<'a>(
    pairs: impl Iterator<Item = Option<(&'a str, &'a str)>>,
) -> Option<(AuthMaterial, Option<Duration>)> {
    let mut material = AuthMaterial::default();
    for pair in pairs {
        let (name, value) = pair?;
        material.add_header(HeaderName::try_from(name).ok()?, "", value.trim()).ok()?;
    }
    (!material.headers.is_empty()).then_some((material, None))
}
