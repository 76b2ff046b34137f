//! The SQLite store that version 0.1.0 wrote, with rows in every table. Every later version must
//! open it, rotate its key and copy it into Postgres.
//!
//! `interop/released/stores.py` says what is in the store, and `scripts/interop released` compares
//! every record with the release's own reading of it.

use std::path::Path;

use crate::shared_store::{Database, NEW_KEY, ok};
use crate::support::*;

const STORE: &[u8] = include_bytes!("../../../compat/releases/0.1.0/store.db");
const CONTENTS: &str = include_str!("../../../compat/releases/0.1.0/sqlite.json");

/// A credential that goes with the store. It opens nothing else.
fn credential(name: &str) -> String {
    let contents: Value = serde_json::from_str(CONTENTS).unwrap();
    contents["credentials"][name].as_str().unwrap().to_owned()
}

fn old_home() -> Home {
    // Its servers are `mcpool demo-server`.
    let programs = Path::new(BINARY).parent().unwrap().display();
    let separator = if cfg!(windows) { ';' } else { ':' };
    let path = format!("{programs}{separator}{}", std::env::var("PATH").unwrap());
    let home = home(json!({})).with_env("PATH", &path);
    std::fs::write(home.path().join("store.db"), STORE).unwrap();
    std::fs::write(home.path().join("secret-key"), credential("secret_key")).unwrap();
    home
}

async fn assert_whole(home: &Home) {
    let gateway = home.serve().await;
    let listed = async |path: &str, field: &str| {
        let list = ok(&gateway, "GET", &format!("/v1/{path}"), Value::Null).await;
        let items = list.as_object().unwrap().values().find_map(Value::as_array).unwrap();
        sorted(items.iter().map(|it| it[field].as_str().unwrap_or("-").to_owned()).collect())
    };
    assert_eq!(listed("agents", "id").await, ["default", "shop"]);
    assert_eq!(listed("keys", "name").await, ["-", "kept"]);
    assert_eq!(listed("sessions", "user").await, ["ann"]);
    assert_eq!(listed("audit", "tool").await, ["demo__add", "demo__add", "demo__echo"]);
    assert_eq!(listed("pins", "server").await, ["pinned"; 3]);

    for name in ["key", "session"] {
        let options = ClientOptions::http(Era::Modern).at("/mcp", &credential(name));
        let client = gateway.client(options).await;
        // `demo` starts only with the agent's secret and its stored one. Pins withhold the other.
        let tools = client.tools().await;
        assert!(!tools.is_empty() && tools.iter().all(|it| it.starts_with("demo__")), "{tools:?}");
        let is_denied = async |tool, arguments| match client.call(tool, arguments).await.failure() {
            None => false,
            Some("denied") => true,
            Some(other) => panic!("{tool}: {other}"),
        };
        assert!(is_denied("demo__echo", json!({"text": "labelled"})).await);
        assert_eq!(is_denied("demo__echo", json!({"text": "own"})).await, name == "session");
        // One of two sums is left.
        for expected in [false, true] {
            assert_eq!(is_denied("demo__add", json!({"a": 1, "b": 2})).await, expected);
        }
    }
    let knock = gateway.http().post("/mcp", "{}").bearer(&credential("revoked_key"));
    assert_eq!(knock.send().await.status, 401);
}

#[tokio::test]
async fn it_opens_as_it_is() {
    assert_whole(&old_home()).await;
}

#[tokio::test]
async fn it_opens_with_a_new_key_alone_after_a_rotation() {
    let home = old_home();
    let file = home.path().join("secret-key");
    std::fs::write(&file, format!("{NEW_KEY},{}", credential("secret_key"))).unwrap();
    // An agent, a session, two logins, two login links, a server's pins and a waiting call.
    assert_eq!(home.run(&["store", "rotate", "--json"]).await.json(), json!({"secrets": 8}));
    std::fs::write(&file, NEW_KEY).unwrap();
    assert_whole(&home).await;
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn it_is_copied_into_postgres_wholly_or_not_at_all() {
    let (database, file) = (Database::new().await, old_home());
    let home = database.joined(file.clone(), &[NEW_KEY]);
    assert_eq!(home.run(&["keys", "list"]).await.code, Some(0));
    // The last table refuses its rows.
    database.run("ALTER TABLE audit_batches ADD CONSTRAINT closed CHECK (false)").await;
    assert_mentions(&home.run(&["store", "copy"]).await.stderr, "closed");
    assert_eq!(home.run(&["keys", "list", "--json"]).await.json(), json!({"keys": []}));

    database.run("ALTER TABLE audit_batches DROP CONSTRAINT closed").await;
    assert_eq!(home.run(&["store", "copy"]).await.code, Some(0));
    assert_whole(&home).await;
    assert_whole(&file).await;
}
