//! Refused requests: their audit records, bounded under a flood, and the limit on wrong credentials.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use mcpool_policy::Audit;
use mcpool_policy::internal::AuditEvent;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::tokens::{Digest, digest_of};

const WINDOW: Duration = Duration::from_secs(60);
/// How many different wrong credentials one address may send in a window. A client that repeats one
/// stale token counts once.
const GUESSES_PER_ADDRESS: usize = 30;
const MAX_ADDRESSES: usize = 10_000;
/// The most records in a window: of one address, status and caller, and in all. The rest are counted.
const RECORDS_PER_SOURCE: u32 = 10;
const RECORDS_PER_WINDOW: u32 = 300;

/// Where a request came from.
#[derive(Clone, Copy)]
pub(crate) struct ClientAddress {
    pub ip: Option<IpAddr>,
    /// Whether it is a client's own, and not this machine's or that of a proxy which names nobody.
    is_own: bool,
}

impl ClientAddress {
    /// The peer's address or, if the peer is on a private network and so may be a proxy, the last
    /// address in `X-Forwarded-For`.
    pub fn of(peer: Option<IpAddr>, headers: &HeaderMap) -> Self {
        let peer = peer.map(|peer| peer.to_canonical());
        let is_near = peer.is_none_or(|peer| match peer {
            IpAddr::V4(peer) => peer.is_loopback() || peer.is_private(),
            IpAddr::V6(peer) => peer.is_loopback() || peer.is_unique_local(),
        });
        let last = headers.get_all("x-forwarded-for").iter().next_back().filter(|_| is_near);
        let forwarded =
            last.and_then(|line| line.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
        Self { ip: forwarded.or(peer), is_own: forwarded.is_some() || !is_near }
    }

    /// The address, or for IPv6 the network, since one machine can use all of that.
    fn network(self) -> Option<IpAddr> {
        self.ip.map(|ip| match ip.to_canonical() {
            IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() >> 64 << 64).into()),
            ip => ip,
        })
    }
}

/// One refused request.
pub(crate) struct Refusal<'a> {
    pub address: ClientAddress,
    pub status: StatusCode,
    /// `request`, or the step of a sign-in.
    pub action: &'a str,
    pub target: Option<&'a str>,
    pub reason: &'a str,
    pub principal: Option<&'a str>,
    pub user: Option<&'a str>,
    /// The credential, if it may be a guess.
    pub guess: Option<&'a str>,
}

impl<'a> Refusal<'a> {
    /// A refusal of an unknown caller.
    pub fn new(
        address: ClientAddress,
        status: StatusCode,
        action: &'a str,
        reason: &'a str,
    ) -> Self {
        Self {
            address,
            status,
            action,
            reason,
            target: None,
            principal: None,
            user: None,
            guess: None,
        }
    }
}

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    guesses: HashMap<Option<IpAddr>, HashSet<Digest>>,
    recorded: HashMap<(Option<IpAddr>, StatusCode, Option<String>), u32>,
    records: u32,
}

/// This node's count of refusals.
pub(crate) struct Refusals {
    audit: Audit,
    window: Mutex<Window>,
    total: AtomicU64,
    /// The refusals that neither have a record nor are in a summary yet.
    unrecorded: AtomicU64,
}

impl Refusals {
    pub fn new(audit: Audit) -> Self {
        Self { audit, window: Mutex::default(), total: 0.into(), unrecorded: 0.into() }
    }

    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    fn window(&self) -> parking_lot::MutexGuard<'_, Window> {
        let mut window = self.window.lock();
        if window.began.is_none_or(|began| began.elapsed() >= WINDOW) {
            *window = Window { began: Some(Instant::now()), ..Window::default() };
        }
        window
    }

    /// Whether new credentials from this address are refused without a check. An address that many
    /// clients may share never is, so that one of them cannot shut out the others.
    pub fn is_blocked(&self, address: ClientAddress) -> bool {
        address.is_own
            && self
                .window()
                .guesses
                .get(&address.network())
                .is_some_and(|it| it.len() > GUESSES_PER_ADDRESS)
    }

    /// Counts and records a refusal. Returns whether it was a guess beyond its address's limit.
    pub fn note(&self, refusal: Refusal) -> bool {
        let Refusal { address, status, action, target, reason, principal, user, guess } = refusal;
        self.total.fetch_add(1, Relaxed);
        let (mut window, network, mut is_over) = (self.window(), address.network(), false);
        if let Some(guess) = guess.filter(|_| {
            window.guesses.len() < MAX_ADDRESSES || window.guesses.contains_key(&network)
        }) {
            let guesses = window.guesses.entry(network).or_default();
            if guesses.len() <= GUESSES_PER_ADDRESS {
                guesses.insert(digest_of(guess));
            }
            is_over = guesses.len() > GUESSES_PER_ADDRESS;
        }
        let has_room = window.records < RECORDS_PER_WINDOW && {
            let recorded = window
                .recorded
                .entry((network, status, user.or(principal).map(str::to_owned)))
                .or_default();
            *recorded = recorded.saturating_add(1);
            *recorded <= RECORDS_PER_SOURCE
        };
        window.records += u32::from(has_room);
        drop(window);
        if !has_room {
            self.unrecorded.fetch_add(1, Relaxed);
            return is_over;
        }
        let outcome = match status {
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::TOO_MANY_REQUESTS => "rate_limited",
            _ => "unauthorized",
        };
        let (reason, address) = (Some(reason), address.ip);
        self.audit.record_event(AuditEvent {
            event: "auth",
            principal,
            user,
            action,
            target,
            outcome,
            reason,
            address,
            ..AuditEvent::default()
        });
        is_over
    }

    /// Writes one record for all the refusals that have none.
    pub fn summarize(&self) {
        if let count @ 1.. = self.unrecorded.swap(0, Relaxed) {
            let (reason, count) =
                (Some("more requests were refused than are recorded one by one"), Some(count));
            self.audit.record_event(AuditEvent {
                event: "auth",
                action: "request",
                outcome: "refused",
                reason,
                count,
                ..AuditEvent::default()
            });
        }
    }
}
