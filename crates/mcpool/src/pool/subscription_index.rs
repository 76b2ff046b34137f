//! An index of an agent's resource subscriptions, so that a new subscription need not scan every
//! listener.

use std::collections::HashMap;

use super::registry::Scope;

/// The number of subscriptions for each server, URI and scope. Sessions are not told apart.
#[derive(Default)]
pub(super) struct SubscriptionIndex(HashMap<String, HashMap<String, HashMap<Scope, usize>>>);

impl SubscriptionIndex {
    pub fn add(&mut self, (server, uri): &(String, String), scope: &Scope) {
        let scopes = self.0.entry(server.clone()).or_default().entry(uri.clone()).or_default();
        *scopes.entry(without_session(scope)).or_default() += 1;
    }

    pub fn remove(&mut self, (server, uri): &(String, String), scope: &Scope) {
        let Some(uris) = self.0.get_mut(server) else { return };
        let Some(scopes) = uris.get_mut(uri) else { return };
        let scope = without_session(scope);
        match scopes.get_mut(&scope) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(scopes.remove(&scope)),
        }
        if scopes.is_empty() {
            uris.remove(uri);
        }
        if uris.is_empty() {
            self.0.remove(server);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The URIs of `server` that have a subscription in a scope that `is_served` accepts.
    pub fn uris(&self, server: &str, is_served: impl Fn(&Scope) -> bool) -> Vec<String> {
        let all = self.0.get(server).into_iter().flatten();
        all.filter(|(_, scopes)| scopes.keys().any(&is_served))
            .map(|(uri, _)| uri.clone())
            .collect()
    }
}

fn without_session(scope: &Scope) -> Scope {
    Scope { session: None, ..scope.clone() }
}
