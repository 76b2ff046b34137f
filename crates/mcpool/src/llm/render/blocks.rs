//! Renders each kind of content block.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde_json::Value;

use super::media::MediaFolder;
use super::{Image, ImageLimits};
use crate::base::redact::{printable, shorten};

const BLOB_BYTES: usize = 50 * 1024 * 1024;
/// The most images passed on from one result. APIs allow some 100 in a request, and a conversation
/// holds many results.
const IMAGES: usize = 20;
const LABEL_CHARS: usize = 2000;

/// The lines and images rendered so far from one result's content blocks.
pub(super) struct Blocks<'a> {
    pub lines: Vec<String>,
    pub images: Vec<Image>,
    folder: Option<MediaFolder<'a>>,
    read_tool: Option<&'a str>,
    image_limits: Option<ImageLimits>,
}

impl<'a> Blocks<'a> {
    pub(super) fn new(
        folder: Option<MediaFolder<'a>>,
        read_tool: Option<&'a str>,
        image_limits: Option<ImageLimits>,
    ) -> Self {
        Self { lines: Vec::new(), images: Vec::new(), folder, read_tool, image_limits }
    }

    pub(super) fn add(&mut self, block: &Value) {
        let resource = &block["resource"];
        let line = match block["type"].as_str() {
            None => block.as_str().map(str::to_owned),
            Some("text") => block["text"].as_str().map(str::to_owned),
            Some("image") => Some(self.image(&block["data"])),
            Some("audio") => Some(self.audio(block)),
            Some("resource_link") => Some(self.link(block)),
            Some("resource") if resource["blob"].is_string() => Some(self.blob(resource)),
            Some("resource") => resource["text"].as_str().map(str::to_owned),
            // Not in MCP, but hand-written servers send it.
            Some("json") => block.get("json").map(Value::to_string),
            Some(_) => None,
        };
        let unusable = || format!("[a block of type {} cannot be shown]", label(&block["type"]));
        self.lines.push(line.unwrap_or_else(unusable));
    }

    fn image(&mut self, data: &Value) -> String {
        let bytes = match decode(data) {
            Ok(bytes) => bytes,
            Err(error) => return format!("[image left out: {error}]"),
        };
        match self.keep_image(&bytes) {
            Some(mime_type) => self.media(&bytes, "image", mime_type, "png"),
            None => "[image left out: it is not PNG, JPEG, GIF, BMP or WebP]".to_owned(),
        }
    }

    /// Adds `bytes` to the images if they are in a known image format, and returns their MIME type.
    fn keep_image(&mut self, bytes: &[u8]) -> Option<&'static str> {
        let mime_type = match bytes {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "image/bmp",
            _ => return None,
        };
        if self.images.len() < IMAGES {
            match within_limits(bytes, mime_type, self.image_limits) {
                Ok(image) => self.images.push(image),
                Err(why) => self.lines.push(format!("[the next image is not shown: {why}]")),
            }
        }
        Some(mime_type)
    }

    fn audio(&mut self, block: &Value) -> String {
        match decode(&block["data"]) {
            Ok(bytes) => self.media(&bytes, "audio", &label(&block["mimeType"]), "ogg"),
            Err(error) => format!("[audio left out: {error}]"),
        }
    }

    /// Saves an image or audio clip if there is a media folder, and returns its marker.
    fn media(&mut self, bytes: &[u8], kind: &str, mime_type: &str, fallback: &str) -> String {
        let name = format!("{kind}.{}", extension(mime_type).unwrap_or(fallback));
        match self.folder.as_mut().map(|folder| folder.save(&name, bytes)) {
            Some(Ok(path)) => format!("MEDIA:{}", path.display()),
            Some(Err(error)) => format!("[{kind}: {mime_type}, not saved: {error}]"),
            None => format!("[{kind}: {mime_type}, {} bytes]", bytes.len()),
        }
    }

    fn link(&self, block: &Value) -> String {
        let mut marker = format!("[resource link: {}", label(&block["uri"]));
        for (key, word) in [("name", "name"), ("mimeType", "type")] {
            if block[key].is_string() {
                marker += &format!(", {word}: {}", label(&block[key]));
            }
        }
        if let Some(tool) = self.read_tool {
            marker += &format!("; read it with {tool}");
        }
        marker + "]"
    }

    fn blob(&mut self, resource: &Value) -> String {
        let uri = label(&resource["uri"]);
        let bytes = match decode(&resource["blob"]) {
            Ok(bytes) => bytes,
            Err(error) => return format!("[resource {uri} left out: {error}]"),
        };
        let mime_type = match self.keep_image(&bytes) {
            Some(mime_type) => mime_type.to_owned(),
            None => label(&resource["mimeType"]),
        };
        let path = uri.split(['?', '#']).next().unwrap_or_default();
        let name = match path.rsplit('/').next().filter(|last| !last.trim_matches('.').is_empty()) {
            Some(last) => {
                percent_encoding::percent_decode_str(last).decode_utf8_lossy().into_owned()
            }
            None => format!("resource.{}", extension(&mime_type).unwrap_or("bin")),
        };
        let saved = match self.folder.as_mut().map(|folder| folder.save(&name, &bytes)) {
            Some(Ok(path)) => format!(", saved to {}", path.display()),
            Some(Err(error)) => format!(", not saved: {error}"),
            None => String::new(),
        };
        format!("[resource {uri}: {mime_type}, {} bytes{saved}]", bytes.len())
    }
}

/// The image as it is, or scaled down if it is past the limits. The error is a clause about it.
fn within_limits(
    bytes: &[u8],
    mime_type: &'static str,
    limits: Option<ImageLimits>,
) -> Result<Image, &'static str> {
    let longer_side = imagesize::blob_size(bytes).map_or(0, |size| size.width.max(size.height));
    match limits.filter(|limits| !limits.admit(longer_side, bytes.len())) {
        None => Ok(Image { mime_type, base64: BASE64_STANDARD.encode(bytes), longer_side }),
        #[cfg(feature = "scale-images")]
        Some(limits) => {
            let png = super::scale::to_smaller_png(bytes, mime_type, limits.bytes)?;
            within_limits(&png, "image/png", None)
        }
        #[cfg(not(feature = "scale-images"))]
        Some(_) => {
            Err("it is too large for the model, and mcpool was built without `scale-images`")
        }
    }
}

/// A string from the server, made printable and short enough for a marker.
fn label(value: &Value) -> String {
    shorten(&printable(value.as_str().unwrap_or("unknown")), LABEL_CHARS)
}

/// Decodes base64 as servers really send it: with line breaks, no padding, the URL alphabet or a
/// `data:` prefix.
fn decode(data: &Value) -> Result<Vec<u8>, &'static str> {
    let text = data.as_str().ok_or("it has no data")?;
    let prefixed = text.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let text = prefixed.map_or(text, |(_, text)| text).trim_end_matches(['=', '\r', '\n']);
    if text.len() > (BLOB_BYTES * 4).div_ceil(3) {
        return Err("it is larger than 50 MiB");
    }
    let standard = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    };
    let cleaned = || -> Vec<u8> {
        text.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(standard).collect()
    };
    let decoded = BASE64_STANDARD_NO_PAD.decode(text);
    decoded.or_else(|_| BASE64_STANDARD_NO_PAD.decode(cleaned())).map_err(|_| "it is not base64")
}

fn extension(mime_type: &str) -> Option<&'static str> {
    Some(match mime_type.split(';').next()?.trim() {
        "image/png" => "png",
        "image/jpeg" => "jpg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "image/bmp" => "bmp",
        "audio/mpeg" | "audio/mp3" => "mp3",
        "audio/wav" | "audio/x-wav" | "audio/wave" => "wav",
        "audio/flac" => "flac",
        "audio/mp4" => "m4a",
        "audio/aac" => "aac",
        "audio/webm" => "webm",
        "audio/ogg" => "ogg",
        "application/pdf" => "pdf",
        "application/json" => "json",
        "application/zip" => "zip",
        "application/gzip" => "gz",
        "text/plain" => "txt",
        "text/csv" => "csv",
        _ => return None,
    })
}
