//! The places that `audit.sinks` pushes records to.

use std::io::Write;
use std::path::PathBuf;

use aws_lc_rs::digest::{SHA256, digest};
use mcpool::internal::config::{ConfigNode, StrictMapReader};
use mcpool::internal::net::Webhook;
use mcpool::internal::system::open_private;
use mcpool::{Config, Diagnostic};
use mcpool_store::internal::now_ms;
use mcpool_wire::json;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const KINDS: [&str; 4] = ["file", "stdout", "webhook", "otlp"];

/// One entry of `audit.sinks`.
pub(crate) struct Sink {
    /// Its name in the store, which depends on its kind and its path or URL.
    pub(super) id: String,
    /// Its name in the log, which has no secret.
    pub(super) label: String,
    /// When the config was read. A new sink gets the records from then on.
    pub(super) configured_at: i64,
    destination: Destination,
}

enum Destination {
    File(PathBuf),
    Stdout,
    Webhook(Webhook),
    Otlp(Webhook),
}

impl Sink {
    pub fn read_all(config: &Config) -> Result<Vec<Self>, Diagnostic> {
        let Some(list) = config.section("audit").and_then(|audit| audit.get("sinks")) else {
            return Ok(Vec::new());
        };
        let items = list.items().ok_or_else(|| {
            list.error("`sinks` must be a list").help("start each sink with `- `")
        })?;
        items.iter().zip(1..).map(|(node, number)| Self::read(config, node, number)).collect()
    }

    fn read(config: &Config, node: &ConfigNode, number: usize) -> Result<Self, Diagnostic> {
        let malformed = || {
            node.error("this is not a sink")
                .help("write `stdout`, `{file: /an/absolute/path}`, `{webhook: {url: …}}` or `{otlp: {url: …}}`")
        };
        let (kind, value) = if node.text() == Some("stdout") {
            ("stdout", node)
        } else {
            StrictMapReader::new(node, "a sink", &KINDS)?;
            let [(kind, _, value)] = Vec::from_iter(node.entries())[..] else {
                return Err(malformed());
            };
            (kind, value)
        };
        let destination = match kind {
            "file" => Destination::File(
                value
                    .text()
                    .map(PathBuf::from)
                    .filter(|it| it.is_absolute())
                    .ok_or_else(malformed)?,
            ),
            "webhook" => Destination::Webhook(config.webhook(kind, value)?),
            "otlp" => Destination::Otlp(config.webhook(kind, value)?),
            _ if value.flag() == Some(false) => return Err(malformed()),
            _ => Destination::Stdout,
        };
        let place = value.get("url").unwrap_or(value).text().filter(|_| kind != "stdout");
        let id = digest(&SHA256, format!("{kind} {}", place.unwrap_or_default()).as_bytes());
        Ok(Self {
            id: hex::encode(id),
            label: format!("{number} ({kind})"),
            configured_at: now_ms(),
            destination,
        })
    }

    /// Returns once the sink has the records.
    pub(super) async fn deliver(&self, records: &[Box<RawValue>]) -> Result<(), String> {
        let lines = || records.iter().flat_map(|record| [record.get(), "\n"]).collect::<String>();
        match &self.destination {
            Destination::File(path) => {
                let (path, lines) = (path.clone(), lines());
                // The file is opened each time, so that it can be rotated.
                blocking(move || {
                    let mut file = open_private(&path, std::fs::OpenOptions::new().append(true))?;
                    file.write_all(lines.as_bytes()).and_then(|()| file.sync_data())
                })
                .await
            }
            Destination::Stdout => {
                let lines = lines();
                blocking(move || std::io::stdout().lock().write_all(lines.as_bytes())).await
            }
            Destination::Webhook(webhook) => {
                let body = json::Object::new()
                    .raw("records", json::array(records.iter().map(|it| it.get())));
                webhook.post(body.finish()).await.map(drop)
            }
            Destination::Otlp(collector) => {
                collector.post_below("v1/logs", otlp_logs(records)).await.map(drop)
            }
        }
    }
}

async fn blocking(
    write: impl FnOnce() -> std::io::Result<()> + Send + 'static,
) -> Result<(), String> {
    let written = tokio::task::spawn_blocking(write).await.map_err(std::io::Error::other);
    written.flatten().map_err(|error| error.to_string())
}

/// An OTLP request in JSON. A record is its log's body, and its fields are the log's attributes.
fn otlp_logs(records: &[Box<RawValue>]) -> Vec<u8> {
    const INFO: u8 = 9;
    let attribute = |key: &str, text: &str| json!({"key": key, "value": {"stringValue": text}});
    let log = |record: &str| {
        let fields = json::members(record.as_bytes()).filter(|(_, value)| *value != b"null");
        let attributes = fields.filter_map(|(key, value)| {
            let text = json::text(value).unwrap_or_else(|| String::from_utf8_lossy(value));
            Some(attribute(&format!("mcpool.{}", json::text(key)?), &text))
        });
        let at: i64 = json::get(record.as_bytes(), "at").and_then(json::number).unwrap_or(0);
        json!({
            "timeUnixNano": at.saturating_mul(1_000_000).to_string(),
            "severityNumber": INFO,
            "body": {"stringValue": record},
            "attributes": attributes.collect::<Value>(),
        })
    };
    let logs: Value = records.iter().map(|record| log(record.get())).collect();
    let resource = json!({"attributes": [attribute("service.name", "mcpool")]});
    let scope = json!({"scope": {"name": "mcpool.audit"}, "logRecords": logs});
    json!({"resourceLogs": [{"resource": resource, "scopeLogs": [scope]}]}).to_string().into_bytes()
}
