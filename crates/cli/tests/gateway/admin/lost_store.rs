//! An orderly stop leaves all of the store in `store.db`, and a gateway that a key has closed stays
//! closed whatever happens to the store.

use std::fs;

use super::*;

const MARKER: &str = "keys-required";

async fn create_key(home: &Home) -> Credential {
    Credential::new(&home.run(&["keys", "create", "--json"]).await.json(), "/mcp")
}

async fn anonymous_status(gateway: &Gateway) -> u16 {
    initialize_request(gateway, "/mcp").send().await.status
}

/// A new home with only the file `store.db` of this one.
fn copy_of_store_file(original: &Home) -> Home {
    let copy = home(json!({}));
    fs::copy(original.path().join("store.db"), copy.path().join("store.db")).unwrap();
    copy
}

async fn assert_in_store_file(home: &Home, key: &Credential) {
    assert_mentions(&copy_of_store_file(home).run(&["keys", "list"]).await.stdout, &key.id);
}

fn remove_store(home: &Home) {
    for file in ["store.db", "store.db-wal", "store.db-shm"] {
        let _ = fs::remove_file(home.path().join(file));
    }
}

#[tokio::test]
async fn a_command_and_a_gateway_checkpoint_while_another_process_has_the_store_open() {
    let home = home(json!({}));
    let (stopping, staying) = (home.serve().await, home.serve().await);
    let first = Credential::key(&staying, json!({"agent": "default"})).await;
    assert_eq!(first.initialize_status(&stopping).await, 200);
    assert_in_store_file(&home, &create_key(&home).await).await;

    let key = Credential::key(&stopping, json!({"agent": "default"})).await;
    stopping.stop().await;
    assert_in_store_file(&home, &key).await;
    assert_eq!(key.initialize_status(&staying).await, 200);
}

#[tokio::test]
async fn a_home_stays_closed_when_its_store_loses_the_keys() {
    for loss in ["log", "emptied", "deleted", "elsewhere"] {
        let mut home = home(json!({}));
        let gateway = home.serve().await;
        Credential::key(&gateway, json!({"agent": "default"})).await;
        gateway.signal(Signal::KILL);
        gateway.exit_code().await;
        match loss {
            "log" => fs::remove_file(home.path().join("store.db-wal")).unwrap(),
            "emptied" => fs::write(home.path().join("store.db"), "").unwrap(),
            "deleted" => remove_store(&home),
            _ => {
                let url = format!("sqlite://{}", home.path().join("other.db").display());
                home = home.with_env("MCPOOL_STORE", &url);
            }
        }
        let gateway = home.serve().await;
        assert_eq!(anonymous_status(&gateway).await, 401, "{loss}");
        let marker = home.path().join(MARKER);
        gateway.wait_for_log(&format!("delete {} and restart", marker.display())).await;
        gateway.stop().await;

        fs::remove_file(marker).unwrap();
        assert_eq!(anonymous_status(&home.serve().await).await, 200, "{loss}");
    }
}

#[tokio::test]
async fn keys_that_the_home_has_no_record_of_are_recorded_at_the_next_start() {
    let original = home(json!({}));
    create_key(&original).await;
    let home = copy_of_store_file(&original);
    drop(home.serve().await);
    remove_store(&home);
    let gateway = home.serve().await;
    assert_eq!(anonymous_status(&gateway).await, 401);
    let key = Credential::key(&gateway, json!({"agent": "default"})).await;
    assert_eq!(key.initialize_status(&gateway).await, 200);
}
