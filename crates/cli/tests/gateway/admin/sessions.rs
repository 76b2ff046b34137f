//! Sessions that are created through the admin API.

use super::*;

#[tokio::test]
async fn servers_are_shared_as_far_as_their_scope_says() {
    let server = Server::stdio(Script::legacy());
    let entries = ["agent", "user", "session"]
        .map(|share| (share, server.entry_with(json!({"share": share}))));
    let gateway = serve(json!({"mcp_servers": Value::from_iter(entries)})).await;
    let pids = async |credential: &Credential, era| {
        let client = credential.client(&gateway, era).await;
        join_all(["agent__echo", "user__echo", "session__echo"].map(|tool| client.echo(tool, "a")))
            .await
    };
    let same = |a: &[u32], b: &[u32]| a.iter().zip(b).map(|(a, b)| a == b).collect::<Vec<_>>();
    let of = |user: &str| json!({"agent": "default", "user": user});
    let session = Credential::session(&gateway, of("ann")).await;
    let first = pids(&session, Era::Modern).await;
    assert_eq!(pids(&session, Era::Legacy).await, first);
    let other = pids(&Credential::session(&gateway, of("bob")).await, Era::Modern).await;
    assert_eq!(same(&first, &other), [true, false, false]);
    let by_key = pids(&Credential::key(&gateway, of("ann")).await, Era::Modern).await;
    assert_eq!(same(&first, &by_key), [true, true, false]);
    let by_other_key = pids(&Credential::key(&gateway, of("ann")).await, Era::Modern).await;
    assert_eq!(same(&by_key, &by_other_key), [true, true, false]);
}

#[tokio::test]
async fn deleting_a_session_closes_its_streams_and_stops_its_servers() {
    let server = Server::stdio(Script::legacy());
    let gateway = serve_one(&server, json!({"share": "session"})).await;
    let ending = Credential::session(&gateway, json!({"agent": "default"})).await;
    let staying = Credential::session(&gateway, json!({"agent": "default"})).await;
    let (client, other) =
        (ending.client(&gateway, Era::Modern).await, staying.client(&gateway, Era::Legacy).await);
    let pids = (client.echo("s__echo", "a").await, other.echo("s__echo", "a").await);
    let (_, stream) = open_listening_stream(&gateway, &ending).await;
    let listening = client.listen(&[]).await.unwrap();
    let paused =
        client.start_call("s__echo", plan("parked", [Step::elicit("Sure?")])).reply().await;
    assert_eq!(paused.result()["resultType"], "input_required");

    let path = format!("/v1/sessions/{}", ending.id);
    assert_eq!(gateway.admin("DELETE", &path, NO_BODY).await.0, 204);
    assert_eq!(ending.initialize_status(&gateway).await, 401);
    assert_eq!(initialize_status(&gateway, &ending.path, ADMIN_TOKEN).await, 404);
    assert_eq!(gateway.admin("GET", &path, NO_BODY).await.0, 404);
    wait_for_end(stream).await;
    assert!(listening.reply().await.is_failure());
    process::wait_for_exit(&[pids.0]).await;
    assert_eq!(other.echo("s__echo", "b").await, pids.1);
}

#[tokio::test]
async fn a_session_or_a_key_can_expire() {
    let gateway = serve(json!({})).await;
    let brief = json!({"agent": "default", "expires_in": 2});
    for credential in
        [Credential::session(&gateway, brief.clone()).await, Credential::key(&gateway, brief).await]
    {
        // On a slow machine the credential may have expired already.
        let path = credential.path.replace("/mcp", "/sse");
        wait_for_end(gateway.http().request("GET", &path).bearer(&credential.token).send().await)
            .await;
        assert_eq!(credential.initialize_status(&gateway).await, 401);
    }
    assert_eq!(ok(&gateway, "GET", "/v1/sessions", NO_BODY).await["sessions"], json!([]));
}

#[tokio::test]
async fn an_idle_session_releases_its_servers_and_stays_valid() {
    let server = Server::stdio(Script::legacy());
    let config = merged(
        with_server(&server, json!({"share": "session"})),
        json!({"limits": {"session_idle": 0.3}}),
    );
    let gateway = serve(config).await;
    let client = Credential::session(&gateway, json!({"agent": "default"}))
        .await
        .client(&gateway, Era::Modern)
        .await;
    let pid = client.echo("s__echo", "a").await;
    process::wait_for_exit(&[pid]).await;
    assert_ne!(client.echo("s__echo", "b").await, pid);
}

#[tokio::test]
async fn a_bad_session_is_refused() {
    let gateway = serve(json!({})).await;
    let cases = [
        (json!({}), 400, "agent"),
        (json!({"agent": "absent"}), 404, "absent"),
        (json!({"agent": "default", "user": "a\nb"}), 400, "`user`"),
        (json!({"agent": "default", "expires_in": -1}), 400, "`expires_in`"),
        (json!({"agent": "default", "polices": []}), 400, "polices"),
        (json!({"agent": "default", "policies": [{"action": "refuse"}]}), 400, "`action`"),
    ];
    for (body, expected, mention) in cases {
        let (status, answer) = gateway.admin("POST", "/v1/sessions", body).await;
        assert_eq!(status, expected, "{answer}");
        assert_mentions(text(&answer["error"]), mention);
    }
}

#[tokio::test]
async fn a_sessions_rules_and_labels_apply_to_all_its_callers_and_survive_a_restart() {
    let server = Server::stdio(Script::legacy());
    let deny = |when: &str| json!([{"when": when, "action": "deny"}]);
    let rules = json!({"policies": deny("'guest' in labels && args.text == 'labelled'")});
    let home = home(merged(with_server(&server, json!({})), rules));
    let gateway = home.serve().await;
    let mut own = deny("args.text == 'ruled' && principal.user == 'ann'");
    own.as_array_mut().unwrap().push(json!({"action": "allow"}));
    let request = json!({"agent": "default", "user": "ann", "labels": ["guest"], "policies": own});
    let bound = Credential::session(&gateway, request).await;
    let free = Credential::session(&gateway, json!({"agent": "default", "user": "ann"})).await;
    gateway.stop().await;

    let gateway = home.serve().await;
    let endpoints = [
        (&*bound.path, &*bound.token, Some("denied")),
        ("/mcp", &bound.token, Some("denied")),
        (&bound.path, ADMIN_TOKEN, Some("denied")),
        (&free.path, &free.token, None),
    ];
    for (path, token, expected) in endpoints {
        for era in [Era::Legacy, Era::Modern] {
            let client = gateway.client(ClientOptions::http(era).at(path, token)).await;
            client.echo("s__echo", "plain").await;
            for text in ["labelled", "ruled"] {
                let reply = client.call("s__echo", json!({"text": text})).await;
                assert_eq!(reply.failure(), expected, "{text} at {path}");
            }
        }
    }
}
