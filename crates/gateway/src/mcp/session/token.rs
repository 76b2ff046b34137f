//! A legacy session's id in a cluster. It carries the handshake, encrypted, so that any node can
//! serve the session, but only for the same principal and agent.

use mcpool_store::internal::now_ms;
use mcpool_store::{Store, StoreError};
use mcpool_wire::json::{self, Object};

use crate::auth::Access;

/// With these limits, a token stays under 2 KiB, which fits the header buffers of common proxies.
const CAPABILITY_BYTES: usize = 1024;
const INFO_BYTES: usize = 256;
/// The capabilities that decide what a client is asked.
const ESSENTIAL_CAPABILITIES: [&str; 4] = ["elicitation", "sampling", "roots", "tasks"];

/// The decrypted content of a cluster session's `Mcp-Session-Id`.
pub(crate) struct SessionToken {
    pub id: String,
    pub issued_at: i64,
    /// The parameters of `initialize`, as far as they fit.
    pub init_params: String,
}

impl SessionToken {
    /// Returns the encrypted token to give to the client.
    pub fn issue(
        store: &Store,
        access: &Access,
        id: &str,
        params: &[u8],
    ) -> Result<String, StoreError> {
        let part = |key, first: &[&str], room| {
            json::get(params, key).map(|it| truncate_object(it, first, room))
        };
        let init_params = Object::new()
            .maybe(
                "protocolVersion",
                json::get(params, "protocolVersion").filter(|it| it.len() < 32),
            )
            .maybe("capabilities", part("capabilities", &ESSENTIAL_CAPABILITIES, CAPABILITY_BYTES))
            .maybe("clientInfo", part("clientInfo", &["name", "version"], INFO_BYTES))
            .finish();
        let plaintext = format!("{id} {} {}", now_ms(), String::from_utf8_lossy(&init_params));
        store.encrypt(&aad(access), &plaintext)
    }

    /// Decrypts a token. `None` if it is invalid or was issued to another caller.
    pub fn read(store: &Store, access: &Access, text: &str) -> Option<Self> {
        let plaintext = store.decrypt(&aad(access), text).ok()?;
        let mut parts = plaintext.splitn(3, ' ');
        Some(Self {
            id: parts.next()?.to_owned(),
            issued_at: parts.next()?.parse().ok()?,
            init_params: parts.next()?.to_owned(),
        })
    }
}

/// The associated data that binds a token to its principal, agent and API session.
fn aad(access: &Access) -> String {
    let agent = &access.agent;
    format!("client/{:?}", (&access.principal.id, agent.name(), agent.session()))
}

/// The members of an object that fit in `room` bytes, those named in `first` before the others.
fn truncate_object(object: &[u8], first: &[&str], mut room: usize) -> Vec<u8> {
    let is_first = |key: &[u8]| first.iter().any(|name| json::is_text(key, name));
    let essential = json::members(object).filter(|(key, _)| is_first(key));
    let all = essential.chain(json::members(object).filter(|(key, _)| !is_first(key)));
    let fitting = all.filter(|(key, value)| {
        room.checked_sub(key.len() + value.len() + 2).map(|left| room = left).is_some()
    });
    fitting.fold(Object::new(), |kept, (key, value)| kept.member(key, value)).finish()
}
