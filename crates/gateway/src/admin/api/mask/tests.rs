use serde_json::{Value, json};

use super::{SpecPart, mask, unmask};

fn spec() -> Value {
    json!({
        "secrets": {"TOKEN": "hush-1"},
        "sampler": {"url": "https://me:hush-2@llm.example.com", "headers": {"X-Key": "hush-3"}},
        "policies": [
            {"name": "one", "redact": {"with": "***"}, "limit": {"key": "user"}},
            {"name": "two", "webhook": {"url": "https://example.com/?token=hush-4", "headers": {"A": "hush-5"}}},
        ],
        "mcp_servers": {
            "env": {"command": "run", "args": ["--token", "hush-6", "--api-key=hush-7", "***", 3], "env": {"N": 1234}},
            "line": {"command": "run --password 'hush-8 too' --key ${TOKEN}", "client_cert": ["c", "k", "hush-9"]},
            "web": {"url": "https://example.com/mcp?key=hush-10", "oauth": {"client_id": "me", "client_secret": "hush-11"}},
        },
    })
}

fn masked() -> Value {
    serde_json::from_slice(&mask(spec().to_string().as_bytes(), SpecPart::Agent)).unwrap()
}

fn sent_back(change: impl FnOnce(&mut Value)) -> Result<Value, String> {
    let mut sent = masked();
    change(&mut sent);
    let sent = serde_json::to_vec_pretty(&sent).unwrap();
    let restored = unmask(&sent, Some(spec().to_string().as_bytes()), SpecPart::Agent)?;
    Ok(serde_json::from_slice(&restored).unwrap())
}

#[test]
fn secrets_are_hidden_and_all_else_is_shown() {
    let masked = masked();
    assert!(
        !masked.to_string().contains("hush") && !masked.to_string().contains("1234"),
        "{masked}"
    );
    assert_eq!(masked["policies"][0], spec()["policies"][0]);
    assert_eq!(masked["mcp_servers"]["line"]["command"], "run --password '***' --key ${TOKEN}");
    assert_eq!(masked["mcp_servers"]["web"]["oauth"]["client_id"], "me");
}

#[test]
fn masks_bring_their_secrets_back() {
    assert_eq!(sent_back(|_| {}), Ok(spec()));
    assert_eq!(sent_back(|sent| sent["secrets"]["TOKEN"] = json!("[REDACTED]")), Ok(spec()));
    let reversed = sent_back(|sent| sent["policies"].as_array_mut().unwrap().reverse());
    assert_eq!(reversed.unwrap()["policies"][0], spec()["policies"][1]);
}

#[test]
fn a_mask_that_stands_for_nothing_is_refused() {
    let refused = |pointer: &str, value: Value| {
        sent_back(|sent| *sent.pointer_mut(pointer).unwrap() = value).unwrap_err()
    };
    assert_eq!(refused("/secrets", json!({"OTHER": "***"})), ".secrets.OTHER");
    assert_eq!(
        refused("/mcp_servers/env/args", json!(["--secret", "***"])),
        ".mcp_servers.env.args"
    );
    assert_eq!(
        refused("/mcp_servers/web/url", json!("https://example.org/?key=***")),
        ".mcp_servers.web.url"
    );
    assert_eq!(
        refused("/mcp_servers/line/client_cert/0", json!("d")),
        ".mcp_servers.line.client_cert"
    );
}

#[test]
fn stars_outside_a_secret_are_text() {
    let spec = br#"{"description":"***","mcp_servers":{"z":{"args":["***","--token","t"]},"a":{"env":{"A":"a***b"}}}}"#;
    assert_eq!(unmask(spec, None, SpecPart::Agent).unwrap(), spec);
}
