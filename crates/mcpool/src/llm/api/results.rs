//! Builds the messages that answer a model's tool calls.

use serde_json::{Value, json};

use super::{MessageFormat, ModelCall, Provider};
use crate::llm::render::{Image, ImageLimits, Rendered};

/// The largest image that is sent, in bytes of base64, and the longest side that Anthropic takes.
/// It refuses a whole request that has a larger image, and so every later turn too.
const IMAGE_BYTES: usize = 5 * 1024 * 1024;
const ANTHROPIC_IMAGE_SIDE: usize = 8000;

impl Provider {
    /// The messages to append to the conversation.
    pub(crate) fn results(self, answered: &[(ModelCall, Rendered)]) -> Vec<Value> {
        // The images that the API accepts only after all the results.
        let mut after = Vec::new();
        let mut results: Vec<Value> =
            answered.iter().map(|(call, result)| self.result(call, result, &mut after)).collect();
        match self.message_format() {
            _ if results.is_empty() => results,
            MessageFormat::Anthropic => {
                vec![json!({ "role": "user", "content": ([results, after].concat()) })]
            }
            MessageFormat::Gemini => {
                vec![json!({ "role": "user", "parts": ([results, after].concat()) })]
            }
            MessageFormat::Chat | MessageFormat::Responses => {
                if !after.is_empty() {
                    results.push(json!({ "role": "user", "content": after }));
                }
                results
            }
        }
    }

    /// One call's result. Images that cannot go inside the result are appended to `after`.
    fn result(self, call: &ModelCall, result: &Rendered, after: &mut Vec<Value>) -> Value {
        let images: Vec<&Image> =
            result.images().iter().filter(|image| self.takes(image)).collect();
        let url = |image: &Image| format!("data:{};base64,{}", image.mime_type(), image.base64());
        match self.message_format() {
            MessageFormat::Chat => {
                if !images.is_empty() {
                    let label = format!("The tool {} returned these images:", call.name);
                    after.push(json!({ "type": "text", "text": label }));
                }
                let part =
                    |image| json!({ "type": "image_url", "image_url": { "url": url(image) } });
                after.extend(images.into_iter().map(part));
                json!({ "role": "tool", "tool_call_id": call.id, "content": result.flagged() })
            }
            MessageFormat::Responses => {
                let part = |image| json!({ "type": "input_image", "image_url": url(image) });
                let output: Value = if images.is_empty() {
                    result.flagged().into()
                } else {
                    let text = json!({ "type": "input_text", "text": result.flagged() });
                    [text].into_iter().chain(images.into_iter().map(part)).collect()
                };
                json!({ "type": "function_call_output", "call_id": call.id, "output": output })
            }
            MessageFormat::Anthropic => {
                let mut content = vec![json!({ "type": "text", "text": result.for_model() })];
                // Anthropic allows only text in a result that is an error.
                let place = if result.is_error() { after } else { &mut content };
                place.extend(images.iter().map(|image| {
                    let (media_type, data) = (image.mime_type(), image.base64());
                    let source =
                        json!({ "type": "base64", "media_type": media_type, "data": data });
                    json!({ "type": "image", "source": source })
                }));
                json!({
                    "type": "tool_result",
                    "tool_use_id": call.id,
                    "is_error": result.is_error(),
                    "content": content,
                })
            }
            MessageFormat::Gemini => {
                let key = if result.is_error() { "error" } else { "output" };
                let mut response =
                    json!({ "name": call.name, "response": { key: result.for_model() } });
                if !call.id.is_null() {
                    response["id"] = call.id.clone();
                }
                let parts = images.iter().map(|image| {
                    json!({ "inlineData": { "mimeType": image.mime_type(), "data": image.base64() } })
                });
                if self == Self::GeminiOpenApi {
                    after.extend(parts);
                } else if !images.is_empty() {
                    response["parts"] = parts.collect();
                }
                json!({ "functionResponse": response })
            }
        }
    }

    /// The limits past which an image is scaled down.
    pub(crate) fn image_limits(self) -> ImageLimits {
        let side = if self == Self::Anthropic { ANTHROPIC_IMAGE_SIDE } else { usize::MAX };
        ImageLimits { side, bytes: IMAGE_BYTES / 4 * 3 }
    }

    /// Whether the provider accepts this image in a request.
    fn takes(self, image: &Image) -> bool {
        let is_known = match image.mime_type() {
            "image/png" | "image/jpeg" | "image/webp" => true,
            "image/gif" => self.message_format() != MessageFormat::Gemini,
            _ => false,
        };
        // Many models behind the other Chat dialects take text only, and would fail the request.
        let takes_images = self.message_format() != MessageFormat::Chat
            || matches!(self, Self::OpenAi | Self::OpenAiStrict);
        takes_images
            && is_known
            && self.image_limits().admit(image.longer_side, image.base64().len() / 4 * 3)
    }
}
