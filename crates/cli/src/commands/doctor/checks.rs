//! The checks of `mcpool doctor`.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpool::internal::config::EndpointHint;
use mcpool::{Agent, Error, Provider, ServerState, ServerStatus, Toolset};
use mcpool_policy::internal::Explainer;
use mcpool_store::Store;
use mcpool_store::internal::Page;
use serde::Serialize;

use crate::context::Context;
use crate::error::Outcome;

/// The usual rule of thumb for English and JSON.
const BYTES_PER_TOKEN: usize = 4;
/// The size of tool definitions that earns a warning: a tenth of a common context window.
const MANY_TOKENS: usize = 20_000;

const POISONED_FIX: &str = "If the text is not honest, remove the server or exclude the tool.";

/// How severe a finding is. An error makes the command fail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Warning,
    Error,
}

/// One problem, and how to fix it.
#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    /// A stable identifier of the kind of problem, for scripts.
    pub kind: &'static str,
    pub problem: String,
    /// Advice on fixing the problem. `None` if `problem` includes that advice.
    #[serde(rename = "mend")]
    pub fix: Option<String>,
}

impl Finding {
    fn warning(kind: &'static str, problem: String, fix: &str) -> Self {
        Self { level: Level::Warning, kind, problem, fix: Some(fix.to_owned()) }
    }
}

/// The result of checking one server.
#[derive(Serialize)]
pub struct Report {
    pub name: String,
    pub state: ServerState,
    /// Whether each person connects their own account, so that there is nothing to try.
    pub awaits_user: bool,
    pub transport: Option<String>,
    pub era: Option<String>,
    /// How long the server took to start, if it answered.
    pub start_ms: Option<u128>,
    pub tools: usize,
    pub estimated_tokens: usize,
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == Level::Error)
    }
}

/// Checks a server whose first connection attempt lasted `took`. A start of more than `slow`
/// seconds earns a warning.
pub async fn server(agent: &Agent, status: ServerStatus, took: Duration, slow: f64) -> Report {
    let has_answered = status.error.is_none() && status.state != ServerState::Disabled;
    let (mut findings, mut estimated_tokens) = (Vec::new(), 0);
    if let Some(error) = status.error.as_ref().filter(|_| !status.awaits_user) {
        findings.push(failure(agent, &status, error).await);
    }
    if status.stray_lines > 0 && status.transport.as_deref() == Some("stdio") {
        findings.push(Finding::warning(
            "junk_on_stdout",
            format!("It wrote {} lines to stdout that are not MCP messages.", status.stray_lines),
            &format!(
                "mcpool skips them, but other clients may fail. Make it log to stderr; `mcpool logs {}` shows the lines.",
                status.name
            ),
        ));
    }
    if has_answered {
        if took.as_secs_f64() > slow {
            findings.push(slow_start(&status, took));
        }
        findings.extend(refused_schemas(agent, &status.name).await);
        // Anthropic's format has no cap on tools, and the least wrapping around each.
        if let Ok(tools) = toolset(agent, &status.name, Provider::Anthropic).await {
            let bytes: usize = tools.declarations().iter().map(|it| it.to_string().len()).sum();
            estimated_tokens = bytes.div_ceil(BYTES_PER_TOKEN);
        }
    }
    let warning = |problem| Finding { level: Level::Warning, kind: "notice", problem, fix: None };
    findings.extend(status.warnings.into_iter().map(warning));
    let suspicious =
        |it: &mcpool::Finding| Finding::warning("poisoned", it.to_string(), POISONED_FIX);
    findings.extend(status.findings.iter().map(suspicious));
    Report {
        name: status.name,
        state: status.state,
        awaits_user: status.awaits_user,
        transport: status.transport,
        era: status.era,
        start_ms: has_answered.then_some(took.as_millis()),
        tools: if has_answered { status.tools } else { 0 },
        estimated_tokens,
        findings,
    }
}

/// Diagnoses why a server did not start.
async fn failure(agent: &Agent, status: &ServerStatus, error: &str) -> Finding {
    let name = &status.name;
    let (kind, fix) = if status.state == ServerState::Invalid {
        ("config", None)
    } else if status.transport.as_deref() == Some("stdio") {
        let was_started = status.state != ServerState::Parked;
        (
            "process",
            was_started.then(|| {
                format!("Check `args` and `env`; `mcpool logs {name}` shows all it wrote.")
            }),
        )
    } else {
        // A site may want a login for its front page, and none for its MCP endpoint.
        match agent.find_endpoint(name).await {
            Some(EndpointHint::OtherTransport) => {
                ("transport", Some("It answers on the other transport. Remove `transport` (or `type`), and mcpool finds the right one.".to_owned()))
            }
            Some(EndpointHint::Path(end)) => ("url", Some(format!("It answers when `url` ends in {end}. Change it so."))),
            None if status.needs_login => (
                "login",
                Some(format!("Put a valid token in `headers`, or set `auth: oauth` and run `mcpool login {name}`.")),
            ),
            None => ("unreachable", Some("Check `url`, and that the server is running and can be reached from here.".to_owned())),
        }
    };
    Finding { level: Level::Error, kind, problem: error.to_owned(), fix }
}

fn slow_start(status: &ServerStatus, took: Duration) -> Finding {
    let fix = match status.transport.as_deref() {
        Some("stdio") => {
            "If `npx` or `uvx` fetches it at each start, install it or pin its version. With `lazy: true` its tools list without waiting."
        }
        _ => "With `lazy: true` its tools list without waiting.",
    };
    Finding::warning("slow_start", format!("It took {:.1} s to start.", took.as_secs_f64()), fix)
}

async fn toolset(agent: &Agent, server: &str, provider: Provider) -> Result<Toolset, Error> {
    agent.toolset(provider).servers([server]).search(false).utilities(false).await
}

/// Findings for the tool schemas that a model API would refuse. A schema that mcpool can rewrite
/// for that API is not reported.
async fn refused_schemas(agent: &Agent, server: &str) -> Vec<Finding> {
    let mut refusals = BTreeMap::<_, Vec<_>>::new();
    for &provider in Provider::ALL {
        let Ok(tools) = toolset(agent, server, provider).await else { continue };
        for tool in tools.withheld() {
            let refusers = refusals.entry((tool.name.clone(), tool.reason.clone())).or_default();
            refusers.push(provider.name());
        }
    }
    let finding = |((tool, reason), providers): ((String, String), Vec<&str>)| {
        let who = match providers.len() == Provider::ALL.len() {
            true => "Every model API".to_owned(),
            false => providers.join(", "),
        };
        Finding::warning(
            "schema",
            format!("{who} would refuse {tool}: {reason}."),
            "List it under `tools.exclude` until its author mends it.",
        )
    };
    refusals.into_iter().map(finding).collect()
}

/// Checks that there is a config, and that the names in its rules are those of real tools.
pub fn config(context: &Context, rules: &Explainer, agent: &Agent) -> Outcome<Vec<Finding>> {
    if !context.has_config() {
        let fix = "If your gateway was given --config FILE, pass the same here.";
        return Ok(vec![Finding::warning("no_config", "There is no config to check.".into(), fix)]);
    }
    let unmatched = rules.unmatched_patterns(agent)?;
    let warning = |problem| Finding { level: Level::Warning, kind: "rule", problem, fix: None };
    Ok(unmatched.into_iter().map(warning).collect())
}

/// Checks that a gateway could start on the store.
pub async fn store(store: &Store) -> Option<Finding> {
    let error = store.agents().list(Page { after: "", limit: 1 }).await.err()?;
    Some(Finding { level: Level::Error, kind: "store", problem: error.to_string(), fix: None })
}

/// Checks the number and the size of all the servers' tools together.
pub async fn overall(agent: &Agent, servers: &[Report]) -> Vec<Finding> {
    const FIX: &str = "Set `expose: search`, or narrow the servers with `tools.include`.";
    let mut findings = Vec::new();
    let mut caps = BTreeMap::<_, Vec<_>>::new();
    for &provider in Provider::ALL {
        if let Err(Error::TooManyTools { most, .. }) = agent.toolset(provider).await {
            caps.entry(most).or_default().push(provider.name());
        }
    }
    for (most, providers) in caps {
        let problem = format!("That is over the {most} tools taken by {}.", providers.join(", "));
        findings.push(Finding::warning("too_many_tools", problem, FIX));
    }
    if servers.iter().map(|server| server.estimated_tokens).sum::<usize>() > MANY_TOKENS
        && let Ok(offered) = agent.toolset(Provider::Anthropic).await
        && offered.definitions().to_string().len() > MANY_TOKENS * BYTES_PER_TOKEN
    {
        let problem = format!("The tools' definitions cost over {MANY_TOKENS} tokens.");
        findings.push(Finding::warning("many_tokens", problem, FIX));
    }
    findings
}
