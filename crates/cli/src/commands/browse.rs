//! `mcpool resources`, `read`, `prompts` and `prompt`.

use mcpool::internal::calls::{ListKind, Route};
use mcpool::{Agent, Handlers, Renderer, ToolResult};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Method};
use serde_json::{Value, json};

use super::agent::{wait_for_servers, with_calling_agent, with_listing_agent};
use super::status::report_problems;
use crate::context::Context;
use crate::error::{CliError, Outcome};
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
        let mut outcome = Err(CliError::Usage(format!(
            "there is no resource {uri:?}; `mcpool resources` lists them"
        )));
        for route in agent.routes_to_resource(uri).await? {
            let params = Object::new().text("uri", route.name()).finish();
            outcome = fetch(agent, &route, Method::ReadResource, &params).await;
            if outcome.is_ok() {
                break;
            }
        }
        show(context, &outcome?, |result| {
            let contents = result["contents"].as_array().into_iter().flatten();
            contents.map(|it| json!({"type": "resource", "resource": it})).collect()
        })
    })
    .await
}

pub async fn prompt(context: &Context, args: PromptArgs) -> Outcome {
    let pairs =
        args.arguments.iter().try_fold(Object::new(), |object, word| match word.split_once('=') {
            Some((key, value)) => Ok(object.text(key, value)),
            None => Err(CliError::Usage(format!("{word:?} is not key=value"))),
        });
    let arguments = pairs?.finish();
    with_calling_agent(context, true, async |agent| {
        wait_for_servers(agent, async || false).await?;
        let route =
            agent.route(ListKind::Prompts, &args.prompt).await.map_err(|error| match error {
                mcpool::Error::UnknownTool(name) => CliError::Usage(format!(
                    "there is no prompt {name:?}; `mcpool prompts` lists them"
                )),
                error => error.into(),
            })?;
        let params = Object::new().text("name", route.name()).raw("arguments", &arguments).finish();
        show(context, &fetch(agent, &route, Method::GetPrompt, &params).await?, |result| {
            let blocks = |message: &Value| {
                let role = format!("[{}]", message["role"].as_str().unwrap_or_default());
                [json!({"type": "text", "text": role}), message["content"].clone()]
            };
            result["messages"].as_array().into_iter().flatten().flat_map(blocks).collect()
        })
    })
    .await
}

async fn fetch(agent: &Agent, route: &Route, method: Method, params: &[u8]) -> Outcome<ToolResult> {
    let terminal = Terminal::new(false, false);
    let agent = agent.with_handlers(Handlers::new().elicitor(terminal.clone()).approver(terminal));
    Ok(agent.fetch_with_handlers(route, method, params).await?)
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
