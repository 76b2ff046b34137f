//! Runs the examples of `docs/policy.md`: each command against the rules before it.

use super::*;

#[tokio::test]
async fn the_recipes_say_what_happens() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/policy.md"))
            .unwrap();
    let servers = ["git", "fs", "web", "mail", "db", "shop"]
        .map(|name| (name, json!({"command": "never-started"})));
    let (home, mut commands) = (home(json!({})), 0);
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(rules) = block.strip_prefix("yaml\n") {
            home.configure(format!("mcp_servers: {}\n{rules}", Value::from_iter(servers.clone())));
        }
        for example in
            block.strip_prefix("console").unwrap_or_default().split("\n$ mcpool ").skip(1)
        {
            let (line, expected) = example.split_once('\n').unwrap();
            let pieces = line.split('\'').enumerate();
            let words: Vec<_> = pieces
                .flat_map(
                    |(at, it)| if at % 2 == 1 { vec![it] } else { it.split_whitespace().collect() },
                )
                .collect();
            let output = home.run(&words).await;
            assert!(
                output.stdout.starts_with(&format!("{}\n", expected.trim_end())),
                "{line}: {output:?}"
            );
            assert_eq!((output.code, &*output.stderr), (Some(0), ""), "{line}");
            commands += 1;
        }
    }
    assert_eq!(commands, page.matches("\n$ ").count());
    assert_eq!(home.run(&["policy", "test", "db__query", "--expect", "deny"]).await.code, Some(1));
}
