//! A mock OAuth authorization server, and the MCP server that it protects, on one loopback port.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::{Url, form_urlencoded};

use crate::http::Http;

type Form = HashMap<String, String>;
type Response = http::Response<Full<Bytes>>;

/// The account that consented, and the scope that it granted.
#[derive(Clone)]
struct Consent {
    account: String,
    scope: String,
}

/// The settings of an [`OAuthServer`], and a record of the requests that it has had.
#[derive(Default)]
pub struct OAuthState {
    /// The `expires_in` of the access tokens, in seconds.
    pub token_lifetime: Option<f64>,
    /// Whether a refresh token stays valid instead of being rotated after one use.
    pub keeps_refresh_token: bool,
    /// Whether the token endpoint answers 503.
    pub is_down: bool,
    /// How many clients have registered.
    pub registrations: usize,
    /// The forms posted to the token endpoint.
    pub token_requests: Vec<Form>,
    /// Every token and code that was issued.
    pub issued: Vec<String>,
    /// The tokens that clients asked to revoke.
    pub revoked: Vec<String>,
    /// How many MCP requests were answered with 401.
    pub unauthorized_requests: usize,
    codes: HashMap<String, (Consent, Form)>,
    access: HashMap<String, Consent>,
    refresh: HashMap<String, Consent>,
}

impl OAuthState {
    /// How many token refreshes were requested, successful or not.
    pub fn refreshes(&self) -> usize {
        self.token_requests.iter().filter(|form| form["grant_type"] == "refresh_token").count()
    }

    /// Invalidates every access token.
    pub fn expire_tokens(&mut self) {
        self.access.clear();
    }

    /// Invalidates every refresh token.
    pub fn expire_refresh_tokens(&mut self) {
        self.refresh.clear();
    }

    fn issue(&mut self, kind: &str) -> String {
        let token = format!("{kind}{:032x}", fastrand::u128(..));
        self.issued.push(token.clone());
        token
    }
}

/// The HTTP handler, which all connections share.
struct OAuthService {
    origin: String,
    state: Mutex<OAuthState>,
    is_held: watch::Sender<bool>,
}

/// A running mock OAuth server. Its MCP tools are `whoami`, `write` (which needs the scope
/// `write`), `leak` (which fails, quoting the token) and `of_<account>`.
pub struct OAuthServer {
    shared: Arc<OAuthService>,
    _accepting: AbortOnDropHandle<()>,
}

impl OAuthServer {
    /// Starts a server on a free port.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let origin = format!("http://{}", listener.local_addr().expect("an address"));
        let shared = Arc::new(OAuthService {
            origin,
            state: Mutex::default(),
            is_held: watch::Sender::new(false),
        });
        let serving = shared.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let shared = serving.clone();
                let service = service_fn(move |request| shared.clone().handle(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Self { shared, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// The server's origin, which is also the `resource` that it publishes.
    pub fn origin(&self) -> &str {
        &self.shared.origin
    }

    /// The MCP endpoint.
    pub fn url(&self) -> String {
        format!("{}/mcp", self.shared.origin)
    }

    /// Locks the server's state. Drop the guard before the next `await`.
    pub fn state(&self) -> MutexGuard<'_, OAuthState> {
        self.shared.state.lock()
    }

    /// Holds or releases the token endpoint. While held, it acts on each request but delays the
    /// response.
    pub fn hold(&self, is_held: bool) {
        self.shared.is_held.send_replace(is_held);
    }

    /// Issues an access token for `account`, without a login.
    pub fn personal_token(&self, account: &str) -> String {
        let mut state = self.state();
        let token = state.issue("personal");
        state
            .access
            .insert(token.clone(), Consent { account: account.into(), scope: "read".into() });
        token
    }

    /// Consents as `account` on the authorization page `page`. Returns the URL that the browser is
    /// redirected to.
    pub async fn consent(&self, page: &str, account: &str) -> String {
        let response = Self::browse("GET", &format!("{page}&account={account}")).send().await;
        response.header("location").expect("a redirect").to_owned()
    }

    /// Begins a request as a browser would make it, for a URL whose host is an IP address.
    pub fn browse(method: &str, url: &str) -> crate::http::Request {
        let rest = url.strip_prefix("http://").expect("an http URL");
        let (address, path) = rest.split_at(rest.find('/').expect("a path"));
        Http::new(address.parse::<SocketAddr>().expect("an address")).request(method, path)
    }
}

fn answer(status: u16, body: Value) -> Response {
    let head = http::Response::builder().status(status).header("content-type", "application/json");
    head.body(body.to_string().into()).expect("a response")
}

fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().expect("a header"));
    response
}

fn parse_form(text: &[u8]) -> Form {
    form_urlencoded::parse(text).into_owned().collect()
}

impl OAuthService {
    async fn handle(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<Response, Infallible> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let origin = &self.origin;
        Ok(match (head.method.as_str(), head.uri.path()) {
            (_, "/.well-known/oauth-protected-resource") => {
                answer(200, json!({"resource": origin, "authorization_servers": [origin]}))
            }
            (_, "/.well-known/oauth-authorization-server") => answer(
                200,
                json!({
                    "issuer": origin,
                    "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"),
                    "registration_endpoint": format!("{origin}/register"),
                    "revocation_endpoint": format!("{origin}/revoke"),
                    "code_challenge_methods_supported": ["S256"],
                }),
            ),
            (_, "/register") => {
                self.state.lock().registrations += 1;
                answer(201, json!({"client_id": "registered"}))
            }
            (_, "/authorize") => {
                self.authorize(parse_form(head.uri.query().unwrap_or_default().as_bytes()))
            }
            (_, "/token") => {
                let response = self.token(parse_form(&body));
                let _ = self.is_held.subscribe().wait_for(|is_held| !is_held).await;
                response
            }
            (_, "/revoke") => {
                self.state.lock().revoked.extend(parse_form(&body).remove("token"));
                answer(200, json!({}))
            }
            ("POST", "/mcp") => {
                let shown = head.headers.get("authorization").and_then(|value| value.to_str().ok());
                let token = shown.and_then(|value| value.strip_prefix("Bearer "));
                self.serve(token.unwrap_or_default(), &serde_json::from_slice(&body).expect("JSON"))
            }
            _ => answer(405, json!({})),
        })
    }

    fn authorize(&self, query: Form) -> Response {
        let mut state = self.state.lock();
        let code = state.issue("code");
        let mut back = Url::parse(&query["redirect_uri"]).expect("a redirect URI");
        back.query_pairs_mut().append_pair("code", &code).append_pair("state", &query["state"]);
        let consent = Consent { account: query["account"].clone(), scope: query["scope"].clone() };
        state.codes.insert(code, (consent, query));
        with_header(answer(302, json!({})), "location", back.as_str())
    }

    fn token(&self, form: Form) -> Response {
        let mut state = self.state.lock();
        state.token_requests.push(form.clone());
        if state.is_down {
            return answer(503, json!({}));
        }
        let consent = match &*form["grant_type"] {
            "authorization_code" => {
                state.codes.remove(&form["code"]).and_then(|(consent, asked)| {
                    let proof =
                        URL_SAFE_NO_PAD.encode(digest(&SHA256, form["code_verifier"].as_bytes()));
                    (proof == asked["code_challenge"]
                        && form["redirect_uri"] == asked["redirect_uri"])
                        .then_some(consent)
                })
            }
            "refresh_token" if state.keeps_refresh_token => {
                state.refresh.get(&form["refresh_token"]).cloned()
            }
            "refresh_token" => state.refresh.remove(&form["refresh_token"]),
            _ => (form.get("client_secret").map(String::as_str) == Some("the-machine-knows")).then(
                || Consent { account: form["client_id"].clone(), scope: form["scope"].clone() },
            ),
        };
        let Some(consent) = consent.filter(|_| form["resource"] == self.origin) else {
            let echoed = format!("nothing is known of {:?}", form.values().collect::<Vec<_>>());
            return answer(400, json!({"error": "invalid_grant", "error_description": echoed}));
        };
        let token = state.issue("access");
        state.access.insert(token.clone(), consent.clone());
        let mut granted = json!({"access_token": token, "token_type": "Bearer", "expires_in": state.token_lifetime});
        if form["grant_type"] == "authorization_code"
            || (form["grant_type"] == "refresh_token" && !state.keeps_refresh_token)
        {
            let token = state.issue("refresh");
            state.refresh.insert(token.clone(), consent);
            granted["refresh_token"] = token.into();
        }
        answer(200, granted)
    }

    /// Answers one MCP request.
    fn serve(&self, token: &str, request: &Value) -> Response {
        let mut state = self.state.lock();
        let Some(Consent { account, scope }) = state.access.get(token) else {
            state.unauthorized_requests += 1;
            let metadata = format!("{}/.well-known/oauth-protected-resource", self.origin);
            let challenge = format!(r#"Bearer resource_metadata="{metadata}", scope="read""#);
            return with_header(answer(401, json!({})), "www-authenticate", &challenge);
        };
        let result = match (request["method"].as_str(), request["params"]["name"].as_str()) {
            _ if request["id"].is_null() => return answer(202, json!({})),
            (Some("initialize"), _) => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "protected", "version": "1"},
            }),
            (Some("ping"), _) => json!({}),
            (Some("tools/list"), _) => {
                json!({"tools": (["whoami", "write", "leak", &format!("of_{account}")].map(crate::tool))})
            }
            (Some("tools/call"), Some("leak")) => return answer(422, json!({"saw": token})),
            (Some("tools/call"), Some("write")) if !scope.contains("write") => {
                let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
                return with_header(answer(403, json!({})), "www-authenticate", challenge);
            }
            (Some("tools/call"), _) => {
                json!({"content": [{"type": "text", "text": format!("{account}: {scope}")}]})
            }
            _ => return answer(404, json!({})),
        };
        answer(200, json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    }
}
