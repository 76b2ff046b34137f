//! The client capabilities and roots that mcpool shows to a server.

use std::borrow::Cow;

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, TASKS_EXTENSION};

use crate::caller::Client;
use crate::config::{ServerConfig, Share};
use crate::upstream::server_info::ServerInfo;
use crate::upstream::watchers::Watchers;

/// The capabilities that mcpool declares on behalf of all callers: in `initialize`, and in its own
/// requests to a modern server.
pub(in crate::upstream) fn pool_capabilities(
    server: &ServerInfo,
    watchers: &Watchers,
    era: Era,
) -> Vec<u8> {
    let config = &server.config;
    let has_client_roots = match &server.roots {
        Some(shared) => era == Era::Legacy && shared.is_offered(),
        None => {
            config.share == Share::Session
                && watchers.session_client().is_none_or(|it| it.client().declares(&["roots"]))
        }
    };
    Object::new()
        .maybe("elicitation", config.elicitation.enabled.then_some(r#"{"form":{},"url":{}}"#))
        .maybe("sampling", config.sampling.enabled.then_some(r#"{"tools":{}}"#))
        .maybe(
            "roots",
            (has_client_roots || !config.roots.is_empty()).then_some(r#"{"listChanged":true}"#),
        )
        .maybe(
            "extensions",
            serde_json::to_vec(&*config.extensions).ok().filter(|_| !config.extensions.is_empty()),
        )
        .finish()
}

/// The capabilities that go with one call to a modern server: the client's own, less what the
/// settings switch off, plus the configured roots.
pub(crate) fn call_capabilities<'a>(config: &ServerConfig, client: &'a Client) -> Cow<'a, [u8]> {
    let mut offered = Cow::Borrowed(&client.capabilities[..]);
    let withheld: [(bool, &[&str]); 4] = [
        (!config.sampling.enabled, &["sampling"]),
        (!config.elicitation.enabled, &["elicitation"]),
        // The two eras' tasks are different designs.
        (client.era == Era::Legacy || client.is_script, &["tasks"]),
        (client.era == Era::Legacy || client.is_script, &["extensions", TASKS_EXTENSION]),
    ];
    for (_, path) in
        withheld.into_iter().filter(|(is_withheld, path)| *is_withheld && client.declares(path))
    {
        offered = json::with_path(&offered, path, None).into();
    }
    if !config.roots.is_empty() && !client.declares(&["roots"]) {
        offered = json::with(&offered, "roots", Some(b"{}")).into();
    }
    offered
}

/// The result of `roots/list` for the roots in the server's settings.
pub(crate) fn configured_roots(config: &ServerConfig) -> Bytes {
    let roots = config.roots.iter().map(|root| {
        Object::new()
            .text("uri", &root.uri)
            .maybe("name", root.name.as_deref().map(json::quote))
            .finish()
    });
    Object::new().raw("roots", json::array(roots)).finish().into()
}
