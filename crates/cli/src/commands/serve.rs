//! `mcpool serve` and `mcpool stdio`.

use std::num::{NonZeroU8, NonZeroUsize};
use std::path::PathBuf;
use std::thread::available_parallelism;

use mcpool::internal::calls::LocalClientKind;
use mcpool_gateway::{Gateway, GatewayBuilder, Tls};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

use super::agent::local_client;
use crate::context::Context;
use crate::demo;
use crate::error::{CliError, Outcome};
use crate::gateway_client::Registration;
use crate::live_config::LiveConfig;
use crate::output::note;
use crate::reload::Reloader;
use crate::serving::{gateway_with_admin_api, run_until_stopped};
use crate::system::Signals;

/// The listen backlog: room for a burst of clients that connect at once. The kernel caps it.
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:7411", value_name = "HOST:PORT")]
    listen: String,
    /// The URL at which other nodes on the same Postgres reach this node [default: the listen
    /// address]
    #[arg(long, env = "MCPOOL_ADVERTISE", value_name = "URL")]
    advertise: Option<String>,
    /// The most threads that serve connections [default: one for each core]
    #[arg(long, env = "MCPOOL_THREADS", value_name = "N")]
    threads: Option<NonZeroU8>,
    /// Serve a small built-in server instead of a config
    #[arg(long, conflicts_with = "config")]
    demo: bool,
    /// Serve HTTPS with this PEM certificate chain; the file is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub async fn over_http(context: &Context, args: Args) -> Outcome {
    let (signals, reloader) = (Signals::to_stop()?, Reloader::new(context)?);
    let pool = context.pool(if args.demo { demo::config()? } else { context.load_config()? })?;
    let threads = args.threads.map(NonZeroUsize::from).or(available_parallelism().ok());
    let gateway = gateway_with_admin_api(context, &pool)?
        .agent(context.agent_name())
        .threads(threads.unwrap_or(NonZeroUsize::MIN));
    let gateway = match args.demo {
        true => gateway,
        false => gateway.config_editor(LiveConfig::new(context, &pool, reloader.handle())),
    };
    let gateway = args.advertise.into_iter().fold(gateway, GatewayBuilder::advertise).build()?;
    let tls = args.tls_cert.zip(args.tls_key).map(|(cert, key)| Tls::from_pem_files(cert, key));
    let (tls, listener) = (tls.transpose()?, listen(&args.listen).await?);
    gateway.check_listener(&listener).await?;
    let address = listener.local_addr()?;
    let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
    // The other commands reach the gateway by plain HTTP on loopback. If the main listener is not
    // of that kind, they get a second one.
    let is_plain = tls.is_none() && address.ip().is_loopback();
    let admin_listener = if is_plain { None } else { Some(listen("127.0.0.1:0").await?) };
    let registration = Registration::create(
        &context.home,
        admin_listener.as_ref().unwrap_or(&listener).local_addr()?,
    );
    let registration = registration
        .inspect_err(|error| tracing::warn!("`mcpool status` will not find this gateway: {error}"));
    let fingerprint_file = registration.as_ref().ok().map(Registration::fingerprint_file);
    let reloader = (!args.demo)
        .then(|| reloader.with_fingerprint_file(fingerprint_file).reporting_to(&gateway));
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
    let admin_listener = async {
        let Some(admin_listener) = admin_listener else { return Ok(()) };
        gateway.serve(admin_listener).await
    };
    let serving = async { Ok(tokio::try_join!(main, admin_listener).map(drop)?) };
    run_until_stopped(&gateway, &pool, signals, reloader, serving).await
}

pub async fn over_stdio(context: &Context, server: Option<String>) -> Outcome {
    let (signals, reloader) = (Signals::to_stop()?, Reloader::new(context)?);
    let pool = context.pool(context.load_config()?)?;
    let gateway = Gateway::builder(pool.clone())
        .agent(context.agent_name())
        .traces(crate::serving::traces())
        .build()?;
    let serving = async {
        let client = local_client(LocalClientKind::Editor, server);
        let agent = pool.agent(context.agent_name())?.for_client(client).await?;
        agent.client_errors().iter().for_each(|error| note(format_args!("error: {error}")));
        gateway.serve_stdio_as(&agent, tokio::io::stdin(), tokio::io::stdout()).await;
        gateway.flush_traces().await;
        Ok(())
    };
    run_until_stopped(&gateway, &pool, signals, Some(reloader), serving).await
}

/// Binds `address`, preferring IPv4 where a host name has both kinds of address.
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
