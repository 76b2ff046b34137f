//! Signing in to the dashboard, and access to its data. A browser tests the page itself, in
//! `interop/suites/test_dashboard.py`.

use mcpool_testkit::ADMIN_TOKEN;
use serde_json::json;

use crate::home;

#[tokio::test]
async fn a_link_signs_in_once_and_holds_no_token() {
    let gateway = home(json!({})).serve().await;
    let link = gateway.home().run(&["dashboard", "--json"]).await.json();
    let (origin, code) = link["url"].as_str().unwrap().split_once("/#code=").unwrap();
    assert_eq!(origin, format!("http://{}", gateway.address()));
    assert!(!code.contains(ADMIN_TOKEN));

    let send = |method, path, token| gateway.http().request(method, path).bearer(token).send();
    assert_eq!(send("GET", "/v1/status", code).await.status, 401);
    assert_eq!(send("POST", "/dashboard/sign-in", "").await.status, 401);
    assert!(send("POST", "/dashboard/sign-in", code).await.text().await.contains(ADMIN_TOKEN));
    assert_eq!(send("POST", "/dashboard/sign-in", code).await.status, 401);
}

#[tokio::test]
async fn only_the_admin_gets_data() {
    let gateway = home(json!({})).serve().await;
    for (method, path) in [
        ("GET", "/"),
        ("POST", "/dashboard/codes"),
        ("GET", "/dashboard/activity"),
        ("GET", "/dashboard/agents/default/tools"),
        ("GET", "/dashboard/agents/default/logs/s"),
    ] {
        let request = || gateway.http().request(method, path);
        assert_eq!(request().send().await.status, 401, "{path}");
        assert_eq!(request().bearer("wrong").send().await.status, 401, "{path}");
        assert_eq!(request().bearer(ADMIN_TOKEN).send().await.status, 200, "{path}");
    }
}
