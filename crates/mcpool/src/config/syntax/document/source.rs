//! The text of a config file, with its path, format and encoding.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::base::encoding::{TextEncoding, decode_text};
use crate::config::syntax::diagnostic::Diagnostic;

/// The syntax of a config file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    /// JSON, with comments and trailing commas.
    Json,
    /// TOML.
    Toml,
    /// YAML.
    Yaml,
}

/// A decoded config file. It may hold secrets, so it has no `Debug`.
pub struct SourceText {
    path: Option<PathBuf>,
    text: String,
    format: FileFormat,
    encoding: TextEncoding,
    line_starts: OnceLock<Vec<u32>>,
}

impl SourceText {
    pub(in crate::config) const MAX_BYTES: usize = 32 << 20;

    /// Reads and decodes a file of at most 32 MiB.
    pub fn read(path: &Path) -> Result<Arc<SourceText>, Diagnostic> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(Self::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                Diagnostic::error(format!("cannot read {}: {error}", path.display()))
                    .help("check the path and the file's permissions")
            })?;
        Self::decode(Some(path), &bytes)
    }

    /// Decodes UTF-8, or UTF-16 with a byte order mark. `path` names the text in messages, and its
    /// extension gives the format.
    pub fn decode(path: Option<&Path>, bytes: &[u8]) -> Result<Arc<SourceText>, Diagnostic> {
        if bytes.len() > Self::MAX_BYTES {
            let name = path.map_or("the config".into(), Path::to_string_lossy);
            return Err(Diagnostic::error(format!("{name} is larger than 32 MiB"))
                .help("move the servers to a file of their own"));
        }
        let (text, undecodable) = match decode_text(bytes) {
            Ok(text) => (text, None),
            Err(error) => (error.text_before, Some(error.cause)),
        };
        // A tool that adds a byte order mark to a file that has one leaves a second in the text.
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        if !text.contains('\n') {
            text = text.replace('\r', "\n");
        }
        let source = Arc::new(SourceText {
            path: path.map(Path::to_owned),
            format: FileFormat::of(path, &text),
            text,
            encoding: TextEncoding::of(bytes),
            line_starts: OnceLock::new(),
        });
        match undecodable {
            None => Ok(source),
            Some(cause) => Err(Diagnostic::error(format!("the file {cause}"))
                .at(&source, source.text.len())
                .help("save it as UTF-8")),
        }
    }

    /// An empty source, for values that a program built.
    pub(super) fn none() -> Arc<SourceText> {
        Arc::new(SourceText {
            path: None,
            text: String::new(),
            format: FileFormat::Json,
            encoding: TextEncoding::Utf8,
            line_starts: OnceLock::new(),
        })
    }

    /// The file, if the text came from one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The text, without its byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The syntax, detected from the file's extension or else from its contents.
    pub fn format(&self) -> FileFormat {
        self.format
    }

    /// How the text was stored.
    pub fn encoding(&self) -> TextEncoding {
        self.encoding
    }

    /// The number, from 1, of the line that holds `offset`, and the offset of its start.
    pub(in crate::config) fn line_of(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let breaks = memchr::memchr_iter(b'\n', self.text.as_bytes());
            std::iter::once(0).chain(breaks.map(|at| at as u32 + 1)).collect()
        });
        let line = starts.partition_point(|&start| start as usize <= offset);
        (line, starts[line - 1] as usize)
    }
}

impl FileFormat {
    fn of(path: Option<&Path>, text: &str) -> FileFormat {
        let extension = path.and_then(Path::extension).map(|it| it.to_ascii_lowercase());
        match extension.as_ref().and_then(|it| it.to_str()) {
            Some("json" | "jsonc" | "json5") => FileFormat::Json,
            Some("toml") => FileFormat::Toml,
            _ if looks_like_json(text) => FileFormat::Json,
            Some("yaml" | "yml") => FileFormat::Yaml,
            _ if text.lines().any(|line| line.starts_with("[mcp_servers")) => FileFormat::Toml,
            _ => FileFormat::Yaml,
        }
    }
}

/// Whether the text starts as JSON does. Such text must not go to the YAML parser, which accepts
/// much broken JSON, comments above all, and reads it as something else.
fn looks_like_json(text: &str) -> bool {
    let text = text.trim_start();
    let opens_json = |rest: &str| ["//", "/*"].iter().any(|comment| rest.starts_with(comment));
    match text.strip_prefix('{').map(str::trim_start) {
        Some(rest) => rest.starts_with('"') || opens_json(rest),
        None => {
            let first_line = text.lines().next().unwrap_or_default().trim_end();
            opens_json(text) || (text.starts_with('"') && first_line.ends_with('{'))
        }
    }
}
