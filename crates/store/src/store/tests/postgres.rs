//! Tests of what only Postgres does. `scripts/interop store` runs those that are ignored.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

#[test]
fn no_fault_in_a_url_shows_its_password() {
    for url in [
        "postgres://me:hush@host:port/db",
        "postgres://me:12/hush@host/db",
        "postgres://me:12?hush@host/db",
        "postgres://me:12#hush@host/db",
        "postgres://host/db?pasword=hush",
        "postgres://host/db?password=x&hush",
        "postgres://host/db?sslmode=hush",
        "mysql://me:hush@host/db",
    ] {
        let error = Store::postgres(url, KEY).expect_err(url);
        assert!(!format!("{error} {error:?}").contains("hush"), "{error:?}");
    }
    for url in ["postgresql://me:hush@host:1/db", "postgres://me@host:1/db?password=hush"] {
        let store = Store::postgres(url, KEY).unwrap();
        assert_eq!(format!("{store:?}"), "Store(postgres://me@host:1/db)");
        assert!(store.is_shared());
    }
    for keys in ["", "hush", &format!("{KEY},")] {
        assert!(matches!(Store::postgres("postgres://host", keys), Err(StoreError::NoSharedKey)));
    }
}

#[test]
fn tls_settings_that_would_check_less_than_they_say_are_refused() {
    for (query, advice) in [
        ("sslrootcert=system&sslmode=verify-ca", "verify-full"),
        ("sslrootcert=system&sslmode=prefer", "verify-full"),
        ("sslrootcert=ca.pem&sslmode=require&sslcert=me.pem", "together"),
        ("sslrootcert=ca.pem&sslmode=verify-ca&host=/run/postgresql", "socket"),
    ] {
        let error = Store::postgres(&format!("postgres://host/db?{query}"), KEY).expect_err(query);
        assert!(error.to_string().contains(advice), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn the_first_node_sets_the_key_before_anything_is_encrypted() {
    let db = ScratchDb::postgres().await;
    let (one, other) = (db.open(), db.open_with(&[OTHER_KEY]));
    let (one, other) = tokio::join!(one.change_log().latest(), other.change_log().latest());
    assert_ne!(one.is_ok(), other.is_ok());
    assert!(one.and(other).unwrap_err().to_string().contains("MCPOOL_SECRET_KEY"));
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn locked_rule_state_loses_no_update() {
    let db = ScratchDb::postgres().await;
    race(&db, |store| async move {
        for _ in 0..20 {
            let locked = store.rule_states().lock("shop", "ada").await?;
            let count: u32 = locked.json().map_or(0, |text| text.parse().unwrap());
            locked.save(&(count + 1).to_string()).await?;
        }
        Ok::<_, StoreError>(())
    })
    .await;
    let store = db.open();
    drop(store.rule_states().lock("shop", "ada").await.unwrap());
    assert_eq!(store.rule_states().lock("shop", "ada").await.unwrap().json(), Some("120"));
    store.rule_states().lock("shop", "bob").await.unwrap().release().await;
    assert_eq!(store.rule_states().get("shop", "bob").await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn a_node_that_freezes_does_not_keep_its_locks() {
    let db = ScratchDb::postgres().await;
    let (frozen, other) = (db.open(), db.open());
    let stuck = frozen.rule_states().lock("shop", "ada").await.unwrap();
    other.rule_states().lock("shop", "ada").await.unwrap().save("other").await.unwrap();
    assert!(stuck.save("late").await.is_err());
    assert_eq!(frozen.rule_states().get("shop", "ada").await.unwrap().as_deref(), Some("other"));
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn writers_that_deadlock_both_succeed() {
    let db = ScratchDb::postgres().await;
    let store = db.open();
    let [one, other] = [
        "UPDATE audit_counter SET bytes = bytes + 1",
        "UPDATE change_counter SET latest = latest + 1",
    ];
    let pause = "SELECT '' FROM pg_sleep(0.3)";
    let write = |order: [&'static str; 3]| store.0.write(order.map(sql));
    tokio::try_join!(write([one, pause, other]), write([other, pause, one])).unwrap();
    assert_eq!(store.change_log().latest().await.unwrap(), 2);
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn notifications_cross_nodes_also_after_every_connection_was_cut() {
    let db = ScratchDb::postgres().await;
    let (writer, reader) = (db.open(), db.open());
    let mut watch = reader.change_log().watch();
    let others =
        "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    for agent in ["before", "after"] {
        let listener =
            || sql(format!("SELECT '' {others} AND state = 'idle' AND query LIKE 'LISTEN%'"));
        let listening = async {
            while writer.0.read(listener()).await.unwrap().is_empty() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(HANG_TIMEOUT, listening).await.unwrap();
        writer.agents().put(agent, "{}", None).await.unwrap();
        timeout(HANG_TIMEOUT, watch.wait(NEVER)).await.unwrap();
        assert!(reader.agents().get(agent).await.unwrap().is_some());
        let cut = format!("SELECT pg_terminate_backend(pid, 3000)::text {others}");
        db.open().0.read(sql(cut)).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs MCPOOL_TEST_POSTGRES"]
async fn a_commit_whose_answer_is_lost_says_so_and_is_not_repeated() {
    let db = ScratchDb::postgres().await;
    let (mut url, to_lose) = (db.url(), Arc::new(AtomicUsize::new(0)));
    let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(relay.local_addr().unwrap().port())).unwrap();
    url.set_query(Some("sslmode=disable"));
    tokio::spawn(lose_commits(relay, server, to_lose.clone()));

    let store = Store::postgres(url.as_str(), KEY).unwrap();
    store.change_log().latest().await.unwrap();
    to_lose.store(2, Relaxed);
    let error = store.0.write(log_change("topic", "id")).await.err().unwrap().to_string();
    assert!(error.contains("may or may not have been kept"), "{error}");
    assert_eq!(store.change_log().latest().await.unwrap(), 1);

    assert!(
        store
            .audit_batches()
            .add("id", "record".into(), &Default::default(), FOR_EVER)
            .await
            .is_err()
    );
    store.audit_batches().add("id", "record".into(), &Default::default(), FOR_EVER).await.unwrap();
    assert_eq!(
        store.audit_batches().list(AuditCursor::Forward(0), None, 9).await.unwrap().len(),
        1
    );
}

/// Relays connections, and cuts one where the server says that it has committed.
async fn lose_commits(relay: TcpListener, server: String, to_lose: Arc<AtomicUsize>) {
    while let Ok((client, _)) = relay.accept().await {
        let (mut from_client, mut to_client) = client.into_split();
        let (mut from_server, mut to_server) =
            TcpStream::connect(&server).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
        let to_lose = to_lose.clone();
        tokio::spawn(async move {
            let mut buffer = [0; 8192];
            while let Ok(count @ 1..) = from_server.read(&mut buffer).await {
                let is_lost = buffer[..count].windows(7).any(|it| it == b"COMMIT\0")
                    && to_lose.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
                if is_lost || to_client.write_all(&buffer[..count]).await.is_err() {
                    break;
                }
            }
        });
    }
}
