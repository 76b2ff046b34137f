//! `mcpool call`: calls one tool and prints its result.

use std::io::{self, Read};
use std::time::Duration;

use mcpool::internal::calls::{ListKind, ResolvedCall, Route};
use mcpool::internal::text::decode_text;
use mcpool::{Agent, Handlers, Renderer};
use mcpool_wire::Era;
use mcpool_wire::json::{self, Object};

use super::agent::{wait_for_servers, with_calling_agent};
use super::status::report_problems;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::gateway_client::gateway_urls;
use crate::output::{print, sanitize};
use crate::terminal::Terminal;

/// No limit on JSON depth while arguments are parsed: the call applies the configured limit.
const ANY_DEPTH: usize = usize::MAX;

#[derive(clap::Args)]
pub struct Args {
    /// The tool, as `mcpool tools` names it
    tool: String,
    /// key=value pairs, typed by the tool's schema; or one JSON object; or - to read that object
    /// from stdin
    #[arg(value_name = "ARGUMENTS")]
    arguments: Vec<String>,
    /// Approve the call without asking
    #[arg(short, long)]
    yes: bool,
    /// Read answers to questions from stdin even if it is not a terminal
    #[arg(long)]
    ask: bool,
    /// Start the servers in this process, even if a gateway or a daemon is running
    #[arg(long)]
    no_daemon: bool,
}

pub async fn run(context: &Context, mut args: Args) -> Outcome {
    if args.arguments == ["-"] {
        args.arguments = vec![read_stdin()?];
    }
    // `--yes` approves only in this process, so such a call cannot go through a running gateway.
    let may_share = !(args.yes || args.no_daemon);
    let gateway_urls = if may_share { gateway_urls(context)? } else { Vec::new() };
    let terminal = Terminal::new(args.ask, args.yes, gateway_urls);
    let renderer = Renderer::new().media_dir(context.home.state_dir().join("media"));
    let outcome = with_calling_agent(context, may_share, async |agent| {
        let agent =
            agent.with_handlers(Handlers::new().elicitor(terminal.clone()).approver(terminal));
        let result = match prepare(&agent, &args).await? {
            Prepared::Call(route, arguments) => {
                match agent.call_with_handlers(&route, &arguments, None).await {
                    Err(mcpool::Error::Server { message, .. })
                        if route.item().is_none() && message.starts_with("Unknown tool") =>
                    {
                        return Err(unknown(&agent, route.name()).await);
                    }
                    result => result?,
                }
            }
            Prepared::Code(code) => run_code(&agent, code).await,
            Prepared::Answered { text, is_error: true } => {
                return Err(CliError::Usage(sanitize(&text)));
            }
            Prepared::Answered { text, .. } if context.options.json => {
                return Ok(print(
                    serde_json::json!({"content": [{"type": "text", "text": text}]}),
                )?);
            }
            Prepared::Answered { text, .. } => return Ok(print(sanitize(&text))?),
        };
        match context.options.json {
            true => print(result.json())?,
            false => print(sanitize(renderer.render(&result).text()))?,
        }
        if result.is_error() { Err(CliError::Reported) } else { Ok(()) }
    })
    .await;
    // A gateway gives a failure as a tool's result, and `--json` prints the same without one.
    if let (Err(CliError::Request(failure)), true) = (&outcome, context.options.json) {
        print(String::from_utf8_lossy(&failure.to_tool_result(Era::Legacy)))?;
    }
    outcome
}

async fn run_code(agent: &Agent, code: String) -> mcpool::ToolResult {
    let call = |name: String, arguments: Vec<u8>| async move {
        agent.call_with_handlers(&agent.route_for_model(&name).await?, &arguments, None).await
    };
    agent.run_code(code, call).await
}

fn read_stdin() -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(decode_text(&bytes)?)
}

/// What a command line resolves to: a call to a server, a script, or search mode's own answer.
enum Prepared {
    Call(Route, Vec<u8>),
    Code(String),
    Answered { text: String, is_error: bool },
}

/// Resolves the tool's name and builds its arguments. Search mode's tools can be called as a
/// client would call them.
async fn prepare(agent: &Agent, args: &Args) -> Outcome<Prepared> {
    if let Some(schema) = agent.catalog_now()?.search_tool_schema(&args.tool) {
        let arguments = arguments(&args.arguments, schema.to_string().as_bytes())?;
        wait_for_servers(agent, async || false).await?;
        // This process will not last until a second search.
        if args.tool == "search_tools" {
            agent.wait_for_search().await.unwrap_or_else(|error| tracing::debug!("{error}"));
        }
        return Ok(match agent.resolve_call(&args.tool, &arguments).await? {
            ResolvedCall::Call { name, arguments } => {
                Prepared::Call(find(agent, &name).await?, arguments)
            }
            ResolvedCall::Code(code) => Prepared::Code(code),
            ResolvedCall::Answered { text, is_error } => Prepared::Answered { text, is_error },
        });
    }
    let route = find(agent, &args.tool).await?;
    let schema = route.item().and_then(|item| json::get(item.raw(), "inputSchema"));
    let arguments = arguments(&args.arguments, schema.unwrap_or(b"{}"))?;
    Ok(Prepared::Call(route, arguments))
}

/// The route to a tool. Waits for starting servers only until one of them lists the tool.
pub(super) async fn find(agent: &Agent, tool: &str) -> Outcome<Route> {
    let is_listed = async || {
        tokio::time::timeout(Duration::ZERO, agent.route(ListKind::Tools, tool))
            .await
            .is_ok_and(|route| route.is_ok())
    };
    wait_for_servers(agent, is_listed).await?;
    match agent.route(ListKind::Tools, tool).await {
        Err(mcpool::Error::UnknownTool(_)) => Err(unknown(agent, tool).await),
        route => Ok(route?),
    }
}

/// The error for an unknown tool, with the most similar name as a hint.
async fn unknown(agent: &Agent, tool: &str) -> CliError {
    report_problems(&agent.status());
    let tools = agent.list_tools().await;
    let similarity = |known: &mcpool::Tool| {
        let unprefixed = known.exposed_name().rsplit("__").next().unwrap_or_default();
        strsim::jaro_winkler(known.exposed_name(), tool).max(strsim::jaro_winkler(unprefixed, tool))
    };
    let nearest = tools
        .iter()
        .filter(|known| similarity(known) > 0.8)
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    let hint = nearest.map_or("`mcpool tools` lists them".to_owned(), |nearest| {
        format!("did you mean {}?", nearest.exposed_name())
    });
    CliError::Usage(format!("there is no tool {tool:?}; {hint}"))
}

/// Builds a call's JSON arguments from `key=value` words or from one JSON object. Values are never
/// parsed into numbers, so a long number keeps its digits.
pub(super) fn arguments(words: &[String], schema: &[u8]) -> Outcome<Vec<u8>> {
    if let [object] = words
        && object.trim_start().starts_with(['{', '['])
    {
        json::validate(object.as_bytes(), ANY_DEPTH).map_err(|error| {
            CliError::Usage(format!("the arguments are not a JSON object: {error}"))
        })?;
        return Ok(object.clone().into_bytes());
    }
    words.iter().try_fold(Object::new().finish(), |object, word| {
        let (key, text) = word.split_once('=').ok_or_else(|| {
            CliError::Usage(format!("{word:?} is not key=value, nor a JSON object"))
        })?;
        let types = types_of(json::path(schema, &["properties", key]).unwrap_or(b"{}"), schema, 0);
        let value = typed(text, &types).ok_or_else(|| {
            CliError::Usage(format!(
                "{key} must be of type {}, and {text:?} is not",
                types.join(" or ")
            ))
        })?;
        Ok(json::with(&object, key, Some(&value)))
    })
}

/// The types that a schema allows, through unions and local references.
pub(super) fn types_of(schema: &[u8], root: &[u8], depth: usize) -> Vec<&'static str> {
    let named = json::get(schema, "type").unwrap_or_default();
    let allows = |name: &&str| {
        json::is_text(named, name) || json::elements(named).any(|one| json::is_text(one, name))
    };
    let mut types: Vec<_> = ["string", "integer", "number", "boolean", "array", "object", "null"]
        .into_iter()
        .filter(allows)
        .collect();
    let target = json::get_text(schema, "$ref")
        .and_then(|pointer| json::path(root, &pointer.split('/').skip(1).collect::<Vec<_>>()));
    let branches = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .flat_map(|union| json::elements(json::get(schema, union).unwrap_or_default()));
    types.extend(
        target
            .into_iter()
            .chain(branches)
            .take(if depth < 4 { 8 } else { 0 })
            .flat_map(|branch| types_of(branch, root, depth + 1)),
    );
    types
}

/// Encodes `text` as a JSON value of one of `types`, or of any type if there are none. A string is
/// the last choice.
fn typed(text: &str, types: &[&str]) -> Option<Vec<u8>> {
    let as_json = json::validate(text.as_bytes(), ANY_DEPTH).ok().map(|()| text.trim());
    let fits = |value: &&str| match value.as_bytes()[0] {
        b'"' => false,
        _ if types.is_empty() => true,
        b'{' => types.contains(&"object"),
        b'[' => types.contains(&"array"),
        b't' | b'f' => types.contains(&"boolean"),
        b'n' => types.contains(&"null"),
        _ => {
            types.contains(&"number")
                || (types.contains(&"integer") && !value.contains(['.', 'e', 'E']))
        }
    };
    let as_text = || (types.is_empty() || types.contains(&"string")).then(|| json::quote(text));
    as_json.filter(fits).map(|value| value.as_bytes().to_vec()).or_else(as_text)
}
