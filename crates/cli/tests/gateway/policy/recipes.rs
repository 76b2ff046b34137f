//! Runs the examples of `docs/reference/policy.md`: each command against the rules before it.

use mcpool_testkit::manual::{Page, words};

use super::*;

#[tokio::test]
async fn the_recipes_say_what_happens() {
    let page = Page::named("docs/reference/policy.md").text;
    let servers = ["git", "fs", "web", "mail", "db", "shop"]
        .map(|name| (name, json!({"command": "not-installed"})));
    let (home, mut commands) = (home(json!({})), 0);
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(rules) = block.strip_prefix("yaml\n") {
            home.configure(format!("mcp_servers: {}\n{rules}", Value::from_iter(servers.clone())));
        }
        for example in
            block.strip_prefix("console").unwrap_or_default().split("\n$ mcpool ").skip(1)
        {
            let (line, expected) = example.split_once('\n').unwrap();
            let words = words(line);
            let output = home.run(&Vec::from_iter(words.iter().map(String::as_str))).await;
            assert!(
                output.stdout.starts_with(&format!("{}\n", expected.trim_end())),
                "{line}: {output:?}"
            );
            let is_clean = !output.stderr.contains("matches no");
            assert!(output.code == Some(0) && is_clean, "{line}: {output:?}");
            commands += 1;
        }
    }
    assert_eq!(commands, page.matches("\n$ ").count());
    assert_eq!(home.run(&["policy", "test", "db__query", "--expect", "deny"]).await.code, Some(1));
}
