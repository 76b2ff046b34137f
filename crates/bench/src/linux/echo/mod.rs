//! A server that costs as little as it can, so that the proxy is what gets measured.
//! It answers each request in the era that the request was made in.

mod replies;

use std::convert::Infallible;
use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use clap::{Args, ValueEnum};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

pub use self::replies::{Era, RESOURCE, Replies, Tool};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Transport {
    /// Streamable HTTP, answered in JSON
    Json,
    /// Streamable HTTP, answered in an event stream
    Sse,
    /// Standard input and output
    Stdio,
}

#[derive(Args)]
pub struct Options {
    /// How to serve
    transport: Transport,
    /// The loopback port, for HTTP
    #[arg(long, default_value_t = 7412)]
    port: u16,
    /// How many tools to list
    #[arg(long, default_value_t = Tool::ALL.len())]
    tools: usize,
    /// Also offer a resource, to which legacy clients can subscribe
    #[arg(long)]
    resource: bool,
    /// The core to run on
    #[arg(long)]
    core: Option<usize>,
    /// A file that gets this process's id, as one more line
    #[arg(long)]
    pid_file: Option<PathBuf>,
}

pub fn serve(options: &Options) -> Result<()> {
    if let Some(core) = options.core {
        super::process::pin(core)?;
    }
    if let Some(path) = &options.pid_file {
        let line = format!("{}\n", std::process::id());
        OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes())?;
    }
    let replies = Replies::new(options.tools).with_resource(options.resource);
    match options.transport {
        Transport::Stdio => serve_stdio(&replies),
        _ => super::runtime()?.block_on(serve_http(Arc::new(replies), options)),
    }
}

fn serve_stdio(replies: &Replies) -> Result<()> {
    let mut input = BufReader::with_capacity(64 << 10, std::io::stdin());
    let mut output = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        if let Some(reply) = replies.answer(&line)? {
            writeln!(output, "{}", reply.json)?;
        }
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

async fn serve_http(replies: Arc<Replies>, options: &Options) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await?;
    let transport = options.transport;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let replies = Arc::clone(&replies);
        let service = service_fn(move |request| respond(Arc::clone(&replies), transport, request));
        let http = hyper::server::conn::http1::Builder::new();
        tokio::spawn(http.serve_connection(TokioIo::new(socket), service));
    }
}

async fn respond(
    replies: Arc<Replies>,
    transport: Transport,
    request: Request<Incoming>,
) -> Result<Response<Either<Full<Bytes>, impl Body<Data = Bytes, Error = Infallible>>>> {
    let empty =
        |status| Ok(Response::builder().status(status).body(Either::Left(Full::default()))?);
    if request.method() != Method::POST {
        return empty(StatusCode::METHOD_NOT_ALLOWED);
    }
    let body = request.into_body().collect().await?.to_bytes();
    let Some(reply) = replies.answer(&body)? else { return empty(StatusCode::ACCEPTED) };
    let mut response = Response::builder();
    if reply.opens_session {
        response = response.header("mcp-session-id", "bench");
    }
    let (content_type, body) = if transport == Transport::Sse {
        // No length is declared, so the event goes out chunked, as the SDKs send it.
        let event = Bytes::from(format!("event: message\ndata: {}\n\n", reply.json));
        let frames = futures_util::stream::iter([Ok(Frame::data(event))]);
        ("text/event-stream", Either::Right(StreamBody::new(frames)))
    } else {
        ("application/json", Either::Left(Full::from(reply.json)))
    };
    Ok(response.header("content-type", content_type).body(body)?)
}
