//! mcpool's `requestState`: encrypted, bound to one call, single-use and short-lived.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcpool::internal::time::Deadline;
use mcpool_policy::internal::CallDigest;
use mcpool_wire::{RpcError, code};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::bridge::PausedCall;

/// Bounds the record of used states to some tens of MiB.
const MAX_SPENT: usize = 1 << 20;

const NODE_TOKEN_END: char = '~';

/// The nonce of a state, which also identifies it.
type Serial = [u8; NONCE_LEN];
/// A call, and the timer that cancels it.
type ExpiringCall = (PausedCall, AbortOnDropHandle<()>);

/// What a `requestState` stands for.
pub(crate) enum RequestState {
    /// A modern server's own state, as JSON. It travels inside the ciphertext.
    Relayed(Vec<u8>),
    /// A live call to a legacy server. It stays in this process.
    Paused(PausedCall),
}

/// The associated data that binds a state to one call and to the node that issued it.
fn aad(call: &CallDigest, node_token: Option<&str>) -> Aad<Vec<u8>> {
    let node_token =
        node_token.map(|node_token| format!("{node_token}{NODE_TOKEN_END}")).unwrap_or_default();
    Aad::from([&call.digest()[..], node_token.as_bytes()].concat())
}

/// The token of the node that issued a `requestState`.
pub(crate) fn node_token_in(state: &str) -> Option<&str> {
    Some(state.split_once(NODE_TOKEN_END)?.0)
}

/// Issues and redeems `requestState` values, and holds the paused calls.
pub(crate) struct RequestStateStore {
    /// A key for this process alone, since the record of used states also ends with the process.
    key: RandomizedNonceKey,
    epoch: Instant,
    paused: Arc<Mutex<HashMap<Serial, ExpiringCall>>>,
    /// The relayed states that were already used, each with its expiry.
    spent: Mutex<HashMap<Serial, u64>>,
}

impl RequestStateStore {
    pub fn new() -> std::io::Result<Self> {
        let mut secret = [0; 32];
        let key = aws_lc_rs::rand::fill(&mut secret)
            .and_then(|()| RandomizedNonceKey::new(&AES_256_GCM, &secret));
        Ok(Self {
            key: key.map_err(std::io::Error::other)?,
            epoch: Instant::now(),
            paused: Arc::default(),
            spent: Mutex::default(),
        })
    }

    /// Returns a new `requestState`. It encrypts the expiry, followed by the server's state if
    /// there is one. In a cluster, `node_token` precedes the ciphertext.
    pub fn issue(
        &self,
        content: RequestState,
        call_digest: &CallDigest,
        ttl: Duration,
        node_token: Option<&str>,
    ) -> Result<String, RpcError> {
        let mut ciphertext = self.millis(Instant::now() + ttl).to_le_bytes().to_vec();
        if let RequestState::Relayed(state) = &content {
            ciphertext.extend_from_slice(state);
        }
        let nonce =
            self.key.seal_in_place_append_tag(aad(call_digest, node_token), &mut ciphertext);
        let serial = *nonce
            .map_err(|_| {
                RpcError::new(code::INTERNAL_ERROR, "The request's state could not be sealed.")
            })?
            .as_ref();
        if let RequestState::Paused(call) = content {
            let (table, mut paused) = (Arc::downgrade(&self.paused), self.paused.lock());
            let timer = tokio::spawn(async move {
                Deadline::after(ttl).await;
                drop(table.upgrade().and_then(|table| table.lock().remove(&serial)));
            });
            paused.insert(serial, (call, AbortOnDropHandle::new(timer)));
        }
        let mut state = node_token
            .map(|node_token| format!("{node_token}{NODE_TOKEN_END}"))
            .unwrap_or_default();
        URL_SAFE_NO_PAD.encode_string([&serial[..], &ciphertext].concat(), &mut state);
        Ok(state)
    }

    /// Whether `state` was issued for this call. It is not used up.
    pub fn is_for(&self, state: &str, call_digest: &CallDigest) -> bool {
        self.decrypt(state, call_digest).is_some()
    }

    /// Uses up `state` and returns what it stands for. A state presented with the wrong call is not
    /// used up.
    pub fn redeem(&self, state: &str, call_digest: &CallDigest) -> Result<RequestState, RpcError> {
        let refused = |why: &str| {
            RpcError::invalid_params(format!(
                "The requestState {why}. Make the call again without it."
            ))
        };
        let (serial, expiry, state) = self
            .decrypt(state, call_digest)
            .ok_or_else(|| refused("was not issued for this call by this gateway"))?;
        let now = self.millis(Instant::now());
        // After a pause of mcpool, a call still waits for an answer that lay unread.
        let is_waiting =
            || self.paused.lock().get(&serial).is_some_and(|it| it.0.bridge.is_waiting());
        if expiry <= now && !is_waiting() {
            return Err(refused("has expired"));
        }
        if state.is_empty() {
            let paused = self.paused.lock().remove(&serial);
            return paused
                .map(|(call, _timer)| RequestState::Paused(call))
                .ok_or_else(|| refused("was already used"));
        }
        let mut spent = self.spent.lock();
        if spent.len() == spent.capacity() {
            spent.retain(|_, expiry| now < *expiry);
        }
        if spent.len() >= MAX_SPENT {
            return Err(refused("cannot be checked, as too many are in use"));
        }
        spent
            .insert(serial, expiry)
            .map_or(Ok(RequestState::Relayed(state)), |_| Err(refused("was already used")))
    }

    fn decrypt(&self, state: &str, call_digest: &CallDigest) -> Option<(Serial, u64, Vec<u8>)> {
        let mut bytes = URL_SAFE_NO_PAD
            .decode(state.split_once(NODE_TOKEN_END).map_or(state, |it| it.1))
            .ok()?;
        let (serial, ciphertext) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let plain = self
            .key
            .open_in_place(
                Nonce::assume_unique_for_key(*serial),
                aad(call_digest, node_token_in(state)),
                ciphertext,
            )
            .ok()?;
        let (expiry, state) = plain.split_first_chunk()?;
        Some((*serial, u64::from_le_bytes(*expiry), state.to_vec()))
    }

    fn millis(&self, at: Instant) -> u64 {
        u64::try_from((at - self.epoch).as_millis()).unwrap_or(u64::MAX)
    }
}
