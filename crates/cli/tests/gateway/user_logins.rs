//! Each user's own account with a server, through the gateway.

use crate::logins::{oauth_home, result_text};
use crate::support::*;

const LOGIN: &str = "/v1/agents/default/mcp-servers/s/login";

/// One user's session.
struct User {
    gateway: http::Http,
    composer: Client,
    path: String,
    token: String,
}

impl User {
    async fn new(gateway: &Gateway, name: &str) -> Self {
        let body = json!({"agent": "default", "user": name}).to_string();
        let opened = gateway
            .http()
            .post("/v1/sessions", body)
            .bearer(ADMIN_TOKEN)
            .send()
            .await
            .reply()
            .await;
        let text = |key: &str| opened[key].as_str().unwrap().to_owned();
        let path = format!("/v1/sessions/{}/mcp", text("id"));
        Self { gateway: gateway.http(), composer: gateway.modern(), path, token: text("token") }
    }

    async fn ask(&self, method: &str, params: Value) -> Message {
        let mut request = self
            .gateway
            .post(&self.path, self.composer.compose(method, params.clone()).to_string())
            .bearer(&self.token)
            .header("mcp-protocol-version", MODERN_VERSION)
            .header("mcp-method", method);
        if let Some(name) = params["name"].as_str() {
            request = request.header("mcp-name", name);
        }
        request.send().await.reply().await
    }

    async fn call(&self, tool: &str) -> Message {
        self.ask("tools/call", json!({"name": tool, "arguments": {"text": "hello"}})).await
    }

    /// Makes a call that needs a login, and returns the login link from the error.
    async fn link(&self) -> String {
        let refused = self.call("s__whoami").await;
        assert_eq!(refused.failure(), Some("needs_login"));
        result_text(&refused)
            .split(' ')
            .find(|word| word.starts_with("http://"))
            .expect("a link")
            .to_owned()
    }
}

#[tokio::test]
async fn each_user_connects_their_own_account_and_sees_only_its_tools() {
    let oauth_server = OAuthServer::start().await;
    let home = oauth_home(&oauth_server, json!({"share": "user", "lazy": true}));
    let (gateway, other_process) = (home.serve().await, home.serve().await);
    let (ada, bob) = (User::new(&gateway, "ada").await, User::new(&gateway, "<bob>").await);
    for (user, account, shown) in [(&ada, "ada", "ada"), (&bob, "bob", "&lt;bob&gt;")] {
        let listed = user.ask("tools/list", json!({})).await;
        let tools = listed.result()["tools"].as_array().unwrap().clone();
        assert_eq!(Vec::from_iter(tools.iter().map(|tool| &tool["name"])), ["s__connect"]);
        let link = user.link().await;
        assert_mentions(&OAuthServer::browse("GET", &link).send().await.text().await, shown);
        let sent_on = OAuthServer::browse("POST", &link).send().await;
        assert_eq!(OAuthServer::browse("POST", &link).send().await.status, 410);

        let cookie = sent_on.header("set-cookie").unwrap().split(';').next().unwrap();
        let back = oauth_server.consent(sent_on.header("location").unwrap(), account).await;
        let back =
            back.replace(&gateway.address().to_string(), &other_process.address().to_string());
        assert_eq!(OAuthServer::browse("GET", &back).send().await.status, 400, "another browser");
        for status in [200, 410] {
            assert_eq!(
                OAuthServer::browse("GET", &back).header("cookie", cookie).send().await.status,
                status
            );
        }
        let expected = format!("{account}: read");
        let call = async || user.call("s__whoami").await;
        eventually(&expected, call, |reply| result_text(reply) == expected).await;
        let ticket = link.rsplit('/').next().unwrap();
        assert!(
            !gateway.stderr().contains(ticket) && !gateway.status().await.raw().contains(ticket)
        );
    }
    let listed = ada.ask("tools/list", json!({})).await;
    assert!(listed.raw().contains("s__of_ada") && !listed.raw().contains("s__of_bob"));
    assert_eq!(oauth_server.state().registrations, 1);
    assert_eq!(gateway.modern().call("s__whoami", json!({})).await.failure(), Some("needs_login"));

    let logout = gateway.http().request("DELETE", &format!("{LOGIN}?user=ada")).bearer(ADMIN_TOKEN);
    assert_eq!(logout.send().await.status, 204);
    ada.link().await;
    assert_eq!(bob.call("s__whoami").await.text(), "bob: read");
}

#[tokio::test]
async fn each_user_has_their_own_secret_from_the_page_or_the_api() {
    let oauth_server = OAuthServer::start().await;
    let gateway =
        oauth_home(&oauth_server, json!({"share": "user", "auth": "secret"})).serve().await;
    let (ada, bob) = (User::new(&gateway, "ada").await, User::new(&gateway, "bob").await);
    let link = ada.link().await;
    let form = format!("secret={}", oauth_server.personal_token("ada"));
    assert_eq!(
        gateway.http().post(&link[link.find("/login/").unwrap()..], form).send().await.status,
        200
    );
    assert_eq!(ada.call("s__whoami").await.text(), "ada: read");

    bob.link().await;
    let put = async |token: &str| {
        let body = json!({"secret": oauth_server.personal_token("bob")}).to_string();
        gateway
            .http()
            .request("PUT", &format!("{LOGIN}?user=bob"))
            .json(body)
            .bearer(token)
            .send()
            .await
            .status
    };
    assert!(matches!(put(&ada.token).await, 401 | 403));
    assert_eq!(put(ADMIN_TOKEN).await, 204);
    assert_eq!(bob.call("s__whoami").await.text(), "bob: read");
    assert_eq!(ada.call("s__whoami").await.text(), "ada: read");
}

#[tokio::test]
async fn a_user_gets_no_link_to_a_login_that_all_share() {
    let oauth_server = OAuthServer::start().await;
    let gateway = oauth_home(&oauth_server, json!({})).serve().await;
    let refused = User::new(&gateway, "ada").await.call("s__whoami").await;
    assert_eq!(refused.failure(), Some("needs_login"));
    assert!(!result_text(&refused).contains("/login/"));
    for (query, status) in [("?user=ada", 409), ("", 200)] {
        let request =
            gateway.http().request("POST", &format!("{LOGIN}{query}")).bearer(ADMIN_TOKEN);
        assert_eq!(request.send().await.status, status);
    }
}

#[tokio::test]
async fn the_identity_header_names_each_user() {
    let server = Server::http(Script::legacy());
    let gateway =
        serve_one(&server, json!({"identity_header": {"name": "X-User", "value_from": "user"}}))
            .await;
    for (name, sent) in [("ada@example.com", "ada@example.com"), ("zoë b", "zo%C3%AB%20b")] {
        assert_eq!(User::new(&gateway, name).await.call("s__echo").await.text(), "hello");
        assert_eq!(server.ledger().last("tools/call").header("x-user"), Some(sent));
    }
}
