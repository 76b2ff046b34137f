//! `mcpool serve` and `mcpool stdio`.

use std::future::pending;
use std::path::PathBuf;
use std::pin::pin;

use mcpool::Pool;
use mcpool_gateway::{Gateway, GatewayBuilder, Otlp, Tls};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

use crate::context::{Context, close_audit};
use crate::demo;
use crate::error::{CliError, Outcome};
use crate::output::note;
use crate::reload::Reloader;
use crate::running::Note;
use crate::system::Signals;

/// Room for a burst of clients that connect at once; the kernel caps it.
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:7411", value_name = "HOST:PORT")]
    listen: String,
    /// Where other nodes on the same Postgres reach this one [default: the listen address]
    #[arg(long, env = "MCPOOL_ADVERTISE", value_name = "URL")]
    advertise: Option<String>,
    /// Serve a small built-in server instead of a config
    #[arg(long, conflicts_with = "config")]
    demo: bool,
    /// Serve HTTPS with this PEM certificate chain; it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub async fn over_http(context: &Context, args: Args) -> Outcome {
    let (signals, reloader) = (Signals::to_stop()?, Reloader::new(context)?);
    let pool = context.pool(if args.demo { demo::config()? } else { context.load_config()? })?;
    let gateway = Gateway::builder(pool.clone())
        .agent(context.agent_name())
        .admin_token(context.home.admin_token()?)
        .traces(Otlp::from_env()?)
        .store(context.store()?);
    let gateway = args.advertise.into_iter().fold(gateway, GatewayBuilder::advertise).build()?;
    let tls = args.tls_cert.zip(args.tls_key).map(|(cert, key)| Tls::from_pem_files(cert, key));
    let (tls, listener) = (tls.transpose()?, listen(&args.listen).await?);
    gateway.check_listener(&listener).await?;
    let address = listener.local_addr()?;
    let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    // The other commands speak plain HTTP on loopback, so they may need a port of their own.
    let is_plain = tls.is_none() && address.ip().is_loopback();
    let side = if is_plain { None } else { Some(listen("127.0.0.1:0").await?) };
    let left = Note::leave(&context.home, side.as_ref().unwrap_or(&listener).local_addr()?);
    let left = left
        .inspect_err(|error| tracing::warn!("`mcpool status` will not find this gateway: {error}"));
    let edition_file = left.as_ref().ok().map(Note::edition_file);
    let reloader = (!args.demo).then(|| reloader.publishing(edition_file));
    pool.agent(context.agent_name())?.warm()?;
    note(format_args!("listening on {url}"));
    if args.demo {
        note(demo::next_steps(&url));
    }
    let main = async {
        match tls {
            Some(tls) => gateway.serve_tls(listener, tls).await,
            None => gateway.serve(listener).await,
        }
    };
    let side = async {
        let Some(side) = side else { return Ok(()) };
        gateway.serve(side).await
    };
    let serving = async { Ok(tokio::try_join!(main, side).map(drop)?) };
    run(&gateway, &pool, signals, reloader, serving).await
}

pub async fn over_stdio(context: &Context) -> Outcome {
    let (signals, reloader) = (Signals::to_stop()?, Reloader::new(context)?);
    let pool = context.pool(context.load_config()?)?;
    let gateway = Gateway::builder(pool.clone())
        .agent(context.agent_name())
        .traces(Otlp::from_env()?)
        .build()?;
    let serving = async {
        gateway.serve_stdio(tokio::io::stdin(), tokio::io::stdout()).await;
        Ok(())
    };
    run(&gateway, &pool, signals, Some(reloader), serving).await
}

/// The daemon's pool and gateway. Its servers wait for clients to say where they run.
#[cfg(unix)]
pub async fn for_daemon(context: &Context) -> Outcome<(Pool, Gateway)> {
    let pool = context.pool(context.load_config()?)?;
    let gateway = Gateway::builder(pool.clone())
        .admin_token(context.home.admin_token()?)
        .traces(Otlp::from_env()?)
        .store(context.store()?)
        .private()
        .build()?;
    Ok((pool, gateway))
}

/// The first signal lets calls in flight finish; a second one does not.
async fn run(
    gateway: &Gateway,
    pool: &Pool,
    mut signals: Signals,
    reloader: Option<Reloader<'_>>,
    serving: impl Future<Output = Outcome>,
) -> Outcome {
    let mut serving = pin!(async {
        let outcome = serving.await;
        // Calls have had their time; what still runs is cut off.
        pool.shutdown_now().await;
        outcome.and(close_audit(pool).await)
    });
    let reloading = async {
        match reloader {
            Some(reloader) => reloader.follow(pool).await,
            None => pending().await,
        }
    };
    tokio::select! {
        outcome = &mut serving => return outcome,
        () = reloading => {}
        () = signals.next() => tracing::info!("stopping, after the calls in flight"),
    }
    gateway.shutdown();
    tokio::select! {
        outcome = serving => outcome,
        () = signals.next() => Err(CliError::Failed("stopped without waiting for the calls in flight".to_owned())),
    }
}

async fn listen(address: &str) -> Outcome<TcpListener> {
    let found = lookup_host(address)
        .await
        .ok()
        .and_then(|addresses| addresses.min_by_key(|address| address.is_ipv6()));
    let found = found.ok_or_else(|| {
        CliError::Usage(format!(
            "--listen {address:?} is not an address; write it like 127.0.0.1:7411"
        ))
    })?;
    let bind = || {
        let socket = if found.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(found)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|error| {
        CliError::Failed(format!(
            "cannot listen on {found}: {error}; choose another address with --listen"
        ))
    })
}
