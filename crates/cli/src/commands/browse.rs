//! `mcpool resources`, `read`, `prompts` and `prompt`.

use mcpool::internal::calls::ListKind;
use mcpool::{Agent, Handlers, Renderer, ToolResult};
use mcpool_wire::{Era, json};
use serde_json::{Value, json};

use super::agent::{wait_for_servers, with_calling_agent, with_listing_agent};
use super::status::report_problems;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::gateway_client::gateway_urls;
use crate::output::{print, print_table, sanitize};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct PromptArgs {
    /// The prompt, as `mcpool prompts` names it
    prompt: String,
    /// Its arguments
    #[arg(value_name = "KEY=VALUE")]
    arguments: Vec<String>,
}

/// Lists resources with their templates, or prompts.
pub async fn list(context: &Context, kinds: &[ListKind]) -> Outcome {
    with_listing_agent(context, async |agent| {
        let catalog = agent.catalog(kinds.first().copied()).await?;
        let items =
            || kinds.iter().flat_map(|kind| json::elements(catalog.array(*kind, Era::Modern)));
        let text = |item, key| {
            json::get_text(item, key)
                .unwrap_or_default()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        if context.options.json {
            print(String::from_utf8_lossy(&json::array(items())))?;
        } else if kinds == [ListKind::Prompts] {
            let row = |item| {
                let arguments = json::elements(json::get(item, "arguments").unwrap_or_default());
                let shown = |it| match json::is_true(it, &["required"]) {
                    true => text(it, "name"),
                    false => format!("[{}]", text(it, "name")),
                };
                [
                    text(item, "name"),
                    Vec::from_iter(arguments.map(shown)).join(" "),
                    text(item, "description"),
                ]
            };
            print_table(["PROMPT", "ARGUMENTS", "DESCRIPTION"], items().map(row))?;
        } else {
            let row = |it| {
                [
                    text(it, "uri") + &text(it, "uriTemplate"),
                    text(it, "name"),
                    text(it, "description"),
                ]
            };
            print_table(["URI", "NAME", "DESCRIPTION"], items().map(row))?;
        }
        report_problems(&agent.status());
        Ok(())
    })
    .await
}

pub async fn read(context: &Context, uri: &str) -> Outcome {
    with_calling_agent(context, true, async |agent| {
        wait_for_servers(agent, async || false).await?;
        let result =
            attended(context, agent)?.read_resource(uri).await.map_err(|error| match error {
                mcpool::Error::UnknownResource(_) => CliError::Usage(format!(
                    "there is no resource {uri:?}; `mcpool resources` lists them"
                )),
                error => error.into(),
            })?;
        show(context, result.as_tool_result(), |result| {
            let contents = result["contents"].as_array().into_iter().flatten();
            contents.map(|it| json!({"type": "resource", "resource": it})).collect()
        })
    })
    .await
}

pub async fn prompt(context: &Context, args: PromptArgs) -> Outcome {
    let pair = |word: &String| match word.split_once('=') {
        Some((key, value)) => Ok((key.to_owned(), json!(value))),
        None => Err(CliError::Usage(format!("{word:?} is not key=value"))),
    };
    let arguments: Value = args.arguments.iter().map(pair).collect::<Outcome<_>>()?;
    with_calling_agent(context, true, async |agent| {
        wait_for_servers(agent, async || false).await?;
        let result = attended(context, agent)?.get_prompt(&args.prompt, arguments).await;
        let result = result.map_err(|error| match error {
            mcpool::Error::UnknownPrompt(name) => {
                CliError::Usage(format!("there is no prompt {name:?}; `mcpool prompts` lists them"))
            }
            error => error.into(),
        })?;
        show(context, result.as_tool_result(), |result| {
            let blocks = |message: &Value| {
                let role = format!("[{}]", message["role"].as_str().unwrap_or_default());
                [json!({"type": "text", "text": role}), message["content"].clone()]
            };
            result["messages"].as_array().into_iter().flatten().flat_map(blocks).collect()
        })
    })
    .await
}

/// The agent with its questions and approvals put to the terminal.
fn attended(context: &Context, agent: &Agent) -> Outcome<Agent> {
    let terminal = Terminal::new(false, false, gateway_urls(context)?);
    Ok(agent.with_handlers(Handlers::new().elicitor(terminal.clone()).approver(terminal)))
}

/// Prints a result as it came, or else the content blocks that `blocks` makes of it.
fn show(
    context: &Context,
    result: &ToolResult,
    blocks: impl FnOnce(&Value) -> Vec<Value>,
) -> Outcome {
    if context.options.json {
        return Ok(print(result.json())?);
    }
    let parsed = result.to_value();
    let renderer = Renderer::new().media_dir(context.home.state_dir().join("media"));
    Ok(print(sanitize(renderer.render(&result.with_content(blocks(&parsed))).text()))?)
}
