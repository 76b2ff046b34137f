//! Names, pages, order and changes of the merged catalog.

use std::collections::HashSet;

use crate::support::*;

fn is_safe(name: &str, longest: usize) -> bool {
    name.len() <= longest
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// The exact text of the reply to `tools/list`.
async fn listed_bytes(client: &Client) -> String {
    let request = merged(client.compose("tools/list", json!({})), json!({"id": "list"}));
    client.start_raw(json!("list"), request.to_string()).reply().await.raw().to_owned()
}

#[tokio::test]
async fn awkward_names_become_safe_unique_and_stable() {
    let long = "long".repeat(30);
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let own = ["a.b", "a_b", "a/b", "a b", "ünï", "工具", "9lives", "_x", &long_a, &long_b];
    for (prefix, longest) in [(json!("my.server"), 64), (json!(""), 64), (json!("s"), 40)] {
        let server = Server::stdio(Script::modern().offering(own));
        let limits = json!({"limits": {"name_length": longest}});
        let home = home(merged(with_server(&server, json!({"prefix": prefix})), limits));
        let mut seen = Vec::new();
        for _ in 0..2 {
            let gateway = home.serve().await;
            let client = gateway.modern();
            let mut routes = Vec::new();
            for name in client.tools().await {
                assert!(is_safe(&name, longest), "{name}");
                let reply = client.call(&name, json!({})).await;
                routes.push((reply.report()["tool"].as_str().unwrap().to_owned(), name));
            }
            let reached: HashSet<_> = routes.iter().map(|(own, _)| own.as_str()).collect();
            assert_eq!(reached, HashSet::from(own));
            seen.push(sorted(routes));
            server.rewrite(|script| script.tools.reverse());
        }
        assert_eq!(seen[0], seen[1], "names depend on the server's order");
    }
}

#[tokio::test]
async fn colliding_names_of_two_servers_both_stay_callable() {
    let one = Server::stdio(Script::legacy().named("one").offering(["b__c", "same"]));
    let two = Server::stdio(Script::legacy().named("two").offering(["c", "same"]));
    let configs = [
        json!({"a": one.entry(), "a__b": two.entry()}),
        json!({"a": one.entry_with(json!({"prefix": ""})), "b": two.entry_with(json!({"prefix": ""}))}),
    ];
    for servers in configs {
        let gateway = serve(json!({"mcp_servers": servers})).await;
        let client = gateway.modern();
        let mut reached = Vec::new();
        for name in client.tools().await {
            let report = client.call(&name, json!({})).await.report().clone();
            reached.push(format!("{}/{}", report["server"], report["tool"]).replace('"', ""));
        }
        assert_eq!(sorted(reached), ["one/b__c", "one/same", "two/c", "two/same"]);
    }
}

#[tokio::test]
async fn a_name_leads_to_the_same_tool_before_anything_is_listed() {
    let long = "long".repeat(16);
    let offers = [
        ("a", "a", vec!["b__c", "d.e"]),
        ("a__b", "a__b", vec!["c"]),
        ("twin", "a", vec!["d/e"]),
        ("bare", "", vec!["a__b__c", "plain"]),
        ("long", &long, vec!["one"]),
        ("longer", &format!("{long}er"), vec!["one"]),
        ("apart", "apart", vec!["one"]),
    ];
    let servers = offers.map(|(name, prefix, tools)| {
        (
            name,
            json!({"prefix": prefix}),
            Server::http(Script::modern().named(name).offering(tools)),
        )
    });
    let entries =
        servers.iter().map(|(name, more, server)| (*name, server.entry_with(more.clone())));
    let settings = json!({"mcp_servers": Value::from_iter(entries)});
    let gateways = [serve(settings.clone()).await, serve(settings).await];
    let [listed, unlisted] = gateways.each_ref().map(Gateway::modern);
    let names = listed.tools().await;
    assert_eq!(names.len(), 9);
    for name in names {
        let reached = async |client: &Client| {
            let report = client.call(&name, json!({})).await.report().clone();
            (report["server"].clone(), report["tool"].clone())
        };
        assert_eq!(reached(&unlisted).await, reached(&listed).await, "{name}");
    }
}

#[tokio::test]
async fn prefixes_follow_the_config() {
    let server = Server::stdio(Script::legacy().offering(["echo"]));
    let servers =
        json!({"plain": server.entry(), "other": server.entry_with(json!({"prefix": "p"}))});
    let gateway = serve(json!({"mcpServers": servers, "tool_prefix": "mcp__"})).await;
    assert_eq!(sorted(gateway.modern().tools().await), ["mcp__p__echo", "mcp__plain__echo"]);
}

#[tokio::test]
async fn a_filtered_tool_is_neither_listed_nor_callable() {
    let names = ["read_a", "read_b", "write_a"];
    let filters = [
        (json!({"include": ["read_*"]}), vec!["read_a", "read_b"]),
        (json!({"exclude": "*_a"}), vec!["read_b"]),
        (json!({"include": []}), vec![]),
    ];
    for (filter, expected) in filters {
        let server = Server::stdio(Script::legacy().offering(names));
        let settings = json!({"tools": filter, "prefix": "", "forward_unlisted": true});
        let gateway = serve_one(&server, settings).await;
        let client = gateway.modern();
        assert_eq!(sorted(client.tools().await), expected);
        assert_eq!(client.call("write_a", json!({})).await.code(), INVALID_PARAMS);
        assert_eq!(server.ledger().total_runs(), 0);
    }
}

#[tokio::test]
async fn an_unlisted_name_is_forwarded_only_on_request() {
    for forward in [false, true] {
        let server = Server::stdio(Script::legacy());
        let gateway = serve_one(&server, json!({"prefix": "", "forward_unlisted": forward})).await;
        let reply = gateway.modern().call("hidden", json!({"text": "hello"})).await;
        assert_eq!(reply.code(), if forward { None } else { INVALID_PARAMS }, "{reply:?}");
        assert_eq!(server.ledger().runs("hello"), usize::from(forward));
    }
}

#[tokio::test]
async fn one_bad_tool_harms_only_itself() {
    let script = Script::legacy()
        .offering(["good"])
        .with_tool(json!({"name": "union", "inputSchema": {"anyOf": [{"type": "object"}, {"type": "null"}]}}))
        .with_tool(json!({"name": "bare"}))
        .with_tool(json!({"name": "nulled", "inputSchema": null}))
        .with_tool(json!({"name": "listy", "inputSchema": {"type": "array"}}))
        .with_tool(json!({"description": "nameless"}))
        .with_tool(json!({"name": 7}))
        .with_tool("null")
        .with_tool(tool("good"));
    let server = Server::stdio(script);
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let tools = client.list("tools/list", "tools").await;
    assert_eq!(tools.iter().filter(|tool| tool["name"] == "s__good").count(), 1);
    for tool in &tools {
        assert_eq!(tool["inputSchema"]["type"], "object", "{tool}");
    }
    client.echo("s__good", "hello").await;
    gateway.wait_for_log("union").await;
}

#[tokio::test]
async fn broken_prompt_and_resource_lists_hide_no_tool() {
    let server = Server::stdio(Script::legacy().with(Quirk::BrokenSideLists));
    let gateway = serve_one(&server, json!({})).await;
    gateway.modern().echo("s__echo", "hello").await;
    assert!(gateway.modern().list("prompts/list", "prompts").await.is_empty());
}

#[tokio::test]
async fn lists_follow_cursors() {
    let scripts = [Script::legacy(), Script::modern(), Script::modern().with(Quirk::EmptyCursor)];
    for script in scripts {
        let names: Vec<_> = (0..7).map(|n| format!("test://item/{n}")).collect();
        let script = Script { prompts: names.clone(), resources: names.clone(), ..script };
        let server = Server::stdio(Script { page_size: 2, ..script.offering(&names) });
        let gateway = serve_one(&server, json!({})).await;
        for list in ["tools", "prompts", "resources"] {
            assert_eq!(
                gateway.modern().list(&format!("{list}/list"), list).await.len(),
                7,
                "{list}"
            );
        }
    }
}

#[tokio::test]
async fn a_list_stops_at_a_repeated_cursor_or_the_page_cap() {
    for (quirk, tools, pages) in [(Quirk::StuckCursor, 3, 2), (Quirk::EndlessPages, 5, 5)] {
        let server = Server::stdio(Script::legacy().with(quirk));
        let gateway =
            serve(merged(with_server(&server, json!({})), json!({"limits": {"list_pages": 5}})))
                .await;
        assert_eq!(gateway.modern().tools().await.len(), tools);
        assert_eq!(server.ledger().received("tools/list").len(), pages);
    }
}

#[tokio::test]
async fn the_same_tools_give_the_same_bytes() {
    let servers = [(); 2].map(|()| Server::stdio(Script::legacy().with(Quirk::SlowStart)));
    let entries = json!({"a": servers[0].entry(), "b": servers[1].entry_with(stay_parked())});
    let home = home(json!({"mcp_servers": entries}));
    let gateway = home.serve().await;
    servers[1].open("start");
    gateway.wait_for_status("b", "state", "connected").await;
    servers[0].open("start");
    let client = gateway.modern();
    let first = listed_bytes(&client).await;

    servers[0].rewrite(|script| script.tools.reverse());
    process::signal(client.echo("a__echo", "hello").await, Signal::KILL);
    wait_until_callable(&client, "a__echo").await;
    assert_eq!(listed_bytes(&client).await, first, "after a reconnect");

    let pid = client.echo("b__echo", "hello").await;
    servers[1].rewrite(|script| script.quirks = vec![Quirk::ExitsAtStart]);
    process::signal(pid, Signal::KILL);
    gateway.wait_for_status("b", "state", "parked").await;
    assert_eq!(listed_bytes(&client).await, first, "while a server is down");

    servers[1].rewrite(|script| script.quirks.clear());
    gateway.stop().await;
    assert_eq!(listed_bytes(&home.serve().await.modern()).await, first, "after a restart");
}

#[tokio::test]
async fn a_hung_server_delays_a_list_only_for_the_startup_wait() {
    let hung = Server::stdio(Script::legacy().with(Quirk::SlowStart).offering(["late"]));
    let fine = Server::stdio(Script::legacy().offering(["echo"]));
    let servers =
        json!({"hung": hung.entry_with(json!({"connect_timeout": NEVER})), "fine": fine.entry()});
    let gateway = serve(json!({"mcp_servers": servers, "startup_wait": 0.2})).await;
    let client = gateway.legacy().await;
    client.listen(&[]).await;
    wait_for_tools(&client, &["fine__echo"]).await;

    let earlier = client.received(TOOLS_CHANGED).len();
    hung.open("start");
    client.wait_for_messages(TOOLS_CHANGED, earlier + 1).await;
    wait_for_tools(&client, &["fine__echo", "hung__late"]).await;
}

#[tokio::test]
async fn a_changed_list_reaches_clients_in_every_pairing() {
    for (era, via) in Client::KINDS {
        let fleet = Fleet::new();
        let (_gateway, client) =
            connect(&home(fleet.config(json!({}))), ClientOptions::new(era, via)).await;
        client.tools().await;
        let _listen = client.listen(&[]).await;
        for (name, server_era, server) in fleet.iter() {
            if (name, server_era) != ("legacystdio", Era::Legacy) {
                server.wait_for_event(Event::Listening).await;
            }
            server.rewrite(|script| script.tools.push(tool("new").to_string()));
            // The announcement comes in the middle of a call, which must not wait for the re-list.
            let steps = [Step::ListChanged("tools".into())];
            client.call(&format!("{name}__echo"), plan("", steps)).await.text();
        }
        client.wait_for_messages(TOOLS_CHANGED, 1).await;
        let count_new = |tools: &[String]| tools.iter().filter(|it| it.ends_with("__new")).count();
        let list = async || client.tools().await;
        eventually("every new tool", list, |tools| count_new(tools) == Server::KINDS.len()).await;
    }
}

#[tokio::test]
async fn the_log_names_the_tools_that_came_and_went() {
    let server = Server::stdio(Script::legacy().offering(["echo", "old"]));
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    client.tools().await;
    server.rewrite(|script| script.tools[1] = tool("new").to_string());
    client.call("s__echo", plan("", [Step::ListChanged("tools".into())])).await.text();
    gateway.wait_for_log("tools changed: added new; removed old").await;
}

#[tokio::test]
async fn prompts_and_resources_change_too() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    client.tools().await;
    let _listen = client.listen(&[]).await;
    server.rewrite(|script| {
        script.prompts.clear();
        script.resources.push("test://new".into());
    });
    let steps = ["prompts", "resources"].map(|list| Step::ListChanged(list.into()));
    client.call("s__echo", plan("", steps)).await.text();
    client.wait_for_messages("notifications/prompts/list_changed", 1).await;
    client.wait_for_messages("notifications/resources/list_changed", 1).await;
    assert!(client.list("prompts/list", "prompts").await.is_empty());
    assert_eq!(client.list("resources/list", "resources").await.len(), 1);
}

#[tokio::test]
async fn a_storm_of_empty_announcements_is_coalesced_and_not_passed_on() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    gateway.modern().tools().await;
    let client = gateway.modern();
    let _listen = client.listen(&[]).await;
    let storm = (0..200).flat_map(|_| [Step::ListChanged("tools".into()), Step::Sleep(1)]);
    let started = std::time::Instant::now();
    client.call("s__echo", plan("storm", storm)).await.text();
    server.wait_for("a re-list", |ledger| ledger.received("tools/list").len() > 1).await;
    // A real change comes after the storm, so whatever the storm caused has arrived before it.
    server.rewrite(|script| script.prompts.clear());
    client.call("s__echo", plan("", [Step::ListChanged("prompts".into())])).await.text();
    client.wait_for_messages("notifications/prompts/list_changed", 1).await;

    let lists = server.ledger().received("tools/list").len() as f64;
    assert!(lists <= 3.0 + 20.0 * started.elapsed().as_secs_f64(), "{lists} lists");
    assert!(client.received(TOOLS_CHANGED).is_empty());
}

#[tokio::test]
async fn a_change_is_not_missed_while_the_listening_stream_is_down() {
    for era in Era::ALL {
        let server = Server::http(Script::new(era).offering(["old"]));
        let gateway = serve_one(&server, json!({})).await;
        let client = gateway.modern();
        assert_eq!(client.tools().await, ["s__old"]);
        server.wait_for_event(Event::Listening).await;
        server.rewrite(|script| script.tools = vec![tool("new").to_string()]);
        server.drop_connections();
        wait_for_tools(&client, &["s__new"]).await;
    }
}
