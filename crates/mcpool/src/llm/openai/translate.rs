//! Translates MCP's sampling requests to Chat Completions, and the replies back.

use serde_json::{Value, json};

use super::quirks::ExtraContent;
use crate::base::error::BoxError;
use crate::base::provider::Provider;
use crate::llm::{RawArguments, RenderContext, Renderer, Repaired, repair};

const CHAT: Provider = Provider::OpenAi;

/// A request for Chat Completions, with what is needed to read its reply.
pub(super) struct ChatRequest<'a> {
    pub body: Value,
    tools: Vec<OfferedTool>,
    extra_content: &'a ExtraContent,
}

/// A tool that the server's sampling request offers to the model.
struct OfferedTool {
    /// The name that the model sees.
    alias: String,
    name: String,
    input: Repaired,
}

impl<'a> ChatRequest<'a> {
    pub(super) fn new(
        request: &Value,
        default_model: &str,
        extra_content: &'a ExtraContent,
    ) -> Result<Self, BoxError> {
        let hinted = request["modelPreferences"]["hints"][0]["name"].as_str();
        let mut this = Self {
            body: json!({ "model": hinted.unwrap_or(default_model) }),
            tools: vec![],
            extra_content,
        };
        let mut definitions = Vec::new();
        for (index, tool) in list(&request["tools"]).iter().enumerate() {
            let name = tool["name"].as_str().ok_or("a tool has no name")?.to_owned();
            let input = repair(&tool["inputSchema"], CHAT.dialect())
                .map_err(|reason| format!("the tool {name:?} cannot be used: {reason}"))?;
            let alias = if is_accepted(&name) { name.clone() } else { format!("mcp_tool_{index}") };
            let description = tool["description"].as_str().unwrap_or(&name);
            definitions.push(CHAT.define(&alias, description, &input));
            this.tools.push(OfferedTool { alias, name, input });
        }
        if !definitions.is_empty() {
            this.body["tools"] = definitions.into();
            this.body["tool_choice"] =
                request["toolChoice"]["mode"].as_str().unwrap_or("auto").into();
        }
        for (ours, theirs) in
            [("maxTokens", "max_tokens"), ("temperature", "temperature"), ("stopSequences", "stop")]
        {
            if !request[ours].is_null() {
                this.body[theirs] = request[ours].clone();
            }
        }

        let system = request["systemPrompt"].as_str();
        let mut messages =
            Vec::from_iter(system.map(|text| json!({ "role": "system", "content": text })));
        for message in list(&request["messages"]) {
            this.add_message(message, &mut messages)?;
        }
        this.body["messages"] = messages.into();
        Ok(this)
    }

    /// Appends one MCP message to `messages`. Each tool result in it becomes a message of its own.
    fn add_message(&self, message: &Value, messages: &mut Vec<Value>) -> Result<(), BoxError> {
        let (mut parts, mut calls) = (Vec::new(), Vec::new());
        for block in list(&message["content"]) {
            let text = |key: &str| block[key].as_str().unwrap_or_default();
            match text("type") {
                "text" => parts.push(json!({ "type": "text", "text": text("text") })),
                "image" => {
                    let url = format!("data:{};base64,{}", text("mimeType"), text("data"));
                    parts.push(json!({ "type": "image_url", "image_url": { "url": url } }));
                }
                "audio" => {
                    let format = if text("mimeType").contains("wav") { "wav" } else { "mp3" };
                    let audio = json!({ "data": text("data"), "format": format });
                    parts.push(json!({ "type": "input_audio", "input_audio": audio }));
                }
                "tool_use" => {
                    let known = self.tools.iter().find(|tool| tool.name == text("name"));
                    let name = known.map_or(text("name"), |tool| &tool.alias);
                    let function = json!({ "name": name, "arguments": block["input"].to_string() });
                    let mut call =
                        json!({ "id": block["id"], "type": "function", "function": function });
                    if let Some(extra) = self.extra_content.of(block) {
                        call["extra_content"] = extra;
                    }
                    calls.push(call);
                }
                "tool_result" => {
                    let result =
                        Renderer::new().render_value(block.clone(), &RenderContext::default());
                    let (id, content) = (text("toolUseId"), result.flagged());
                    messages
                        .push(json!({ "role": "tool", "tool_call_id": id, "content": content }));
                }
                other => return Err(format!("content of type {other:?} cannot be sampled").into()),
            }
        }
        if parts.is_empty() && calls.is_empty() {
            return Ok(());
        }
        // A server must not send messages with the system role.
        let role = if message["role"] == "assistant" { "assistant" } else { "user" };
        let content = match parts.as_slice() {
            [] => Value::Null,
            [only] if only["type"] == "text" => only["text"].clone(),
            _ => parts.into(),
        };
        let mut chat = json!({ "role": role, "content": content });
        if !calls.is_empty() {
            chat["tool_calls"] = calls.into();
        }
        messages.push(chat);
        Ok(())
    }

    /// Translates the model's reply to the result of `sampling/createMessage`.
    pub(super) fn result(&self, reply: &Value) -> Result<Value, BoxError> {
        let choice = reply["choices"].get(0).ok_or("the model's reply has no choices")?;
        let message = &choice["message"];
        let said = message["content"].as_str().or(message["refusal"].as_str()).unwrap_or_default();
        // The endpoint may have refused `stop`.
        let stops = list(&self.body["stop"]).iter().filter_map(Value::as_str);
        let stopped_at =
            stops.filter(|stop| !stop.is_empty()).filter_map(|stop| said.find(stop)).min();
        let said = &said[..stopped_at.unwrap_or(said.len())];
        let text = json!({ "type": "text", "text": said });
        let calls = CHAT.calls(message).into_iter().filter(|_| !self.tools.is_empty());
        let written = list(&message["tool_calls"]).iter().filter(|it| it["function"].is_object());
        let uses = calls.zip(written).map(|(call, written)| {
            let tool = self.tools.iter().find(|tool| tool.alias == call.name);
            let input = match call.arguments {
                RawArguments::Value(value) => value.clone(),
                RawArguments::Text(text) => {
                    serde_json::from_str(text).unwrap_or_else(|_| text.into())
                }
            };
            let input = match (input, tool.and_then(|tool| tool.input.undo.as_ref())) {
                (input @ Value::Object(_), Some(undo)) => undo.apply(input),
                (input @ Value::Object(_), None) => input,
                (raw, _) => json!({ "_raw": raw }),
            };
            let name = tool.map_or(call.name, |tool| &tool.name);
            let mut block =
                json!({ "type": "tool_use", "id": call.id, "name": name, "input": input });
            self.extra_content.attach(&mut block, &written["extra_content"]);
            block
        });
        let uses: Vec<Value> = uses.collect();
        let (content, reason) = match choice["finish_reason"].as_str() {
            _ if !uses.is_empty() => {
                ((!said.is_empty()).then_some(text).into_iter().chain(uses).collect(), "toolUse")
            }
            _ if stopped_at.is_some() => (text, "stopSequence"),
            Some("length") => (text, "maxTokens"),
            _ => (text, "endTurn"),
        };
        let model = if reply["model"].is_string() { &reply["model"] } else { &self.body["model"] };
        let mut result = json!({ "role": "assistant", "content": content, "model": model, "stopReason": reason });
        if let Some(tokens) = reply["usage"]["total_tokens"].as_u64() {
            result["_meta"] = json!({ crate::caller::TOKENS_KEY: tokens });
        }
        Ok(result)
    }
}

/// The items of a value that MCP allows to be either one item or a list.
fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(list) => list,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// Whether Chat Completions accepts this as a function's name.
fn is_accepted(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
