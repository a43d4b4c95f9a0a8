//! One request to a server on this machine.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const TIME_TO_ANSWER: Duration = Duration::from_secs(300);

/// The body of a reply that must be 200. With HTTP/1.0 it is unframed, and ends with the connection.
pub fn get(address: SocketAddr, path: &str) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(TIME_TO_ANSWER))?;
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    stream.read_to_string(&mut reply)?;
    let status = reply.split(' ').nth(1);
    ensure!(status == Some("200"), "{path} said {reply:?}");
    let head = reply.find("\r\n\r\n").context("the reply was cut short")?;
    reply.drain(..head + 4);
    Ok(reply)
}
