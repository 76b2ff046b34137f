//! The helpers that most gateway tests use.

pub use std::time::Duration;

pub use futures_util::future::join_all;
pub use mcpool_testkit::process::{self, Frozen, Signal};
pub use mcpool_testkit::*;
pub use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcpool");

pub const INVALID_PARAMS: Option<i64> = Some(-32602);
pub const PROGRESS: &str = "notifications/progress";
pub const ELICIT: &str = "elicitation/create";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// A number of seconds that is longer than any test.
pub const NEVER: u64 = 3600;

/// A config in which lists wait for the servers however slow the machine is.
pub fn config(settings: Value) -> Value {
    merged(json!({"startup_wait": 100}), settings)
}

pub fn home(settings: Value) -> Home {
    Home::new(BINARY, config(settings))
}

/// A config with one server, named `s`.
pub fn with_server(server: &Server, settings: Value) -> Value {
    json!({"mcp_servers": {"s": server.entry_with(settings)}})
}

pub async fn serve(settings: Value) -> Gateway {
    home(settings).serve().await
}

/// Starts a gateway and waits for its servers, which `initialize` alone does only briefly.
pub async fn serve_started(settings: Value) -> Gateway {
    let gateway = serve(settings).await;
    gateway.modern().tools().await;
    gateway
}

/// A gateway over one server, named `s`.
pub async fn serve_one(server: &Server, settings: Value) -> Gateway {
    serve(with_server(server, settings)).await
}

/// Server settings that shorten the retry delays to milliseconds, with `retry` merged into them.
pub fn fast_retries(retry: Value) -> Value {
    let quick = json!({
        "backoff_base_s": 0.01,
        "backoff_max_s": 0.05,
        "cooldown": 0.01,
        "cooldown_max": 0.05,
        "park_interval": 0.1,
        "park_interval_max": 0.1,
    });
    json!({"retry": merged(quick, retry), "breaker": {"open_for": 0.1}})
}

/// As [`fast_retries`], but a parked server stays parked.
pub fn stay_parked() -> Value {
    fast_retries(json!({"park_interval": NEVER, "park_interval_max": NEVER}))
}

/// Calls `tool` until it works, and returns the pid that served it.
pub async fn wait_until_callable(client: &Client, tool: &str) -> u32 {
    let call = async || client.call(tool, json!({"text": "are you there?"})).await;
    eventually(&format!("{tool} to work"), call, |reply| !reply.is_failure()).await.pid()
}

/// Calls `tool` until a call reaches the server and waits at `gate`. Returns that call's text and
/// the call.
pub async fn start_gated_call(
    client: &Client,
    tool: &str,
    server: &Server,
    gate: &str,
) -> (String, Pending) {
    let mut attempts = 0;
    retry("a call that reaches the server", async || {
        attempts += 1;
        let text = format!("attempt {attempts}");
        let call = client.start_call(tool, plan(&text, [Step::gate(gate)]));
        server.wait_for("a run or a reply", |it| call.is_answered() || it.runs(&text) > 0).await;
        if call.is_answered() { Err(call.reply().await) } else { Ok((text, call)) }
    })
    .await
}

/// Waits until the list of tools is exactly `names`.
pub async fn wait_for_tools(client: &Client, names: &[&str]) {
    let what = format!("the tools to be {names:?}");
    let expected = sorted(names.to_vec());
    eventually(&what, async || sorted(client.tools().await), |tools| *tools == expected).await;
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Sleeps, to give something that must not happen the time to happen. A slow machine can only make
/// the test pass. Use this only where no condition or later event can be waited for.
pub async fn let_time_pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

/// Adds steps to the parameters of a `prompts/get` or a `resources/read`.
pub fn with_steps(params: Value, steps: impl IntoIterator<Item = Step>) -> Value {
    merged(params, json!({"_meta": {STEPS_KEY: steps.into_iter().collect::<Vec<_>>()}}))
}

/// The text of a `tools/call` whose id and arguments are exact text.
pub fn raw_call(client: &Client, id: &str, tool: &str, arguments: &str) -> String {
    let params =
        format!(r#"{{"name":"{tool}","arguments":{arguments},"_meta":{}}}"#, client.meta());
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#)
}

/// Checks that `text` contains `part`, ignoring case.
#[track_caller]
pub fn assert_mentions(text: &str, part: &str) {
    let shown = &text[..text.floor_char_boundary(3000)];
    assert!(text.to_lowercase().contains(&part.to_lowercase()), "no {part:?} in: {shown}");
}

/// One server of each kind, each offering the resource `test://<name>/doc`.
pub struct Fleet(Vec<(String, Era, Server)>);

impl Fleet {
    pub fn new() -> Self {
        let servers = Server::KINDS.map(|(era, transport)| {
            let name = format!("{era:?}{transport:?}").to_lowercase();
            let script = Script::new(era).named(&name).with_resource(&format!("test://{name}/doc"));
            (name, era, Server::new(transport, script))
        });
        Self(servers.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Era, &Server)> {
        self.0.iter().map(|(name, era, server)| (name.as_str(), *era, server))
    }

    pub fn config(&self, settings: Value) -> Value {
        let entries =
            self.iter().map(|(name, _, server)| (name, server.entry_with(settings.clone())));
        json!({"mcp_servers": Value::from_iter(entries)})
    }

    /// Runs `check` on every pairing of a kind of client with a kind of server. It gets the
    /// client, the server's name, the server, and a text that is unique to the pairing.
    pub async fn each_pairing(settings: Value, check: impl AsyncFn(&Client, &str, &Server, &str)) {
        for (era, via) in Client::KINDS {
            let fleet = Self::new();
            let home = home(fleet.config(settings.clone()));
            let options = ClientOptions::new(era, via);
            let (_gateway, client) = connect(&home, options).await;
            for (name, _, server) in fleet.iter() {
                let text = format!("{era:?} over {via:?} to {name}");
                eprintln!("{text}");
                check(&client, name, server, &text).await;
            }
        }
    }
}

/// Connects a client. Also returns the gateway that was started for it, unless the client uses
/// stdio.
pub async fn connect(home: &Home, options: ClientOptions) -> (Option<Gateway>, Client) {
    if options.via == Via::Stdio {
        return (None, home.stdio(options).await);
    }
    let gateway = home.serve().await;
    let client = gateway.client(options).await;
    (Some(gateway), client)
}

/// Writes an executable shell script to the home, and returns its path.
pub fn install_script(home: &Home, name: &str, script: &str) -> std::path::PathBuf {
    let path = home.path().join(name);
    // A child writes the file. If this process had it open for writing, a concurrent fork could
    // inherit the descriptor, and running the script would fail with ETXTBSY.
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
    let status =
        std::process::Command::new("sh").args(["-c", write]).arg(&path).arg(script).status();
    assert!(status.unwrap().success());
    path
}
