//! `mcpool doctor`: starts every server at once, and says how to fix the problems that it finds.

mod checks;
mod editors;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use console::style;
use futures_util::future::join_all;
use indicatif::ProgressBar;
use mcpool::internal::text::printable;
use mcpool::{Agent, ServerState, ServerStatus};
use serde_json::json;

use self::checks::{Finding, Level, Report};
use super::agent::with_agent_of;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::{print, print_json};

const TICK: Duration = Duration::from_millis(20);
/// A woken server that still shows as asleep after this long has connected and gone idle again.
const WAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Warn of a server that takes longer than this to start
    #[arg(long, default_value_t = 5.0, value_name = "SECONDS")]
    slow: f64,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let config = context.load_config()?;
    let rules = context.explainer(&config)?;
    with_agent_of(config, context, async |agent| {
        let attempts = first_attempts(agent).await?;
        let examine = |(status, took)| checks::server(agent, status, took, args.slow);
        let servers = join_all(attempts.into_values().map(examine)).await;
        let mut overall = checks::overall(agent, &servers).await;
        overall.extend(checks::config(context, &rules, agent)?);
        overall.extend(checks::store(&context.store()?).await);
        let editors = editors::check(context, &servers).await;

        let findings = || {
            let of_editors = editors.iter().flat_map(|editor| &editor.findings);
            servers.iter().flat_map(|server| &server.findings).chain(&overall).chain(of_editors)
        };
        let is_ok = findings().all(|finding| finding.level != Level::Error);
        match context.options.json {
            true => print_json(
                &json!({"ok": is_ok, "servers": servers, "findings": overall, "editors": editors}),
            )?,
            false => show(&servers, &overall).and_then(|()| show_editors(&editors))?,
        }
        if is_ok { Ok(()) } else { Err(CliError::Reported) }
    })
    .await
}

/// Starts every server, lazy ones included. Returns each server's status after its first connection
/// attempt, and how long that attempt took.
async fn first_attempts(agent: &Agent) -> Outcome<BTreeMap<String, (ServerStatus, Duration)>> {
    let start = Instant::now();
    agent.warm()?;
    let (mut woken, mut ended) = (BTreeMap::new(), BTreeMap::new());
    // The spinner draws nothing unless stderr is a terminal.
    let spinner = ProgressBar::new_spinner();
    loop {
        let mut waiting = Vec::new();
        for server in agent.status() {
            let is_waiting = match server.state {
                _ if ended.contains_key(&server.name) => continue,
                ServerState::Connecting => true,
                ServerState::Asleep => {
                    let since = woken.entry(server.name.clone()).or_insert_with(|| {
                        let _ = agent.reconnect(&server.name);
                        Instant::now()
                    });
                    since.elapsed() < WAKE_TIMEOUT
                }
                _ => false,
            };
            if is_waiting {
                waiting.push(printable(&server.name).into_owned());
            } else {
                let took = woken.get(&server.name).unwrap_or(&start).elapsed();
                ended.insert(server.name.clone(), (server, took));
            }
        }
        if waiting.is_empty() {
            spinner.finish_and_clear();
            return Ok(ended);
        }
        let (all, named) =
            (ended.len() + waiting.len(), waiting[..waiting.len().min(4)].join(", "));
        spinner.set_message(format!("{} of {all} checked; waiting for {named}", ended.len()));
        tokio::time::sleep(TICK).await;
    }
}

fn show(servers: &[Report], overall: &[Finding]) -> std::io::Result<()> {
    let names = servers.iter().map(|server| console::measure_text_width(&printable(&server.name)));
    let width = names.max().unwrap_or(0);
    for server in servers {
        let is_off = server.state == ServerState::Disabled && server.findings.is_empty();
        let mark = if is_off { style("off ").dim() } else { mark(&server.findings) };
        let name = printable(&server.name);
        let name = console::pad_str(&name, width, console::Alignment::Left, None);
        print(format_args!("{mark}  {}  {}", style(name).bold(), summary(server)))?;
        server.findings.iter().try_for_each(|finding| show_finding(finding, "      "))?;
    }
    let tools: usize = servers.iter().map(|server| server.tools).sum();
    let tokens: usize = servers.iter().map(|server| server.estimated_tokens).sum();
    let serving = servers.iter().filter(|server| server.start_ms.is_some()).count();
    print(format_args!(
        "\n{serving} of {} servers answer, with {}: about {tokens} tokens in each request to a model.",
        servers.len(),
        counted(tools)
    ))?;
    overall.iter().try_for_each(|finding| show_finding(finding, ""))
}

fn mark(findings: &[Finding]) -> console::StyledObject<&'static str> {
    match findings.iter().map(|finding| finding.level).max() {
        Some(Level::Error) => style("FAIL").red(),
        Some(Level::Warning) => style("warn").yellow(),
        None => style("ok  ").green(),
    }
}

fn show_editors(editors: &[editors::EditorReport]) -> std::io::Result<()> {
    if !editors.is_empty() {
        print("")?;
    }
    for editor in editors {
        let (gets, path) =
            (editor.tools.map_or("nothing".to_owned(), counted), editor.path.display());
        let line = format!("{} gets {gets} as {} ({path})", editor.program, editor.name);
        print(format_args!("{}  {}", mark(&editor.findings), printable(&line)))?;
        editor.findings.iter().try_for_each(|finding| show_finding(finding, "      "))?;
    }
    Ok(())
}

pub(super) fn counted(tools: usize) -> String {
    format!("{tools} {}", if tools == 1 { "tool" } else { "tools" })
}

fn summary(server: &Report) -> String {
    let Some(start_ms) = server.start_ms else {
        return match server.state {
            _ if server.awaits_user => "each person connects their own account",
            ServerState::Disabled => "disabled",
            ServerState::Invalid => "not started",
            _ => "no answer",
        }
        .to_owned();
    };
    format!(
        "{}, {}, up in {:.1} s, {}, about {} tokens",
        server.transport.as_deref().unwrap_or_default(),
        server.era.as_deref().unwrap_or_default(),
        start_ms as f64 / 1e3,
        counted(server.tools),
        server.estimated_tokens
    )
}

fn show_finding(finding: &Finding, indent: &str) -> std::io::Result<()> {
    print(format_args!("{indent}{}", printable(&finding.problem)))?;
    let arrow = style("→").cyan();
    finding.fix.iter().try_for_each(|it| print(format_args!("{indent}{arrow} {}", printable(it))))
}
