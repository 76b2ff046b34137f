//! What the API shows of tools, rules, calls, logs and pins.

use super::*;

/// The values of some fields in each object of a list.
fn columns(list: &Value, fields: &[&str]) -> Value {
    let rows = list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter();
    rows.map(|row| fields.iter().map(|field| row[field].clone()).collect::<Value>()).collect()
}

async fn get(gateway: &Gateway, path: &str) -> Value {
    ok(gateway, "GET", path, NO_BODY).await
}

#[tokio::test]
async fn every_tool_is_listed_with_its_state_and_cost() {
    let server = Server::stdio(Script::modern().with_resource("file:///a"));
    let rules = json!({"policies": [{"tools": "s__peek", "action": "deny"}]});
    let settings = json!({"prefix": "p", "tools": {"exclude": ["ask"]}});
    let gateway = serve(merged(with_server(&server, settings), rules)).await;

    let listed = get(&gateway, "/v1/agents/default/tools").await;
    let expected =
        json!([["echo", "p__echo", "on"], ["peek", "p__peek", "hidden"], ["ask", null, "off"]]);
    assert_eq!(columns(&listed["tools"], &["name", "exposed_name", "state"]), expected);
    let echo = &listed["tools"][0];
    assert!(echo["definition"]["inputSchema"].is_object() && echo["tokens"].as_u64() > Some(10));
    assert_eq!(listed["servers"], json!([{"name": "s", "tools": 1, "tokens": echo["tokens"]}]));
    assert_eq!(get(&gateway, "/v1/agents/default/tools?server=t").await["tools"], json!([]));

    let resources = get(&gateway, "/v1/agents/default/resources").await;
    assert!(resources["resources"].to_string().contains("file:///a"));
    let prompts = get(&gateway, "/v1/agents/default/prompts").await;
    assert_eq!(prompts["prompts"][0]["definition"]["name"], "p__greet");
}

#[tokio::test]
async fn a_stored_agent_has_switches_and_rules_too() {
    let server = Server::http(Script::modern());
    let gateway =
        serve(json!({"policies": [{"name": "top", "tools": "x", "action": "ask"}]})).await;
    let own = json!({"name": "own", "tools": "s__echo", "when": "args.n > 1", "action": "deny"});
    put_agent(&gateway, "a", json!({"mcp_servers": {"s": server.entry()}, "policies": [own]}))
        .await;

    ok(&gateway, "PATCH", "/v1/agents/a/mcp-servers/s", json!({"tools": {"ask": false}})).await;
    assert_eq!(get(&gateway, "/v1/agents/a/tools").await["servers"][0]["tools"], 2);
    let rules = &get(&gateway, "/v1/agents/a/rules").await["rules"];
    let expected = json!([["gateway", "top", "ask"], ["agent", "own", "deny"]]);
    assert_eq!(columns(rules, &["level", "name", "action"]), expected);
    assert_eq!(rules[1]["written"], own);

    let test = async |call| gateway.admin("POST", "/v1/agents/a/rules/test", call).await;
    for (n, decision) in [(1, "allow"), (2, "deny")] {
        let (_, verdict) = test(json!({"name": "s__echo", "arguments": {"n": n}})).await;
        assert_eq!(
            [&verdict["decision"], &verdict["arguments"]["n"]],
            [&json!(decision), &json!(n)]
        );
    }
    assert_eq!(test(json!({"name": "s__ecko"})).await.0, 404);
    assert_eq!(test(json!({"name": "s__echo", "arguments": []})).await.0, 400);
    assert_eq!(test(json!({"name": "s__file:///a", "kind": "resource"})).await.0, 200);
}

#[tokio::test]
async fn calls_are_listed_once_each_with_the_audit_trail_off() {
    let server = Server::stdio(Script::legacy());
    let rules = json!([{"name": "no", "tools": "s__peek", "action": "deny"}]);
    let more = json!({"audit": false, "agents": {"strict": {"servers": ["s"], "policies": rules}}});
    let gateway = serve(merged(with_server(&server, json!({})), more)).await;
    let options = ClientOptions::http(Era::Modern).at("/v1/agents/strict/mcp", ADMIN_TOKEN);
    let (plain, strict) = (gateway.modern(), gateway.client(options).await);
    plain.echo("s__echo", "unwatched").await;
    assert_eq!(get(&gateway, "/v1/calls").await["calls"], json!([]));

    plain.echo("s__echo", "hunter2").await;
    strict.echo("s__echo", "hunter2").await;
    strict.call("s__peek", json!({})).await;
    let calls = &get(&gateway, "/v1/calls").await["calls"];
    let expected = json!([
        ["strict", "s__peek", "deny", "no", "denied"],
        ["strict", "s__echo", "allow", null, "ok"],
        ["default", "s__echo", "allow", null, "ok"],
    ]);
    assert_eq!(columns(calls, &["agent", "tool", "decision", "rule", "outcome"]), expected);
    assert!(!calls.to_string().contains("hunter2"));
    assert_eq!(get(&gateway, "/v1/calls?agent=default").await["calls"], json!([calls[2]]));

    let servers = &get(&gateway, "/v1/activity").await["servers"];
    let expected = json!([["default", 2, 0], ["strict", 2, 1]]);
    assert_eq!(columns(servers, &["agent", "calls", "failures"]), expected);
    assert_eq!(get(&gateway, "/v1/audit").await["recording"], "off");
}

#[tokio::test]
async fn the_records_of_an_approved_call_share_an_id() {
    let server = Server::stdio(Script::legacy());
    let rules = json!({"policies": [{"tools": "s__echo", "action": "ask"}]});
    let gateway = serve(merged(with_server(&server, json!({})), rules)).await;
    let client = gateway.client(ClientOptions::http(Era::Legacy).declaring(json!({}))).await;
    let call = client.start_call("s__echo", plan("held", []));
    let list = async || get(&gateway, "/v1/approvals").await;
    let waiting = eventually("an approval", list, |page| page["approvals"][0].is_object()).await;
    assert_eq!(waiting["total"], 1);
    let path = format!("/v1/approvals/{}", text(&waiting["approvals"][0]["id"]));
    ok(&gateway, "POST", &path, json!({"decision": "approve"})).await;
    call.reply().await;
    client.echo("s__peek", "alone").await;

    let records = &get(&gateway, "/v1/audit?server=s").await["records"];
    let id = text(&records[0]["call"]);
    let expected = json!([["approval", id], ["call", id], ["call", null]]);
    assert_eq!(columns(records, &["event", "call"]), expected);
}

#[tokio::test]
async fn a_shared_servers_log_is_found_under_every_agent() {
    let server = Server::stdio(Script::legacy());
    let agents = json!({"agents": {"second": {"servers": ["s"]}}});
    let gateway = serve(merged(with_server(&server, json!({"share": "all"})), agents)).await;
    gateway.modern().call("s__echo", plan("", [Step::Stderr("a line".into(), 1)])).await.text();
    let log = async || get(&gateway, "/v1/agents/second/mcp-servers/s/log").await;
    eventually("the line", log, |log| text(&log["text"]).contains("a line")).await;
    get(&gateway, "/v1/agents/second/tools").await;
    assert_mentions(text(&log().await["text"]), "a line");
    assert_eq!(gateway.admin("GET", "/v1/agents/second/mcp-servers/t/log", NO_BODY).await.0, 404);
}

#[tokio::test]
async fn a_definition_that_changed_after_it_was_shown_is_not_accepted() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"pin": true})).await;
    let client = gateway.legacy().await;
    client.tools().await;
    let change = async |description: &str| {
        let changed = merged(tool("echo"), json!({"description": description})).to_string();
        server.rewrite(|script| script.tools[0] = changed);
        client.call("s__peek", plan("", [Step::ListChanged("tools".into())])).await.text();
        let list = async || get(&gateway, "/v1/pins").await;
        let pins = eventually("a change", list, |it| it.to_string().contains(description)).await;
        assert_eq!(pins["total"], 1);
        format!(
            "/v1/pins/{}/accept?agent=default&server=s&tool=echo",
            text(&pins["changes"][0]["id"])
        )
    };
    let (shown, latest) = (change("The first").await, change("The second").await);
    let tools = &get(&gateway, "/v1/agents/default/tools").await["tools"];
    assert_eq!(columns(tools, &["name", "state"])[2], json!(["echo", "withheld"]));
    for (path, status) in [(&shown, 409), (&latest, 200), (&latest, 404)] {
        assert_eq!(gateway.admin("POST", path, NO_BODY).await.0, status);
    }
}
