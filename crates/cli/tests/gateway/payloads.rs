//! Payloads pass unaltered.

use crate::support::*;

/// Keys out of order, numbers that no float holds, and escapes that a serialiser would normalise.
const AWKWARD: &str = r#"{"z":123456789012345678901234567890,"a":9007199254740993,"m":[1.0,1E+2,-0,0.10000000000000000000001],"s":"\u00e9\/é\ud83d\ude00","n":null}"#;

#[tokio::test]
async fn arguments_and_results_keep_their_exact_text() {
    Fleet::each_pairing(json!({}), async |client, name, server, _| {
        let tool = format!("{name}__echo");
        let request = raw_call(client, "\"up\"", &tool, AWKWARD)
            .replace(r#""name":"#, r#""x-unknown":{"b":1,"a":2.50},"name":"#);
        client.start_raw(json!("up"), request).reply().await.text();
        let ledger = server.ledger();
        assert_mentions(&ledger.last("tools/call").raw, &format!(r#""arguments":{AWKWARD}"#));
        assert_mentions(&ledger.last("tools/call").raw, r#""x-unknown":{"b":1,"a":2.50}"#);

        let fields = format!(
            r#""x-future":[],"structuredContent":{AWKWARD},"content":[{{"type":"hologram","depth":3.0}}]"#
        );
        let meta = r#""com.example/trace":{"y":1,"x":2}"#;
        let result = format!(r#"{{{fields},"_meta":{{{meta}}}}}"#);
        let reply = client.call(&tool, plan("down", [Step::Result(result)])).await;
        assert_mentions(reply.raw(), &fields);
        assert_mentions(reply.raw(), meta);
    })
    .await;
}

#[tokio::test]
async fn a_tool_keeps_every_field_but_its_name() {
    let rest = format!(
        r##""x-future":{AWKWARD},"outputSchema":{{"type":"object","required":["b","a"]}},"inputSchema":{{"type":"object","properties":{{"z":{{"$ref":"#/$defs/n"}},"a":{{"maximum":18446744073709551616}}}},"$defs":{{"n":{{"type":"integer"}}}}}},"title":"Rich""##
    );
    for server_era in Era::ALL {
        let script = Script::new(server_era).with_tool(format!(r#"{{"name":"rich",{rest}}}"#));
        let server = Server::stdio(script);
        let gateway = serve_one(&server, json!({})).await;
        for era in Era::ALL {
            let client = gateway.client(ClientOptions::http(era)).await;
            let listed = client.request("tools/list", json!({})).await;
            assert_mentions(listed.raw(), &format!(r#"{{"name":"s__rich",{rest}"#));
        }
    }
}

#[tokio::test]
async fn twenty_mebibytes_pass_in_both_directions() {
    let text: String = (0..20 * 1024).map(|block| format!("{block:->1024}")).collect();
    let pairings =
        [(Transport::Stdio, Era::Modern, Via::Http), (Transport::Events, Era::Legacy, Via::Stdio)];
    for (transport, era, via) in pairings {
        let server = Server::new(transport, Script::legacy());
        let (_gateway, client) =
            connect(&home(with_server(&server, json!({}))), ClientOptions::new(era, via)).await;
        let request = raw_call(&client, "\"big\"", "s__echo", &format!(r#"{{"text":"{text}"}}"#));
        let reply = client.start_raw(json!("big"), request).reply().await;
        assert!(reply.text() == text, "the text changed between {via:?} and {transport:?}");
    }
}

#[tokio::test]
async fn a_reply_of_many_buffers_passes_in_every_pairing() {
    Fleet::each_pairing(json!({}), async |client, name, _, text| {
        let reply = client.call(&format!("{name}__echo"), plan(text, [Step::Fill(200_000)])).await;
        assert_eq!(reply.text().len(), 200_000);
    })
    .await;
}

#[tokio::test]
async fn half_an_emoji_is_relayed_as_it_is() {
    Fleet::each_pairing(json!({}), async |client, name, server, _| {
        let tool = format!("{name}__echo");
        let result = r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#;
        let reply = client.call(&tool, plan("down", [Step::Result(result.into())])).await;
        assert_mentions(reply.raw(), r#""text":"cut \ud83d""#);

        let request = raw_call(client, "\"up\"", &tool, r#"{"text":"cut \ud83d"}"#);
        client.start_raw(json!("up"), request).reply().await.text();
        assert_mentions(&server.ledger().last("tools/call").raw, r#""text":"cut \ud83d""#);
    })
    .await;
}

#[tokio::test]
async fn half_an_emoji_in_a_definition_hides_nothing() {
    let broken = r#"{"name":"cut","description":"cut \ud83d","inputSchema":{"type":"object"}}"#;
    let server = Server::stdio(Script::legacy().offering(["echo"]).with_tool(broken));
    let gateway = serve_one(&server, json!({})).await;
    assert_eq!(sorted(gateway.modern().tools().await), ["s__cut", "s__echo"]);
    let table = gateway.home().run(&["tools"]).await;
    assert_mentions(&table.stdout, "s__cut");
}

#[tokio::test]
async fn pretty_printed_messages_cross_line_based_transports() {
    let child = Server::stdio(Script::legacy());
    let remote = Server::http(Script::legacy());
    let gateway =
        serve(json!({"mcp_servers": {"child": child.entry(), "remote": remote.entry()}})).await;

    let client = gateway.legacy().await;
    let request =
        client.compose("tools/call", json!({"name": "child__echo", "arguments": {"text": "a\nb"}}));
    let pretty = serde_json::to_string_pretty(&request).unwrap().replace('\n', "\r\n");
    assert_eq!(client.post(pretty).send().await.reply().await.text(), "a\nb");

    let result = "{\r\n\"content\": [\n{\"type\": \"text\",\r\"text\": \"a\\nb\"}\n\n]\n}";
    for (era, via) in Client::KINDS {
        let client = gateway.client(ClientOptions::new(era, via)).await;
        let reply = client.call("remote__echo", plan("", [Step::Result(result.into())])).await;
        assert_eq!(reply.text(), "a\nb");
    }
}

#[tokio::test]
async fn trace_context_and_unknown_metadata_reach_the_server() {
    Fleet::each_pairing(json!({}), async |client, name, server, _| {
        let meta = json!({
            "traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
            "tracestate": "vendor=1",
            "baggage": "tenant=blue",
            "com.example/hint": [1],
        });
        let params = json!({"name": format!("{name}__echo"), "_meta": meta});
        client.request("tools/call", params).await.text();
        let arrived = server.ledger().last("tools/call").message();
        for (key, value) in meta.as_object().unwrap() {
            assert_eq!(&arrived["params"]["_meta"][key], value);
        }
    })
    .await;
}
