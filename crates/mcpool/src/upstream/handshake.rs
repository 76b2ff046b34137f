//! Opening a connection, and finding out which era and transport the server speaks.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Kind, Message, Method, Version, code};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::Core;
use super::connection::{Connection, IMPLEMENTATION, Terms};
use crate::config::{Protocol, RemoteTransport, ServerEndpoint};
use crate::net::{Cause, Fault};
use crate::transport::{HttpLink, Labels, Link, Pipe};

/// What worked last time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub era: Era,
    pub is_legacy_sse: bool,
}

impl Dialect {
    pub fn of(connection: &Connection) -> Self {
        Self { era: connection.era(), is_legacy_sse: connection.link.name() == "sse" }
    }
}

/// One attempt to connect.
pub(super) struct Handshake<'a> {
    core: &'a Arc<Core>,
    remembered: Option<Dialect>,
    /// Whether the attempt before this one failed too.
    is_retry: bool,
    /// The newest connection tried, so that a timeout can quote its stderr.
    latest: Mutex<Option<Arc<Connection>>>,
}

impl<'a> Handshake<'a> {
    pub fn new(core: &'a Arc<Core>, remembered: Option<Dialect>, is_retry: bool) -> Self {
        Self { core, remembered, is_retry, latest: Mutex::default() }
    }

    pub async fn run(&self) -> Result<Arc<Connection>, Cause> {
        let config = &self.core.config;
        let transport = match &config.endpoint {
            ServerEndpoint::Remote(remote) => remote.transport,
            ServerEndpoint::Stdio(_) => RemoteTransport::Http,
        };
        if let Some(Dialect { era: Era::Legacy, is_legacy_sse }) = self.remembered {
            match self.legacy(is_legacy_sse).await {
                Err(cause) if is_refusal(&cause) && config.protocol == Protocol::Auto => {}
                outcome => return outcome,
            }
        }
        let outcome = match config.protocol {
            _ if transport == RemoteTransport::Sse => return self.legacy(true).await,
            Protocol::Legacy => self.legacy(false).await,
            Protocol::Modern => return self.modern().await,
            Protocol::Auto => self.probe().await,
        };
        match outcome {
            Err(cause) if transport == RemoteTransport::Auto && is_refusal(&cause) => {
                // Only a foreign page says more than the first failure did.
                self.legacy(true).await.map_err(|second| match second {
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

    /// The end of the child's stderr, as a clause to append to an error.
    pub async fn last_words(&self) -> String {
        let latest = self.latest.lock().clone();
        match latest.as_ref().and_then(|connection| connection.link.pipe()) {
            Some(pipe) => pipe.last_words().await,
            None => String::new(),
        }
    }

    async fn open(&self, is_legacy_sse: bool) -> Result<Arc<Connection>, Cause> {
        self.latest.lock().take();
        let core = self.core;
        let link = match &core.config.endpoint {
            ServerEndpoint::Stdio(launch) => {
                let launch = match &core.credential {
                    Some(credential) => credential.inject_secret(launch).await?,
                    None => launch.clone(),
                };
                Link::Pipe(Pipe::open(&core.deps.io, &core.label, &launch, core.redactor()).await?)
            }
            ServerEndpoint::Remote(remote) => Link::Http(
                HttpLink::open(
                    &core.deps.io,
                    &core.config,
                    remote,
                    core.credential.clone(),
                    is_legacy_sse,
                )
                .await?,
            ),
        };
        let connection = Connection::new(link, Arc::downgrade(core));
        *self.latest.lock() = Some(connection.clone());
        Ok(connection)
    }

    async fn legacy(&self, is_legacy_sse: bool) -> Result<Arc<Connection>, Cause> {
        let connection = self.open(is_legacy_sse).await?;
        let terms = self.initialize(&connection).await?;
        agree(connection, terms).await
    }

    async fn modern(&self) -> Result<Arc<Connection>, Cause> {
        let connection = self.open(false).await?;
        let terms = discover(&connection).await?;
        agree(connection, terms).await
    }

    async fn probe(&self) -> Result<Arc<Connection>, Cause> {
        let connection = self.open(false).await?;
        match self.detect(&connection).await {
            Ok(terms) => agree(connection, terms).await,
            // Older servers die of a first message that is not `initialize`. That is no crash.
            Err(Cause::Exited(_)) => self.legacy(false).await,
            Err(cause) => Err(cause),
        }
    }

    async fn detect(&self, connection: &Connection) -> Result<Terms, Cause> {
        let silence = self.core.config.retry.probe_silence;
        let mut probing = pin!(discover(connection));
        let mut initializing = pin!(self.initialize(connection));
        match timeout(silence, &mut probing).await {
            Ok(Err(cause)) if self.suggests_legacy(&cause) => return initializing.await,
            Ok(outcome) => return outcome,
            Err(_) => {}
        }
        // The server is slow to start, or ignores what it does not know. One that speaks both eras
        // has now been sent `initialize` as well, and may hold mcpool to it.
        tokio::select! {
            biased;
            probed = &mut probing => match probed {
                Ok(modern) => Ok(timeout(silence, initializing).await.ok().and_then(Result::ok).unwrap_or(modern)),
                Err(_) => initializing.await,
            },
            initialized = &mut initializing => match initialized {
                Err(cause) if is_refusal(&cause) => probing.await.map_err(|_| cause),
                outcome => outcome,
            },
        }
    }

    /// A 401 or an outage says nothing of the era. But some legacy servers always answer an unknown
    /// method with 500, so that counts when it keeps happening.
    fn suggests_legacy(&self, cause: &Cause) -> bool {
        is_refusal(cause)
            || matches!(cause, Cause::Broken(_) | Cause::Malformed(_))
            || (self.is_retry
                && matches!(
                    cause,
                    Cause::Status { status: 500 | 501, .. } | Cause::Unauthorized(403)
                ))
    }

    async fn initialize(&self, connection: &Connection) -> Result<Terms, Cause> {
        let params = Object::new().text("protocolVersion", Version::LEGACY.name());
        let params = params
            .raw("capabilities", self.core.declared_capabilities())
            .raw("clientInfo", IMPLEMENTATION);
        let reply = accepted(
            connection.request_in(None, Method::Initialize, params, drop).await,
            Method::Initialize,
        )?;
        // A revision that is unknown here still began with a handshake, so it is of this era.
        let version =
            json::get_text(reply.body(), "protocolVersion").and_then(|name| Version::parse(&name));
        Ok(terms(&reply, version.unwrap_or(Version::V2024_11_05).min(Version::LEGACY)))
    }
}

async fn discover(connection: &Connection) -> Result<Terms, Cause> {
    let ask =
        || connection.request_in(Some(Version::MODERN), Method::Discover, Object::new(), drop);
    let has_ours = |list: Option<&[u8]>| {
        json::elements(list.unwrap_or_default()).any(|it| json::is_text(it, Version::MODERN.name()))
    };
    let mut reply = ask().await;
    // One replica may refuse a revision that the service offers, as during an upgrade.
    if let Ok(error) = &reply
        && error.error_code() == Some(code::UNSUPPORTED_VERSION)
        && has_ours(error.get(Key::Data).and_then(|data| json::get(data, "supported")))
    {
        reply = ask().await;
    }
    let reply = accepted(reply, Method::Discover)?;
    match has_ours(json::get(reply.body(), "supportedVersions")) {
        true => Ok(terms(&reply, Version::MODERN)),
        false => {
            Err(Cause::Protocol(format!("it does not list revision {}", Version::MODERN.name())))
        }
    }
}

/// The result, if the server gave one.
pub(super) fn accepted(reply: Result<Message, Fault>, method: Method) -> Result<Message, Cause> {
    let reply = reply.map_err(|fault| fault.cause)?;
    match reply.kind() {
        Kind::Result => Ok(reply),
        _ => {
            let words: String = reply.error_text().chars().take(300).collect();
            Err(Cause::Protocol(format!("it refused {}: {words}", method.name())))
        }
    }
}

fn terms(reply: &Message, version: Version) -> Terms {
    let capabilities = json::get(reply.body(), "capabilities").filter(|raw| json::is_object(raw));
    let instructions =
        json::get_text(reply.body(), "instructions").filter(|text| !text.trim().is_empty());
    Terms {
        version,
        capabilities: Bytes::copy_from_slice(capabilities.unwrap_or(b"{}")),
        instructions: instructions.map(Into::into),
    }
}

async fn agree(connection: Arc<Connection>, terms: Terms) -> Result<Arc<Connection>, Cause> {
    let version = connection.terms.get_or_init(|| terms).version;
    if version.era() == Era::Legacy {
        let initialized = mcpool_wire::notification(Method::Initialized, None);
        match connection
            .link
            .tell(initialized, Labels::new(Some(version), Method::Initialized))
            .await
        {
            // Some servers refuse every notification, and work all the same.
            Ok(()) | Err(Fault { cause: Cause::Status { .. }, .. }) => {}
            Err(fault) => return Err(fault.cause),
        }
        if let Link::Http(http) = &connection.link {
            http.listen(version).await;
        }
    }
    Ok(connection)
}

/// The server is there and did not like the request, so another era or transport may suit it.
fn is_refusal(cause: &Cause) -> bool {
    matches!(cause, Cause::Protocol(_) | Cause::NotMcp(_) | Cause::Status { status: 400..500, .. })
}

impl Core {
    /// What mcpool tells a server that it can be asked, on behalf of all callers.
    pub(super) fn declared_capabilities(&self) -> Vec<u8> {
        let config = &self.config;
        let has_client_roots = config.share == crate::config::Share::Session
            && self.session_client().is_none_or(|session| session.client().declares(&["roots"]));
        Object::new()
            .maybe("elicitation", config.elicitation.enabled.then_some(r#"{"form":{},"url":{}}"#))
            .maybe("sampling", config.sampling.enabled.then_some(r#"{"tools":{}}"#))
            .maybe(
                "roots",
                (has_client_roots || !config.roots.is_empty()).then_some(r#"{"listChanged":true}"#),
            )
            .maybe(
                "extensions",
                serde_json::to_vec(&config.extensions)
                    .ok()
                    .filter(|_| !config.extensions.is_empty()),
            )
            .finish()
    }
}
