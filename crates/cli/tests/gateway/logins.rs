//! OAuth logins and stored secrets.

use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr};

use crate::support::*;

/// A running `mcpool login s`.
struct Login {
    child: Child,
    stderr: BufReader<ChildStderr>,
}

impl Login {
    fn start(home: &Home, flags: &[&str]) -> Self {
        let mut command =
            tokio::process::Command::from(home.command(&[&["login", "s"], flags].concat()));
        let mut child = command
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { stderr: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Reads stderr until the command prints the URL to visit.
    async fn page(&mut self) -> String {
        let mut output_text = String::new();
        loop {
            let read =
                within("a page to visit", self.stderr.read_line(&mut output_text)).await.unwrap();
            assert!(read > 0, "{output_text}");
            if let Some(page) =
                output_text.split_whitespace().find(|word| word.starts_with("http://"))
            {
                return page.to_owned();
            }
        }
    }

    /// Types `input`, and returns the command's exit code and the rest of its stderr.
    async fn end(mut self, input: &str) -> (Option<i32>, String) {
        let _ = self.child.stdin.take().unwrap().write_all(input.as_bytes()).await;
        let mut output_text = String::new();
        within("the login to end", self.stderr.read_to_string(&mut output_text)).await.unwrap();
        (self.child.wait().await.unwrap().code(), output_text)
    }
}

pub async fn log_in(home: &Home, oauth_server: &OAuthServer, account: &str) {
    let mut login = Login::start(home, &[]);
    let back = oauth_server.consent(&login.page().await, account).await;
    assert_eq!(OAuthServer::browse("GET", &back).send().await.status, 200);
    assert_eq!(login.end("").await.0, Some(0));
}

/// A home whose server `s` is the MCP server that `oauth_server` protects.
pub fn oauth_home(oauth_server: &OAuthServer, settings: Value) -> Home {
    home(
        json!({"mcp_servers": {"s": merged(json!({"url": oauth_server.url(), "auth": "oauth"}), settings)}}),
    )
}

async fn logged_in() -> (OAuthServer, Home) {
    let oauth_server = OAuthServer::start().await;
    let home = oauth_home(&oauth_server, json!({}));
    log_in(&home, &oauth_server, "ada").await;
    (oauth_server, home)
}

async fn whoami(client: &Client) -> Message {
    client.call("s__whoami", json!({})).await
}

/// The text of a result, whether or not it is a failure.
pub fn result_text(reply: &Message) -> &str {
    reply.result()["content"][0]["text"].as_str().expect("a text")
}

async fn wait_for_whoami(client: &Client, expected: &str) {
    eventually(
        expected,
        async || whoami(client).await,
        |reply| result_text(reply).contains(expected),
    )
    .await;
}

/// Checks that no file of the home holds a secret: not the store, its journal, the cache or a log.
fn assert_nowhere(folder: &Path, secrets: &[String]) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            assert_nowhere(&path, secrets);
        } else {
            let text =
                String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
            assert!(secrets.iter().all(|secret| !text.contains(secret)), "{path:?} has a secret");
        }
    }
}

#[tokio::test]
async fn a_running_gateway_follows_a_login_another_account_and_a_logout() {
    for auth in [json!("oauth"), Value::Null] {
        let oauth_server = OAuthServer::start().await;
        let home = oauth_home(&oauth_server, json!({"auth": auth}));
        let gateway = home.serve().await;
        let client = gateway.modern();
        let refused = whoami(&client).await;
        assert_eq!(refused.failure(), Some("needs_login"));
        assert_mentions(result_text(&refused), "`mcpool login s`");
        gateway.wait_for_status("s", "needs_login", true).await;
        assert_eq!(oauth_server.state().registrations, 0, "only a person starts a login");

        log_in(&home, &oauth_server, "ada").await;
        gateway.wait_for_status("s", "state", "connected").await;
        assert_eq!(whoami(&client).await.text(), "ada: read");
        log_in(&home, &oauth_server, "bob").await;
        wait_for_tools(&client, &["s__whoami", "s__write", "s__leak", "s__of_bob"]).await;

        assert_eq!(home.run(&["logout", "s"]).await.code, Some(0));
        wait_for_whoami(&client, "needs a login").await;
        assert_eq!(oauth_server.state().revoked.len(), 1);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "it runs programs of Unix")]
async fn the_browser_is_opened_on_the_page() {
    let oauth_server = OAuthServer::start().await;
    let home = oauth_home(&oauth_server, json!({}));
    let browser = install_script(&home, "browser", r#"echo "$1" >"$0.opened""#);
    let mut login = Login::start(&home.clone().with_env("BROWSER", browser.to_str().unwrap()), &[]);
    let (page, opened) = (login.page().await, browser.with_extension("opened"));
    until(
        "the browser",
        || std::fs::read_to_string(&opened).unwrap_or_default(),
        |it| it.trim() == page,
    )
    .await;
}

#[tokio::test]
async fn only_the_issuer_that_is_named_is_accepted() {
    let (oauth_server, other) = (OAuthServer::start().await, OAuthServer::start().await);
    let naming = |issuer: &OAuthServer| {
        oauth_home(&oauth_server, json!({"oauth": {"issuer": issuer.origin()}}))
    };
    let output = naming(&other).run(&["login", "s"]).await;
    assert_eq!((output.code, oauth_server.state().registrations), (Some(1), 0), "{output:?}");
    assert_mentions(&output.stderr, "issuer");
    log_in(&naming(&oauth_server), &oauth_server, "ada").await;
}

#[tokio::test]
async fn a_token_url_takes_the_place_of_discovery() {
    let (oauth_server, server) = (OAuthServer::start().await, Server::http(Script::modern()));
    let oauth = json!({
        "flow": "client_credentials",
        "client_id": "robot",
        "client_secret": "the-machine-knows",
        "token_endpoint_auth_method": "client_secret_post",
        "token_url": format!("{}/token", oauth_server.origin()),
        "scope": "read",
        "resource": oauth_server.origin(),
    });
    let home = home(with_server(&server, json!({"auth": "oauth", "oauth": oauth})));
    let output = home.run(&["call", "s__echo", "text=hello"]).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    let issued = format!("Bearer {}", oauth_server.state().issued[0]);
    assert_eq!(server.ledger().last("tools/call").header("authorization"), Some(&*issued));
}

#[tokio::test]
async fn a_redirect_can_be_pasted_and_a_forged_one_is_ignored() {
    let oauth_server = OAuthServer::start().await;
    let home = oauth_home(&oauth_server, json!({}));
    let mut login = Login::start(&home, &["--no-browser"]);
    let back = oauth_server.consent(&login.page().await, "ada").await;
    let forged = back.replace("state=", "state=x");
    assert_eq!(OAuthServer::browse("GET", &forged).send().await.status, 404);
    let (code, output_text) = login.end(&format!("{forged}\n{back}\n")).await;
    assert_eq!(code, Some(0), "{output_text}");
    assert_mentions(&output_text, "does not belong to this login");
    assert_mentions(&home.run(&["call", "s__whoami"]).await.stdout, "ada: read");
}

#[tokio::test]
async fn a_failed_login_leaves_the_working_one() {
    let (oauth_server, home) = logged_in().await;
    for (from, to) in
        [("code=", "error=access_denied&x="), ("code=", "code=wrong"), ("code=", "iss=other&code=")]
    {
        let mut login = Login::start(&home, &[]);
        let back = oauth_server.consent(&login.page().await, "bob").await;
        assert_eq!(login.end(&back.replace(from, to)).await.0, Some(1));
    }
    assert_mentions(&home.run(&["call", "s__whoami"]).await.stdout, "ada: read");
}

#[tokio::test]
async fn a_hundred_calls_from_three_processes_cause_one_refresh() {
    let (oauth_server, home) = logged_in().await;
    let gateways = join_all([home.serve(), home.serve(), home.serve()]).await;
    let clients: Vec<_> = gateways.iter().map(Gateway::modern).collect();
    for round in 1..=3 {
        join_all(clients.iter().map(|client| wait_for_whoami(client, "ada"))).await;
        let refusals = oauth_server.state().unauthorized_requests;
        oauth_server.state().expire_tokens();
        // The refresh's response is held until every call has had a 401, so that all the calls
        // race.
        oauth_server.hold(true);
        let calls: Vec<_> =
            (0..100).map(|call| clients[call % 3].start_call("s__whoami", json!({}))).collect();
        until(
            "every call to be refused",
            || oauth_server.state().unauthorized_requests,
            |&count| count >= refusals + 100,
        )
        .await;
        oauth_server.hold(false);
        for call in calls {
            assert_eq!(call.reply().await.text(), "ada: read");
        }
        assert_eq!(oauth_server.state().refreshes(), round);
    }
}

#[tokio::test]
async fn a_token_is_renewed_before_it_is_refused_and_a_lasting_refresh_token_is_kept() {
    let oauth_server = OAuthServer::start().await;
    oauth_server.state().token_lifetime = Some(0.001);
    oauth_server.state().keeps_refresh_token = true;
    let home = oauth_home(&oauth_server, json!({}));
    log_in(&home, &oauth_server, "ada").await;
    let refusals = oauth_server.state().unauthorized_requests;
    for _ in 0..2 {
        assert_mentions(&home.run(&["call", "s__whoami"]).await.stdout, "ada: read");
    }
    let state = oauth_server.state();
    assert!(state.refreshes() >= 2);
    assert_eq!(state.unauthorized_requests, refusals);
}

#[tokio::test]
async fn a_refresh_outlives_the_call_that_began_it() {
    let (oauth_server, home) = logged_in().await;
    let gateway = home.serve().await;
    let client = gateway.modern();
    wait_for_whoami(&client, "ada").await;
    oauth_server.state().expire_tokens();
    oauth_server.hold(true);
    let call = client.start_call("s__whoami", json!({}));
    until("the refresh", || oauth_server.state().refreshes(), |&count| count == 1).await;
    call.hang_up();
    gateway.wait_for_status("s", "calls_in_flight", 0).await;
    oauth_server.hold(false);
    assert_eq!(whoami(&client).await.text(), "ada: read");
    assert_eq!(oauth_server.state().refreshes(), 1);
}

#[tokio::test]
async fn an_outage_of_the_issuer_heals_and_a_dead_refresh_token_asks_for_a_login() {
    let oauth_server = OAuthServer::start().await;
    let home = oauth_home(&oauth_server, fast_retries(json!({})));
    log_in(&home, &oauth_server, "ada").await;
    let gateway = home.serve().await;
    let client = gateway.modern();
    wait_for_whoami(&client, "ada").await;
    oauth_server.state().is_down = true;
    oauth_server.state().expire_tokens();
    assert_eq!(whoami(&client).await.failure(), Some("unavailable"));
    oauth_server.state().is_down = false;
    wait_for_whoami(&client, "ada").await;

    oauth_server.state().expire_refresh_tokens();
    oauth_server.state().expire_tokens();
    let refreshes = oauth_server.state().refreshes();
    for _ in 0..3 {
        let refused = whoami(&client).await;
        assert_eq!(refused.failure(), Some("needs_login"));
        assert!(oauth_server.state().issued.iter().all(|token| !refused.raw().contains(token)));
    }
    assert_eq!(oauth_server.state().refreshes(), refreshes + 1);
    assert_nowhere(home.path(), &oauth_server.state().issued);
}

#[tokio::test]
async fn the_next_login_adds_the_scope_that_a_call_lacked() {
    let (oauth_server, home) = logged_in().await;
    let gateway = home.serve().await;
    let client = gateway.modern();
    let refused = client.call("s__write", json!({})).await;
    assert_eq!(refused.failure(), Some("needs_login"));
    assert_mentions(result_text(&refused), "needs the scope \"write\"");
    assert_eq!(whoami(&client).await.text(), "ada: read");
    log_in(&home, &oauth_server, "ada").await;
    assert_eq!(client.call("s__write", json!({})).await.text(), "ada: read write");
}

#[tokio::test]
async fn a_login_belongs_to_its_url_and_its_agent() {
    let (oauth_server, home) = logged_in().await;
    // On the person's own machine, an agent that only borrows the server borrows its login too.
    for (share, expected) in [(None, "ada: read"), (Some("agent"), "mcpool login s --agent other")]
    {
        let entry = json!({"url": oauth_server.url(), "auth": "oauth", "share": share});
        home.configure(config(
            json!({"mcp_servers": {"s": entry}, "agents": {"other": {"servers": ["s"]}}}),
        ));
        let output = home.run(&["call", "s__whoami", "--agent", "other"]).await;
        assert_mentions(&(output.stdout + &output.stderr), expected);
    }

    let elsewhere = Server::http(Script::modern());
    home.configure(config(with_server(&elsewhere, json!({"auth": "oauth"}))));
    assert_eq!(home.run(&["call", "s__echo", "text=hello"]).await.code, Some(0));
    assert!(elsewhere.ledger().arrivals().all(|it| it.header("authorization").is_none()));
}

#[tokio::test]
async fn client_credentials_need_no_person() {
    let oauth_server = OAuthServer::start().await;
    let machine = |secret| {
        let oauth =
            json!({"flow": "client_credentials", "client_id": "robot", "client_secret": secret});
        oauth_home(&oauth_server, json!({"oauth": oauth}))
    };
    let gateway = machine("the-machine-knows").serve().await;
    let client = gateway.modern();
    assert_eq!(whoami(&client).await.text(), "robot: read");
    oauth_server.state().expire_tokens();
    assert_eq!(client.call("s__write", json!({})).await.text(), "robot: read write");

    let output = machine("a-wrong-guess").run(&["login", "s"]).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("invalid_grant") && !output.stderr.contains("a-wrong-guess"));
}

#[tokio::test]
async fn tokens_are_in_no_error_status_log_or_file() {
    let oauth_server = OAuthServer::start().await;
    let home = oauth_home(&oauth_server, json!({})).with_env("MCPOOL_LOG", "trace");
    log_in(&home, &oauth_server, "ada").await;
    let gateway = home.serve().await;
    let leaked = gateway.modern().call("s__leak", json!({})).await;
    assert_mentions(result_text(&leaked), "[REDACTED]");
    std::fs::write(
        home.path().join("shown"),
        [leaked.raw(), gateway.status().await.raw()].concat(),
    )
    .unwrap();
    assert_nowhere(home.path(), &oauth_server.state().issued);
}

#[tokio::test]
async fn a_stdio_server_gets_its_stored_secret_and_restarts_for_a_new_one() {
    let server = Server::stdio(Script::legacy());
    let home =
        home(with_server(&server, json!({"auth": {"type": "secret", "variable": "API_PASS"}})));
    let gateway = home.serve().await;
    let client = gateway.modern();
    assert_eq!(client.call("s__echo", json!({})).await.failure(), Some("needs_login"));
    assert_eq!(Login::start(&home, &[]).end("two\nlines").await.0, Some(2));
    let secrets = ["first-of-two", "second-of-two"].map(String::from);
    for secret in &secrets {
        assert_eq!(Login::start(&home, &[]).end(secret).await.0, Some(0));
        server
            .wait_for("a process with the secret", |ledger| {
                ledger.launches().last().is_some_and(|launch| launch.env["API_PASS"] == *secret)
            })
            .await;
        wait_until_callable(&client, "s__echo").await;
    }
    assert_nowhere(home.path(), &secrets);
}
