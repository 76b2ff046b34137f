//! A REST API as a server. MCP ends here: lists come from the OpenAPI document, and a call becomes
//! one HTTP request.

mod document;

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use mcpool_openapi::{Api, Configured, error_result};
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Frame, Message, Method, RpcError, Version, WireError, code};
use url::Url;

use super::HeaderFields;
use crate::base::budget::BorrowedReservation;
use crate::base::redact::{Redactor, printable, shorten};
use crate::base::workers::Job;
use crate::config::{RemoteEndpoint, ServerConfig};
use crate::credentials::Credential;
use crate::net::{Cause, Fault, HttpEndpoint, Response};
use crate::shared_io::SharedIo;

/// The most skipped operations that are logged for one document.
const LOGGED_OPERATIONS: usize = 20;
/// How much of an error's body is read.
const ERROR_BYTES: usize = 64 * 1024;
const LONGEST_RETRY: Duration = Duration::from_secs(86_400);

/// A connection to a REST API. The document is read once, when the connection opens.
pub(crate) struct OpenApiTransport {
    api: Arc<Api>,
    endpoint: HttpEndpoint,
    /// The configured `url`, below which every request goes.
    base: Url,
    /// The configured `Accept`, which takes the place of an operation's own.
    accept: Option<http::HeaderValue>,
    io: Arc<SharedIo>,
    credential: Option<Arc<Credential>>,
    redactor: Arc<Redactor>,
    name: String,
}

impl OpenApiTransport {
    pub async fn open(
        io: &Arc<SharedIo>,
        config: &ServerConfig,
        remote: &RemoteEndpoint,
        credential: Option<Arc<Credential>>,
        redactor: Arc<Redactor>,
    ) -> Result<Box<Self>, Cause> {
        let auth = credential.clone().map(|it| it as _);
        let endpoint = HttpEndpoint::new(&io.network, config, remote, auth).await?;
        let base = endpoint.url();
        let configured = Configured {
            headers: remote.headers.keys().map(|name| name.to_ascii_lowercase()).collect(),
            query: base.query_pairs().map(|(name, _)| name.into_owned()).collect(),
        };
        let location = remote.openapi.as_deref().unwrap_or_default();
        let api = document::load(io, &endpoint, location, configured).await?;
        for skipped in api.skipped().iter().take(LOGGED_OPERATIONS) {
            let skipped = shorten(skipped, 500);
            tracing::warn!(server = config.name, "there is no tool for {}", printable(&skipped));
        }
        let accept = remote.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("accept"));
        let accept = accept.and_then(|(_, value)| value.parse().ok());
        let (api, io, name) = (Arc::new(api), io.clone(), config.name.clone());
        Ok(Box::new(Self { api, endpoint, base, accept, io, credential, redactor, name }))
    }

    /// Answers a request as a server of either era would.
    pub(super) async fn request(
        &self,
        id: u64,
        fields: HeaderFields<'_>,
    ) -> Result<Message, Fault> {
        let capabilities = Object::new().raw("capabilities", r#"{"tools":{}}"#);
        let id = id.to_string().into_bytes();
        let result = match fields.method {
            Method::CallTool => self.call(fields).await?,
            Method::ListTools => Object::new().raw("tools", self.api.tools()).finish(),
            Method::Discover => {
                capabilities.raw("supportedVersions", json::array([Version::MODERN_JSON])).finish()
            }
            Method::Initialize => {
                capabilities.text("protocolVersion", Version::LEGACY.name()).finish()
            }
            Method::Ping => Object::new().finish(),
            _ => {
                let refusal = RpcError::new(code::METHOD_NOT_FOUND, "A REST API has only tools.");
                return parse(refusal.reply(&id));
            }
        };
        let limit = self.io.limits.message_bytes;
        if result.len() > limit {
            return Err(Cause::Malformed(WireError::TooLarge(limit)).unknown());
        }
        let is_large = Job::is_large(result.len());
        Job::Message.run_if(is_large, move || parse(mcpool_wire::result(&id, &result))).await
    }

    /// Sends one operation's request, and returns the tool's result.
    async fn call(&self, fields: HeaderFields<'_>) -> Result<Vec<u8>, Fault> {
        let (api, tool) = (self.api.clone(), fields.name.unwrap_or_default().to_owned());
        let arguments = fields.arguments.to_vec();
        let write = move || api.operation(&tool).map(|operation| operation.request(&arguments));
        let mut request = match Job::Call.run_if(Job::is_large(fields.arguments.len()), write).await
        {
            Some(Ok(request)) => request,
            Some(Err(error)) => {
                return Ok(error_result(&format!("The call did not run: {error}.")));
            }
            None => {
                return Ok(error_result("The call did not run: the API has no such operation."));
            }
        };
        request.headers.extend(self.accept.clone().map(|accept| (header::ACCEPT, accept)));
        let mut url = self.base.clone();
        url.set_path(&format!("{}{}", self.base.path().trim_end_matches('/'), request.path));
        let query = format!("{}&{}", self.base.query().unwrap_or_default(), request.query);
        url.set_query(Some(query.trim_matches('&')).filter(|query| !query.is_empty()));
        if url.as_str().parse::<http::Uri>().is_err() {
            return Ok(error_result("The call did not run: its arguments are too long for a URL."));
        }
        let body = Frame::from(std::mem::take(&mut request.body));
        let sent =
            self.endpoint.send_to(url, &request.method, &request.headers, &body, fields.user);
        let mut response = sent.await?;
        if let Some(fault) = refusal(response.status, &response.headers) {
            return Err(fault);
        }
        let (status, headers) = (response.status, response.headers.clone());
        let mut reservation = self.io.budget.reserve();
        let body = match status.is_success() {
            true => read_body(&mut response, self.io.limits.message_bytes, &mut reservation).await,
            false => Ok(read_start(&mut response).await),
        };
        let body = body.map_err(Cause::unknown)?;
        response.finish();
        let redactor = self.credential.as_ref().and_then(|it| it.redactor());
        let redactor = redactor.unwrap_or_else(|| self.redactor.clone());
        let is_large = Job::is_large(body.len());
        let write = move || {
            mcpool_openapi::result(&request, status, &headers, &body, |it| redactor.redact(it))
        };
        Ok(if is_large { Job::Call.run_for(&self.name, write).await } else { write() })
    }
}

/// The fault for a status that is about the API as a whole. Any other status is the operation's own
/// answer, and goes to the model.
fn refusal(status: StatusCode, headers: &HeaderMap) -> Option<Fault> {
    let seconds = headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    let wait = seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY));
    // Unlike `Unauthorized`, this cause does not send the same credentials a second time.
    let needs_login = || Cause::NeedsLogin(Cause::Unauthorized(401).to_string());
    match status.as_u16() {
        401 => Some(needs_login().rejected()),
        429 => Some(Cause::RateLimited(wait).rejected()),
        status @ 502..=504 => Some(Cause::Status { status, detail: String::new() }.unknown()),
        _ => None,
    }
}

async fn read_body(
    response: &mut Response,
    limit: usize,
    reservation: &mut BorrowedReservation<'_>,
) -> Result<Vec<u8>, Cause> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(Cause::Malformed(WireError::TooLarge(limit)));
        } else if !reservation.resize(body.len() + chunk.len()) {
            return Err(Cause::OverBudget);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// As much of an error's body as is worth reading.
async fn read_start(response: &mut Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

fn parse(frame: Frame) -> Result<Message, Fault> {
    Message::from_frame(frame).map_err(|error| Cause::Malformed(error).unknown())
}
