//! Every route against every kind of credential.

use super::issuer::{Issuer, Signer};
use super::*;

const METRICS_TOKEN: &str = "the-token-that-only-reads-metrics";
/// The routes that need no credential. Every other route of the OpenAPI document must refuse
/// anonymous requests.
const PUBLIC: &[&str] = &[
    "/approve/{id}",
    "/healthz",
    "/login/{ticket}",
    "/oauth/authorize",
    "/oauth/callback",
    "/oauth/register",
    "/oauth/revoke",
    "/oauth/signed-in",
    "/oauth/token",
    "/.well-known/oauth-authorization-server",
    "/readyz",
    "/openapi.json",
    "/.well-known/oauth-protected-resource",
];

const ROLES: [&str; 4] = ["admin", "approver", "auditor", "viewer"];

/// The role, besides `admin`, that opens a route. `caller` is any key or person's token.
fn role_for(method: &str, template: &str) -> &'static str {
    const FOR_ADMINS: [&str; 3] =
        ["/v1/agents/{id}/mcp-servers/{name}/log", "/v1/config", "/v1/registry"];
    match (method, template) {
        _ if template.starts_with("/v1/me") => "caller",
        _ if template.starts_with("/v1/approvals") => "approver",
        (_, "/v1/audit") => "auditor",
        (_, "/v1/agents/{id}/rules/test") => "viewer",
        ("GET", _) if !FOR_ADMINS.iter().any(|path| template.starts_with(path)) => "viewer",
        _ => "admin",
    }
}

/// A gateway, and a credential of every kind.
struct Fixture {
    gateway: Gateway,
    /// Each kind of credential's name and token.
    tokens: Vec<(&'static str, Option<String>)>,
    /// For each role, a key with it, a key in its group and a JWT in its group.
    with_roles: Vec<(&'static str, Option<String>)>,
    session: String,
    _issuer: Issuer,
}

/// Starts a gateway with the agent `shop` in its store and the agent `other` in its config.
async fn fixture() -> Fixture {
    let signer = Signer::new("ES256", "k");
    let issuer = Issuer::new(&[&signer]).await;
    let roles = json!(
        ROLES
            .map(|role| (role, format!("'{role}s' in principal.groups")))
            .into_iter()
            .collect::<std::collections::BTreeMap<_, _>>()
    );
    let more =
        json!({"agents": {"other": {}}, "auth": {"metrics_token": METRICS_TOKEN, "roles": roles}});
    let gateway = serve(merged(issuer.auth(json!({})), more)).await;
    put_agent(&gateway, "shop", json!({})).await;
    let of = |agent: &str| json!({"agent": agent, "user": "ann"});
    let jwt = |claims| signer.token(&issuer.claims(claims));
    let session = Credential::session(&gateway, of("shop")).await;
    let (revoked, deleted) = (
        Credential::key(&gateway, of("shop")).await,
        Credential::session(&gateway, of("shop")).await,
    );
    for (kind, credential) in [("keys", &revoked), ("sessions", &deleted)] {
        assert_eq!(credential.initialize_status(&gateway).await, 200);
        ok(&gateway, "DELETE", &format!("/v1/{kind}/{}", credential.id), NO_BODY).await;
    }
    let tokens = [
        ("junk", "junk".to_owned()),
        ("session id", session.id.clone()),
        ("revoked key", revoked.token),
        ("deleted session", deleted.token),
        ("expired jwt", jwt(json!({"agent": "shop", "exp": 1}))),
        ("metrics", METRICS_TOKEN.to_owned()),
        ("key", Credential::key(&gateway, of("shop")).await.token),
        ("second key", Credential::key(&gateway, of("shop")).await.token),
        ("other's key", Credential::key(&gateway, of("other")).await.token),
        ("session", session.token),
        ("second session", Credential::session(&gateway, of("shop")).await.token),
        ("jwt", jwt(json!({"agent": "shop"}))),
        ("second jwt", jwt(json!({"agent": "shop", "sub": "admin"}))),
        ("other's jwt", jwt(json!({"agent": "other"}))),
        ("default jwt", jwt(json!({}))),
        ("admin", ADMIN_TOKEN.to_owned()),
    ];
    let tokens =
        [("none", None)].into_iter().chain(tokens.map(|(name, token)| (name, Some(token))));
    let mut with_roles = Vec::new();
    for role in ROLES {
        let groups = [format!("{role}s")];
        for key in [json!({"role": role}), json!({"agent": "shop", "groups": groups})] {
            with_roles.push((role, Some(Credential::key(&gateway, key).await.token)));
        }
        with_roles.push((role, Some(jwt(json!({"sub": role, "groups": groups})))));
    }
    Fixture { gateway, tokens: tokens.collect(), with_roles, session: session.id, _issuer: issuer }
}

/// Whether the credential of this name authenticates no caller of an MCP endpoint.
fn is_invalid(name: &str) -> bool {
    ["none", "junk", "session id", "revoked key", "deleted session", "expired jwt", "metrics"]
        .contains(&name)
}

async fn send(request: http::Request, token: &Option<String>) -> http::Response {
    match token {
        Some(token) => request.bearer(token).send().await,
        None => request.send().await,
    }
}

#[tokio::test]
async fn an_mcp_endpoint_admits_only_its_own_credentials() {
    let Fixture { gateway, tokens, session, .. } = &fixture().await;
    let valid: Vec<_> =
        tokens.iter().map(|(name, _)| *name).filter(|name| !is_invalid(name)).collect();
    let endpoints = [
        (String::new(), valid),
        ("/v1/agents/shop".into(), vec!["key", "second key", "jwt", "second jwt", "admin"]),
        ("/v1/agents/%73hop".into(), vec!["key", "second key", "jwt", "second jwt", "admin"]),
        ("/v1/agents/other".into(), vec!["other's key", "other's jwt", "admin"]),
        ("/v1/agents/default".into(), vec!["default jwt", "admin"]),
        (format!("/v1/sessions/{session}"), vec!["session", "admin"]),
    ];
    // Each route, with the status that it gives an authorized request.
    let routes = [
        ("POST", "mcp", 200),
        ("GET", "mcp", 405),
        ("DELETE", "mcp", 405),
        ("GET", "sse", 200),
        ("POST", "messages", 404),
    ];
    for (base, admitted) in endpoints {
        for ((name, token), (method, endpoint, admitted_status)) in
            tokens.iter().flat_map(|it| routes.map(|way| (it, way)))
        {
            let request = gateway.http().request(method, &format!("{base}/{endpoint}"));
            let request =
                if method == "POST" { request.json(initialize_message()) } else { request };
            let expected = match (admitted.contains(name), is_invalid(name)) {
                (true, _) => admitted_status,
                (false, true) => 401,
                (false, false) => 403,
            };
            let response = send(request, token).await;
            assert_eq!(response.status, expected, "{name} at {method} {base}/{endpoint}");
            assert_eq!(response.header("www-authenticate").is_some(), expected == 401);
        }
    }
}

#[tokio::test]
async fn every_other_route_admits_only_its_role() {
    let Fixture { gateway, tokens, with_roles, .. } = &fixture().await;
    let document = gateway.http().request("GET", "/openapi.json").send().await.reply().await;
    let paths = document["paths"].as_object().unwrap();
    assert!(
        paths.contains_key("/v1/agents/{id}/mcp-servers/{name}") && paths.contains_key("/v1/keys")
    );
    for (template, methods) in paths.iter().filter(|(template, _)| !template.ends_with("/mcp")) {
        for (method, operation) in methods.as_object().unwrap() {
            let (method, path) = (method.to_uppercase(), template.replace(['{', '}'], ""));
            let is_public = PUBLIC.contains(&&**template);
            assert_eq!(operation["security"] == json!([]), is_public, "{template}");
            for (name, token) in tokens.iter().chain(with_roles) {
                let is_admitted = match (role_for(&method, template), *name) {
                    (_, "admin") | ("viewer", "auditor") => true,
                    ("caller", _) => !is_invalid(name) && !name.ends_with("session"),
                    (role, name) => role == name || (name == "metrics" && path == "/metrics"),
                };
                let response = send(gateway.http().request(&method, &path), token).await;
                let (status, label) = (response.status, format!("{name} at {method} {path}"));
                if is_public || is_admitted {
                    assert!(![401, 403, 405].contains(&status), "{label}: {status}");
                    assert!(
                        response.is_stream() || !response.text().await.contains("no such route"),
                        "{label}"
                    );
                } else {
                    assert_eq!(status, if is_invalid(name) { 401 } else { 403 }, "{label}");
                }
            }
        }
    }
    for reference in document.raw().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn only_the_role_admin_opens_agents_that_a_credential_does_not_name() {
    let Fixture { gateway, with_roles, .. } = &fixture().await;
    for (role, token) in with_roles {
        let status = send(initialize_request(gateway, "/v1/agents/other/mcp"), token).await.status;
        assert_eq!(status, if *role == "admin" { 200 } else { 403 }, "{role}");
    }
    let (_, key_without_agent) = &with_roles[3];
    assert_eq!(send(initialize_request(gateway, "/mcp"), key_without_agent).await.status, 403);
}

#[tokio::test]
async fn a_legacy_session_serves_only_the_principal_that_opened_it() {
    let Fixture { gateway, tokens, session, .. } = &fixture().await;
    let valid = || tokens.iter().filter(|(name, _)| !is_invalid(name));
    let ping = async |path: &str, opened: &http::Response, token| {
        let ping = gateway.http().post(path, r#"{"jsonrpc":"2.0","id":2,"method":"ping"}"#);
        send(ping.header("mcp-session-id", opened.header("mcp-session-id").unwrap()), token)
            .await
            .status
    };
    for (owner, token) in valid() {
        let opened = send(initialize_request(gateway, "/mcp"), token).await;
        for (name, token) in valid() {
            let expected = if name == owner { 200 } else { 404 };
            assert_eq!(
                ping("/mcp", &opened, token).await,
                expected,
                "{name} in the session of {owner}"
            );
        }
    }
    let admin = &Some(ADMIN_TOKEN.to_owned());
    let opened = send(initialize_request(gateway, "/v1/agents/shop/mcp"), admin).await;
    assert_eq!(ping(&format!("/v1/sessions/{session}/mcp"), &opened, admin).await, 404);
}

#[tokio::test]
async fn without_auth_only_the_plain_endpoint_is_open_until_a_reload_sets_it() {
    let gateway = serve(json!({})).await;
    let session = Credential::session(&gateway, json!({"agent": "default"})).await;
    let anonymous_status =
        async |path: &str| initialize_request(&gateway, path).send().await.status;
    assert_eq!(anonymous_status("/mcp").await, 200);
    for path in ["/v1/agents/default/mcp", &session.path, "/v1/sessions"] {
        assert_eq!(anonymous_status(path).await, 401, "{path}");
    }
    assert_eq!(
        initialize_request(&gateway, "/mcp")
            .header("x-forwarded-for", "192.0.2.1")
            .send()
            .await
            .status,
        401
    );
    assert_eq!(initialize_status(&gateway, "/mcp", "junk").await, 401);

    gateway.home().configure(config(json!({"auth": {}})));
    eventually("a 401", async || anonymous_status("/mcp").await, |&status| status == 401).await;
    assert_eq!(session.initialize_status(&gateway).await, 200);
}
