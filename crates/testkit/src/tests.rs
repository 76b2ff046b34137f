//! The client and the servers against each other, without mcpool between them.

use std::collections::BTreeMap;
use std::process::Stdio;

use serde_json::json;

use crate::client::ClientTransport;
use crate::http::Http;
use crate::{Client, ClientOptions, Era, Script, Server, Step, Transport, plan};

async fn connect(server: &Server, era: Era, transport: Transport) -> Client {
    let options = ClientOptions::http(era);
    let http = || {
        let url = server.url();
        Http::new(url.trim_start_matches("http://").trim_end_matches("/mcp").parse().unwrap())
    };
    let client_transport = match transport {
        Transport::Stdio => {
            let entry = server.entry();
            let env: BTreeMap<String, String> =
                serde_json::from_value(entry["env"].clone()).unwrap();
            let mut command = tokio::process::Command::new(entry["command"].as_str().unwrap());
            command.envs(env).stdin(Stdio::piped()).stdout(Stdio::piped());
            ClientTransport::stdio(command.spawn().unwrap())
        }
        Transport::Sse => ClientTransport::sse(http(), &options).await,
        _ => ClientTransport::http(http(), &options),
    };
    Client::new(options, client_transport).initialize().await
}

#[tokio::test]
async fn each_server_lists_asks_announces_and_keeps_its_ledger() {
    for (era, transport) in Server::KINDS.into_iter().filter(|kind| kind.1 != Transport::Tls) {
        let server = Server::new(transport, Script { page_size: 2, ..Script::new(era) });
        let client = connect(&server, era, transport).await;
        assert_eq!(client.tools().await, ["echo", "peek", "ask"]);

        let _listen = client.listen(&["test://a"]).await;
        let steps = [Step::elicit("one"), Step::elicit("two"), Step::Updated("test://a".into())];
        let reply = client.call("ask", plan("hello", steps)).await;
        assert_eq!(
            reply.report()["answers"][1]["content"],
            json!({"answer": "tester answers two"})
        );
        client.wait_for_messages("notifications/resources/updated", 1).await;
        assert_eq!(server.ledger().runs("hello"), if era == Era::Legacy { 1 } else { 3 });
    }
}
