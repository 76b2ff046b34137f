//! Running the utility tools, which give a model a server's resources and prompts.

use mcpool_wire::Method;
use mcpool_wire::json::{self, Object};
use serde_json::{Value, json};

use crate::base::error::{Error, Failure, FailureKind};
use crate::base::tool_result::{ToolResult, to_value};
use crate::base::values::{MAX_PARSED_VALUES, has_too_many_values};
use crate::base::workers::Job;
use crate::catalog::{Catalog, Utility};
use crate::pool::Agent;
use crate::upstream::ListKind;

/// Runs a utility tool of `server`, and returns what any tool would: an object with `content`.
pub(super) async fn run_utility(
    utility: Utility,
    agent: &Agent,
    server: &str,
    arguments: &Value,
    call_id: Option<&str>,
) -> Result<Value, Error> {
    let text = |key: &str| arguments[key].as_str().unwrap_or_default();
    let is_list = matches!(utility, Utility::ListResources | Utility::ListPrompts);
    let catalog = agent.catalog(is_list.then(|| utility.kind())).await?;
    // The conversation may be older than the config.
    let source = catalog.sources().iter().position(|source| source.config.name == server);
    let at = source.filter(|at| catalog.sources()[*at].config.exposes(utility.kind(), ""));
    let at = at.ok_or_else(|| Error::UnknownTool(utility.name().to_owned()))?;
    let kinds: &[_] = match utility {
        _ if is_list && catalog.sources()[at].listing.is_none() => {
            return Err(agent.route_to(server, "")?.unavailable().into());
        }
        Utility::ListResources => {
            &[("resources", ListKind::Resources), ("templates", ListKind::Templates)]
        }
        Utility::ListPrompts => &[("prompts", ListKind::Prompts)],
        Utility::ReadResource => {
            // A link in a result carries an alias where another server has the same URI.
            let own = catalog.behind_alias(text("uri")).filter(|(owner, _)| *owner == at);
            let route = agent.route_to(server, own.as_ref().map_or(text("uri"), |(_, uri)| uri))?;
            let params = json!({ "uri": route.name() });
            let read = agent.request_with_handlers(
                &route,
                Method::ReadResource,
                utility.name(),
                &params,
                call_id,
            );
            let contents = parse(read.await?).await?["contents"].take();
            let embed = |resource| json!({ "type": "resource", "resource": resource });
            let content: Value = contents.as_array().into_iter().flatten().map(embed).collect();
            return Ok(json!({ "content": content }));
        }
        Utility::GetPrompt => {
            let route = agent.route_within(server, ListKind::Prompts, text("name")).await;
            let route = route.map_err(|error| match error {
                Error::UnknownTool(name) => {
                    Error::InvalidRequest(format!("there is no prompt {name:?}; list the prompts"))
                }
                other => other,
            })?;
            let given = arguments["arguments"].as_object().cloned().unwrap_or_default();
            let params = json!({ "name": route.name(), "arguments": given });
            let got = agent.request_with_handlers(
                &route,
                Method::GetPrompt,
                utility.name(),
                &params,
                call_id,
            );
            return Ok(json!({ "content": transcript(&parse(got.await?).await?) }));
        }
    };
    Ok(Job::Call.run_if(catalog.is_large(), move || report(&catalog, at, kinds)).await)
}

/// A result that lists what the server at `at` has of these kinds, each under its key.
fn report(catalog: &Catalog, at: usize, kinds: &[(&str, ListKind)]) -> Value {
    let lists = kinds.iter().fold(Object::new(), |lists, (key, kind)| {
        let entries = catalog.entries(*kind).iter().filter(|entry| entry.source == at);
        lists.raw(key, json::array(entries.map(|entry| outline(&entry.item.raw))))
    });
    match lists.finish() {
        lists if has_too_many_values(&lists) => {
            json!({ "content": [{ "type": "text", "text": String::from_utf8_lossy(&lists) }] })
        }
        lists => json!({ "structuredContent": to_value(&lists) }),
    }
}

/// What a model needs of a resource, a template or a prompt. Icons alone can be megabytes.
fn outline(item: &[u8]) -> Vec<u8> {
    const KEPT: [&str; 6] = ["uri", "uriTemplate", "name", "description", "mimeType", "arguments"];
    let kept = json::members(item).filter(|(key, _)| KEPT.iter().any(|it| json::is_text(key, it)));
    kept.fold(Object::new(), |object, (key, value)| object.member(key, value)).finish()
}

/// Parses a resource or a prompt, unless that would take too much memory.
async fn parse(result: ToolResult) -> Result<Value, Failure> {
    let is_large = Job::is_large(result.json().len());
    let parse = move || (!has_too_many_values(result.json().as_bytes())).then(|| result.to_value());
    Job::Call.run_if(is_large, parse).await.ok_or_else(|| {
        let message = format!(
            "The server's answer has more than {MAX_PARSED_VALUES} values. Ask for a smaller part."
        );
        Failure::new(FailureKind::TooLarge, message)
    })
}

/// A prompt as blocks, so that its images and resources are rendered like a tool's.
fn transcript(prompt: &Value) -> Vec<Value> {
    let say = |text: &str| json!({ "type": "text", "text": text });
    let mut blocks = Vec::from_iter(prompt["description"].as_str().map(say));
    for message in prompt["messages"].as_array().into_iter().flatten() {
        blocks.push(say(if message["role"] == "assistant" { "[assistant]" } else { "[user]" }));
        blocks.push(message["content"].clone());
    }
    blocks
}
