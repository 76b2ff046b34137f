//! JWT authentication, and how a client learns where to get a token.

use aws_lc_rs::hmac;

use super::issuer::{AUDIENCE, Issuer, Signer, encode, now};
use super::*;

#[tokio::test]
async fn every_algorithm_accepts_its_own_signature_and_no_other() {
    let algorithms = [
        "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA",
        "Ed25519",
    ];
    let signers = algorithms.map(|algorithm| Signer::new(algorithm, algorithm));
    let issuer = Issuer::new(&signers.each_ref()).await;
    let gateway = serve(issuer.auth(json!({}))).await;
    for (algorithm, signer) in algorithms.iter().zip(&signers) {
        let [ann, bob] =
            ["ann", "bob"].map(|sub| signer.token(&issuer.claims(json!({"sub": sub}))));
        assert_eq!(initialize_status(&gateway, "/mcp", &ann).await, 200, "{algorithm}");
        let mixed = [ann.rsplit_once('.').unwrap().0, bob.rsplit_once('.').unwrap().1].join(".");
        assert_eq!(initialize_status(&gateway, "/mcp", &mixed).await, 401, "{algorithm}");
    }
}

#[tokio::test]
async fn each_of_several_issuers_is_trusted_with_its_own_keys_only() {
    let signers = ["ES256", "ES256"].map(|algorithm| Signer::new(algorithm, "the-same-id"));
    let issuers = [Issuer::new(&[&signers[0]]).await, Issuer::new(&[&signers[1]]).await];
    let jwt = issuers.each_ref().map(|it| json!({"issuer": it.url, "audience": AUDIENCE}));
    let gateway = serve(json!({"auth": {"jwt": jwt}})).await;
    for (signer, issuer, status) in [(0, 0, 200), (1, 1, 200), (0, 1, 401), (1, 0, 401)] {
        let token = signers[signer].token(&issuers[issuer].claims(json!({})));
        assert_eq!(initialize_status(&gateway, "/mcp", &token).await, status, "{signer}, {issuer}");
    }
}

#[tokio::test]
async fn only_a_valid_token_of_the_issuer_is_accepted() {
    let signers =
        ["RS256", "PS256", "ES256", "EdDSA"].map(|algorithm| Signer::new(algorithm, algorithm));
    let issuer = Issuer::new(&signers.each_ref()).await;
    let gateway = serve(issuer.auth(json!({}))).await;
    let good = issuer.claims(json!({"aud": ["another", AUDIENCE], "nbf": now()}));
    for signer in &signers {
        assert_eq!(
            initialize_status(&gateway, "/mcp", &signer.token(&good)).await,
            200,
            "{}",
            signer.public
        );
    }

    let signed = |changes| signers[0].token(&issuer.claims(changes));
    let unsigned = |alg| {
        format!(
            "{}.{}",
            encode(json!({"alg": alg, "kid": "RS256"}).to_string()),
            encode(good.to_string())
        )
    };
    let public_as_secret =
        hmac::Key::new(hmac::HMAC_SHA256, text(&signers[0].public["n"]).as_bytes());
    let confused = encode(hmac::sign(&public_as_secret, unsigned("HS256").as_bytes()));
    let others_signature = signed(json!({"sub": "bob"})).rsplit('.').next().unwrap().to_owned();
    let cases = [
        (signed(json!({"iss": "https://example.com"})), "another issuer"),
        (signed(json!({"aud": "another"})), "another audience"),
        (signed(json!({"aud": null})), "another audience"),
        (signed(json!({"exp": now() - 30})), "has expired"),
        (signed(json!({"exp": "never"})), "no expiry"),
        (signed(json!({"nbf": now() + NEVER})), "not begun"),
        (signed(json!({"sub": ""})), "no subject"),
        (signed(json!({"agent": [7]})), "agent claim"),
        (signed(json!({"agent": "absent"})), "does not exist"),
        (Signer::new("ES256", "ES256").token(&good), "no key of the issuer"),
        (format!("{}.", unsigned("none")), "no key of the issuer"),
        (format!("{}.{confused}", unsigned("HS256")), "no key of the issuer"),
        (format!("{}.{others_signature}", unsigned("RS256")), "no key of the issuer"),
        ("a.b.c".to_owned(), "unknown"),
    ];
    for (token, mention) in cases {
        let response = initialize_request(&gateway, "/mcp").bearer(&token).send().await;
        assert_eq!(response.status, 401, "{mention}");
        assert_mentions(response.header("www-authenticate").unwrap(), r#"error="invalid_token""#);
        assert_mentions(&response.text().await, mention);
    }
}

#[tokio::test]
async fn keys_are_followed_through_an_outage_and_a_rotation() {
    let (old, new) = (Signer::new("ES256", "old"), Signer::new("ES256", "new"));
    let issuer = Issuer::new(&[]).await;
    let gateway = serve(issuer.auth(json!({"jwks_url": format!("{}/keys", issuer.url)}))).await;
    let status = async |signer: &Signer| {
        initialize_status(&gateway, "/mcp", &signer.token(&issuer.claims(json!({})))).await
    };
    assert_eq!(status(&old).await, 503);
    gateway.wait_for_log("cannot fetch the keys").await;
    for signer in [&old, &new] {
        issuer.publish(&[signer]);
        // One token for all tries, since many different wrong ones would count as guessing.
        let token = signer.token(&issuer.claims(json!({})));
        let status = async || initialize_status(&gateway, "/mcp", &token).await;
        eventually("the key to be accepted", status, |&code| code == 200).await;
    }
    issuer.publish(&[]);
    assert_eq!([status(&old).await, status(&new).await], [401, 200]);
}

#[tokio::test]
async fn the_challenge_leads_to_the_issuer() {
    let signer = Signer::new("ES256", "k");
    let issuer = Issuer::new(&[&signer]).await;
    let auth = json!({"public_url": "https://mcp.example.com/", "jwt": {"issuer": issuer.url, "scopes": ["use"]}});
    let gateway = serve(json!({"auth": auth, "agents": {"shop": {}}})).await;
    let (path, resource) = ("/v1/agents/shop/mcp", "https://mcp.example.com/v1/agents/shop/mcp");
    let metadata = format!("/.well-known/oauth-protected-resource{path}");

    let response = initialize_request(&gateway, path).send().await;
    let expected = format!(
        r#"Bearer realm="mcpool", resource_metadata="https://mcp.example.com{metadata}", scope="use""#
    );
    assert_eq!((response.status, response.header("www-authenticate")), (401, Some(&*expected)));
    let found = gateway.http().request("GET", &metadata).send().await.reply().await;
    assert_eq!(found["resource"], resource);
    assert_eq!(
        [&found["authorization_servers"], &found["scopes_supported"]],
        [&json!([issuer.url]), &json!(["use"])]
    );

    let token = |agent, scope| {
        signer.token(&issuer.claims(json!({"aud": resource, "agent": agent, "scope": scope})))
    };
    assert_eq!(initialize_status(&gateway, path, &token("shop", "read use")).await, 200);
    assert_eq!(initialize_status(&gateway, "/mcp", &token("default", "use")).await, 401);
    let response = initialize_request(&gateway, path).bearer(&token("shop", "user")).send().await;
    assert_eq!(response.status, 403);
    assert_mentions(response.header("www-authenticate").unwrap(), "insufficient_scope");
}

#[tokio::test]
async fn a_renewed_token_keeps_its_legacy_session() {
    let signer = Signer::new("ES256", "k");
    let issuer = Issuer::new(&[&signer]).await;
    let gateway = serve(issuer.auth(json!({}))).await;
    let token = |changes| signer.token(&issuer.claims(changes));
    let initialized = initialize_request(&gateway, "/mcp").bearer(&token(json!({}))).send().await;
    let ping = gateway.http().post("/mcp", r#"{"jsonrpc":"2.0","id":2,"method":"ping"}"#);
    let ping = ping.header("mcp-session-id", initialized.header("mcp-session-id").unwrap());
    assert_eq!(ping.bearer(&token(json!({"jti": "renewed"}))).send().await.status, 200);
}

#[tokio::test]
async fn each_request_of_a_legacy_session_is_judged_by_its_own_token() {
    let (server, signer) = (Server::stdio(Script::legacy()), Signer::new("ES256", "k"));
    let issuer = Issuer::new(&[&signer]).await;
    let rule = json!({"when": "!('ops' in principal.claims.groups)", "action": "deny"});
    let rules = merged(with_server(&server, json!({})), json!({"policies": [rule]}));
    let gateway = serve(merged(issuer.auth(json!({"user_claim": "email"})), rules)).await;
    let token = |email: &str, groups: &[&str]| {
        signer.token(&issuer.claims(json!({"email": email, "groups": groups})))
    };
    let (member, former) = (token("ann@example.com", &["ops"]), token("ann@example.com", &[]));
    let client = gateway.client(ClientOptions::http(Era::Legacy).at("/mcp", &member)).await;
    assert!(!client.tools().await.is_empty());
    client.listen(&[]).await;
    let send = async |token: &str, method: &str, params: Value| {
        let request = client.post(client.compose(method, params).to_string());
        request.without("authorization").bearer(token).send().await
    };
    let call = |text: &str| json!({"name": "s__echo", "arguments": {"text": text}});

    let earlier = client.received(TOOLS_CHANGED).len();
    let reply = send(&former, "tools/call", call("left")).await.reply().await;
    assert_eq!((reply.failure(), server.ledger().runs("left")), (Some("denied"), 0));
    client.wait_for_messages(TOOLS_CHANGED, earlier + 1).await;
    let listed = send(&former, "tools/list", json!({})).await.reply().await;
    assert_eq!(listed.result()["tools"], json!([]));
    assert_eq!(send(&member, "tools/call", call("back")).await.reply().await.text(), "back");
    let other_user = token("bob@example.com", &["ops"]);
    assert_eq!(send(&other_user, "ping", json!({})).await.status, 404);
}

#[tokio::test]
async fn streams_end_with_their_token_and_calls_and_sessions_go_on() {
    let (server, signer) = (Server::stdio(Script::legacy()), Signer::new("ES256", "k"));
    let issuer = Issuer::new(&[&signer]).await;
    let gateway = serve(merged(issuer.auth(json!({})), with_server(&server, json!({})))).await;
    let lasting = signer.token(&issuer.claims(json!({})));
    let client = async |era| gateway.client(ClientOptions::http(era).at("/mcp", &lasting)).await;
    let (legacy, modern) = (client(Era::Legacy).await, client(Era::Modern).await);
    legacy.tools().await;
    let listen = modern.compose("subscriptions/listen", json!({"notifications": {}}));
    let arguments = plan("slow", [Step::Log("error".into()), Step::gate("go")]);
    let call = legacy.compose("tools/call", json!({"name": "s__echo", "arguments": arguments}));
    let open = async |request: &dyn Fn() -> http::Request| {
        retry("a stream to open before its token expires", async || {
            // The leeway for clocks leaves this token two to three seconds.
            let brief = signer.token(&issuer.claims(json!({"exp": now() - 2})));
            let response = request().without("authorization").bearer(&brief).send().await;
            if response.is_stream() { Ok(response) } else { Err(response.status) }
        })
        .await
    };
    let running = open(&|| legacy.post(call.to_string())).await;
    let streams = [
        open(&|| legacy.http("GET")).await,
        open(&|| modern.post(listen.to_string())).await,
        open(&|| gateway.http().request("GET", "/sse")).await,
    ];
    join_all(streams.map(wait_for_end)).await;
    server.open("go");
    assert_eq!(running.reply().await.text(), "slow");
    legacy.echo("s__echo", "the session goes on").await;
}

#[tokio::test]
async fn a_faulty_auth_section_is_an_error() {
    let cases = [
        (json!({"jtw": {}}), "did you mean `jwt`"),
        (json!({"jwt": {"issuer": "https://example.com"}}), "no `audience`"),
        (json!({"jwt": {"issuer": "http://example.com", "audience": "a"}}), "https URL"),
        (json!({"allowed_hosts": ["*.example.com"]}), "wildcard"),
        (json!({"allowed_origins": ["example.com"]}), "takes origins"),
        (json!({"metrics_token": "${UNSET}"}), "UNSET"),
        (json!("oauth"), "must be a map"),
    ];
    for (auth, mention) in cases {
        let output = home(json!({"auth": auth})).run(&["config", "check"]).await;
        assert_eq!(output.code, Some(2), "{output:?}");
        assert_mentions(&output.stderr, mention);
    }
}

#[tokio::test]
async fn rules_see_the_user_and_the_claims() {
    let (server, signer) = (Server::stdio(Script::legacy()), Signer::new("ES256", "k"));
    let issuer = Issuer::new(&[&signer]).await;
    let when = "principal.user != 'ann@example.com' || principal.claims.team != 'ops'";
    let rules = merged(
        with_server(&server, json!({})),
        json!({"policies": [{"when": when, "action": "deny"}]}),
    );
    let gateway = serve(merged(issuer.auth(json!({"user_claim": "email"})), rules)).await;
    for (team, runs) in [("sales", 0), ("ops", 1)] {
        let token = signer.token(&issuer.claims(json!({"email": "ann@example.com", "team": team})));
        let client = gateway.client(ClientOptions::http(Era::Modern).at("/mcp", &token)).await;
        client.call("s__echo", json!({"text": team})).await;
        assert_eq!(server.ledger().runs(team), runs);
    }
}

#[tokio::test]
async fn only_the_chosen_claim_names_the_agent() {
    let signer = Signer::new("ES256", "k");
    let issuer = Issuer::new(&[&signer]).await;
    let gateway = serve(issuer.auth(json!({"agent_claim": "tenant"}))).await;
    put_agent(&gateway, "shop", json!({})).await;
    for (claims, status) in [(json!({"tenant": "shop"}), 200), (json!({"agent": "shop"}), 403)] {
        let token = signer.token(&issuer.claims(claims));
        assert_eq!(initialize_status(&gateway, "/v1/agents/shop/mcp", &token).await, status);
    }
}

#[tokio::test]
async fn entras_scopes_and_app_roles_are_understood() {
    let signer = Signer::new("ES256", "k");
    let issuer = Issuer::new(&[&signer]).await;
    let full = "api://app/mcp";
    for jwt in [
        json!({"scopes": [full], "app_roles": ["Mcp.Call"]}),
        json!({"scopes": ["mcp"], "advertised_scopes": [full], "app_roles": ["Mcp.Call"]}),
    ] {
        let gateway = serve(issuer.auth(jwt)).await;
        let refused = initialize_request(&gateway, "/mcp").send().await;
        assert_mentions(refused.header("www-authenticate").unwrap(), &format!("scope={full:?}"));
        for (claims, status) in [
            (json!({"scp": "other mcp"}), 200),
            (json!({"roles": ["Mcp.Call"]}), 200),
            (json!({"scp": "other", "roles": ["Mcp.Call"]}), 403),
            (json!({"roles": ["mcp"]}), 403),
            (json!({}), 403),
        ] {
            let token = signer.token(&issuer.claims(claims.clone()));
            assert_eq!(initialize_status(&gateway, "/mcp", &token).await, status, "{claims}");
        }
    }
}

#[tokio::test]
async fn every_challenge_names_a_resource_that_the_client_knows_and_the_gateway_takes() {
    let signer = Signer::new("ES256", "k");
    let issuer = Issuer::new(&[&signer]).await;
    let url = "https://mcp.example.com";
    let gateway = serve(json!({"auth": {"public_url": url, "jwt": {"issuer": issuer.url}}})).await;
    for (path, known) in [("/messages", "/sse"), ("/mcp/", "/mcp")] {
        let refused = initialize_request(&gateway, path).send().await;
        let challenge = refused.header("www-authenticate").unwrap();
        let metadata = challenge.split(url).nth(1).unwrap().trim_end_matches('"');
        let found = gateway.http().request("GET", metadata).send().await.reply().await;
        assert_eq!(found["resource"], format!("{url}{known}"));
    }
    let token = signer.token(&issuer.claims(json!({"aud": format!("{url}/mcp/")})));
    assert_eq!(initialize_status(&gateway, "/mcp/", &token).await, 200);
}
