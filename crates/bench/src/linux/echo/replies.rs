//! The echo server's tools, and its reply to each request.

use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub fn version(self) -> &'static str {
        match self {
            Self::Legacy => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }
}

/// The echo server's tools. Each returns its `text` argument, followed by its padding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Echo,
    /// 1 MiB that needs no escapes, as base64 is.
    Blob,
    /// 1 MiB with quotes and line breaks, as source code is.
    Text,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Echo, Self::Blob, Self::Text];

    pub fn name(self) -> &'static str {
        match self {
            Self::Echo => "echo",
            Self::Blob => "blob",
            Self::Text => "text",
        }
    }

    /// The text that follows the argument in the tool's result, already escaped for JSON.
    pub fn padding(self) -> &'static str {
        fn mebibyte_of(piece: &str) -> String {
            piece.repeat((1 << 20) / piece.len())
        }
        static BLOB: LazyLock<String> = LazyLock::new(|| mebibyte_of("TWNwb29sIGJlbmNo"));
        static TEXT: LazyLock<String> = LazyLock::new(|| {
            mebibyte_of(r#"    let total = orders.iter().map(|o| o.get(\"price\")).sum();\n"#)
        });
        match self {
            Self::Echo => "",
            Self::Blob => &BLOB,
            Self::Text => &TEXT,
        }
    }
}

pub const RESOURCE: &str = "bench://resource";

/// Builds replies. The tool list is serialized once.
pub struct Replies {
    tools: String,
    has_resource: bool,
}

pub struct Reply {
    pub json: String,
    pub opens_session: bool,
}

#[derive(Deserialize)]
struct Request<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default, borrow)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params<'a> {
    name: &'a str,
    #[serde(borrow)]
    arguments: Arguments<'a>,
    #[serde(rename = "_meta", borrow)]
    meta: Meta<'a>,
}

#[derive(Default, Deserialize)]
struct Arguments<'a> {
    #[serde(default)]
    text: &'a str,
    /// How many times the padding comes, if not once.
    repeat: Option<usize>,
}

#[derive(Default, Deserialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<&'a str>,
}

const SERVER_INFO: &str = r#"{"name":"echo","version":"1"}"#;

impl Replies {
    pub fn new(tools: usize) -> Self {
        let named = Tool::ALL.map(|tool| tool.name().to_owned());
        let names = named.into_iter().chain((0..).map(|n| format!("lookup_{n:04}")));
        let tools = names.take(tools).map(|name| {
            json!({
                "name": name,
                "description": "Returns the text that it is given. A description of about this \
                                length is usual for a tool, so the list has a realistic size.",
                "inputSchema": {
                    "type": "object",
                    "properties": {
                        "text": {"type": "string", "description": "The text to return"},
                        "limit": {"type": "integer", "description": "Accepted and ignored"},
                    },
                    "required": ["text"],
                },
            })
        });
        Self { tools: serde_json::Value::from_iter(tools).to_string(), has_resource: false }
    }

    pub fn with_resource(self, has_resource: bool) -> Self {
        Self { has_resource, ..self }
    }

    /// The reply to a message, or `None` for a notification.
    pub fn answer(&self, message: &[u8]) -> Result<Option<Reply>> {
        let Request { id, method, params } = serde_json::from_slice(message)?;
        let Some(id) = id else { return Ok(None) };
        let (kind, cache) = match params.meta.version {
            Some(_) => (r#""resultType":"complete","#, r#""ttlMs":0,"cacheScope":"public","#),
            None => ("", ""),
        };
        let result = |members: &[&str]| {
            let head = [r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":{"#, kind];
            [&head, members, &["}}"]].concat().concat()
        };
        let tool = Tool::ALL.into_iter().find(|tool| tool.name() == params.name);
        let repeated = tool.zip(params.arguments.repeat).map(|(it, n)| it.padding().repeat(n));
        let json = match (method, tool) {
            ("tools/call", Some(tool)) => result(&[
                r#""content":[{"type":"text","text":""#,
                params.arguments.text,
                repeated.as_deref().unwrap_or(tool.padding()),
                r#""}]"#,
            ]),
            ("tools/list", _) => result(&[cache, r#""tools":"#, &self.tools]),
            ("initialize", _) => result(&[
                r#""protocolVersion":""#,
                Era::Legacy.version(),
                r#"","capabilities":{"tools":{}"#,
                if self.has_resource { r#","resources":{"subscribe":true}"# } else { "" },
                r#"},"serverInfo":"#,
                SERVER_INFO,
            ]),
            ("server/discover", _) => result(&[
                cache,
                r#""supportedVersions":[""#,
                Era::Modern.version(),
                r#""],"capabilities":{"tools":{}},"_meta":{"io.modelcontextprotocol/serverInfo":"#,
                SERVER_INFO,
                "}",
            ]),
            ("resources/list", _) if self.has_resource => {
                result(&[r#""resources":[{"name":"resource","uri":""#, RESOURCE, r#""}]"#])
            }
            ("ping" | "resources/subscribe" | "resources/unsubscribe", _) => {
                format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#)
            }
            _ => format!(
                r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"Not found"}}}}"#
            ),
        };
        Ok(Some(Reply { json, opens_session: method == "initialize" }))
    }
}
