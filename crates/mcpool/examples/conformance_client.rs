//! The client that the official MCP conformance suite runs: `conformance_client URL`.
//!
//! It does what any host would: it logs in when a server asks for that, lists the tools and calls
//! each. It also stands in for the person, whose browser follows one redirect.

use std::env;
use std::error::Error;

use mcpool::{
    Agent, BoxError, CallContext, Config, Elicitation, Elicited, Elicitor, FailureKind, Handlers,
    LoginStep, Pool, ServerConfig,
};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use url::{Position, Url};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const SERVER: &str = "server";
/// A server that is never content must not keep a person logging in.
const MAX_LOGINS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let url = env::args().nth(1).ok_or("usage: conformance_client URL")?;
    let given: Value =
        serde_json::from_str(&env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into()))?;
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
    let mut oauth =
        json!({"client_id": given["client_id"], "client_secret": given["client_secret"]});
    // What an operator would have written for these servers.
    if scenario.ends_with("cimd") {
        oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json".into();
    }
    if scenario.contains("client-credentials") {
        oauth["flow"] = "client_credentials".into();
    }
    let key_file = tempfile::NamedTempFile::new()?;
    if let Some(key) = given["private_key_pem"].as_str() {
        std::fs::write(&key_file, key)?;
        oauth["private_key_file"] = json!(key_file.path());
    }

    let server = ServerConfig::from_json(SERVER, &json!({"url": url, "oauth": oauth}))?;
    let pool = Pool::new(Config::default().with_server(server));
    let agent = pool.agent("default")?.with_handlers(Handlers::new().elicitor(Agreeable));
    let mut outcome = use_tools(&agent, &given).await;
    for _ in 0..MAX_LOGINS {
        match &outcome {
            Err(mcpool::Error::Failed(failure)) if failure.kind() == FailureKind::NeedsLogin => {
                log_in(&agent).await?;
                outcome = use_tools(&agent, &given).await;
            }
            _ => break,
        }
    }
    pool.shutdown().await;
    Ok(outcome?)
}

async fn use_tools(agent: &Agent, given: &Value) -> Result<(), mcpool::Error> {
    // A list leaves out a server that is down, but a call to it says why it is.
    if let Err(error @ mcpool::Error::Failed(_)) = agent.call_tool(SERVER, "", ()).await {
        return Err(error);
    }
    for tool in agent.list_tools().await {
        let mut calls = given["toolCalls"].as_array().into_iter().flatten();
        let call = calls.find(|call| call["name"] == tool.name());
        let arguments = call
            .map_or_else(|| fill(&tool.input_schema()).into(), |call| call["arguments"].clone());
        match agent.call_tool(SERVER, tool.name(), arguments).await {
            Ok(result) => println!("{}: {}", tool.name(), result.text()),
            Err(error @ mcpool::Error::Server { .. }) => println!("{}: {error}", tool.name()),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn log_in(agent: &Agent) -> Outcome {
    let login = agent.login(SERVER).await?;
    if let LoginStep::Visit { url, .. } = login.step() {
        login.finish(&redirect_of(&Url::parse(url)?).await?).await?;
    }
    Ok(())
}

/// The suite's authorization pages consent at once.
async fn redirect_of(page: &Url) -> Outcome<String> {
    let (host, path) =
        (&page[Position::BeforeHost..Position::AfterPort], &page[Position::BeforePath..]);
    let mut socket = tokio::net::TcpStream::connect(host).await?;
    let request = format!("GET {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await?;
    let mut lines = BufReader::new(socket).lines();
    while let Some(line) = lines.next_line().await? {
        if let Some((name, address)) = line.split_once(": ")
            && name.eq_ignore_ascii_case("location")
        {
            return Ok(address.to_owned());
        }
    }
    Err("the authorization page did not redirect".into())
}

/// A value for each required field that has no default.
fn fill(schema: &Value) -> Map<String, Value> {
    let names = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let fields = names.map(|name| (name, &schema["properties"][name]));
    let value = |field: &Value| match field["type"].as_str() {
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        _ => json!("text"),
    };
    fields
        .filter(|(_, field)| field["default"].is_null())
        .map(|(name, field)| (name.to_owned(), value(field)))
        .collect()
}

/// A person who accepts every form, and fills in only what they have to.
struct Agreeable;

#[async_trait::async_trait]
impl Elicitor for Agreeable {
    async fn elicit(&self, _: &CallContext, asked: Elicitation) -> Result<Elicited, BoxError> {
        Ok(match asked {
            Elicitation::Form { schema, .. } => Elicited::Accept(fill(&schema)),
            _ => Elicited::Decline,
        })
    }
}
