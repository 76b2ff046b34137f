//! Finds the tool calls in a model's reply.

use serde_json::Value;

use super::{MessageFormat, Provider};
use crate::base::error::Error;

/// One tool call that a model made.
#[derive(Debug, PartialEq)]
pub(crate) struct ModelCall<'a> {
    /// The id that the result must quote. Null if the API has no ids.
    pub id: &'a Value,
    pub name: &'a str,
    pub arguments: RawArguments<'a>,
}

/// A call's arguments as the model wrote them: JSON text in some APIs, a JSON value in others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RawArguments<'a> {
    Text(&'a str),
    Value(&'a Value),
}

impl Provider {
    /// The tool calls in `reply`, which is a whole response, its message, or the list that holds
    /// the calls.
    pub(crate) fn calls(self, reply: &Value) -> Vec<ModelCall<'_>> {
        let lists: &[&str] = match self.message_format() {
            MessageFormat::Chat => {
                &["/tool_calls", "/message/tool_calls", "/choices/0/message/tool_calls"]
            }
            MessageFormat::Responses => &["/output"],
            MessageFormat::Anthropic => &["/content"],
            MessageFormat::Gemini => &["/parts", "/content/parts", "/candidates/0/content/parts"],
        };
        let list = [""].iter().chain(lists).find_map(|path| reply.pointer(path)?.as_array());
        let items = list.map_or(std::slice::from_ref(reply), Vec::as_slice);
        items.iter().filter_map(|item| self.call(item)).collect()
    }

    /// Fails if `reply` has tool calls only in the format of another API, where they would
    /// otherwise pass for a final answer.
    pub(crate) fn check_format(self, reply: &Value) -> Result<(), Error> {
        if !self.calls(reply).is_empty() {
            return Ok(());
        }
        match Self::ALL.iter().find(|other| !other.calls(reply).is_empty()) {
            None => Ok(()),
            Some(other) => Err(Error::InvalidRequest(format!(
                "the reply's tool calls are in the format of {other}, and this toolset is for \
                 {self}; make the toolset for the API that you call"
            ))),
        }
    }

    fn call(self, item: &Value) -> Option<ModelCall<'_>> {
        let (id, call, arguments) = match self.message_format() {
            MessageFormat::Chat => (&item["id"], item.get("function")?, "arguments"),
            MessageFormat::Responses if item["type"] == "function_call" => {
                (&item["call_id"], item, "arguments")
            }
            MessageFormat::Anthropic if item["type"] == "tool_use" => (&item["id"], item, "input"),
            MessageFormat::Gemini => {
                (&item["functionCall"]["id"], item.get("functionCall")?, "args")
            }
            MessageFormat::Responses | MessageFormat::Anthropic => return None,
        };
        // A call without a name still needs its result, or the API refuses the next request.
        let name = call.as_object()?.get("name").and_then(Value::as_str).unwrap_or_default();
        let arguments = match &call[arguments] {
            Value::String(text) => RawArguments::Text(text),
            value => RawArguments::Value(value),
        };
        Some(ModelCall { id, name, arguments })
    }
}
