//! Turns a tool's result into text and images for a model or a person.

mod blocks;
mod media;
#[cfg(feature = "scale-images")]
mod scale;
#[cfg(test)]
pub(super) mod tests;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use mcpool_wire::json;
use serde_json::{Map, Value, json};

use self::blocks::Blocks;
use self::media::MediaFolder;
use crate::base::redact::Redactor;
use crate::base::text::{head_and_tail, visible};
use crate::base::tool_result::{ToolResult, to_value};
use crate::base::values::has_too_many_values;

/// The default cap on text. It is far more than a model takes, and only protects the host, which
/// sets a cap that suits its model.
const MAX_CHARS: usize = 2_000_000;
/// The default size of the media folder: room for ten of the largest blobs.
const MEDIA_BYTES: u64 = 512 * 1024 * 1024;
/// The most of `_meta` that a model is shown. `_meta` is for programs, and more would waste tokens.
const META_CHARS: usize = 2000;

/// How results become text and images.
#[derive(Clone, Debug)]
pub struct Renderer {
    max_chars: usize,
    media_dir: Option<PathBuf>,
    media_bytes: u64,
    images: bool,
}

impl Default for Renderer {
    fn default() -> Self {
        Self { max_chars: MAX_CHARS, media_dir: None, media_bytes: MEDIA_BYTES, images: true }
    }
}

impl Renderer {
    /// Caps text at 2,000,000 characters, passes images on, and saves nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps this many characters of a longer text: 40% from its start and 60% from its end.
    #[must_use]
    pub fn max_chars(self, max_chars: usize) -> Self {
        Self { max_chars, ..self }
    }

    /// Saves images, audio and blobs in this folder, and puts their paths in the text.
    #[must_use]
    pub fn media_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { media_dir: Some(dir.into()), ..self }
    }

    /// The most that saved files take up; the oldest go first. The default is 512 MiB.
    #[must_use]
    pub fn media_bytes(self, media_bytes: u64) -> Self {
        Self { media_bytes, ..self }
    }

    /// Whether the model is sent images. Turn it off for a model that takes text only.
    #[must_use]
    pub fn images(self, images: bool) -> Self {
        Self { images, ..self }
    }

    /// Renders a result. It blocks while it saves media.
    pub fn render(&self, result: &ToolResult) -> Rendered {
        let context = RenderContext { redactor: result.redactor.clone(), ..Default::default() };
        self.render_from(result, &context)
    }

    pub(crate) fn render_from(&self, result: &ToolResult, context: &RenderContext) -> Rendered {
        if has_too_many_values(result.json().as_bytes()) {
            return self.compose(partly_parsed(result), None, context);
        }
        let exact = json::get(result.json().as_bytes(), "structuredContent");
        self.compose(result.to_value(), exact, context)
    }

    pub(crate) fn render_value(&self, result: Value, context: &RenderContext) -> Rendered {
        self.compose(result, None, context)
    }

    /// Renders a parsed result. `exact` is its structured content as the server wrote it, since
    /// parsing rounds numbers.
    fn compose(&self, result: Value, exact: Option<&[u8]>, context: &RenderContext) -> Rendered {
        let folder = self.media_dir.as_deref().map(|dir| MediaFolder::new(dir, self.media_bytes));
        let mut blocks = Blocks::new(
            folder,
            context.read_tool.as_deref(),
            context.image_limits.filter(|_| self.images),
        );
        let is_error = result["isError"] == true;
        // Early releases of the TypeScript SDK wrapped a result like this.
        let content = result.get("content").unwrap_or(&result["toolResult"]["content"]);
        match content {
            Value::Array(content) => content.iter().for_each(|block| blocks.add(block)),
            Value::Null => {}
            lone => blocks.add(lone),
        }
        let Blocks { mut lines, mut images, .. } = blocks;
        let structured = &result["structuredContent"];
        if !structured.is_null() && !is_repeated(structured, &result["content"], &lines) {
            lines.push(exact.map_or_else(|| structured.to_string(), compact));
        }

        let mut text = lines.join("\n");
        if let Cow::Owned(stripped) = visible(&text) {
            text = stripped;
        }
        if is_error {
            text = context.redactor.redact(&text);
        }
        if !self.images {
            images.clear();
        }
        let mut meta = result["_meta"].as_object().cloned().unwrap_or_default();
        meta.retain(|key, _| !is_error && !is_reserved(key));
        Rendered { text: head_and_tail(text, self.max_chars), images, is_error, meta }
    }
}

/// What rendering needs to know about the server that gave a result.
#[derive(Clone, Default)]
pub(crate) struct RenderContext {
    pub redactor: Arc<Redactor>,
    /// The name under which the model can read this server's resources.
    pub read_tool: Option<String>,
    /// The limits of the model API that the result goes to.
    pub image_limits: Option<ImageLimits>,
}

/// The largest image that a model API takes.
#[derive(Clone, Copy)]
pub(crate) struct ImageLimits {
    pub side: usize,
    pub bytes: usize,
}

impl ImageLimits {
    pub(super) fn admit(self, longer_side: usize, bytes: usize) -> bool {
        longer_side <= self.side && bytes <= self.bytes
    }
}

/// A result that is too large to parse whole. Its structured content becomes a text block, as the
/// server wrote it, and so does its content if that is too large by itself.
fn partly_parsed(result: &ToolResult) -> Value {
    let member = |key| json::get(result.json().as_bytes(), key);
    let as_text = |raw: &[u8]| json!({ "type": "text", "text": String::from_utf8_lossy(raw) });
    let mut blocks = match member("content") {
        Some(content) if has_too_many_values(content) => vec![as_text(content)],
        content => json::elements(content.unwrap_or_default()).map(to_value).collect(),
    };
    blocks.extend(member("structuredContent").map(as_text));
    Value::from_iter([("content", Value::Array(blocks)), ("isError", result.is_error().into())])
}

/// JSON without spaces or needless escapes, with its order of keys and the text of its numbers.
fn compact(raw: &[u8]) -> String {
    match raw.first() {
        Some(b'{') => {
            let member = |(key, value)| format!("{}:{}", compact(key), compact(value));
            format!("{{{}}}", json::members(raw).map(member).collect::<Vec<_>>().join(","))
        }
        Some(b'[') => {
            format!("[{}]", json::elements(raw).map(compact).collect::<Vec<_>>().join(","))
        }
        Some(b'"') => Value::from(json::text(raw).unwrap_or_default()).to_string(),
        _ => String::from_utf8_lossy(raw).into_owned(),
    }
}

/// Whether the structured content only repeats the text blocks. The specification asks servers to
/// repeat it as text, and SDKs wrap a plain value in an object with one key.
fn is_repeated(structured: &Value, content: &Value, lines: &[String]) -> bool {
    let says = |line: &String, value: &Value| {
        value == line
            || (!has_too_many_values(line.as_bytes())
                && serde_json::from_str(line).is_ok_and(|parsed: Value| parsed == *value))
    };
    let wrapped =
        structured.as_object().filter(|map| map.len() == 1).and_then(|map| map.values().next());
    [Some(structured), wrapped].into_iter().flatten().any(|value| {
        let by_item = value.as_array().is_some_and(|items| {
            !items.is_empty()
                && items.len() == lines.len()
                && lines.iter().zip(items).all(|(line, item)| says(line, item))
        });
        by_item
            || (value == content && !lines.is_empty())
            || lines.iter().any(|line| says(line, value))
    })
}

/// Whether a `_meta` key belongs to the protocol, as `io.modelcontextprotocol/serverInfo` does, or
/// to mcpool.
fn is_reserved(key: &str) -> bool {
    let Some((prefix, _)) = key.split_once('/') else { return false };
    let labels: Vec<&str> = prefix.split('.').collect();
    // Earlier revisions reserve any label but the last, and later ones the second.
    let mut reserving = labels.iter().take((labels.len() - 1).max(2));
    prefix == "mcpool" || reserving.any(|label| matches!(*label, "mcp" | "modelcontextprotocol"))
}

/// A tool's result, ready to show.
#[derive(Clone, Debug, PartialEq)]
pub struct Rendered {
    text: String,
    images: Vec<Image>,
    is_error: bool,
    meta: Map<String, Value>,
}

impl Rendered {
    /// A successful result of plain text, as a host's own tool gives.
    pub fn success(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new(), is_error: false, meta: Map::new() }
    }

    /// A failure, in words that a model can act on.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::success(text) }
    }

    /// The same result with other text.
    #[must_use]
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// The content blocks in order, with a marker in place of each block that is not text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The images among the blocks.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The result's `_meta`, without the keys that the protocol reserves.
    pub fn meta(&self) -> &Map<String, Value> {
        &self.meta
    }

    /// The text for a model, with `Error: ` before a failure, for APIs that have no flag for
    /// errors.
    pub(crate) fn flagged(&self) -> String {
        if self.is_error { format!("Error: {}", self.for_model()) } else { self.for_model() }
    }

    /// The text for a model, followed by `_meta`. It is never empty, since some APIs refuse that.
    pub fn for_model(&self) -> String {
        let text = if self.text.trim().is_empty() { "(empty result)" } else { &self.text };
        if self.meta.is_empty() {
            return text.to_owned();
        }
        let meta = Value::from(self.meta.clone()).to_string();
        format!("{text}\n_meta: {}", head_and_tail(visible(&meta).into_owned(), META_CHARS))
    }
}

/// An image in a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    mime_type: &'static str,
    base64: String,
    /// In pixels. Zero if the image does not say.
    pub(super) longer_side: usize,
}

impl Image {
    /// The type detected from the image's bytes, whatever type the server declared.
    pub fn mime_type(&self) -> &str {
        self.mime_type
    }

    /// The image's bytes, in standard base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }
}
