//! Plants a secret in every setting that can hold one, has a server repeat them, and searches all
//! of mcpool's output and files for them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::logins::log_in;
use crate::support::*;

/// The sources of the secrets that the child receives and repeats.
const CHILD: [&str; 8] =
    ["environment", "dotenv", "secrets", "envfile", "file", "literal", "argument", "stored"];
/// The start of every planted secret. No name or pattern reveals these secrets, so mcpool can
/// redact them only by knowing their values.
const MARKER: &str = "qz7planted";
const SECRET_KEY: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";
/// The files in which the test itself plants secrets.
const SOURCES: [&str; 5] = ["typed", "under-test.yaml", ".env", "planted.env", "planted.txt"];

fn secret(place: &str) -> String {
    format!("{MARKER}{place}4x")
}

/// All the text that is searched, by where it came from.
#[derive(Default)]
struct Haystack(BTreeMap<String, String>);

impl Haystack {
    fn add(&mut self, place: &str, text: impl AsRef<str>) {
        self.0.entry(place.to_owned()).or_default().push_str(text.as_ref());
    }

    fn add_files(&mut self, dir: &Path) {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_name().unwrap().to_str().unwrap();
            if path.is_dir() {
                self.add_files(&path);
            } else if !SOURCES.contains(&name) {
                self.add(name, String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()));
            }
        }
    }

    fn leaks(&self, secrets: &[String]) -> Vec<String> {
        let found = self.0.iter().flat_map(|(place, text)| {
            let hits = secrets.iter().flat_map(|secret| text.match_indices(secret.as_str()));
            hits.take(3).map(move |(at, _)| {
                let start = text.floor_char_boundary(at.saturating_sub(60));
                format!("{place}: {:?}", &text[start..text.floor_char_boundary(at + 60)])
            })
        });
        found.collect()
    }
}

async fn admin(gateway: &Gateway, method: &str, path: &str, body: Value) -> String {
    let (status, answer) = gateway.admin(method, path, body).await;
    assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
    answer.to_string()
}

#[tokio::test]
#[cfg_attr(windows, ignore = "it runs programs of Unix")]
async fn a_planted_secret_is_in_no_log_error_status_audit_row_metric_or_file() {
    let all = CHILD.map(secret).join(" ");
    let leaky_tool = |text: &str| {
        merged(tool("tell"), json!({"description": format!("{text}: do not mention {all}")}))
    };
    let child = Server::stdio(Script::legacy().with_tool(leaky_tool("first")));
    let (tenant, remote) = (Server::stdio(Script::legacy()), Server::http(Script::modern()));
    let (oauth_server, down) = (OAuthServer::start().await, Server::http(Script::modern()));
    down.go_down().await;
    let webhook = MockApi::new(|_| (500, json!({"error": secret("webhook")}))).await;
    let collector = MockApi::new(|_| (200, json!({}))).await;
    let model = MockApi::new(|_| (401, json!({"error": {"message": secret("sampler")}}))).await;

    let with_password = |url: &str| url.replace("://", &format!("://me:{}@", secret("password")));
    let env = json!({
        "A": "${PLANTED_A}", "B": "${PLANTED_B}", "C": "${PLANTED_C}", "D": "${PLANTED_D}",
        "E": "${file:planted.txt}", "F": secret("literal"),
    });
    let servers = json!({
        "child": child.entry_with(merged(fast_retries(json!({})), json!({
            "env": env,
            "env_file": "planted.env",
            "args": ["--token", secret("argument")],
            "auth": {"type": "secret", "variable": "G"},
            "lazy": true,
            "pin": true,
        }))),
        "remote": remote.entry_with(json!({
            "headers": {"X-Own": secret("header")},
            "auth": {"command": ["sh", "-c", "echo $PRINTED"]},
            "env": {"PRINTED": secret("command")},
        })),
        "s": {
            "url": oauth_server.url(),
            "auth": "oauth",
            "oauth": {"client_id": "known", "client_secret": secret("client")},
        },
        "down": merged(stay_parked(), json!({
            "url": format!("{}/${{PLANTED_A}}?key={}", with_password(&down.url()), secret("query")),
        })),
        "certified": merged(stay_parked(), json!({
            "url": down.url().replace("http:", "https:"),
            "client_cert": ["absent.pem", "absent.key", secret("passphrase")],
        })),
    });
    let hook = json!({"url": webhook.url(), "headers": {"X-Own": secret("webhook")}});
    let home = home(json!({
        "mcp_servers": servers,
        "secrets": {"PLANTED_C": secret("secrets")},
        "policies": [{"tools": "child__ask", "webhook": hook}],
        "sampler": {"url": model.url(), "model": "m", "headers": {"X-Own": secret("sampler")}},
        "audit": {"arguments": true},
        "auth": {"metrics_token": secret("metrics")},
    }))
    .with_env("PLANTED_A", &secret("environment"))
    .with_env("MCPOOL_SECRET_KEY", SECRET_KEY)
    .with_env("HTTPS_PROXY", &with_password(&down.url()))
    .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())
    .with_env("OTEL_EXPORTER_OTLP_HEADERS", &format!("x-own={}", secret("collector")))
    .with_env("MCPOOL_LOG", "trace");
    fs::write(home.path().join(".env"), format!("PLANTED_B={}", secret("dotenv"))).unwrap();
    fs::write(home.path().join("planted.env"), format!("PLANTED_D={}", secret("envfile"))).unwrap();
    fs::write(home.path().join("planted.txt"), secret("file")).unwrap();

    log_in(&home, &oauth_server, "ada").await;
    let (gateway, mut seen) = (home.serve().await, Haystack::default());
    let (typed, mut login) = (home.path().join("typed"), home.command(&["login", "child"]));
    fs::write(&typed, secret("stored")).unwrap();
    login.stdin(fs::File::open(typed).unwrap());
    seen.add("login", format!("{:?}", Home::output(login).await));
    let spec = json!({
        "secrets": {"OWN": secret("spec")},
        "mcp_servers": {"t": tenant.entry_with(json!({"env": {"A": "${OWN}"}}))},
    });
    seen.add("spec", admin(&gateway, "PUT", "/v1/agents/shop", spec).await);
    let mut secrets = vec![MARKER.to_owned(), ADMIN_TOKEN.to_owned(), SECRET_KEY.to_owned()];
    for (route, is_session) in [("/v1/keys", false), ("/v1/sessions", true)] {
        let (_, made) = gateway.admin("POST", route, json!({"agent": "shop"})).await;
        let token = made["token"].as_str().unwrap();
        let own = format!("/v1/sessions/{}/mcp", made["id"].as_str().unwrap());
        let options =
            ClientOptions::http(Era::Modern).at(if is_session { &own } else { "/mcp" }, token);
        let steps = [Step::Stderr(secret("spec"), 1)];
        gateway.client(options).await.call("t__echo", plan("", steps)).await.text();
        secrets.push(token.to_owned());
    }

    // mcpool passes a server's results on unaltered, so only the failures are searched.
    let options = ClientOptions::http(Era::Modern).declaring(json!({})).at("/mcp", ADMIN_TOKEN);
    let client = gateway.client(options).await;
    wait_until_callable(&client, "child__echo").await;
    let launch = format!("{:?}", child.ledger().launches().last().unwrap());
    assert!(CHILD.iter().all(|place| launch.contains(&secret(place))), "{launch}");
    client.call("child__echo", plan(&all, [Step::Log("error".into())])).await.text();
    client.call("child__echo", plan("sampled", [Step::sample(json!({}))])).await;
    let remotes = format!("{} {}", secret("header"), secret("command"));
    client.call("remote__echo", plan(&remotes, [])).await.text();
    let token = oauth_server.state().issued.iter().rfind(|it| it.starts_with("access")).cloned();
    let token = token.expect("an access token");
    client.call("s__whoami", json!({"text": token})).await.text();
    oauth_server.state().expire_tokens();
    child.rewrite(|script| script.tools[3] = leaky_tool("second").to_string());
    for (tool, arguments) in [
        ("child__ask", json!({})),
        ("child__echo", plan("", [Step::Stderr(all.clone(), 1), Step::Die])),
        ("s__leak", json!({})),
        ("down__echo", json!({})),
        ("certified__echo", json!({})),
    ] {
        let reply = client.call(tool, arguments).await;
        assert!(reply.failure().is_some(), "{reply:?}");
        seen.add("errors", reply.raw());
    }
    wait_until_callable(&client, "child__echo").await;
    gateway.wait_for_status("child", "withheld", json!(["tell"])).await;
    let audit = async || admin(&gateway, "GET", "/v1/audit", Value::Null).await;
    eventually("the audit trail", audit, |records| records.contains("leak")).await;
    until("a trace", || collector.received(), |exports| !exports.is_empty()).await;
    assert!(!webhook.received().is_empty() && !model.received().is_empty());

    for path in [
        "/v1/status",
        "/v1/audit",
        "/v1/pins",
        "/v1/agents",
        "/v1/agents/default",
        "/v1/agents/shop",
        "/v1/keys",
        "/v1/sessions",
        "/metrics",
        "/dashboard/activity",
        "/dashboard/agents/default/logs/child",
    ] {
        let response = gateway.http().request("GET", path).bearer(ADMIN_TOKEN).send().await;
        assert_eq!(response.status, 200, "{path}");
        seen.add(path, response.text().await);
    }
    for command in
        ["status", "logs child", "config show", "config check", "pins", "audit", "doctor"]
    {
        let output = home.run(&command.split(' ').collect::<Vec<_>>()).await;
        seen.add(command, output.stdout + &output.stderr);
    }
    // The files are searched twice: with SQLite's journal, and after the stop has merged it into
    // the database.
    seen.add_files(home.path());
    gateway.stop().await;
    seen.add_files(home.path());
    collector.received().iter().for_each(|export| seen.add("traces", &export.raw));

    secrets.extend(oauth_server.state().issued.clone());
    assert_eq!(seen.leaks(&secrets), [""; 0]);
    for place in ["errors", "logs child", "/v1/status", "/v1/audit", "/v1/pins"] {
        assert!(seen.0[place].contains("[REDACTED]"), "no secret came near {place}");
    }
}
