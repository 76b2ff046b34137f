//! Which resources an agent's listeners follow, so that a new subscription need not ask them all.

use std::collections::HashMap;

use super::registry::Scope;

/// By server and its own URI: how many subscriptions each scope has.
#[derive(Default)]
pub(super) struct Followed(HashMap<String, HashMap<String, HashMap<Scope, usize>>>);

impl Followed {
    pub fn add(&mut self, (server, uri): &(String, String), scope: &Scope) {
        let scopes = self.0.entry(server.clone()).or_default().entry(uri.clone()).or_default();
        *scopes.entry(shared(scope)).or_default() += 1;
    }

    pub fn remove(&mut self, (server, uri): &(String, String), scope: &Scope) {
        let Some(uris) = self.0.get_mut(server) else { return };
        let Some(scopes) = uris.get_mut(uri) else { return };
        let scope = shared(scope);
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

    /// A server's URIs that are followed in such a scope, whatever the session.
    pub fn uris(&self, server: &str, is_served: impl Fn(&Scope) -> bool) -> Vec<String> {
        let all = self.0.get(server).into_iter().flatten();
        all.filter(|(_, scopes)| scopes.keys().any(&is_served))
            .map(|(uri, _)| uri.clone())
            .collect()
    }
}

fn shared(scope: &Scope) -> Scope {
    Scope { session: None, ..scope.clone() }
}
