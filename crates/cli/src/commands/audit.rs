//! `mcpool audit`: prints or follows the audit trail.

use std::time::Duration;

use http::Method;
use mcpool::internal::config::{ConfigNode, StrictMapReader};
use mcpool::internal::text::printable;
use mcpool_policy::{Audit, AuditQuery};
use mcpool_store::internal::now_ms;
use mcpool_wire::json;
use serde_json::value::RawValue;

use crate::context::Context;
use crate::error::Outcome;
use crate::gateway_client::AdminClient;
use crate::output::{note, print, print_json};

const FOLLOW_POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "Each filter is a glob. --agent filters too.")]
pub struct Args {
    /// Only calls to this tool, prompt or resource, as <server>__<name>
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only this principal's records
    #[arg(long, value_name = "GLOB")]
    principal: Option<String>,
    /// Only this user's records
    #[arg(long, value_name = "GLOB")]
    user: Option<String>,
    /// Only this session's records
    #[arg(long, value_name = "GLOB")]
    session: Option<String>,
    /// Only records with this decision
    #[arg(long, value_parser = ["allow", "deny", "ask"])]
    decision: Option<String>,
    /// Only calls that this rule decided
    #[arg(long, value_name = "GLOB")]
    rule: Option<String>,
    /// Only records with this outcome, such as ok, error, denied or timeout
    #[arg(long, value_name = "GLOB")]
    outcome: Option<String>,
    /// Only this kind of record
    #[arg(long, value_parser = ["call", "approval", "gap"])]
    event: Option<String>,
    /// Only records younger than this, such as 30m or 2d
    #[arg(long, value_name = "AGE", value_parser = age)]
    since: Option<Duration>,
    /// How many of the newest records to show
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Keep printing new records; with --json, one on each line
    #[arg(long, short)]
    follow: bool,
}

/// Parses a duration in the config's syntax.
fn age(text: &str) -> Result<Duration, String> {
    let read = || {
        StrictMapReader::new(
            &ConfigNode::from_json(&serde_json::json!({"since": text}))?,
            "",
            &["since"],
        )?
        .duration("since")
    };
    read().map(Option::unwrap_or_default).map_err(|fault| fault.summary())
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    // A request for records makes the gateway write those that it has queued. Otherwise they would
    // appear a moment later.
    if let Ok(Some(gateway)) = AdminClient::find(&context.home) {
        let _ = gateway.request(Method::GET, "/v1/audit?limit=1", None).await;
    }
    let (audit, mut query) = (Audit::new(context.store()?), AuditQuery::default());
    (query.agent, query.tool, query.rule) = (context.options.agent.clone(), args.tool, args.rule);
    (query.principal, query.user, query.session) = (args.principal, args.user, args.session);
    (query.decision, query.outcome, query.event) = (args.decision, args.outcome, args.event);
    query.since = args.since.map(|age| now_ms() - age.as_millis() as i64);

    let (mut records, mut newest) = (Vec::new(), 0);
    while records.len() < args.limit as usize {
        query.limit = Some(args.limit as usize - records.len());
        let page = audit.read(&query).await?;
        records.extend(page.records.into_iter().rev());
        (newest, query.before) = (newest.max(page.next), page.earlier);
        if page.earlier.is_none() {
            break;
        }
    }
    records.reverse();
    if context.options.json && !args.follow {
        #[derive(serde::Serialize)]
        struct Listed {
            records: Vec<Box<RawValue>>,
        }
        return Ok(print_json(&Listed { records })?);
    }
    if records.is_empty() && !args.follow {
        note("No record matches. `audit: true` in the config records every call.");
    }
    (query.before, query.after, query.limit) = (None, Some(newest), Some(usize::MAX));
    loop {
        for record in &records {
            print(if context.options.json {
                record.get().to_owned()
            } else {
                line(record.get().as_bytes())
            })?;
        }
        if !args.follow {
            return Ok(());
        }
        if records.is_empty() {
            tokio::time::sleep(FOLLOW_POLL).await;
        }
        let page = audit.read(&query).await?;
        (records, query.after) = (page.records, Some(page.next));
    }
}

/// Formats one JSON record as a line of text.
fn line(record: &[u8]) -> String {
    let raw = |key| json::get(record, key).map(String::from_utf8_lossy);
    let text = |key| json::get_text(record, key).unwrap_or_default();
    let time = timestamp(json::get(record, "at").and_then(json::number).unwrap_or(0));
    if let Some(lost) = raw("lost") {
        return format!("{time}  {lost} records were lost, as audit.buffer was full");
    }
    let decision = if text("event") == "approval" { text("event") } else { text("decision") };
    let mut line = format!("{time}  {decision:<8} {:<9} {}", text("outcome"), text("tool"));
    for key in
        ["duration_ms", "agent", "principal", "user", "session", "rule", "approver", "arguments"]
    {
        // A value keeps its quotes if it could otherwise be read as several fields.
        let is_plain = |value: &str| !value.contains([' ', '\\', '=']);
        line.extend(raw(key).map(|value| {
            format!(" {key}={}", if is_plain(&value) { value.trim_matches('"') } else { &value })
        }));
    }
    printable(&line).into_owned()
}

/// Formats milliseconds since the Unix epoch as an RFC 3339 time in UTC.
fn timestamp(milliseconds: u64) -> String {
    let (mut day, second) = (milliseconds / 86_400_000, milliseconds / 1000 % 86_400);
    let (mut year, mut month) = (1970u64, 0);
    loop {
        let is_leap =
            year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let length = [31, 28 + u64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month];
        if day < length {
            let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
            return format!(
                "{year}-{:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z",
                month + 1,
                day + 1
            );
        }
        (day, year, month) = (day - length, year + u64::from(month == 11), (month + 1) % 12);
    }
}

#[test]
fn timestamps_know_leap_years() {
    assert_eq!(timestamp(0), "1970-01-01T00:00:00Z");
    assert_eq!(timestamp(951_868_799_999), "2000-02-29T23:59:59Z");
    assert_eq!(timestamp(4_107_542_400_000), "2100-03-01T00:00:00Z");
}
