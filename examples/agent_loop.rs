//! A complete agent for any endpoint that speaks OpenAI's Chat Completions.
//!
//! ```sh
//! export OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_MODEL=… OPENAI_API_KEY=…
//! cargo run -p mcpool-examples --bin agent_loop -- mcpool.yaml "What changed this week?"
//! ```

use std::env;
use std::error::Error;

use mcpool::{Agent, Config, Pool, Provider, Renderer};
use serde_json::{Value, json};

const MAX_TURNS: usize = 25;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (Some(config), Some(task)) = (env::args().nth(1), env::args().nth(2)) else {
        return Err("usage: agent_loop CONFIG TASK".into());
    };
    let pool = Pool::new(Config::load(config)?);
    let answer = solve(&pool.agent("default")?, &task).await;
    pool.shutdown().await;
    println!("{}", answer?);
    Ok(())
}

/// Asks the model, and runs its tool calls, until it answers without calling a tool.
async fn solve(agent: &Agent, task: &str) -> Result<String, Box<dyn Error>> {
    let setting = |name| env::var(name).map_err(|_| format!("set {name}"));
    let url = format!("{}/chat/completions", setting("OPENAI_BASE_URL")?.trim_end_matches('/'));
    let (model, key) = (setting("OPENAI_MODEL")?, setting("OPENAI_API_KEY").unwrap_or_default());
    let http = reqwest::Client::new();

    let renderer = Renderer::new().max_chars(50_000);
    let mut tools = agent.toolset(Provider::OpenAi).renderer(renderer).await?;
    let mut messages = vec![json!({"role": "user", "content": task})];
    for _ in 0..MAX_TURNS {
        let mut request = json!({"model": model, "messages": messages});
        if tools.names().next().is_some() {
            request["tools"] = tools.definitions();
        }
        let response = http.post(&url).bearer_auth(&key).json(&request).send().await?;
        if !response.status().is_success() {
            return Err(format!("{}: {}", response.status(), response.text().await?).into());
        }
        let message = response.json::<Value>().await?["choices"][0]["message"].clone();

        let results = tools.run(&message).await;
        if results.is_empty() {
            return Ok(message["content"].as_str().unwrap_or_default().to_owned());
        }
        messages.push(message);
        messages.extend(results);
        // Picks up servers that started late, and tools that came or went.
        tools.refresh().await?;
    }
    Err(format!("there was no answer within {MAX_TURNS} turns").into())
}
