//! Sends spans to an OpenTelemetry collector, as JSON over HTTP. If the collector is slow, spans
//! are dropped; calls are never delayed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri, header};
use mcpool::internal::net::HttpClient;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::error::Error;

/// The most spans that wait for export, about 4 MiB.
const MAX_QUEUED: usize = 8192;
/// The most spans in one request, well under the 4 MiB that collectors accept.
const BATCH_SIZE: usize = 1024;
const EXPORT_INTERVAL: Duration = Duration::from_millis(500);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 64 * 1024;

/// Where a gateway sends its traces.
#[derive(Clone)]
pub struct Otlp {
    endpoint: Uri,
    headers: HeaderMap,
    /// The attributes that describe this process.
    resource: BTreeMap<String, String>,
    /// The fraction of calls to trace, among those whose caller made no sampling decision.
    ratio: f64,
}

impl Otlp {
    /// Reads OpenTelemetry's usual `OTEL_*` variables. `None` if they name no endpoint.
    pub fn from_env() -> Result<Option<Self>, Error> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// As [`from_env`](Self::from_env), with the variables from elsewhere.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        let variable = |name: &str| lookup(name).filter(|value| !value.trim().is_empty());
        let own = |key: &str| variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{key}"));
        let common = |key: &str| variable(&format!("OTEL_EXPORTER_OTLP_{key}"));
        let is_off = variable("OTEL_SDK_DISABLED")
            .is_some_and(|it| it.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER").as_deref() == Some("none");
        let endpoint = own("ENDPOINT")
            .or_else(|| Some(format!("{}/v1/traces", common("ENDPOINT")?.trim_end_matches('/'))));
        let Some(endpoint) = endpoint.filter(|_| !is_off) else { return Ok(None) };

        if own("PROTOCOL").or_else(|| common("PROTOCOL")).as_deref() == Some("grpc") {
            return Err(Error::Otlp(
                "gRPC is not spoken; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/json and use the collector's HTTP port, usually 4318",
            ));
        }
        let is_web = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        let endpoint = endpoint.parse().ok().filter(is_web).ok_or(Error::Otlp(
            "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL like http://localhost:4318",
        ))?;
        let headers =
            parse_headers(&own("HEADERS").or_else(|| common("HEADERS")).unwrap_or_default())
                .ok_or(Error::Otlp(
                    "OTEL_EXPORTER_OTLP_HEADERS must look like name=value,name=value",
                ))?;
        let ratio = match variable("OTEL_TRACES_SAMPLER") {
            Some(sampler) if sampler.ends_with("always_off") => Some(0.0),
            _ => variable("OTEL_TRACES_SAMPLER_ARG").map_or(Some(1.0), |ratio| ratio.parse().ok()),
        };
        let ratio = ratio
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or(Error::Otlp("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1"))?;
        let defaults = [("service.name", "mcpool"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut resource =
            BTreeMap::from(defaults.map(|(key, it)| (key.to_owned(), it.to_owned())));
        resource
            .extend(parse_attributes(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()));
        resource
            .extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
        Ok(Some(Self { endpoint, headers, resource, ratio }))
    }
}

/// Shows only the host, because the headers and the path may hold credentials.
impl fmt::Debug for Otlp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Otlp").field("host", &self.endpoint.host()).finish_non_exhaustive()
    }
}

fn parse_headers(pairs: &str) -> Option<HeaderMap> {
    let parse = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value: Vec<u8> = percent_decode_str(value.trim()).collect();
        Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value).ok()?))
    };
    pairs.split(',').filter(|pair| !pair.trim().is_empty()).map(parse).collect()
}

/// Reads `key=value,key=value`, and skips what has another form.
fn parse_attributes(pairs: &str) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = pairs.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(move |(key, value)| (decode(key), decode(value))).filter(|(key, _)| !key.is_empty())
}

/// Encodes string pairs as OTLP attributes.
pub(super) fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    pairs.into_iter().map(|(key, it)| json!({"key": key, "value": {"stringValue": it}})).collect()
}

/// Finished spans, as JSON, that wait for export.
#[derive(Default)]
struct SpanQueue {
    spans: Vec<String>,
    /// Whether a task is running that will export them.
    has_sender: bool,
    dropped: usize,
}

/// Queues finished spans and sends them in batches. Its task runs only while spans are queued.
pub(super) struct Exporter {
    settings: Otlp,
    client: HttpClient,
    queue: Mutex<SpanQueue>,
    /// Whether the last export failed, so that an outage is logged once. The lock is held while
    /// exporting.
    is_failing: tokio::sync::Mutex<bool>,
}

impl Exporter {
    pub fn new(settings: Otlp) -> Arc<Self> {
        let client = HttpClient::new(EXPORT_TIMEOUT, MAX_RESPONSE_BYTES);
        Arc::new(Self { settings, client, queue: Mutex::default(), is_failing: false.into() })
    }

    /// Decides at random whether to trace a call.
    pub fn samples(&self) -> bool {
        fastrand::f64() < self.settings.ratio
    }

    pub fn dropped(&self) -> usize {
        self.queue.lock().dropped
    }

    pub fn push(self: &Arc<Self>, span: String) {
        let mut queue = self.queue.lock();
        match queue.spans.len() < MAX_QUEUED {
            true => queue.spans.push(span),
            false => queue.dropped += 1,
        }
        if !queue.has_sender
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            queue.has_sender = true;
            drop(queue);
            runtime.spawn(self.clone().send_until_idle());
        }
    }

    async fn send_until_idle(self: Arc<Self>) {
        loop {
            tokio::time::sleep(EXPORT_INTERVAL).await;
            self.flush().await;
            let mut queue = self.queue.lock();
            queue.has_sender = !queue.spans.is_empty();
            if !queue.has_sender {
                return;
            }
        }
    }

    pub async fn flush(&self) {
        let mut is_failing = self.is_failing.lock().await;
        let spans = std::mem::take(&mut self.queue.lock().spans);
        for (number, batch) in spans.chunks(BATCH_SIZE).enumerate() {
            if let Err(reason) = self.export(batch).await {
                if !std::mem::replace(&mut *is_failing, true) {
                    tracing::warn!("traces are being dropped: {reason}");
                }
                self.queue.lock().dropped += spans.len() - number * BATCH_SIZE;
                return;
            }
            *is_failing = false;
        }
    }

    async fn export(&self, spans: &[String]) -> Result<(), String> {
        let resource = self.settings.resource.iter().map(|(key, value)| (&**key, &**value));
        let body = format!(
            r#"{{"resourceSpans":[{{"resource":{{"attributes":{}}},"scopeSpans":[{{"scope":{{"name":"mcpool"}},"spans":[{}]}}]}}]}}"#,
            attributes(resource),
            spans.join(","),
        );
        let mut request = Request::new(Bytes::from(body));
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = self.settings.endpoint.clone();
        request.headers_mut().clone_from(&self.settings.headers);
        let json = HeaderValue::from_static("application/json");
        request.headers_mut().insert(header::CONTENT_TYPE, json);
        match self.client.send(request).await.map_err(|error| error.to_string())?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("the collector answered HTTP {status}")),
        }
    }
}
