//! Metrics, traces and the log.

use mcpool_testkit::{
    ADMIN_TOKEN, ClientOptions, Era, Gateway, MockApi, Quirk, Script, Server, Step, Via,
    eventually, plan, until,
};
use serde_json::{Value, json};

use crate::home;

const TRACE: &str = "0102030405060708090a0b0c0d0e0f10";

async fn metrics(gateway: &Gateway) -> String {
    gateway.http().request("GET", "/metrics").bearer(ADMIN_TOKEN).send().await.text().await
}

#[tokio::test]
async fn each_call_is_counted_once_under_its_outcome() {
    let server = Server::stdio(Script::legacy().offering(["t"]));
    let gateway = home(json!({"mcp_servers": {"s": server.entry()}})).serve().await;
    let client = gateway.legacy().await;
    let failed = Step::Result(r#"{"content":[],"isError":true}"#.to_owned());
    client.echo("s__t", "one").await;
    gateway.modern().echo("s__t", "two").await;
    client.call("s__t", plan("tool", [failed])).await;
    client.call("s__t", plan("rpc", [Step::Error(-32000)])).await;
    let held = client.start_call("s__t", plan("held", [Step::gate("never")]));
    server.wait_for_run("held").await;
    client.cancel(&held).await;
    client.call("s__t", plan("dies", [Step::Die])).await;

    let line = |outcome, count| {
        format!(
            "mcpool_calls_total{{agent=\"default\",server=\"s\",outcome=\"{outcome}\"}} {count}\n"
        )
    };
    let is_counted = |text: &String| text.contains(&line("cancelled", 1));
    let text = eventually(
        "the cancelled call to be counted",
        async || metrics(&gateway).await,
        is_counted,
    )
    .await;
    for (outcome, count) in
        [("ok", 2), ("tool_error", 1), ("protocol_error", 1), ("outcome_unknown", 1), ("denied", 0)]
    {
        assert!(text.contains(&line(outcome, count)), "{outcome} in {text}");
    }
    assert!(text.contains("_count{agent=\"default\",server=\"s\"} 6\n"), "{text}");
    assert_eq!(gateway.http().request("GET", "/metrics").send().await.status, 401);
}

#[tokio::test]
async fn a_span_is_the_callers_child_and_the_servers_parent() {
    let collector = MockApi::new(|_| (200, json!({}))).await;
    let server = Server::stdio(Script::modern().offering(["t"]));
    let gateway = home(json!({"mcp_servers": {"s": server.entry()}}))
        .with_env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.url())
        .with_env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b")
        .serve()
        .await;
    let (legacy, modern) = (gateway.legacy().await, gateway.modern());
    let mut seen = Vec::new();
    for (client, flags) in [(&legacy, "00"), (&legacy, "01"), (&modern, "01")] {
        let meta = json!({"traceparent": format!("00-{TRACE}-00000000000000aa-{flags}")});
        let params = json!({"name": "s__t", "arguments": {"text": "private"}, "_meta": meta});
        assert_eq!(client.request("tools/call", params).await.text(), "private");
        seen.push(
            server.ledger().last("tools/call").message()["params"]["_meta"]["traceparent"].clone(),
        );
    }
    // Stopping the gateway exports the spans that are still queued.
    gateway.stop().await;

    let spans_of = |body: &Value| body["resourceSpans"][0]["scopeSpans"][0]["spans"].clone();
    let batches: Vec<_> = collector.bodies().iter().map(spans_of).collect();
    let spans: Vec<_> = batches.iter().flat_map(|batch| batch.as_array().unwrap()).collect();
    assert_eq!(seen[0], format!("00-{TRACE}-00000000000000aa-00"), "unsampled, so untouched");
    assert_eq!(spans.len(), 2);
    for (span, seen) in spans.into_iter().zip(&seen[1..]) {
        assert_eq!((&span["traceId"], &span["name"]), (&json!(TRACE), &json!("tools/call t")));
        assert_eq!(span["parentSpanId"], "00000000000000aa");
        assert_eq!(*seen, format!("00-{TRACE}-{}-01", span["spanId"].as_str().unwrap()));
        assert!(!span.to_string().contains("private"));
    }
    assert_eq!(collector.received()[0].header("x-key"), Some("a b"));
}

#[tokio::test]
async fn a_failing_collector_costs_only_spans() {
    let collector = MockApi::new(|_| (503, json!({}))).await;
    let server = Server::stdio(Script::legacy().offering(["t"]));
    let home = home(json!({"mcp_servers": {"s": server.entry()}}));
    let gateway = home.with_env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()).serve().await;
    gateway.legacy().await.echo("s__t", "served").await;
    let is_dropped = |text: &String| text.contains("mcpool_spans_dropped_total 1\n");
    eventually("the span to be dropped", async || metrics(&gateway).await, is_dropped).await;
}

#[tokio::test]
async fn the_log_is_json_on_request() {
    let server = Server::stdio(Script::legacy().with(Quirk::ExitsAtStart));
    let home = home(json!({"mcp_servers": {"s": server.entry()}}));
    let gateway = home.with_env("MCPOOL_LOG_FORMAT", "json").serve().await;
    let is_warning = |line: &str| {
        serde_json::from_str::<Value>(line).is_ok_and(|entry| {
            entry["level"] == "WARN"
                && entry["server"] == "default/s"
                && entry["message"].is_string()
        })
    };
    until("a warning in JSON", || gateway.stderr(), |log| log.lines().any(is_warning)).await;
}

#[tokio::test]
async fn variables_for_other_programs_only_turn_traces_off() {
    let server = Server::stdio(Script::legacy());
    for (name, value) in [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_TRACES_SAMPLER_ARG", "x")]
    {
        let home = home(json!({"mcp_servers": {"s": server.entry()}, "daemon": {"idle_exit": 0}}))
            .with_env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
            .with_env(name, value);
        home.stdio(ClientOptions::new(Era::Legacy, Via::Stdio)).await.echo("s__echo", name).await;
        home.serve().await.wait_for_log("traces are off").await;
    }
}

#[tokio::test]
async fn resource_attributes_describe_the_spans() {
    let collector = MockApi::new(|_| (200, json!({}))).await;
    let server = Server::stdio(Script::legacy());
    let gateway = home(json!({"mcp_servers": {"s": server.entry()}}))
        .with_env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.url())
        .with_env("OTEL_RESOURCE_ATTRIBUTES", "service.name=edge, team=a%2Cb,junk")
        .serve()
        .await;
    gateway.modern().echo("s__echo", "traced").await;
    let bodies = until("a span", || collector.bodies(), |bodies| !bodies.is_empty()).await;
    let attributes = bodies[0]["resourceSpans"][0]["resource"]["attributes"].as_array().unwrap();
    for (key, value) in [("service.name", "edge"), ("team", "a,b")] {
        assert!(attributes.contains(&json!({"key": key, "value": {"stringValue": value}})));
    }
}
