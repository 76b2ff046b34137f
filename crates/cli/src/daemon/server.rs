//! The daemon: one pool, and a client on each connection to its socket.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use mcpool::internal::calls::{LocalClient, LocalClientKind};
use mcpool::internal::time::timeout;
use mcpool::{Agent, Pool};
use mcpool_gateway::Gateway;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep};

use super::connector::DaemonFiles;
use super::socket::{self, DaemonSocket};
use super::{Hello, Welcome};
use crate::context::{Context, close_audit};
use crate::error::Outcome;
use crate::gateway_client::Registration;
use crate::live_config::LiveConfig;
use crate::reload::{ReloadCause, Reloader};
use crate::serving::gateway_with_admin_api;
use crate::system::Signals;

/// The limit on a [`Hello`]: larger than the environment that any system lets a process have.
const MAX_HELLO_BYTES: u64 = 16 << 20;
const HELLO_WAIT: Duration = Duration::from_secs(30);
/// However short `idle_exit` is, the client that started the daemon gets this long to arrive.
const FIRST_CLIENT_WAIT: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(200);

/// What the tasks that serve the clients share.
struct Daemon {
    pool: Pool,
    gateway: Gateway,
    token: String,
}

/// Runs the daemon with the socket called `name`, until it is idle or gets a stop signal.
pub async fn serve(context: &Context, name: &str) -> Outcome {
    // The daemon serves other clients too, so it must not end with the one that started it.
    mcpool::internal::system::detach_process();
    let files = DaemonFiles::new(&context.home, name);
    let Some(claim) = files.claim()? else { return Ok(()) };
    let (mut signals, reloader) = (Signals::to_stop()?, Reloader::new(context)?);
    // No server starts yet: each waits for a client to say in which environment it runs.
    let pool = context.pool(context.load_config()?)?;
    let editor = LiveConfig::new(context, &pool, reloader.handle());
    let gateway =
        gateway_with_admin_api(context, &pool)?.config_editor(editor).private().build()?;
    let mut reloader = reloader.reporting_to(&gateway);
    let daemon = Arc::new(Daemon { pool, gateway, token: context.home.daemon_token()? });

    // The admin API, for `mcpool status`, the dashboard and the like.
    let admin = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let registration = Registration::create_for_daemon(&context.home, admin.local_addr()?)?;
    let gateway = daemon.gateway.clone();
    let admin = tokio::spawn(async move { gateway.serve(admin).await });
    let mut listener = files.listen()?;
    tracing::info!(pid = std::process::id(), "the daemon has started");

    let (mut clients, mut ticks) = (JoinSet::new(), interval(TICK));
    let mut idle_since = None;
    let started = Instant::now();
    // Some settings need a restart, so after a config change the daemon exits as soon as it is
    // idle.
    let mut is_outdated = false;
    loop {
        tokio::select! {
            () = signals.next() => break,
            // The admin API changes only servers and secrets, which need no restart.
            cause = reloader.next(&daemon.pool) => is_outdated |= cause == ReloadCause::Outside,
            accepted = listener.accept() => {
                // A client must get the config that the user has just saved.
                is_outdated |= reloader.reload_if_changed(&daemon.pool).await;
                match accepted {
                    Ok(_) if is_outdated && clients.is_empty() && idle_since.is_some() => break,
                    Ok(socket) => drop(clients.spawn(daemon.clone().serve(socket, reloader.last_error()))),
                    Err(error) => {
                        tracing::warn!("cannot accept a client: {error}");
                        sleep(TICK).await;
                    }
                }
            }
            Some(_) = clients.join_next() => idle_since = Some(Instant::now()),
            _ = ticks.tick(), if clients.is_empty() => {
                // Each tick cancels the reloader's own, slower poll, so the files are checked here.
                is_outdated |= reloader.reload_if_changed(&daemon.pool).await;
                let is_due = match idle_since {
                    Some(since) => is_outdated || since.elapsed() >= daemon.pool.config().daemon().idle_exit,
                    None => started.elapsed() >= FIRST_CLIENT_WAIT,
                };
                // Without its socket, as when the home was deleted, no client can come.
                if is_due || !files.file("sock").exists() {
                    break;
                }
            }
        }
    }
    // The next daemon may start while this one's calls finish.
    let _ = std::fs::remove_file(files.file("sock"));
    drop((listener, registration, claim));
    tracing::info!(pid = std::process::id(), "the daemon is stopping");
    daemon.gateway.shutdown();
    let finishing = async { while clients.join_next().await.is_some() {} };
    let draining = timeout(daemon.pool.limits().drain, async { tokio::join!(finishing, admin) });
    tokio::select! {
        _ = draining => {}
        () = signals.next() => {}
    }
    daemon.pool.shutdown_now().await;
    close_audit(&daemon.pool).await
}

impl Daemon {
    /// Serves one client's connection. `fault` says why the config on disk was refused, if it was.
    async fn serve(self: Arc<Self>, socket: DaemonSocket, fault: Option<String>) {
        let (input, mut output) = socket::split(socket);
        let (mut input, mut line) = (BufReader::new(input), Vec::new());
        let _ =
            timeout(HELLO_WAIT, (&mut input).take(MAX_HELLO_BYTES).read_until(b'\n', &mut line))
                .await;
        let Ok(hello) = serde_json::from_slice::<Hello>(&line) else { return };
        let admitted = self.admit(hello).await;
        let (config, limits) = (self.pool.config(), self.pool.limits());
        let fault =
            fault.map(|fault| format!("warning: the daemon keeps its last config: {fault}"));
        let welcome = match &admitted {
            Ok((_, faults)) => Welcome::Accepted {
                message_bytes: limits.message_bytes,
                json_depth: limits.json_depth,
                notes: config
                    .diagnostics()
                    .iter()
                    .map(ToString::to_string)
                    .chain(faults.iter().map(|fault| format!("error: {fault}")))
                    .chain(fault)
                    .collect(),
            },
            Err(reason) => Welcome::Refused(reason.clone()),
        };
        let welcome = serde_json::to_string(&welcome).unwrap_or_default() + "\n";
        let is_connected = output.write_all(welcome.as_bytes()).await.is_ok();
        let Ok((agent, _)) = admitted else { return };
        if is_connected {
            self.gateway.serve_stdio_as(&agent, input, output).await;
        }
        tokio::spawn(async move {
            sleep(config.daemon().linger).await;
            agent.release_client();
        });
    }

    /// Checks the client's token. Returns the client's agent, and the reasons why any of its
    /// servers cannot start in the client's environment.
    async fn admit(&self, hello: Hello) -> Result<(Agent, Vec<String>), String> {
        // Every byte is compared, so that the time taken reveals nothing about the token.
        let pairs = hello.token.bytes().zip(self.token.bytes());
        let difference = pairs.fold(0, |all, (given, own)| all | std::hint::black_box(given ^ own));
        if difference != 0 || hello.token.len() != self.token.len() {
            let pid = std::process::id();
            return Err(format!(
                "the daemon refused the admin token; stop it (process {pid}) and try again"
            ));
        }
        let agent = self.pool.agent(&hello.agent).map_err(|error| error.to_string())?;
        let Hello { directory, variables, server, .. } = hello;
        let client = LocalClient { directory, variables, server, kind: LocalClientKind::Editor };
        let agent = agent.for_client(client).await.map_err(|error| error.to_string())?;
        let faults = agent.client_errors();
        Ok((agent, faults))
    }
}
