use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use url::Url;

use super::search::{MetadataSearch, Named, SearchResult};
use super::{AuthorizationServerMetadata, Challenge, DiscoveryError, rules};
use crate::net::HttpClient;

const RESOURCE: &str = "/.well-known/oauth-protected-resource";
const OAUTH: &str = "/.well-known/oauth-authorization-server";
const OPENID: &str = "/.well-known/openid-configuration";

/// A status line with any headers, and a body. `ORIGIN` stands for the mock's origin.
type MockResponse = (&'static str, Value);

fn ok(body: Value) -> MockResponse {
    ("200 OK", body)
}

fn issuer_document(issuer: &str) -> Value {
    json!({"issuer": issuer, "authorization_endpoint": "ORIGIN/a", "token_endpoint": "ORIGIN/t"})
}

fn resource_document(resource: &str, server: &str) -> MockResponse {
    ok(
        json!({"resource": resource, "authorization_servers": [server], "scopes_supported": ["all"]}),
    )
}

/// Searches a mock at `/mcp` that serves `routes`. Returns the outcome and the requested paths.
async fn search(
    challenge: Option<&str>,
    routes: &[(&str, MockResponse)],
) -> (Result<SearchResult, DiscoveryError>, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let mut requested = Vec::new();
    let serve = async {
        loop {
            let (mut socket, mut head) = (listener.accept().await.unwrap().0, Vec::new());
            while !head.ends_with(b"\r\n\r\n") {
                head.push(socket.read_u8().await.unwrap());
            }
            let path = String::from_utf8(head).unwrap().split(' ').nth(1).unwrap().to_owned();
            let route = routes.iter().find(|route| route.0 == path);
            let (status, body) = route.map_or(("404 Not Found", Value::Null), |it| it.1.clone());
            let response = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
            requested.push(path);
            socket.write_all(response.replace("ORIGIN", &origin).as_bytes()).await.unwrap();
        }
    };
    let client = HttpClient::new(Duration::from_secs(60), 1 << 20);
    let server = Url::parse(&format!("{origin}/mcp")).unwrap();
    let search = MetadataSearch::new(&client, &server, Named::default(), None);
    let outcome = tokio::select! {
        outcome = search.run(challenge.map(Challenge::parse)) => outcome,
        outcome = serve => outcome,
    };
    (outcome, requested)
}

#[tokio::test]
async fn without_metadata_every_location_is_tried() {
    let (found, requested) = search(None, &[]).await;
    let expected = format!(
        "/mcp {RESOURCE}/mcp /mcp{RESOURCE} {RESOURCE} {OAUTH}/mcp {OPENID}/mcp /mcp{OPENID} {OAUTH}"
    );
    assert_eq!(requested.join(" "), expected);
    assert!(found.unwrap().metadata.is_none());
}

#[tokio::test]
async fn a_challenge_leads_to_the_issuer_and_its_scope_comes_first() {
    let routes = [
        (
            "/mcp",
            ("401 No\r\nwww-authenticate: Bearer resource_metadata=/old, scope=get", json!(0)),
        ),
        ("/old", ("307 Moved\r\nlocation: /meta", Value::Null)),
        ("/meta", resource_document("ORIGIN", "ORIGIN/realm")),
        (&format!("/realm{OPENID}"), ok(issuer_document("ORIGIN/realm"))),
    ];
    for (challenge, scope) in [
        (Some("Bearer resource_metadata=/meta, scope=post"), "post"),
        (Some("Bearer resource_metadata=/meta"), "all"),
        (None, "get"),
    ] {
        let found = search(challenge, &routes).await.0.unwrap();
        assert_eq!(found.scope.as_deref(), Some(scope));
        assert!(found.metadata.unwrap().token_endpoint.ends_with("/t"));
        assert!(!found.resource.unwrap().ends_with('/'), "the resource keeps its spelling");
    }
}

#[tokio::test]
async fn untrustworthy_or_unavailable_metadata_selects_no_fallback() {
    for (document, expected) in [
        (resource_document("ORIGIN/other", "ORIGIN"), "is for the resource"),
        (ok(json!({})), "has no `resource`"),
        (resource_document("ORIGIN/mcp", "ORIGIN/realm"), "the issuer should be"),
        (resource_document("ORIGIN/mcp", "file:///realm"), "none has usable metadata"),
        (("503 Busy", Value::Null), "HTTP 503"),
        (("302 Found\r\nlocation: /meta", Value::Null), "in a loop"),
        (("302 Found\r\nlocation: file:///meta", Value::Null), "another origin"),
    ] {
        let routes = [("/meta", document), (OAUTH, ok(issuer_document("ORIGIN")))];
        let error = search(Some("Bearer resource_metadata=/meta"), &routes).await.0.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_well_known_document_about_another_resource_is_skipped() {
    let routes = [
        (RESOURCE, resource_document("ORIGIN/other", "ORIGIN/realm")),
        (OAUTH, ok(issuer_document("ORIGIN"))),
    ];
    let found = search(None, &routes).await.0.unwrap();
    assert!(found.resource.is_none() && found.metadata.is_some());
}

// The tests below compare text. They send nothing.

fn url(text: &str) -> Url {
    Url::parse(text).unwrap()
}

#[test]
fn a_resource_is_the_servers_url_or_a_parent() {
    let is_valid = |resource: &str| {
        let metadata = serde_json::from_value(json!({"resource": resource})).unwrap();
        rules::validate_resource(&url("https://a.test/v1/mcp"), None, &metadata).is_ok()
    };
    for path in ["", "/", ":443/v1", "/v1/", "/v1/mcp", "/v1/mcp/", "/v1/mcp?x=1"] {
        assert!(is_valid(&format!("https://a.test{path}")), "{path}");
    }
    for path in [".other.test", ":444", "/v", "/v1/mcp#x"] {
        assert!(!is_valid(&format!("https://a.test{path}")), "{path}");
    }
    assert!(!is_valid("http://a.test") && !is_valid("a.test"));
}

#[test]
fn a_server_names_only_public_hosts_or_its_own() {
    for (server, named, is_advertisable, is_issuer) in [
        ("https://a.test", "https://b.test", true, true),
        ("https://a.test", "http://b.test", false, true),
        ("https://a.test", "ftp://b.test", false, false),
        ("https://a.test", "https://x.localhost.", false, false),
        ("https://a.test", "https://[::ffff:127.0.0.1]", false, false),
        ("https://a.test", "https://10.0.0.1", false, false),
        ("https://10.0.0.1", "https://10.0.0.1", true, true),
        ("http://10.0.0.1", "http://10.0.0.1", true, false),
        ("http://localhost:1", "http://127.0.0.1:2", true, true),
    ] {
        let server = url(server);
        let advertised = rules::advertised_metadata_url(&server, named);
        let locations = rules::named_server_locations(&server, &server, named);
        assert_eq!(
            (advertised.is_some(), !locations.is_empty()),
            (is_advertisable, is_issuer),
            "{named}"
        );
    }
}

#[test]
fn an_issuer_is_compared_as_it_was_written() {
    for (named, stated, is_valid) in [
        ("https://b.test".to_owned(), "https://b.test/", true),
        ("https://b.test/".to_owned(), "https://b.test", true),
        ("https://b.test/x/".to_owned(), "https://b.test/x/", true),
        ("https://b.test/x/".to_owned(), "https://b.test/x", false),
        ("https://b.test/common/v2".to_owned(), "https://b.test/{tenantid}/v2", true),
        ("https://b.test/a/b/v2".to_owned(), "https://b.test/{tenantid}/v2", false),
        ("https://b.test/v2".to_owned(), "https://{tenantid}/v2", false),
        ("https://b.test:443".to_owned(), "https://b.test", false),
        (format!("https://b.test:443{OAUTH}"), "https://b.test:443", true),
        (format!("https://b.test{OAUTH}/x"), "https://b.test/x", true),
        (format!("https://b.test/x{OPENID}"), "https://b.test/x", true),
        (format!("https://b.test/x{OPENID}"), "https://b.test", false),
    ] {
        let server = url("https://a.test");
        let expected = &rules::named_server_locations(&server, &server, &named)[0].issuer;
        let metadata = serde_json::from_value(issuer_document(stated)).unwrap();
        assert_eq!(rules::validate_issuer(&metadata, expected).is_ok(), is_valid, "{named}");
    }
    assert!(rules::validate_issuer(&Default::default(), "https://b.test").is_err());
}

#[test]
fn pkce_is_refused_only_if_the_metadata_rules_it_out() {
    let is_valid = |method: Option<&str>| {
        let methods = method.map(|method| vec![method.to_owned()]);
        rules::validate_code_flow(&AuthorizationServerMetadata {
            code_challenge_methods_supported: methods,
            ..Default::default()
        })
        .is_ok()
    };
    assert_eq!([None, Some("S256"), Some("plain")].map(is_valid), [true, true, false]);
}
