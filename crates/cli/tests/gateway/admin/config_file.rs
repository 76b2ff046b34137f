//! Changing the config file through `/v1/config`.

use super::*;

const SERVERS: &str = "/v1/config/agents/default/mcp-servers";
const PROBE: &str = "/v1/config/agents/default/probe";

fn written(gateway: &Gateway) -> String {
    std::fs::read_to_string(gateway.home().config_file()).unwrap()
}

async fn serve_text(text: &str) -> Gateway {
    Home::new(BINARY, format!("startup_wait: 100\n{text}")).serve().await
}

#[tokio::test]
async fn a_change_keeps_comments_is_in_force_at_once_and_is_audited() {
    let server = Server::stdio(Script::legacy());
    let gateway =
        serve_text("# Mine.\nmcp_servers:\n  old: # Kept.\n    command: x\n    enabled: false\n")
            .await;
    let (client, one) = (gateway.modern(), format!("{SERVERS}/s"));
    assert_eq!(ok(&gateway, "GET", "/v1/config", NO_BODY).await["editable"], true);

    let new = json!({"name": "s", "entry": server.entry()});
    assert_eq!(gateway.admin("POST", SERVERS, new.clone()).await.0, 201);
    assert_eq!(sorted(client.tools().await), ["s__ask", "s__echo", "s__peek"]);
    assert_eq!(gateway.admin("POST", SERVERS, new).await.0, 409);

    ok(&gateway, "PATCH", &one, json!({"tools": {"echo": false, "ask": false}})).await;
    assert_eq!(client.tools().await, ["s__peek"]);
    ok(&gateway, "PATCH", &one, json!({"enabled": false})).await;
    assert_eq!(gateway.server("s").await["state"], "disabled");
    ok(&gateway, "PATCH", &one, json!({"enabled": true, "tools": {"echo": true}})).await;
    assert_eq!(sorted(client.tools().await), ["s__echo", "s__peek"]);

    ok(&gateway, "DELETE", &one, NO_BODY).await;
    assert_eq!(gateway.server("s").await, Value::Null);
    assert_eq!(gateway.admin("DELETE", &one, NO_BODY).await.0, 404);
    assert_mentions(&written(&gateway), "# Mine.\nmcp_servers:\n  old: # Kept.\n");

    let trail = ok(&gateway, "GET", "/v1/audit?event=admin&text=ConfigServer", NO_BODY).await;
    let records = trail["records"].as_array().unwrap();
    assert_eq!(records.len(), 5);
    assert!(records.iter().all(|it| it["target"] == one && it["agent"] == "default"), "{trail}");
    assert_eq!(records[1]["reason"], "ask off, echo off");
}

#[tokio::test]
async fn literal_secrets_are_masked_and_survive_a_round_trip() {
    let entry = json!({
        "url": "https://ann:hunter1@mcp.invalid/mcp?token=hunter2",
        "headers": {"X-Key": "hunter3", "Authorization": "Bearer ${T}", "X-Or": "${T:-hunter4}"},
        "enabled": false,
    });
    let (gateway, one) =
        (serve(json!({"mcp_servers": {"s": entry}})).await, format!("{SERVERS}/s"));
    assert!(!ok(&gateway, "GET", SERVERS, NO_BODY).await.to_string().contains("hunter"));
    let mut read = ok(&gateway, "GET", &one, NO_BODY).await;
    assert_eq!(read["entry"]["headers"]["Authorization"], "Bearer ${T}");

    read["entry"]["lazy"] = true.into();
    assert!(!ok(&gateway, "PUT", &one, read.clone()).await.to_string().contains("hunter"));
    let saved = written(&gateway);
    assert!(saved.contains("lazy") && (1..=4).all(|it| saved.contains(&format!("hunter{it}"))));
    assert_eq!(gateway.admin("PUT", &one, read.clone()).await.0, 412);

    let copy = json!({"entry": read["entry"]});
    assert_eq!(gateway.admin("PUT", &format!("{SERVERS}/copy"), copy).await.0, 400);
    assert_eq!(written(&gateway), saved);
}

#[tokio::test]
async fn a_faulty_change_writes_nothing() {
    let servers = json!({"s": {"command": "x", "enabled": false}});
    let gateway = serve(json!({"mcp_servers": servers, "agents": {"a": {"servers": ["s"]}}})).await;
    let before = written(&gateway);
    for (method, name, body) in [
        ("PUT", "s", json!({"entry": {}})),
        ("PUT", "s", json!({"entry": {"command": "x", "timeout": "soon"}})),
        ("PUT", "new", json!({"entry": {"command": "x", "tols": []}})),
        ("PUT", "new", json!({"entry": {"command": "x", "trust": "somewhat"}})),
        ("PUT", "new", json!({"entry": []})),
        ("PUT", "a%0Ab", json!({"entry": {"command": "x"}})),
        ("DELETE", "s", NO_BODY),
    ] {
        let (status, answer) = gateway.admin(method, &format!("{SERVERS}/{name}"), body).await;
        assert_eq!(status, 400, "{answer}");
    }
    let elsewhere = "/v1/config/agents/nobody/mcp-servers/s";
    assert_eq!(gateway.admin("PUT", elsewhere, json!({"entry": {"command": "x"}})).await.0, 404);
    assert_eq!(written(&gateway), before);
}

#[tokio::test]
async fn concurrent_changes_lose_nothing() {
    let gateway = serve(json!({"agents": {"a": {}}})).await;
    let add = async |number| {
        let path = format!("/v1/config/agents/a/mcp-servers/s{number}");
        gateway.admin("PUT", &path, json!({"entry": {"command": "x", "enabled": false}})).await.0
    };
    assert_eq!(join_all((0..12).map(add)).await, [201; 12]);
    assert_eq!(gateway.status().await["servers"].as_array().unwrap().len(), 12);
}

#[tokio::test]
async fn a_config_without_one_file_says_why_it_cannot_be_changed() {
    let home = home(json!({}));
    let second = home.path().join("second.yaml");
    std::fs::write(&second, "{}").unwrap();
    let gateway =
        home.serve_with(&["--listen", "127.0.0.1:0", "--config", second.to_str().unwrap()]).await;
    let described = ok(&gateway, "GET", "/v1/config", NO_BODY).await;
    assert_eq!(described["editable"], false);
    let refusal = gateway.admin("POST", SERVERS, json!({"name": "s", "entry": {}})).await;
    assert_eq!(refusal, (409, json!({"error": described["reason"]})));
}

#[tokio::test]
async fn a_probe_gives_the_tools_or_the_stderr_and_saves_nothing() {
    let gateway = serve(json!({})).await;
    let before = written(&gateway);
    let probe = async |server: &Server| {
        ok(&gateway, "POST", PROBE, json!({"name": "s", "entry": server.entry()})).await
    };
    let server = Server::stdio(Script::legacy());
    assert_eq!(probe(&server).await["tools"].as_array().unwrap().len(), 3);
    server.wait_for_exit().await;
    let failed = probe(&Server::stdio(Script::legacy().with(Quirk::ExitsAtStart))).await;
    assert_eq!(failed["ok"], false);
    assert_mentions(text(&failed["error"]), "the disk is on fire");
    assert_eq!((written(&gateway), gateway.server("s").await), (before, Value::Null));
}

#[tokio::test]
async fn a_secret_is_used_at_once_and_never_read_back() {
    let server = Server::http(Script::modern());
    let gateway = serve_one(&server, json!({"headers": {"X-Key": "${KEY}"}})).await;
    assert_eq!(gateway.modern().tools().await.len(), 0);
    let secret = "/v1/config/secrets/KEY";
    ok(&gateway, "PUT", secret, json!({"value": "hunter2"})).await;
    assert_eq!(gateway.modern().tools().await.len(), 3);
    assert_eq!(ok(&gateway, "GET", "/v1/config/secrets", NO_BODY).await["secrets"], json!(["KEY"]));
    assert!(!ok(&gateway, "GET", "/v1/audit", NO_BODY).await.to_string().contains("hunter2"));

    assert_eq!(gateway.admin("PUT", secret, json!({"value": " "})).await.0, 400);
    assert_eq!(gateway.admin("PUT", "/v1/config/secrets/1", json!({"value": "x"})).await.0, 400);
    ok(&gateway, "DELETE", secret, NO_BODY).await;
    assert_eq!(gateway.admin("DELETE", secret, NO_BODY).await.0, 404);
}

#[tokio::test]
async fn a_secret_that_is_saved_but_not_in_force_is_audited() {
    let gateway = serve(json!({})).await;
    gateway.home().configure("mcp_servers: [");
    let (status, answer) =
        gateway.admin("PUT", "/v1/config/secrets/A", json!({"value": "x"})).await;
    assert_eq!(status, 409, "{answer}");
    let trail = ok(&gateway, "GET", "/v1/audit?text=putSecret", NO_BODY).await;
    assert_mentions(text(&trail["records"][0]["reason"]), "not in force");
    assert_eq!(gateway.admin("DELETE", &format!("{SERVERS}/s"), NO_BODY).await.0, 409);
}

#[tokio::test]
async fn pasted_text_is_read_in_each_usual_form() {
    let gateway = serve(json!({})).await;
    let parse =
        async |text: &str| gateway.admin("POST", "/v1/config/parse", json!({"text": text})).await;
    let entry = r#"{"command": "uvx", "args": ["git"], "env": {"A": "${B}"}}"#;
    for (name, text) in [
        ("git", format!(r#"{{"mcpServers": {{"git": {entry}}}}}"#)),
        ("git", format!("```json\n{{\"servers\": {{\"git\": {entry}}}}}\n```")),
        ("git", format!(r#""mcpServers": {{"git": {entry}}}"#)),
        ("git", format!(r#"{{"git": {entry}}}"#)),
        ("git", format!(r#""git": {entry},"#)),
        ("", entry.to_owned()),
    ] {
        let (_, parsed) = parse(&text).await;
        let server = &parsed["servers"][0];
        let found = json!([server["name"], server["entry"]["args"], server["variables"]]);
        assert_eq!(found, json!([name, ["git"], ["B"]]), "{text}: {parsed}");
        assert_eq!(server["entry"]["inherit_env"], Value::Null);
    }
    for text in ["", "{", "[]", "{}", "\"", "```", "npx -y git"] {
        assert_eq!(parse(text).await.0, 400, "{text}");
    }
}

#[tokio::test]
async fn the_import_is_shown_first_and_leaves_the_editors_files_alone() {
    let (server, gateway) = (Server::http(Script::modern()), serve(json!({})).await);
    let file = gateway.home().path().join(".cursor/mcp.json");
    let theirs = json!({"mcpServers": {"s": {"url": server.url()}}}).to_string();
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    std::fs::write(&file, &theirs).unwrap();

    assert_eq!(ok(&gateway, "GET", "/v1/config/import", NO_BODY).await["added"], json!(["s"]));
    assert_eq!(gateway.server("s").await, Value::Null);
    assert_eq!(ok(&gateway, "POST", "/v1/config/import", NO_BODY).await["added"], json!(["s"]));
    assert_eq!(gateway.modern().tools().await.len(), 3);
    assert_eq!(std::fs::read_to_string(file).unwrap(), theirs);
}

#[tokio::test]
async fn the_registry_is_searched_and_gives_an_entry() {
    let variable = json!({"name": "FILES_KEY", "isRequired": true});
    let package = json!({"registryType": "npm", "identifier": "files", "version": "1.0", "environmentVariables": [variable]});
    let listed = json!({"name": "com.example/files", "description": "Reads files", "version": "1.0", "packages": [package]});
    // One body serves as both a page of a search and one server's description.
    let body = json!({"servers": [{"server": listed}], "server": listed});
    let registry = MockApi::new(move |_| (200, body.clone())).await;
    let gateway = serve(json!({"registry": {"url": registry.url()}})).await;

    let found = ok(&gateway, "GET", "/v1/registry/servers?search=reads+files", NO_BODY).await;
    assert_eq!(found["servers"][0]["name"], "com.example/files");
    let built = ok(&gateway, "GET", "/v1/registry/entry?server=com.example/files", NO_BODY).await;
    let found = json!([built["name"], built["entry"]["args"], built["variables"]]);
    assert_eq!(found, json!(["files", ["-y", "files@1.0"], ["FILES_KEY"]]));
    assert_eq!(gateway.admin("GET", "/v1/registry/servers?search=+", NO_BODY).await.0, 400);

    let broken = MockApi::new(|_| (500, json!({}))).await;
    let gateway = serve(json!({"registry": {"url": broken.url()}})).await;
    assert_eq!(gateway.admin("GET", "/v1/registry/servers?search=files", NO_BODY).await.0, 502);
}
