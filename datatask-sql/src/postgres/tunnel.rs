//! Carries a connection of sqlx over TLS of our own.
//!
//! sqlx trusts the system's roots beside those of a root file, and accepts neither a TLS
//! configuration nor a stream. So it connects to a loopback port that exists for that one
//! connection, and a task relays the bytes.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

/// The protocol's `SSLRequest`: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
/// The longest start-up message that PostgreSQL accepts.
const MAX_STARTUP_BYTES: usize = 10_000;

pub(super) async fn connect(
    options: PgConnectOptions,
    address: Option<IpAddr>,
    config: ClientConfig,
) -> sqlx::Result<PgConnection> {
    let mut random = [0; 16];
    let filled = config.crypto_provider().secure_random.fill(&mut random);
    filled.map_err(|_| io::Error::other("the system gives no random numbers"))?;
    let token = format!("{:032x}", u128::from_ne_bytes(random));

    let server = Box::pin(handshake(&options, address, config)).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let name = options.get_application_name().unwrap_or_default();
    let local = (options.clone().hostaddr(Ipv4Addr::LOCALHOST))
        .port(listener.local_addr()?.port())
        .ssl_mode(PgSslMode::Disable)
        .application_name(&token);
    let mut relay = None;
    let accept = async {
        relay = Some(Box::pin(start_relay(listener, server, &token, name)).await?);
        Ok(())
    };
    match (tokio::try_join!(local.connect(), accept), relay) {
        // sqlx saw only that the relay hung up. The relay knows why, such as a refused certificate.
        (Err(sqlx::Error::Io(symptom)), Some(relay)) => match relay.await {
            Ok(Err(cause)) => Err(cause.into()),
            _ => Err(symptom.into()),
        },
        (joined, _) => Ok(joined?.0),
    }
}

async fn handshake(
    options: &PgConnectOptions,
    address: Option<IpAddr>,
    config: ClientConfig,
) -> sqlx::Result<TlsStream<TcpStream>> {
    let (host, port) = (
        options.get_host().trim_matches(['[', ']']),
        options.get_port(),
    );
    let name = ServerName::try_from(host.to_owned());
    let name = name.map_err(|cause| sqlx::Error::Tls(cause.into()))?;
    let mut stream = match address {
        Some(address) => TcpStream::connect((address, port)).await?,
        None => TcpStream::connect((host, port)).await?,
    };
    stream.set_nodelay(true)?;
    stream.write_all(&SSL_REQUEST).await?;
    if stream.read_u8().await? != b'S' {
        return Err(sqlx::Error::Tls("server does not support TLS".into()));
    }
    let connector = TlsConnector::from(Arc::new(config));
    Ok(connector.connect(name, stream).await?)
}

/// Any local process could reach the port, so the client must give `token` as its application's
/// name. The server is told `name` instead.
async fn start_relay(
    listener: TcpListener,
    mut server: TlsStream<TcpStream>,
    token: &str,
    name: &str,
) -> io::Result<JoinHandle<io::Result<()>>> {
    let (mut client, _) = listener.accept().await?;
    client.set_nodelay(true)?;
    let length = client.read_u32().await? as usize;
    let mut startup = vec![0; length.saturating_sub(4).min(MAX_STARTUP_BYTES)];
    client.read_exact(&mut startup).await?;
    let mut windows = startup.windows(token.len());
    let Some(at) = windows.position(|window| window == token.as_bytes()) else {
        return Err(io::Error::other(
            "another process took the store's TLS relay",
        ));
    };
    startup.splice(at..at + token.len(), name.bytes());
    startup.splice(..0, (startup.len() as u32 + 4).to_be_bytes());

    Ok(tokio::spawn(async move {
        server.write_all(&startup).await?;
        server.flush().await?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = tokio::io::split(server);
        // Either end's closing ends it, since a server that has gone silent would never close.
        tokio::select! {
            sent = tokio::io::copy(&mut from_client, &mut to_server) => sent.map(drop),
            received = tokio::io::copy(&mut from_server, &mut to_client) => received.map(drop),
        }
    }))
}
