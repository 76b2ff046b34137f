//! `mcpool stop` and `mcpool restart`.

use std::time::Duration;

use http::Method;
use mcpool::internal::text::printable;

use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::gateway_client::{AdminClient, daemon_pids, path_segment};
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// The server's name [default: the daemon, with all its servers]
    server: Option<String>,
}

pub async fn stop(context: &Context, args: Args) -> Outcome {
    let Some(server) = args.server else {
        return stop_daemons(context, "Stopped the daemon and its servers. Open editors get a new one, which starts a server when it is called.").await;
    };
    let (agent, name) = (path_segment(context.agent_name()), path_segment(&server));
    let path = format!("/v1/agents/{agent}/mcp-servers/{name}/stop");
    AdminClient::require(&context.home)?.request(Method::POST, &path, None).await?;
    note(format_args!(
        "{} stops once its calls have ended, and starts again at the next.",
        printable(&server)
    ));
    Ok(())
}

pub async fn restart(context: &Context, args: Args) -> Outcome {
    match args.server {
        Some(server) => super::status::reconnect(context, &server).await,
        None => {
            stop_daemons(context, "Stopped the daemon. Open editors start a new one by themselves.")
                .await
        }
    }
}

/// Stops each daemon of the home, after its calls in flight, and waits for it to end.
async fn stop_daemons(context: &Context, done: &str) -> Outcome {
    let daemons = daemon_pids(&context.home);
    daemons.iter().copied().for_each(crate::system::ask_to_stop);
    let ended = async {
        while daemon_pids(&context.home).iter().any(|pid| daemons.contains(pid)) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ended).await.map_err(|_| {
        CliError::Failed(format!("the daemon has not stopped; its process is {daemons:?}"))
    })?;
    note(match daemons.is_empty() {
        true => "No daemon is running. To stop `mcpool serve`, send it SIGTERM or press Ctrl-C.",
        false => done,
    });
    Ok(())
}
