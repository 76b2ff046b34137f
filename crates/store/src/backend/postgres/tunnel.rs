//! Carries one of sqlx's connections over TLS that this crate has verified.
//!
//! sqlx always adds the system's authorities to `sslrootcert`, and takes neither a verifier nor a
//! stream. So it connects without TLS to a loopback port, from which a task relays to the server.
//! Other local programs can reach that port, and must not get a connection that has presented the
//! client's certificate. sqlx therefore proves itself with a random token in `application_name`,
//! which is taken out before the startup message is passed on.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustls::pki_types::ServerName;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::tls::TlsSettings;
use crate::error::Result;
use crate::system::random;

/// The protocol's `SSLRequest`: its length, and the code 1234, 5679.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
/// Postgres's own limit on a startup message.
const MAX_STARTUP_BYTES: u32 = 10_000;
/// The size of the length that begins a startup message, and counts itself.
const LENGTH_BYTES: u32 = 4;

/// How to reach a server whose certificate must lead to `sslrootcert`.
pub(super) struct Tunnel {
    pub tls: TlsSettings,
    /// The address to connect to, instead of looking up the host.
    pub hostaddr: Option<IpAddr>,
}

impl Tunnel {
    /// Connects to the server of `options`, and calls `open` with options that lead to that
    /// connection. They are good for one connection, and only until `open` ends.
    pub async fn connect_with<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        options: &PgConnectOptions,
        open: impl FnOnce(PgConnectOptions) -> F,
    ) -> Result<T> {
        let mut server = self.connect(options).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let token = hex::encode(random::<16>()?);
        let name = format!("{token}{}", options.get_application_name().unwrap_or_default());
        let local = options.clone().hostaddr(Ipv4Addr::LOCALHOST).ssl_mode(PgSslMode::Disable);
        let local = local.port(listener.local_addr()?.port()).application_name(&name);
        let relaying = async {
            let (client, startup) = accept(&listener, token.as_bytes()).await?;
            server.write_all(&startup).await?;
            server.flush().await?;
            tokio::spawn(relay(client, server));
            Result::Ok(())
        };
        let (opened, ()) = tokio::try_join!(async { Ok(open(local).await?) }, relaying)?;
        Ok(opened)
    }

    /// Makes the verified connection. The files are read each time, so a replaced one takes effect.
    async fn connect(&self, options: &PgConnectOptions) -> io::Result<TlsStream<TcpStream>> {
        let settings = self.tls.clone();
        let config = tokio::task::spawn_blocking(move || settings.load()).await??;
        let (host, port) = (options.get_host().trim_matches(['[', ']']), options.get_port());
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut socket = match self.hostaddr {
            Some(address) => TcpStream::connect((address, port)).await?,
            None => TcpStream::connect((host, port)).await?,
        };
        socket.set_nodelay(true)?;
        socket.write_all(&SSL_REQUEST).await?;
        if socket.read_u8().await? != b'S' {
            return Err(io::Error::other("the server does not support TLS"));
        }
        TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(|error| {
            let advice = "`sslrootcert` must hold the authority of the server's certificate, \
                          and for verify-full that certificate must name the host";
            io::Error::new(error.kind(), format!("TLS failed: {error}; {advice}"))
        })
    }
}

/// Waits for the connection that presents `token`. Gives it with its startup message.
async fn accept(listener: &TcpListener, token: &[u8]) -> io::Result<(TcpStream, Vec<u8>)> {
    let mut candidates = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => candidates.push(read_startup(accepted?.0, token)),
            Some(read) = candidates.next() => {
                if read.is_ok() {
                    return read;
                }
            }
        }
    }
}

/// Reads a startup message, and takes `token` out of it. Fails if it is not there.
async fn read_startup(mut client: TcpStream, token: &[u8]) -> io::Result<(TcpStream, Vec<u8>)> {
    client.set_nodelay(true)?;
    let length = client.read_u32().await?;
    if !(LENGTH_BYTES..=MAX_STARTUP_BYTES).contains(&length) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; (length - LENGTH_BYTES) as usize];
    client.read_exact(&mut body).await?;
    let start = body.windows(token.len()).position(|window| window == token);
    let start = start.ok_or(io::ErrorKind::PermissionDenied)?;
    let length = (length - token.len() as u32).to_be_bytes();
    Ok((client, [&length[..], &body[..start], &body[start + token.len()..]].concat()))
}

/// Copies both ways until either side ends. It does not wait for the other side, which may be a
/// frozen server.
async fn relay(mut client: TcpStream, server: TlsStream<TcpStream>) {
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = split(server);
    tokio::select! {
        _ = copy(&mut from_client, &mut to_server) => {}
        _ = copy(&mut from_server, &mut to_client) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_connection_with_the_token_is_relayed() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let mut clients = Vec::new();
        for sent in [&b""[..], b"\0\0\0\0", b"\0\0\0\x0ba-guess", b"\0\0\0\x0baTOKENb"] {
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            client.write_all(sent).await.unwrap();
            clients.push(client);
        }
        let (client, startup) = accept(&listener, b"TOKEN").await.unwrap();
        assert_eq!(client.peer_addr().unwrap(), clients[3].local_addr().unwrap());
        assert_eq!(startup, b"\0\0\0\x06ab");
    }
}
