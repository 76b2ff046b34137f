//! Opens a connection, and finds out which era and transport the server speaks.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Method, Version, code};
use parking_lot::Mutex;

use super::offers::{HandshakeOffer, Offers};
use super::{Connection, DetectedProtocol, IMPLEMENTATION, InboundTargets, Negotiated};
use crate::base::deadline::timeout;
use crate::config::{Protocol, RemoteTransport, ServerEndpoint};
use crate::net::{Cause, Fault};
use crate::shared_io::SharedIo;
use crate::transport::{HeaderFields, HttpTransport, StdioTransport, Transport};

/// The longest reply to a handshake. Its instructions go into the handshake of every client.
const MAX_REPLY_BYTES: usize = 2 << 20;
/// The longest capabilities, which calls and catalogs read again and again.
const MAX_CAPABILITY_BYTES: usize = 64 * 1024;

/// One attempt to connect, which may open several connections until one suits the server.
pub(crate) struct Handshake<'a> {
    io: &'a Arc<SharedIo>,
    targets: InboundTargets,
    /// The protocol of the last connection that worked.
    remembered: Option<DetectedProtocol>,
    /// Whether the attempt before this one failed too.
    is_retry: bool,
    /// The newest connection tried, so that a timeout can quote its stderr.
    latest: Mutex<Option<Arc<Connection>>>,
    offers: Mutex<Offers>,
}

impl<'a> Handshake<'a> {
    pub fn new(
        io: &'a Arc<SharedIo>,
        targets: InboundTargets,
        remembered: Option<DetectedProtocol>,
        is_retry: bool,
    ) -> Self {
        Self {
            io,
            targets,
            remembered,
            is_retry,
            latest: Mutex::default(),
            offers: Mutex::default(),
        }
    }

    /// Connects in the remembered protocol if that was legacy, else in the configured or probed
    /// era, and as a last resort over legacy SSE.
    pub async fn run(&self) -> Result<Arc<Connection>, Cause> {
        let config = &self.targets.server.config;
        let transport = match &config.endpoint {
            ServerEndpoint::Remote(remote) => remote.transport,
            ServerEndpoint::Stdio(_) => RemoteTransport::Http,
        };
        if let Some(DetectedProtocol { era: Era::Legacy, is_legacy_sse }) = self.remembered {
            match self.connect_legacy(is_legacy_sse).await {
                Err(cause) if is_refusal(&cause) && config.protocol == Protocol::Auto => {}
                outcome => return outcome,
            }
        }
        let outcome = match config.protocol {
            _ if transport == RemoteTransport::Sse => return self.connect_legacy(true).await,
            Protocol::Legacy => self.connect_legacy(false).await,
            Protocol::Modern => return self.connect_modern().await,
            Protocol::Auto => self.connect_either().await,
        };
        match outcome {
            Err(cause) if transport == RemoteTransport::Auto && is_refusal(&cause) => {
                // Report the second failure only if it says more than the first: a web page, or a
                // fault in the settings or credentials.
                self.connect_legacy(true).await.map_err(|second| match second {
                    Cause::NotMcp(ref found) if found.starts_with("text/html") => second,
                    Cause::Misconfigured(_) | Cause::Unauthorized(_) | Cause::NeedsLogin(_) => {
                        second
                    }
                    _ => cause,
                })
            }
            outcome => outcome,
        }
    }

    /// What may explain a timeout, as a clause to append to the error.
    pub async fn timeout_clause(&self) -> String {
        let latest = self.latest.lock().clone();
        match latest.as_ref().map(|connection| &connection.transport) {
            Some(Transport::Stdio(stdio)) => stdio.stderr_clause().await,
            Some(Transport::Http(http)) if http.is_listening() => {
                "; if it serves one request at a time, set `listening_stream: false`".to_owned()
            }
            _ => String::new(),
        }
    }

    /// Starts the process or prepares the HTTP transport. No MCP message is sent yet.
    async fn open(&self, is_legacy_sse: bool) -> Result<Arc<Connection>, Cause> {
        self.latest.lock().take();
        let (io, server) = (self.io, &self.targets.server);
        let transport = match &server.config.endpoint {
            ServerEndpoint::Stdio(launch) => {
                let launch = match &server.credential {
                    Some(credential) => credential.inject_secret(launch).await?,
                    None => launch.clone(),
                };
                let stdio = StdioTransport::open(io, &server.label, &launch, server.redactor());
                Transport::Stdio(stdio.await?)
            }
            #[cfg(feature = "openapi")]
            ServerEndpoint::Remote(remote) if remote.openapi.is_some() => {
                use crate::transport::OpenApiTransport;
                let (credential, redactor) = (server.credential.clone(), server.redactor());
                let api = OpenApiTransport::open(io, &server.config, remote, credential, redactor);
                Transport::OpenApi(api.await?)
            }
            ServerEndpoint::Remote(remote) => {
                let credential = server.credential.clone();
                let http =
                    HttpTransport::open(io, &server.config, remote, credential, is_legacy_sse);
                Transport::Http(http.await?)
            }
        };
        let connection = Connection::new(transport, self.targets.clone());
        *self.latest.lock() = Some(connection.clone());
        Ok(connection)
    }

    async fn connect_legacy(&self, is_legacy_sse: bool) -> Result<Arc<Connection>, Cause> {
        *self.offers.lock() = Offers::default();
        self.connect_with_remaining_offers(is_legacy_sse).await
    }

    /// Opens connections until the server takes an offer. A server may exit after it refused one.
    async fn connect_with_remaining_offers(
        &self,
        is_legacy_sse: bool,
    ) -> Result<Arc<Connection>, Cause> {
        loop {
            let first = self.offers.lock().current();
            let connection = self.open(is_legacy_sse).await?;
            match self.initialize(&connection).await {
                Err(Cause::Exited(_)) if self.offers.lock().current() != first => {}
                negotiated => return finish_handshake(connection, negotiated?).await,
            }
        }
    }

    async fn connect_modern(&self) -> Result<Arc<Connection>, Cause> {
        let connection = self.open(false).await?;
        let negotiated = discover(&connection).await?;
        finish_handshake(connection, negotiated).await
    }

    /// Connects in whichever era the server speaks.
    async fn connect_either(&self) -> Result<Arc<Connection>, Cause> {
        *self.offers.lock() = Offers::default();
        let connection = self.open(false).await?;
        match self.detect_era(&connection).await {
            Ok(negotiated) => finish_handshake(connection, negotiated).await,
            // Some older servers exit if the first message is not `initialize`. That does not count
            // as a crash.
            Err(Cause::Exited(_)) => self.connect_with_remaining_offers(false).await,
            Err(cause) => Err(cause),
        }
    }

    /// Sends the modern `server/discover`, and the legacy `initialize` if the server refuses that
    /// or is silent for `probe_silence`.
    async fn detect_era(&self, connection: &Connection) -> Result<Negotiated, Cause> {
        let silence = self.targets.server.config.retry.probe_silence;
        let mut probing = pin!(discover(connection));
        let mut initializing = pin!(self.initialize(connection));
        match timeout(silence, &mut probing).await {
            Ok(Err(cause)) if self.suggests_legacy(&cause) => return initializing.await,
            // An API gateway may answer so to a method that it does not know, whatever the token.
            Ok(Err(cause @ (Cause::Unauthorized(_) | Cause::NeedsLogin(_)))) => {
                return initializing
                    .await
                    .map_err(|next| if is_refusal(&next) { cause } else { next });
            }
            Ok(outcome) => return outcome,
            Err(_) => {}
        }
        // The server is slow to start, or ignores unknown methods. A server that speaks both eras
        // is now sent `initialize` as well and may then expect the legacy era, so a successful
        // `initialize` wins.
        tokio::select! {
            biased;
            probed = &mut probing => match probed {
                Ok(modern) => {
                    let legacy = timeout(silence, initializing).await.ok().and_then(Result::ok);
                    Ok(legacy.unwrap_or(modern))
                }
                Err(_) => initializing.await,
            },
            initialized = &mut initializing => match initialized {
                Err(cause) if is_refusal(&cause) => probing.await.map_err(|_| cause),
                outcome => outcome,
            },
        }
    }

    /// Whether this failure of `server/discover` points to a legacy server. An outage says nothing
    /// of the era. But some legacy servers always answer an unknown method with 500 or 501, so these
    /// count on a retry.
    fn suggests_legacy(&self, cause: &Cause) -> bool {
        is_refusal(cause)
            || matches!(cause, Cause::Broken(_) | Cause::Malformed(_))
            || (self.is_retry && matches!(cause, Cause::Status { status: 500 | 501, .. }))
    }

    async fn initialize(&self, connection: &Connection) -> Result<Negotiated, Cause> {
        let mut first_refusal = None;
        let (offer, reply) = loop {
            let offer = self.offers.lock().current();
            let params = Object::new()
                .text("protocolVersion", offer.version.name())
                .raw("capabilities", offer.capabilities(connection.pool_capabilities(Era::Legacy)))
                .raw("clientInfo", IMPLEMENTATION);
            let reply = connection.request_in(None, Method::Initialize, params, drop).await;
            let has_next = self.offers.lock().advance(&reply);
            match into_result(reply.and_then(within_limit), Method::Initialize) {
                Ok(reply) => break (offer, reply),
                Err(cause) if has_next => first_refusal = first_refusal.or(Some(cause)),
                Err(cause) if is_refusal(&cause) => return Err(first_refusal.unwrap_or(cause)),
                Err(cause) => return Err(cause),
            }
        };
        if offer.detail != HandshakeOffer::BEST.detail {
            let server = &self.targets.server.label;
            tracing::warn!(server, "it refused mcpool's capabilities, and was offered fewer");
        }
        // An unknown revision that answers `initialize` still belongs to the legacy era.
        let version =
            json::get_text(reply.body(), "protocolVersion").and_then(|name| Version::parse(&name));
        parse_negotiated(&reply, version.unwrap_or(Version::V2024_11_05).min(Version::LEGACY))
    }
}

/// Asks the server whether it speaks the modern revision.
async fn discover(connection: &Connection) -> Result<Negotiated, Cause> {
    let ask =
        || connection.request_in(Some(Version::MODERN), Method::Discover, Object::new(), drop);
    let lists_modern = |list: Option<&[u8]>| {
        json::elements(list.unwrap_or_default()).any(|it| json::is_text(it, Version::MODERN.name()))
    };
    let mut reply = ask().await.and_then(within_limit);
    // During an upgrade, one node of a service may refuse a revision that the service offers.
    if let Ok(error) = &reply
        && error.error_code() == Some(code::UNSUPPORTED_VERSION)
        && lists_modern(error.get(Key::Data).and_then(|data| json::get(data, "supported")))
    {
        reply = ask().await.and_then(within_limit);
    }
    let reply = into_result(reply, Method::Discover)?;
    match lists_modern(json::get(reply.body(), "supportedVersions")) {
        true => parse_negotiated(&reply, Version::MODERN),
        false => {
            Err(Cause::Protocol(format!("it does not list revision {}", Version::MODERN.name())))
        }
    }
}

/// Returns the reply if it is a result. An error reply or a fault becomes the cause of a failure.
pub(crate) fn into_result(reply: Result<Message, Fault>, method: Method) -> Result<Message, Cause> {
    let reply = reply.map_err(|fault| fault.cause)?;
    match reply.kind() {
        Kind::Result => Ok(reply),
        _ => {
            let text: String = reply.error_text().chars().take(300).collect();
            Err(Cause::Protocol(format!("it refused {}: {text}", method.name())))
        }
    }
}

fn within_limit(reply: Message) -> Result<Message, Fault> {
    if reply.bytes().len() <= MAX_REPLY_BYTES {
        return Ok(reply);
    }
    let why = format!("its handshake is longer than {} MiB", MAX_REPLY_BYTES >> 20);
    Err(Cause::Protocol(why).unknown())
}

fn parse_negotiated(reply: &Message, version: Version) -> Result<Negotiated, Cause> {
    let capabilities = json::get(reply.body(), "capabilities").filter(|raw| json::is_object(raw));
    if capabilities.is_some_and(|raw| raw.len() > MAX_CAPABILITY_BYTES) {
        let kibibytes = MAX_CAPABILITY_BYTES >> 10;
        return Err(Cause::Protocol(format!("its capabilities are longer than {kibibytes} KiB")));
    }
    let instructions =
        json::get_text(reply.body(), "instructions").filter(|text| !text.trim().is_empty());
    let server_info = json::get(reply.body(), "serverInfo")
        .or_else(|| json::path(reply.body(), &["_meta", mcpool_wire::Key::ServerInfo.name()]));
    let is_usable = |info: &&[u8]| {
        info.len() <= MAX_CAPABILITY_BYTES
            && ["name", "version"].iter().all(|key| json::get_text(info, key).is_some())
    };
    Ok(Negotiated {
        version,
        server_info: server_info.filter(is_usable).map(Bytes::copy_from_slice),
        capabilities: Bytes::copy_from_slice(capabilities.unwrap_or(b"{}")),
        instructions: instructions.map(Into::into),
    })
}

/// Records what was negotiated. For a legacy server, also sends `notifications/initialized` and
/// opens the listening stream.
async fn finish_handshake(
    connection: Arc<Connection>,
    negotiated: Negotiated,
) -> Result<Arc<Connection>, Cause> {
    let version = connection.negotiated.get_or_init(|| negotiated).version;
    if version.era() == Era::Legacy {
        let initialized = mcpool_wire::notification(Method::Initialized, None);
        match connection
            .transport
            .send(initialized, HeaderFields::new(Some(version), Method::Initialized))
            .await
        {
            // Some servers refuse every notification, and work all the same.
            Ok(()) | Err(Fault { cause: Cause::Status { .. }, .. }) => {}
            Err(fault) => return Err(fault.cause),
        }
        let endpoint = &connection.targets.server.config.endpoint;
        if let (Transport::Http(http), ServerEndpoint::Remote(remote)) =
            (&connection.transport, endpoint)
            && remote.listens
        {
            http.listen(version).await;
        }
    }
    Ok(connection)
}

/// Whether the server was reached and refused the request, so that another era or transport may
/// work.
fn is_refusal(cause: &Cause) -> bool {
    matches!(cause, Cause::Protocol(_) | Cause::NotMcp(_) | Cause::Status { status: 400..500, .. })
}
