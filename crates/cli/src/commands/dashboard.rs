//! `mcpool dashboard`: opens the running gateway's dashboard with a single-use sign-in code.

use http::Method;
use serde_json::json;

use crate::context::Context;
use crate::error::Outcome;
use crate::gateway_client::AdminClient;
use crate::output::{note, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Print the link without opening a browser
    #[arg(long)]
    no_browser: bool,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let gateway = AdminClient::require(&context.home)?;
    let answer = gateway.request(Method::POST, "/dashboard/codes", None).await?;
    let code = crate::gateway_client::path_segment(answer["code"].as_str().unwrap_or_default());
    // A fragment is not sent to servers, so the code is in no log.
    let url = format!("{}/#code={code}", gateway.origin());
    if context.options.json {
        return Ok(print_json(&json!({"url": url}))?);
    }
    print(&url)?;
    match !args.no_browser && crate::browser::open(&url) {
        true => note("Opening the dashboard in your browser."),
        false => note("Open this link in a browser. It signs you in once, within 2 minutes."),
    }
    Ok(())
}
