//! Finds the tool calls in a model's reply.

use serde_json::Value;

use super::{Api, Provider};

#[derive(Debug, PartialEq)]
pub(crate) struct ModelCall<'a> {
    /// Null where the API has none.
    pub id: &'a Value,
    pub name: &'a str,
    pub arguments: Sent<'a>,
}

/// Arguments as the model wrote them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sent<'a> {
    Text(&'a str),
    Value(&'a Value),
}

impl Provider {
    /// `reply` is a whole response, its message, or the list in it that holds the calls.
    pub(crate) fn calls(self, reply: &Value) -> Vec<ModelCall<'_>> {
        let lists: &[&str] = match self.api() {
            Api::Chat => &["/tool_calls", "/message/tool_calls", "/choices/0/message/tool_calls"],
            Api::Responses => &["/output"],
            Api::Anthropic => &["/content"],
            Api::Gemini => &["/parts", "/content/parts", "/candidates/0/content/parts"],
        };
        let list = [""].iter().chain(lists).find_map(|path| reply.pointer(path)?.as_array());
        let items = list.map_or(std::slice::from_ref(reply), Vec::as_slice);
        items.iter().filter_map(|item| self.call(item)).collect()
    }

    fn call(self, item: &Value) -> Option<ModelCall<'_>> {
        let (id, call, arguments) = match self.api() {
            Api::Chat => (&item["id"], item.get("function")?, "arguments"),
            Api::Responses if item["type"] == "function_call" => {
                (&item["call_id"], item, "arguments")
            }
            Api::Anthropic if item["type"] == "tool_use" => (&item["id"], item, "input"),
            Api::Gemini => (&item["functionCall"]["id"], item.get("functionCall")?, "args"),
            Api::Responses | Api::Anthropic => return None,
        };
        // A call without a name still needs its result, or the API refuses the next request.
        let name = call.as_object()?.get("name").and_then(Value::as_str).unwrap_or_default();
        let arguments = match &call[arguments] {
            Value::String(text) => Sent::Text(text),
            value => Sent::Value(value),
        };
        Some(ModelCall { id, name, arguments })
    }
}
