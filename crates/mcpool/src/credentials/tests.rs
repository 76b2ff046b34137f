use std::time::Duration;

use serde_json::json;

use super::{LoginError, MemoryTokenStore, TokenStore, command};
use crate::config::TokenPlacement;
use crate::{Config, Pool, ServerConfig};

#[test]
fn a_command_prints_a_token_or_headers() {
    let parse_output = |output: &str| {
        let (material, lifetime) = command::parse_output(output, &TokenPlacement::bearer())?;
        let lines = material
            .headers
            .iter()
            .map(|(name, value)| format!("{name}={}", value.to_str().unwrap()));
        Some((lines.collect::<Vec<_>>().join(";"), lifetime.map(|lifetime| lifetime.as_secs())))
    };
    let gives = |headers: &str, lifetime| Some((headers.to_owned(), lifetime));
    assert_eq!(parse_output("a:b.c\n"), gives("authorization=Bearer a:b.c", None));
    assert_eq!(
        parse_output(r#"{"accessToken": "t", "expires_in": 60}"#),
        gives("authorization=Bearer t", Some(60))
    );
    assert_eq!(parse_output(r#"{"X-A": "1", "X-B": "2"}"#), gives("x-a=1;x-b=2", None));
    assert_eq!(parse_output("X-A: 1\r\nX-B: b: c\n"), gives("x-a=1;x-b=b: c", None));
    for junk in
        ["", "{}", "{", "two words", "Please log in: now", r#"{"token": "a\nb"}"#, r#"{"X": 1}"#]
    {
        assert_eq!(parse_output(junk), None, "{junk}");
    }
}

#[tokio::test]
async fn a_lease_has_one_holder_until_it_is_given_up_or_runs_out() {
    let (store, lease) = (MemoryTokenStore::default(), Duration::from_secs(3600));
    assert!(store.lock("key", "first", lease).await.unwrap());
    store.unlock("key", "second").await.unwrap();
    assert!(!store.lock("key", "second", lease).await.unwrap());
    store.unlock("key", "first").await.unwrap();
    assert!(store.lock("key", "second", Duration::ZERO).await.unwrap());
    assert!(store.lock("key", "third", lease).await.unwrap());
}

#[tokio::test]
async fn a_link_is_one_users_and_works_once() {
    let entry = json!({"url": "http://127.0.0.1/mcp", "auth": "secret", "share": "user"});
    let pool =
        Pool::new(Config::default().with_server(ServerConfig::from_json("s", &entry).unwrap()));
    let ticket = async |user: &str| {
        pool.agent("default").unwrap().for_user(user).link_ticket("s").await.unwrap()
    };
    let (adas, bobs) = (ticket("ada").await, ticket("bob").await);
    assert_eq!(ticket("ada").await, adas);
    assert_eq!(pool.link(&bobs).await.unwrap().user.as_deref(), Some("bob"));
    pool.consume_link(&adas).await.unwrap();
    assert_eq!(pool.consume_link(&adas).await, Err(LoginError::Expired));
    assert_ne!(ticket("ada").await, adas);
    assert_eq!(pool.link(&adas).await.unwrap_err(), LoginError::Expired);
}

#[test]
fn settings_that_cannot_work_are_refused_with_a_hint() {
    let cases = [
        (json!({"auth": "oath"}), "did you mean `oauth`"),
        (json!({"auth": {"type": "secret", "heder": "X"}}), "did you mean `header`"),
        (json!({"auth": {"command": ["id"]}}), "only run from a config file"),
        (json!({"oauth": {"flow": "client_credentials"}}), "no `client_id`"),
        (json!({"client_key": "key.pem"}), "needs a `client_cert`"),
        (
            json!({"share": "agent", "identity_header": {"name": "X", "value_from": "user"}}),
            "remove `share`",
        ),
    ];
    for (mut entry, expected) in cases {
        entry["url"] = "http://127.0.0.1/mcp".into();
        let fault = ServerConfig::from_json("s", &entry).unwrap_err().diagnostic().summary();
        assert!(fault.contains(expected), "{fault}");
    }
}
