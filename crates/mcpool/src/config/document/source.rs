//! The text of a file, whichever way it was saved.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::config::Diagnostic;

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

/// How a file's text was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextEncoding {
    /// UTF-8.
    Utf8,
    /// UTF-8 after a byte order mark.
    Utf8Bom,
    /// Little-endian UTF-16, as PowerShell writes it.
    Utf16Le,
    /// Big-endian UTF-16.
    Utf16Be,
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

    /// Decodes UTF-8 or UTF-16. `path` names the text in messages and tells its format.
    pub fn decode(path: Option<&Path>, bytes: &[u8]) -> Result<Arc<SourceText>, Diagnostic> {
        if bytes.len() > Self::MAX_BYTES {
            let name = path.map_or("the config".into(), Path::to_string_lossy);
            return Err(Diagnostic::error(format!("{name} is larger than 32 MiB"))
                .help("move the servers to a file of their own"));
        }
        let encoding = TextEncoding::of(bytes);
        let (text, complete) = encoding.decode(bytes);
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        if !text.contains('\n') {
            text = text.replace('\r', "\n");
        }
        let broken = text.find('\0').or((!complete).then_some(text.len()));
        let source = Arc::new(SourceText {
            path: path.map(Path::to_owned),
            format: FileFormat::of(path, &text),
            text,
            encoding,
            line_starts: OnceLock::new(),
        });
        match broken {
            None => Ok(source),
            Some(offset) => Err(Diagnostic::error("the file is not UTF-8 or UTF-16 text")
                .at(&source, offset)
                .help("save it as UTF-8")),
        }
    }

    /// The source of values that were never text.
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

    /// The syntax, by the file's extension or else by its look.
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

impl TextEncoding {
    fn of(bytes: &[u8]) -> TextEncoding {
        match bytes {
            [0xEF, 0xBB, 0xBF, ..] => TextEncoding::Utf8Bom,
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => TextEncoding::Utf16Le,
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => TextEncoding::Utf16Be,
            _ => TextEncoding::Utf8,
        }
    }

    /// The text up to the first fault, and whether that is all of it.
    fn decode(self, bytes: &[u8]) -> (String, bool) {
        let unit = match self {
            TextEncoding::Utf16Le => u16::from_le_bytes,
            TextEncoding::Utf16Be => u16::from_be_bytes,
            TextEncoding::Utf8 | TextEncoding::Utf8Bom => {
                let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                return (valid.to_owned(), valid.len() == bytes.len());
            }
        };
        let (pairs, odd) = bytes.as_chunks::<2>();
        let mut text = String::with_capacity(pairs.len());
        for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
            let Ok(character) = decoded else { return (text, false) };
            text.push(character);
        }
        (text, odd.is_empty())
    }

    /// The bytes that store `text` in this encoding.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let units = std::iter::once(0xFEFF).chain(text.encode_utf16());
        match self {
            TextEncoding::Utf8 => text.into(),
            TextEncoding::Utf8Bom => format!("\u{feff}{text}").into(),
            TextEncoding::Utf16Le => units.flat_map(u16::to_le_bytes).collect(),
            TextEncoding::Utf16Be => units.flat_map(u16::to_be_bytes).collect(),
        }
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

/// YAML would accept much broken JSON, comments above all, and read it as something else.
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
