//! `mcpool audit`: prints or follows the audit trail.

use std::time::Duration;

use http::Method;
use mcpool::internal::text::printable;
use mcpool_policy::{Audit, AuditQuery};
use mcpool_wire::json;
use serde_json::value::RawValue;

use super::time::{Span, span, timestamp};
use crate::context::Context;
use crate::error::Outcome;
use crate::gateway_client::AdminClient;
use crate::output::{note, print, print_json};

const DEFAULT_LIMIT: u32 = 50;
const FOLLOW_POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "Each filter is a glob. --agent filters too.")]
pub struct Args {
    /// Only calls to this tool, prompt or resource, as <server>__<name>
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only calls to this server
    #[arg(long, value_name = "GLOB")]
    server: Option<String>,
    /// Only records in which some value contains this text
    #[arg(long)]
    text: Option<String>,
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
    #[arg(long, value_parser = ["call", "intent", "approval", "admin", "auth", "gap"])]
    event: Option<String>,
    /// Only records from then on: an age (30m, 2d), a day (2026-12-29, tuesday) or a time (2026-12-29T14:30)
    #[arg(long, value_name = "WHEN", value_parser = span)]
    since: Option<Span>,
    /// Only records up to then; a day counts whole
    #[arg(long, value_name = "WHEN", value_parser = span, conflicts_with = "follow")]
    until: Option<Span>,
    /// Only the records of this day, in this machine's time zone
    #[arg(long, value_name = "DAY", value_parser = day, conflicts_with_all = ["since", "until", "follow"])]
    on: Option<Span>,
    /// How many of the newest records to show; without this flag, a span of time is shown whole [default: 50]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Keep printing new records; with --json, one on each line
    #[arg(long, short)]
    follow: bool,
}

fn day(text: &str) -> Result<Span, &'static str> {
    span(text)
        .ok()
        .filter(|it| it.start < it.end)
        .ok_or("write a day: 2026-12-29, tuesday, yesterday or today")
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
    (query.server, query.text) = (args.server, args.text);
    query.since = args.on.or(args.since).map(|span| span.start);
    query.until = args.on.or(args.until).map(|span| span.end);
    let has_span = query.since.or(query.until).is_some();
    let limit = args.limit.unwrap_or(if has_span { u32::MAX } else { DEFAULT_LIMIT }) as usize;

    let (mut records, mut newest) = (Vec::new(), 0);
    while records.len() < limit {
        query.limit = Some(limit - records.len());
        let page = audit.read(&query).await?;
        records.extend(page.records.into_iter().rev());
        (newest, query.before) = (newest.max(page.next), page.earlier);
        if page.earlier.is_none() {
            break;
        }
    }
    records.reverse();
    if query.before.is_some() && !args.follow {
        note(format_args!(
            "These are the newest {limit} records, and there are more; see --limit, --since and --on."
        ));
    }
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
    let decision = if text("event") == "call" { text("decision") } else { text("event") };
    let subject = json::get_text(record, "tool").unwrap_or_else(|| text("action"));
    let mut line = format!("{time}  {decision:<8} {:<9} {subject}", text("outcome"));
    for key in [
        "target",
        "duration_ms",
        "agent",
        "principal",
        "user",
        "session",
        "rule",
        "approver",
        "address",
        "count",
        "reason",
        "arguments",
    ] {
        // A value keeps its quotes if it could otherwise be read as several fields.
        let is_plain = |value: &str| !value.contains([' ', '\\', '=']);
        line.extend(raw(key).map(|value| {
            format!(" {key}={}", if is_plain(&value) { value.trim_matches('"') } else { &value })
        }));
    }
    printable(&line).into_owned()
}
