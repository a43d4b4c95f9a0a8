//! A proxy on loopback, which speaks HTTP CONNECT and SOCKS5 and leads only to the API server.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::sandbox::Sandbox;

pub struct Proxy {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
    tunnels: Arc<Mutex<JoinSet<io::Result<()>>>>,
}

impl Proxy {
    pub async fn start(sandbox: &Sandbox) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            requests: Arc::default(),
            tunnels: Arc::default(),
        };
        let (requests, tunnels) = (proxy.requests.clone(), proxy.tunnels.clone());
        let server = sandbox.server();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (requests, server) = (requests.clone(), server.clone());
                tunnels.lock().unwrap().spawn(async move {
                    let mut client = BufReader::new(client);
                    let request = handshake(&mut client).await?;
                    requests.lock().unwrap().push(request);
                    let mut server = TcpStream::connect(server).await?;
                    copy_bidirectional(&mut client, &mut server).await.map(drop)
                });
            }
        });
        proxy
    }

    /// What clients have asked for since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    pub fn close_connections(&self) {
        self.tunnels.lock().unwrap().abort_all();
    }
}

async fn handshake(client: &mut BufReader<TcpStream>) -> io::Result<String> {
    if client.fill_buf().await?.starts_with(&[5]) {
        // One method of authentication is offered, and then an IPv4 address is asked for.
        client.read_exact(&mut [0; 3]).await?;
        client.write_all(&[5, 0]).await?;
        let mut request = [0; 10];
        client.read_exact(&mut request).await?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        let [.., a, b, c, d, high, low] = request;
        let port = u16::from_be_bytes([high, low]);
        return Ok(format!("SOCKS {a}.{b}.{c}.{d}:{port}"));
    }
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(head)
}
