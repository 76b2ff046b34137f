//! REST APIs as servers.

use mcpool::{AgentSpec, Config, Pool, ServerConfig};
use mcpool_testkit::manual::Page;
use mcpool_testkit::{ADMIN_TOKEN, ClientOptions, Era, OAuthServer, eventually};

use super::rest_api::{RestApi, response};
use super::*;

const DOCUMENT: &str = "
openapi: 3.1.0
servers: [{url: 'http://127.0.0.1:1'}]
paths:
  /answers/{status}:
    parameters: [{name: status, in: path}, {name: to, in: query}, {name: key, in: query}]
    get: {operationId: read}
    post:
      operationId: write
      requestBody: {content: {application/json: {schema: {properties: {amount: {}}}}}}
    delete: {operationId: erase}
";
const SECRET: &str = "a-long-secret-value";

/// An API that answers with the status in its path, redirects to `to`, and quotes its credential in
/// errors.
async fn api() -> RestApi {
    RestApi::new(|request| {
        let Ok(status) = request.uri().path().rsplit('/').next().unwrap().parse() else {
            return response(200, &[], DOCUMENT);
        };
        let query =
            url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        match query.into_owned().find(|(name, _)| name == "to") {
            Some((_, location)) => response(status, &[("location", &location)], ""),
            None if status == 200 => {
                response(200, &[("content-type", "application/json")], "[1.10]")
            }
            None => response(
                status,
                &[("retry-after", "7")],
                format!(
                    "{:?}",
                    request.headers().values().flat_map(|it| it.to_str()).collect::<Vec<_>>()
                ),
            ),
        }
    })
    .await
}

fn entry(api: &RestApi) -> Value {
    let (document, url) = (format!("{}/document", api.url), format!("{}/v2?key=k", api.url));
    json!({"openapi": document, "url": url, "headers": {"X-Api-Key": SECRET}})
}

#[tokio::test]
async fn operations_are_tools_under_filters_and_rules() {
    let api = api().await;
    let entry =
        merged(entry(&api), json!({"openapi": "api.yaml", "tools": {"exclude": ["erase"]}}));
    let rule = json!({"tools": "s__write", "when": "args.amount > 9", "action": "deny"});
    let home = home(entry, json!({"policies": [rule]}));
    std::fs::write(home.config_file().with_file_name("api.yaml"), DOCUMENT).unwrap();
    let gateway = home.serve().await;
    for era in Era::ALL {
        let client = gateway.client(ClientOptions::http(era)).await;
        assert_eq!(client.tools().await, ["s__read", "s__write"]);
        let write =
            async |amount| client.call("s__write", json!({"status": 200, "amount": amount})).await;
        assert_eq!(write(10).await.failure(), Some("denied"));
        assert!(client.call("s__erase", json!({"status": 200})).await.is_failure());
        assert!(client.call("s__read", json!({"status": ".."})).await.is_failure());
        assert_eq!(write(1).await.text(), "[1.10]");

        let [sent] = &api.take()[..] else { panic!("not one request") };
        assert_eq!(format!("{} {}", sent.method(), sent.uri()), "POST /v2/answers/200?key=k");
        assert_eq!(sent.body(), r#"{"amount":1}"#);
        assert_eq!(sent.headers()["x-api-key"], SECRET);
    }
    assert_eq!(gateway.server("s").await["transport"], "openapi");
}

#[tokio::test]
async fn a_post_is_sent_once_whatever_the_answer() {
    let api = api().await;
    let entry = merged(entry(&api), json!({"breaker": {"strikes": 100}}));
    let gateway = home(entry, json!({})).serve().await;
    let client = gateway.modern();
    client.tools().await;
    for (tool, arguments, requests, failure, said) in [
        ("write", json!({"status": 503}), 1, Some("outcome_unknown"), "may or may not"),
        ("read", json!({"status": 503}), 2, Some("unavailable"), "safe to repeat"),
        ("write", json!({"status": 500}), 1, None, "may have taken effect"),
        ("write", json!({"status": 429}), 1, Some("rate_limited"), "in 7 s"),
        ("write", json!({"status": 403}), 1, None, "HTTP 403 Forbidden"),
        ("write", json!({"status": 307, "to": "200"}), 1, None, "not sent again"),
        ("write", json!({"status": 401}), 1, Some("needs_login"), "check `headers`"),
    ] {
        api.take();
        let reply = client.call(&format!("s__{tool}"), arguments).await;
        assert!(reply.is_failure() && reply.raw().contains(said), "{reply:?}");
        assert!(!reply.raw().contains(SECRET), "{reply:?}");
        assert_eq!((api.take().len(), reply.failure()), (requests, failure), "{reply:?}");
    }
}

#[tokio::test]
async fn no_credential_leaves_the_origin() {
    let (api, other) = (api().await, api().await);
    let entry = merged(entry(&api), json!({"openapi": format!("{}/document", other.url)}));
    let pool = Pool::new(Config::parse(&json!({"mcp_servers": {"s": entry}}).to_string()).unwrap());
    let agent = pool.agent("default").unwrap();
    for to in ["/200".to_owned(), format!("{}/200", other.url)] {
        let result = agent.call_tool("s", "read", json!({"status": 302, "to": to})).await;
        assert_eq!(result.unwrap().text(), "[1.10]");
    }
    let has_key = |it: &http::Request<_>| it.headers().contains_key("x-api-key");
    assert_eq!(Vec::from_iter(api.take().iter().map(has_key)), [true; 3]);
    assert_eq!(Vec::from_iter(other.take().iter().map(has_key)), [false; 2]);
}

#[tokio::test]
async fn each_user_calls_with_their_own_login() {
    let oauth = OAuthServer::start().await;
    let document = json!({"openapi": "3.0.0", "paths": {"/mcp": {"post": {
        "operationId": "rpc", "requestBody": {"content": {"application/json": {}}},
    }}}});
    let documents = RestApi::new(move |_| response(200, &[], document.to_string())).await;
    let entry =
        json!({"openapi": documents.url, "url": oauth.origin(), "auth": "secret", "share": "user"});
    let pool = Pool::new(Config::parse(&json!({"mcp_servers": {"s": entry}}).to_string()).unwrap());
    let call = json!({"body": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami"}}});
    for user in ["ada", "bob"] {
        let agent = pool.agent("default").unwrap().for_user(user);
        let Err(mcpool::Error::Failed(refused)) = agent.call_tool("s", "rpc", &call).await else {
            panic!("{user} got in without a login");
        };
        assert_eq!(refused.kind(), mcpool::FailureKind::NeedsLogin);
        agent.store_secret("s", &oauth.personal_token(user)).await.unwrap();
        let ask = async || agent.call_tool("s", "rpc", &call).await.map(|it| it.text());
        eventually(user, ask, |said| said.as_ref().is_ok_and(|it| it.contains(user)))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_bad_document_or_entry_is_explained() {
    let pages = RestApi::new(|request| match request.uri().path() {
        "/old" => response(200, &[], r#"{"swagger": "2.0"}"#),
        "/torn" => response(200, &[], r#"{"openapi": "#),
        _ => response(404, &[], ""),
    })
    .await;
    for (path, said) in [("old", "Swagger 2.0"), ("torn", "not JSON"), ("gone", "check `openapi`")]
    {
        let entry = json!({"openapi": format!("{}/{path}", pages.url), "url": pages.url});
        let spec = AgentSpec::default().with_server(ServerConfig::from_json("s", &entry).unwrap());
        let agent = Pool::new(Config::default()).put_agent("a", spec).unwrap();
        let error = agent.call_tool("s", "any", json!({})).await.unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
    for (entry, said) in [
        (json!({"openapi": pages.url}), "needs a `url`"),
        (json!({"openapi": "api.json", "url": pages.url}), "only read from a config file"),
    ] {
        let error = ServerConfig::from_json("s", &entry).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[tokio::test]
async fn the_guide_serves_the_admin_api() {
    let server = Server::stdio(Script::legacy());
    let gateway = home(server.entry(), json!({})).serve().await;
    let page = Page::named("docs/guides/openapi.md");
    let config = page.blocks("yaml")[0].replace("127.0.0.1:7411", &gateway.address().to_string());
    let home =
        Home::new(env!("CARGO_BIN_EXE_mcpool"), config).with_env("GATEWAY_TOKEN", ADMIN_TOKEN);
    let [list, call] = page.blocks("sh")[0].lines().collect::<Vec<_>>()[..] else { panic!() };
    let run = async |line: &str| home.run(&Vec::from_iter(line.split(' ').skip(1))).await;
    let listed = run(list).await.stdout;
    assert!(listed.contains("admin__listAgents") && !listed.contains("admin__delete"), "{listed}");
    assert_eq!(run(call).await.json()["servers"][0]["name"], "s");
}
