//! A load balancer that can lose connections and answers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::serve::Server;

pub struct Relay {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    server: String,
    clients: Vec<TcpStream>,
    lose_answer_to: Option<&'static str>,
    is_limited: bool,
    limits_after_loss: bool,
}

impl Relay {
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        relay.move_to(server);
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || {
                    let _ = forward(&client, &state);
                    client.shutdown(Shutdown::Both)
                });
            }
        });
        relay
    }

    /// Closes every connection. New ones go to `server`.
    pub fn move_to(&self, server: &Server) {
        let mut state = self.state.lock().unwrap();
        state.server = server.address.clone();
        for client in state.clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// The next request that holds this text reaches the server, and its answer is lost.
    pub fn lose_answer_to(&self, text: &'static str) {
        self.state.lock().unwrap().lose_answer_to = Some(text);
    }

    /// While it does, the connections that follow a lost answer get 429.
    pub fn limit_after_loss(&self, limits: bool) {
        let mut state = self.state.lock().unwrap();
        state.limits_after_loss = limits;
        state.is_limited &= limits;
    }

    pub fn has_lost_the_answer(&self) -> bool {
        self.state.lock().unwrap().lose_answer_to.is_none()
    }
}

fn forward(mut client: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    if state.lock().unwrap().is_limited {
        let _request = client.read(&mut [0; 16 << 10])?;
        return client.write_all(b"HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\n\r\n");
    }
    let server = {
        let mut state = state.lock().unwrap();
        state.clients.push(client.try_clone()?);
        TcpStream::connect(&state.server)?
    };
    let is_doomed = Mutex::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            copy(client, &server, |request| {
                let request = String::from_utf8_lossy(request);
                let mut state = state.lock().unwrap();
                let wanted = state.lose_answer_to.take_if(|it| request.contains(*it));
                *is_doomed.lock().unwrap() |= wanted.is_some();
                state.is_limited |= wanted.is_some() && state.limits_after_loss;
                true
            })
        });
        copy(&server, client, |_| !*is_doomed.lock().unwrap());
    });
    Ok(())
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&[u8]) -> bool) {
    let mut buffer = [0; 16 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && passes(&buffer[..count])
        && to.write_all(&buffer[..count]).is_ok()
    {}
    let _ = to.shutdown(Shutdown::Both);
}
