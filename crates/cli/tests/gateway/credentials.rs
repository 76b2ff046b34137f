//! Certificates, proxies, identity headers, and commands that print tokens.

use std::net::SocketAddr;

use crate::support::*;

fn address(server: &Server) -> SocketAddr {
    server.url().split('/').nth(2).and_then(|address| address.parse().ok()).expect("an address")
}

async fn call(home: &Home) -> Output {
    home.run(&["call", "s__echo", "text=hello"]).await
}

#[tokio::test]
async fn mutual_tls_works_in_each_form_and_a_fault_names_its_setting() {
    let (server, certificates) = (Server::http(Script::modern()), Certificates::generate());
    let tls_proxy = Proxy::mutual_tls(&certificates, address(&server)).await;
    let [ca, cert, key, both] = ["ca", "cert", "key", "both"].map(|name| certificates.file(name));
    let other_key = Certificates::generate();
    let forms = [
        (json!({"client_cert": both}), None),
        (json!({"client_cert": cert, "client_key": key}), None),
        (json!({"client_cert": [cert, key]}), None),
        (json!({"client_cert": [cert, key, "not needed"]}), None),
        (json!({}), Some("unavailable")),
        (json!({"client_cert": cert}), Some("holds no PEM private key")),
        (json!({"client_cert": [cert, other_key.file("key")]}), Some("does not go with")),
        (json!({"client_cert": [cert, key], "client_key": key}), Some("not in a known form")),
        (json!({"client_cert": "missing.pem"}), Some("missing.pem")),
    ];
    for (form, fault) in forms {
        let entry = json!({"url": format!("https://{}/mcp", tls_proxy.address), "ssl_verify": ca});
        let output = call(&home(with_server(&server, merged(entry, form.clone())))).await;
        assert_eq!(output.code == Some(0), fault.is_none(), "{form}: {output:?}");
        assert_mentions(&(output.stdout + &output.stderr), fault.unwrap_or("hello"));
    }
}

#[tokio::test]
async fn https_is_tunnelled_through_the_proxy_which_alone_sees_its_password() {
    let (server, certificates) = (Server::http(Script::modern()), Certificates::generate());
    let tls_proxy = Proxy::mutual_tls(&certificates, address(&server)).await;
    let proxy = Proxy::http(tls_proxy.address).await;
    let host = format!("mcp.localhost:{}", tls_proxy.address.port());
    let entry = json!({
        "url": format!("https://{host}/mcp"),
        "ssl_verify": certificates.file("ca"),
        "client_cert": certificates.file("both"),
    });
    let home = home(with_server(&server, entry))
        .with_env("HTTPS_PROXY", &format!("http://me:pw@{}", proxy.address));
    assert_mentions(&call(&home).await.stdout, "hello");
    assert!(
        proxy.request_heads()[0].starts_with(&format!("CONNECT {host} ")),
        "{:?}",
        proxy.request_heads()
    );
    assert_mentions(&proxy.request_heads()[0], "proxy-authorization: Basic bWU6cHc=");
    assert!(server.ledger().arrivals().all(|it| it.header("proxy-authorization").is_none()));
}

#[tokio::test]
async fn plain_http_is_forwarded_by_the_proxy_and_loopback_is_not() {
    let server = Server::http(Script::modern());
    let proxy = Proxy::http(address(&server)).await;
    let proxied = |entry| {
        home(with_server(&server, entry))
            .with_env("HTTP_PROXY", &format!("http://{}", proxy.address))
    };
    assert_mentions(&call(&proxied(json!({}))).await.stdout, "hello");
    assert_eq!(proxy.request_heads(), [""; 0]);
    let url = server.url().replace("127.0.0.1", "mcp.localhost");
    assert_mentions(&call(&proxied(json!({"url": url}))).await.stdout, "hello");
    assert!(
        proxy.request_heads()[0].starts_with(&format!("POST {url} ")),
        "{:?}",
        proxy.request_heads()
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "it runs programs of Unix")]
async fn another_origin_gets_no_configured_header_and_no_token() {
    let target = Server::http(Script::legacy());
    let moved = Server::http(Script { redirect: Some(target.url()), ..Script::legacy() });
    let settings = json!({
        "headers": {"X-Api-Key": "of-the-first"},
        "identity_header": {"name": "X-Caller", "value": "of-the-first"},
        "auth": {"command": ["echo", "of-the-first"]},
    });
    serve_one(&moved, settings).await.modern().echo("s__echo", "hello").await;
    let ledger = target.ledger();
    assert!(
        ledger.arrivals().flat_map(|it| it.headers.values()).all(|it| !it.contains("of-the-first"))
    );
}

#[tokio::test]
async fn the_identity_header_names_the_agent_and_yields_to_a_configured_one() {
    let server = Server::http(Script::modern());
    let cases = [
        (json!({"identity_header": {"name": "X-Caller", "value": "fixed"}}), Some("fixed")),
        (
            json!({"identity_header": {"name": "X-Caller", "value_from": "profile"}}),
            Some("default"),
        ),
        (json!({"identity_header": {"name": "X-Caller", "value_from": "user"}}), None),
        (
            json!({"identity_header": {"name": "X-Caller", "value": "a"}, "headers": {"x-caller": "b"}}),
            Some("b"),
        ),
        (json!({"identity_header": {"name": "not a name", "value": "a"}}), None),
    ];
    for (settings, expected) in cases {
        assert_eq!(call(&home(with_server(&server, settings))).await.code, Some(0));
        assert_eq!(server.ledger().last("tools/call").header("x-caller"), expected);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "it runs programs of Unix")]
async fn a_commands_token_is_cached_until_the_server_refuses_it() {
    let oauth_server = OAuthServer::start().await;
    let script = "echo ran >> runs; cat \"$TOKEN_FILE\"";
    let entry = json!({"url": oauth_server.url(), "auth": {"command": ["sh", "-c", script]}, "env": {"TOKEN_FILE": "printed"}});
    let home = home(json!({"mcp_servers": {"s": entry}}));
    let print = |account| {
        let printed =
            json!({"access_token": oauth_server.personal_token(account), "expires_in": 3600});
        std::fs::write(home.path().join("printed"), printed.to_string()).unwrap();
    };
    let runs = || std::fs::read_to_string(home.path().join("runs")).unwrap().lines().count();
    print("first");
    let gateway = home.serve().await;
    let client = gateway.modern();
    let twenty = async |expected: &str| {
        let replies = join_all((0..20).map(|_| client.call("s__whoami", json!({})))).await;
        replies.iter().for_each(|reply| assert_eq!(reply.text(), expected));
    };
    twenty("first: read").await;
    assert_eq!(runs(), 1);
    oauth_server.state().expire_tokens();
    print("second");
    twenty("second: read").await;
    assert_eq!(runs(), 2);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "it runs programs of Unix")]
async fn a_token_command_that_fails_or_hangs_is_reported_with_the_cause() {
    let server = Server::http(Script::modern());
    let cases = [
        ("echo 'run cloud login' >&2; exit 3", NEVER as f64, "exited with status 3"),
        ("echo two words", NEVER as f64, "printed neither"),
        ("yes", NEVER as f64, "printed more than"),
        ("sleep 3600", 0.1, "did not finish"),
    ];
    for (script, timeout, expected) in cases {
        let settings = json!({"auth": {"command": ["sh", "-c", script], "timeout": timeout}});
        let output = call(&home(with_server(&server, settings))).await;
        assert_eq!(output.code, Some(1));
        assert_mentions(&(output.stdout + &output.stderr), expected);
    }
    assert_eq!(server.ledger().arrivals().count(), 0);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "it runs programs of Unix")]
async fn a_databricks_profile_is_asked_for_its_token_unless_a_header_has_one() {
    let server = Server::http(Script::modern());
    let profile = json!({"auth": {"type": "databricks", "profile": "dev"}});
    let given = merged(profile.clone(), json!({"headers": {"Authorization": "Bearer mine"}}));
    for (settings, expected) in
        [(profile, "Bearer auth.token.--profile.dev"), (given, "Bearer mine")]
    {
        let home = home(with_server(&server, settings));
        let says = r#"IFS=.; echo "{\"access_token\": \"$*\"}""#;
        let folder = install_script(&home, "databricks", says).parent().unwrap().to_owned();
        assert_eq!(call(&home.with_env("PATH", folder.to_str().unwrap())).await.code, Some(0));
        assert_eq!(server.ledger().last("tools/call").header("authorization"), Some(expected));
    }
}
