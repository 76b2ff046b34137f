//! Resources, their templates and subscriptions to them.

use crate::support::*;

const UPDATED: &str = "notifications/resources/updated";
const DOC: &str = "test://doc";

fn update(uri: &str) -> Value {
    plan("", [Step::Updated(uri.into())])
}

/// How many subscriptions to `uri` the server has now.
fn subscriptions(server: &Server, uri: &str) -> usize {
    let ledger = server.ledger();
    ledger.count(&Event::Subscribed(uri.into())) - ledger.count(&Event::Unsubscribed(uri.into()))
}

/// Makes the server announce updates of `uri` until `client` receives one.
async fn wait_for_update(client: &Client, tool: &str, uri: &str) -> Message {
    let earlier = client.received(UPDATED).len();
    retry("an update", async || {
        client.call(tool, update(uri)).await;
        let updates = client.received(UPDATED).split_off(earlier);
        updates.iter().find(|it| it["params"]["uri"] == uri).cloned().ok_or(updates)
    })
    .await
}

async fn read(client: &Client, uri: &Value) -> Value {
    client.request("resources/read", json!({"uri": uri})).await.result()["contents"][0].clone()
}

#[tokio::test]
async fn a_template_routes_reads_to_its_server() {
    let server = |name: &str| {
        let templates = vec![format!("test://{name}/{{id}}/data"), format!("{name}:///{{+path}}")];
        Server::stdio(Script { templates, ..Script::legacy().named(name) })
    };
    let (a, b) = (server("a"), server("b"));
    let gateway = serve(json!({"mcp_servers": {"a": a.entry(), "b": b.entry()}})).await;
    let client = gateway.modern();
    assert_eq!(client.list("resources/templates/list", "resourceTemplates").await.len(), 4);
    for (name, uri) in [("b", "test://b/7/data"), ("a", "test://a/7/data"), ("b", "b:///x/y.txt")] {
        assert_eq!(read(&client, &json!(uri)).await["text"], format!("{name} has {uri}"));
    }
    assert_eq!((a.ledger().total_runs(), b.ledger().total_runs()), (1, 2));
}

#[tokio::test]
async fn a_missing_resource_has_the_error_code_of_the_clients_era() {
    let servers = Era::ALL.map(|era| {
        Server::stdio(Script {
            templates: vec![format!("test://{era:?}/{{id}}")],
            ..Script::new(era)
        })
    });
    let gateway =
        serve(json!({"mcp_servers": {"a": servers[0].entry(), "b": servers[1].entry()}})).await;
    for (era, code) in [(Era::Legacy, -32002), (Era::Modern, -32602)] {
        let client = gateway.client(ClientOptions::http(era)).await;
        for uri in ["test://Legacy/missing", "test://Modern/missing", "nobody://has/missing"] {
            let reply = client.request("resources/read", json!({"uri": uri})).await;
            assert_eq!(reply.code(), Some(code), "{era:?} reading {uri}");
        }
    }
}

#[tokio::test]
async fn a_uri_that_two_servers_offer_is_readable_from_each() {
    let server = |name: &str| Server::stdio(Script::legacy().named(name).with_resource(DOC));
    let (a, b) = (server("a"), server("b"));
    let gateway = serve(json!({"mcp_servers": {"a": a.entry(), "b": b.entry()}})).await;
    let client = gateway.legacy().await;
    let mut texts = Vec::new();
    for resource in client.list("resources/list", "resources").await {
        let contents = read(&client, &resource["uri"]).await;
        assert_eq!(contents["uri"], resource["uri"]);
        texts.push(contents["text"].as_str().unwrap().to_owned());
    }
    assert_eq!(sorted(texts), ["a has test://doc", "b has test://doc"]);

    let link = json!({"type": "resource_link", "uri": DOC, "name": "doc"});
    let embedded = json!({"type": "resource", "resource": {"uri": DOC, "text": DOC}});
    let result = json!({"content": [link, embedded]}).to_string();
    for name in ["a", "b"] {
        let tool = format!("{name}__echo");
        let reply = client.call(&tool, plan("", [Step::Result(result.clone())])).await;
        let content = &reply.result()["content"];
        let uri = &content[0]["uri"];
        assert_eq!(read(&client, uri).await["text"], format!("{name} has {DOC}"));
        assert_eq!(content[1]["resource"], json!({"uri": uri, "text": DOC}));

        let subscriber = gateway.legacy().await;
        subscriber.listen(&[uri.as_str().unwrap()]).await;
        subscriber.call(&tool, update(DOC)).await.text();
        assert_eq!(&subscriber.wait_for_messages(UPDATED, 1).await[0]["params"]["uri"], uri);
    }
}

#[tokio::test]
async fn a_link_to_an_unlisted_resource_leads_to_the_server_that_gave_it() {
    // The first link is returned while its server is the only one that has started.
    let a = Server::stdio(Script::legacy().named("a").with(Quirk::SlowStart));
    let b = Server::stdio(Script::legacy().named("b"));
    let gateway = serve(json!({"mcp_servers": {"a": a.entry(), "b": b.entry()}})).await;
    let client = gateway.modern();
    let result =
        json!({"content": [{"type": "resource_link", "uri": "test://fresh", "name": "new"}]});
    let mut links = Vec::new();
    for name in ["b", "a"] {
        let steps = [Step::Result(result.to_string())];
        let reply = client.call(&format!("{name}__echo"), plan("", steps)).await;
        links.push((name, reply.result()["content"][0]["uri"].clone()));
        a.open("start");
    }
    for (name, uri) in links {
        assert_eq!(read(&client, &uri).await["text"], format!("{name} has test://fresh"));
    }
}

#[tokio::test]
async fn updates_reach_subscribers_in_every_pairing() {
    Fleet::each_pairing(json!({}), async |client, name, _, _| {
        let uri = format!("test://{name}/doc");
        let listen = client.listen(&[&uri]).await;
        let heard = wait_for_update(client, &format!("{name}__echo"), &uri).await;
        let tag = heard["params"]["_meta"].get("io.modelcontextprotocol/subscriptionId");
        assert_eq!(tag, listen.as_ref().map(|listen| &listen.id));
    })
    .await;
}

#[tokio::test]
async fn subscribers_share_one_subscription_until_the_last_one_leaves() {
    for era in Era::ALL {
        let server = Server::stdio(Script::new(era).with_resource(DOC));
        let gateway = serve_one(&server, json!({})).await;
        let (legacy, modern, bystander) =
            (gateway.legacy().await, gateway.modern(), gateway.legacy().await);
        bystander.listen(&[]).await;
        legacy.listen(&[DOC]).await;
        let listen = modern.listen(&[DOC]).await.unwrap();
        wait_for_update(&legacy, "s__echo", DOC).await;
        modern.wait_for_messages(UPDATED, 1).await;
        assert_eq!(server.ledger().count(&Event::Subscribed(DOC.into())), 1);

        legacy.request("resources/unsubscribe", json!({"uri": DOC})).await.result();
        wait_for_update(&modern, "s__echo", DOC).await;
        assert_eq!(subscriptions(&server, DOC), 1);
        modern.cancel(&listen).await;
        until("the subscription to end", || subscriptions(&server, DOC), |&count| count == 0).await;
        assert!(bystander.received(UPDATED).is_empty());
    }
}

#[tokio::test]
async fn a_subscription_is_restored_after_a_reconnect() {
    for (era, transport) in Server::KINDS {
        eprintln!("{era:?} over {transport:?}");
        let server = Server::new(transport, Script::new(era).with_resource(DOC));
        let gateway = serve_one(&server, fast_retries(json!({}))).await;
        let client = gateway.legacy().await;
        client.listen(&[DOC]).await;
        wait_for_update(&client, "s__echo", DOC).await;

        if transport == Transport::Stdio {
            process::signal(client.echo("s__echo", "proof").await, Signal::KILL);
        } else {
            server.go_down().await;
            server.come_up();
        }
        // No call is made: the subscription alone must cause the reconnect.
        server
            .wait_for("a new subscription", |ledger| {
                ledger.count(&Event::Subscribed(DOC.into())) >= 2
            })
            .await;
        wait_for_update(&client, "s__echo", DOC).await;
    }
}

#[tokio::test]
async fn a_subscription_keeps_an_idle_server_awake() {
    let server = Server::stdio(Script::legacy().with_resource(DOC));
    let control = Server::stdio(Script::legacy());
    let [entry, control_entry] =
        [&server, &control].map(|it| it.entry_with(json!({"idle_timeout_seconds": 0.2})));
    let gateway = serve(json!({"mcp_servers": {"s": entry, "control": control_entry}})).await;
    let client = gateway.legacy().await;
    client.listen(&[DOC]).await;
    let pid = client.echo("s__echo", "hello").await;
    // The control server is used later, so its exit shows that the idle timeout has passed.
    process::wait_for_exit(&[client.echo("control__echo", "").await]).await;
    assert_eq!(client.echo("s__echo", "hello").await, pid);
    client.http("DELETE").send().await;
    server.wait_for_exit().await;
}

#[tokio::test]
async fn a_sloppy_listen_stream_still_delivers() {
    let quirks = vec![Quirk::JsonLines, Quirk::QuotesSubscriptionIds, Quirk::OmitsResultType];
    let server = Server::http(Script { quirks, ..Script::modern().with_resource(DOC) });
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.modern();
    let _listen = client.listen(&[DOC]).await;
    wait_for_update(&client, "s__echo", DOC).await;
}

#[tokio::test]
async fn a_listen_stream_carries_only_what_was_asked_for() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({})).await;
    let (narrow, wide) = (gateway.modern(), gateway.modern());
    wide.tools().await;
    let filter = json!({"promptsListChanged": true});
    let _narrow = narrow.start("subscriptions/listen", json!({"notifications": filter}));
    let acknowledged =
        narrow.wait_for_messages("notifications/subscriptions/acknowledged", 1).await;
    assert_eq!(acknowledged[0]["params"]["notifications"], filter);
    let _wide = wide.listen(&[]).await;

    server.rewrite(|script| script.tools.clear());
    wide.call("s__echo", plan("", [Step::ListChanged("tools".into())])).await;
    wide.wait_for_messages(TOOLS_CHANGED, 1).await;
    // The narrow stream is in order, so a wrong notification would come before this right one.
    server.rewrite(|script| script.prompts.clear());
    let params = with_steps(json!({"name": "s__greet"}), [Step::ListChanged("prompts".into())]);
    wide.request("prompts/get", params).await.result();
    narrow.wait_for_messages("notifications/prompts/list_changed", 1).await;
    assert!(narrow.received(TOOLS_CHANGED).is_empty());
}

#[tokio::test]
async fn a_subscription_follows_its_server_through_a_reload() {
    for lazy in [false, true] {
        let server = Server::stdio(Script::legacy().with_resource(DOC));
        let gateway = serve_one(&server, json!({"lazy": lazy})).await;
        let client = gateway.legacy().await;
        client.listen(&[DOC]).await;
        wait_for_update(&client, "s__echo", DOC).await;
        gateway
            .home()
            .configure(config(with_server(&server, json!({"lazy": lazy, "connect_timeout": 99}))));
        server
            .wait_for("a new subscription", |ledger| {
                ledger.count(&Event::Subscribed(DOC.into())) == 2
            })
            .await;
        wait_for_update(&client, "s__echo", DOC).await;
    }
}

#[tokio::test]
async fn a_dropped_update_leaves_no_subscriber_stale() {
    let server = Server::stdio(Script::legacy().with_resource(DOC));
    let gateway = serve_one(&server, json!({})).await;
    let client = gateway.legacy().await;
    client.listen(&[DOC]).await;
    // Too large for the limit on updates at any rate, so it is certain to be dropped.
    let params = json!({"uri": DOC, "_meta": {"padding": "x".repeat(300 << 10)}});
    let dropped = json!({"jsonrpc": "2.0", "method": UPDATED, "params": params});
    client.call("s__echo", plan("", [Step::Emit(dropped.to_string())])).await;
    assert_eq!(client.wait_for_messages(UPDATED, 1).await[0]["params"], json!({"uri": DOC}));
}
