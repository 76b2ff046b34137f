//! The cookies of one connection to a server, by which a load balancer keeps a session on one replica.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use cookie_store::{Cookie, CookieStore};
use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;
use url::Url;

use crate::base::user_key::UserKey;

/// The least that RFC 6265 has a client keep: cookies for one domain, and bytes for one cookie.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;
/// Past this many users, their own cookies are forgotten, and the connection's apply again.
const MAX_USERS: usize = 1024;

/// The cookies that a server has set. One that answers a user's call goes back only with that
/// user's calls. One that answers mcpool's own request, such as the handshake, goes back with all.
#[derive(Default)]
pub(super) struct CookieJar {
    /// Reading this is all that a server without cookies costs a request.
    is_used: AtomicBool,
    stores: Mutex<HashMap<Option<UserKey>, CookieStore>>,
}

impl CookieJar {
    /// Keeps the cookies of a response from `url` to a request of `user`.
    pub fn store(&self, url: &Url, user: Option<&UserKey>, response: &HeaderMap) {
        for value in response.get_all(header::SET_COOKIE) {
            let text = value.to_str().ok().filter(|text| text.len() <= MAX_COOKIE_BYTES);
            let Some(cookie) = text.and_then(|it| Cookie::parse(it.to_owned(), url).ok()) else {
                continue;
            };
            let (mut stores, owner) = (self.stores.lock(), user.cloned());
            if stores.len() > MAX_USERS && !stores.contains_key(&owner) {
                stores.retain(|owner, _| owner.is_none());
            }
            let store = stores.entry(owner).or_default();
            let _ = store.insert(cookie, url);
            if store.iter_any().nth(MAX_COOKIES).is_some() {
                drop_first_to_expire(store);
            }
            self.is_used.store(true, Ordering::Relaxed);
        }
    }

    /// Adds the cookies for a request of `user` to `url`, beside those in a configured `Cookie`
    /// header. Of cookies with one name, the user's comes before the connection's, and that before
    /// the configured one.
    pub fn add_to(&self, url: &Url, user: Option<&UserKey>, request: &mut HeaderMap) {
        if !self.is_used.load(Ordering::Relaxed) {
            return;
        }
        let stores = self.stores.lock();
        let owners = user.cloned().map(Some).into_iter().chain([None]);
        let stored =
            owners.filter_map(|it| stores.get(&it)).flat_map(|it| it.get_request_values(url));
        let configured = request.get(header::COOKIE).and_then(|value| value.to_str().ok());
        let configured = configured.into_iter().flat_map(|text| text.split(';'));
        let mut names = std::collections::HashSet::new();
        let pairs: Vec<_> = stored
            .chain(configured.filter_map(|pair| pair.trim().split_once('=')))
            .filter(|(name, _)| names.insert(*name))
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        if let (false, Ok(mut value)) = (pairs.is_empty(), HeaderValue::try_from(pairs.join("; ")))
        {
            value.set_sensitive(true);
            request.insert(header::COOKIE, value);
        }
    }
}

/// Makes room in a full store. A cookie without an expiry goes last.
fn drop_first_to_expire(store: &mut CookieStore) {
    let mut cookies: Vec<_> = store.iter_unexpired().cloned().collect();
    cookies.sort_by_key(|it| std::cmp::Reverse((!it.is_persistent(), it.expires_datetime())));
    let kept = cookies.into_iter().take(MAX_COOKIES).map(Ok::<_, std::convert::Infallible>);
    let Ok(smaller) = CookieStore::from_cookies(kept, false);
    *store = smaller;
}
