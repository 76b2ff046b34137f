//! What a script gets for the outcome of a call: a value, or an error to throw.

use mcpool_code::Settlement;
use mcpool_wire::json::{self, Object};

use crate::base::error::Error;
use crate::base::tool_result::ToolResult;
use crate::base::workers::Job;

/// The settlement, and the kind of the error if it is one.
pub(super) async fn settle(
    outcome: Result<ToolResult, Error>,
    depth: usize,
) -> (Settlement, Option<&'static str>) {
    let is_large = outcome.as_ref().is_ok_and(|result| Job::is_large(result.json().len()));
    let convert = move || match outcome {
        Ok(result) if result.is_error() => {
            thrown("tool_error", &result.redactor.redact(&result.text()), None)
        }
        Ok(result) => (Ok(into_text(value(result.json().as_bytes(), depth))), None),
        Err(Error::Failed(failure)) => {
            let wait = failure.retry_after().map(|wait| wait.as_millis().to_string());
            thrown(failure.kind().as_str(), &failure.to_string(), wait)
        }
        Err(Error::UnknownTool(name)) => {
            thrown("unknown_tool", &crate::catalog::search::not_found(&name), None)
        }
        Err(error @ Error::Server { .. }) => thrown("server_error", &error.to_string(), None),
        Err(error) => thrown("invalid_request", &error.to_string(), None),
    };
    Job::Call.run_if(is_large, convert).await
}

fn thrown(
    kind: &'static str,
    message: &str,
    wait: Option<String>,
) -> (Settlement, Option<&'static str>) {
    let fields = Object::new().text("kind", kind).text("message", message);
    (Err(into_text(fields.maybe("retry_after_ms", wait).finish())), Some(kind))
}

/// A result's structured content. Without any, its text, parsed if that is a JSON object or array.
/// A result with other blocks than text gives the array of its blocks.
fn value(result: &[u8], depth: usize) -> Vec<u8> {
    if let Some(structured) = json::get(result, "structuredContent").filter(|it| *it != b"null") {
        return structured.to_vec();
    }
    let content = json::get(result, "content").unwrap_or(b"[]");
    let texts: Option<Vec<_>> =
        json::elements(content).map(|it| json::get_text(it, "text")).collect();
    let Some(texts) = texts else { return content.to_vec() };
    let is_json = |text: &str| {
        text.trim_start().starts_with(['{', '['])
            && json::validate(text.trim().as_bytes(), depth).is_ok()
    };
    match &texts[..] {
        // Python's servers give each element of a list a block of its own.
        [_, _, ..] if texts.iter().all(|it| is_json(it)) => {
            json::array(texts.iter().map(|it| it.as_bytes()))
        }
        // A REST API's `Location` and `Link` follow its body, in a block of their own.
        [first, rest @ ..] if is_json(first) && rest.iter().all(|it| it.starts_with("HTTP ")) => {
            first.as_bytes().to_vec()
        }
        _ => json::quote(&texts.join("\n")),
    }
}

fn into_text(json: Vec<u8>) -> String {
    String::from_utf8(json).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}
