//! `mcpool stop` and `mcpool restart`.

use http::Method;
use mcpool::internal::text::printable;

use crate::context::Context;
use crate::error::Outcome;
use crate::gateway_client::{AdminClient, path_segment};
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
#[cfg_attr(not(unix), expect(unused_variables, clippy::unused_async))]
async fn stop_daemons(context: &Context, done: &str) -> Outcome {
    #[cfg(unix)]
    {
        use rustix::process::{Pid, Signal, kill_process};

        let daemons = crate::gateway_client::daemon_pids(&context.home);
        for pid in daemons.iter().filter_map(|pid| Pid::from_raw(i32::try_from(*pid).ok()?)) {
            let _ = kill_process(pid, Signal::TERM);
        }
        let ended = async {
            while daemons
                .iter()
                .any(|pid| crate::gateway_client::daemon_pids(&context.home).contains(pid))
            {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(60), ended).await.map_err(|_| {
            crate::error::CliError::Failed(format!(
                "the daemon has not stopped; its process is {daemons:?}"
            ))
        })?;
        if !daemons.is_empty() {
            note(done);
            return Ok(());
        }
    }
    note("No daemon is running. To stop `mcpool serve`, send it SIGTERM or press Ctrl-C.");
    Ok(())
}
