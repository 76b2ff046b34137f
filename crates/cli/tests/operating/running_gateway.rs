//! `tools` and `call` beside a running gateway.

use mcpool_testkit::{Home, Script, Server};
use serde_json::json;

use crate::home;

const ANNOUNCEMENT: &str = "Using the gateway";

#[tokio::test]
async fn tools_and_call_use_the_gateways_servers_and_print_the_same() {
    let (z, a) = (Server::stdio(Script::legacy()), Server::stdio(Script::modern()));
    let home = home(json!({}));
    let absent = json!({"command": "no-such-program-anywhere"});
    let (z_entry, a_entry) = (z.entry(), a.entry());
    home.configure(format!(
        "{{startup_wait: 50, mcp_servers: {{z: {z_entry}, a: {a_entry}, gone: {absent}}}}}"
    ));
    let _gateway = home.serve().await;

    let commands: [&[&str]; 3] =
        [&["tools"], &["tools", "--json"], &["call", "z__echo", "text=one"]];
    let mut outputs = Vec::new();
    for command in commands {
        outputs.push(home.run(command).await);
    }
    let (down, typo) =
        (home.run(&["call", "gone__echo"]).await, home.run(&["call", "z__ech"]).await);
    assert_eq!((z.ledger().runs("one"), z.ledger().launches().len()), (1, 1));
    assert!(outputs[0].stderr.contains("gone is down"), "{outputs:?}");
    assert!(down.code == Some(1) && down.stdout.contains("no-such-program"), "{down:?}");
    assert!(typo.code == Some(2) && typo.stderr.contains("did you mean z__echo?"), "{typo:?}");

    for (command, served) in commands.into_iter().zip(outputs) {
        let own = home.run(&[command, &["--no-daemon"]].concat()).await;
        assert!(served.stderr.contains(ANNOUNCEMENT) && !own.stderr.contains(ANNOUNCEMENT));
        assert_eq!((served.code, own.code), (Some(0), Some(0)), "{served:?} {own:?}");
        // A call's result ends with the server's pid, which differs, so only its first line is
        // compared.
        let lines = if command[0] == "call" { 1 } else { usize::MAX };
        assert!(served.stdout.lines().take(lines).eq(own.stdout.lines().take(lines)), "{served:?}");
    }
    assert_eq!(z.ledger().launches().len(), 4);
}

#[tokio::test]
async fn a_gateway_with_another_config_or_token_is_not_used() {
    let server = Server::stdio(Script::legacy());
    let config = |name: &str| json!({"startup_wait": 50, "mcp_servers": {name: server.entry()}});
    let home = home(config("s"));
    let gateway = home.serve().await;
    let starts_its_own = async |command| {
        let output = Home::output(command).await;
        assert_eq!(output.code, Some(0), "{output:?}");
        !output.stderr.contains(ANNOUNCEMENT)
    };

    let other = home.path().join("other.json");
    std::fs::write(&other, config("other").to_string()).unwrap();
    let elsewhere = ["call", "other__echo", "text=a", "--config", other.to_str().unwrap()];
    assert!(starts_its_own(home.bare_command(&elsewhere)).await);
    let stranger = home.clone().with_env("MCPOOL_ADMIN_TOKEN", "another-token");
    assert!(starts_its_own(stranger.command(&["call", "s__echo", "text=b"])).await);

    // Whether or not the gateway has seen the change yet, the command has.
    home.configure(config("renamed"));
    let call = ["call", "renamed__echo", "text=c"];
    starts_its_own(home.command(&call)).await;
    gateway.wait_for_log("reloaded the config").await;
    assert!(!starts_its_own(home.command(&call)).await);
}

#[tokio::test]
async fn without_a_config_any_gateway_is_used_with_its_stored_agents_and_rules() {
    let server = Server::stdio(Script::legacy());
    let home = home(json!({}));
    let gateway = home.serve().await;
    let rule = json!({"when": "args.text == 'no'", "action": "deny"});
    let spec = json!({"mcp_servers": {"s": server.entry()}, "policies": [rule]});
    assert_eq!(gateway.admin("PUT", "/v1/agents/shop", spec).await.0, 201);

    for (text, code, runs) in [("yes", 0, 1), ("no", 1, 0)] {
        let call = ["call", "s__echo", &format!("text={text}"), "--agent", "shop"];
        let output = Home::output(home.bare_command(&call)).await;
        assert_eq!((output.code, server.ledger().runs(text)), (Some(code), runs), "{output:?}");
    }
}
