//! An axum program with routes of its own, and MCP at `/tools/mcp`.
//!
//! ```sh
//! cargo run -p mcpool-examples --bin embed_gateway -- mcpool.yaml 127.0.0.1:3000
//! ```

use std::env;
use std::error::Error;
use std::net::SocketAddr;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use mcpool::{Agent, Config, Pool};
use mcpool_gateway::Gateway;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (Some(config), Some(address)) = (env::args().nth(1), env::args().nth(2)) else {
        return Err("usage: embed_gateway CONFIG ADDRESS".into());
    };
    let pool = Pool::new(Config::load(config)?);
    let gateway = Gateway::builder(pool.clone()).build()?;
    let app = Router::new()
        .route("/", get(tool_names))
        .with_state(pool.agent("default")?)
        .nest_service("/tools", gateway.router());

    let listener = TcpListener::bind(address).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    // The gateway serves callers without a credential only if it can see that they are local.
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(async move {
            let _ = tokio::signal::ctrl_c().await;
            gateway.shutdown();
        })
        .await?;
    pool.shutdown().await;
    Ok(())
}

/// A route of the program's own, which uses the same servers as the gateway.
async fn tool_names(State(agent): State<Agent>) -> Json<Vec<String>> {
    Json(agent.list_tools().await.iter().map(|tool| tool.exposed_name().to_owned()).collect())
}
