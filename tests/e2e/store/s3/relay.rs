//! Stands on loopback between Wasmill and SeaweedFS, and harms the requests that a test chooses.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use super::seaweed;
use crate::store::cluster::eventually;

pub struct Relay {
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Clone)]
pub enum Harm {
    /// Ends the connection after so many bytes of the answer.
    Cut(usize),
    /// Keeps the request back until [`Relay::heal`].
    Hold,
    /// Answers in the server's place, with this status line and headers, and this body.
    Answer(String, String),
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    healed: Condvar,
}

#[derive(Default)]
struct State {
    /// Words that a request's head must all have, how many more such requests are harmed, and how.
    rule: Option<(Vec<String>, usize, Harm)>,
    harmed: usize,
    heads: Vec<String>,
}

impl Relay {
    pub fn start() -> Relay {
        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Shared>::default());
        let relay = Relay { url: format!("http://{}", listener.local_addr().unwrap()), shared: shared.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || shared.serve(client));
            }
        });
        relay
    }

    /// Harms the next so many requests whose heads have all these words.
    pub fn harm(&self, words: &str, count: usize, harm: Harm) {
        let state = &mut *self.shared.state.lock().unwrap();
        (state.rule, state.harmed) = (Some((words.split(' ').map(String::from).collect(), count, harm)), 0);
    }

    pub fn hold(&self, words: &str) {
        self.harm(words, usize::MAX, Harm::Hold);
    }

    pub fn await_harmed(&self, count: usize) {
        eventually("the requests are made", || self.harmed() >= count);
    }

    pub fn harmed(&self) -> usize {
        self.shared.state.lock().unwrap().harmed
    }

    pub fn heal(&self) {
        self.shared.state.lock().unwrap().rule = None;
        self.shared.healed.notify_all();
    }

    /// Of all requests so far that have this text.
    pub fn heads(&self, text: &str) -> Vec<String> {
        self.shared.state.lock().unwrap().heads.iter().filter(|head| head.contains(text)).cloned().collect()
    }
}

impl Shared {
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let (mut server, left) = (TcpStream::connect(seaweed::address())?, Arc::new(AtomicUsize::new(usize::MAX)));
        [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let (from, to, allowed) = (server.try_clone()?, client.try_clone()?, left.clone());
        std::thread::spawn(move || (answer(&from, &to, &allowed), to.shutdown(Shutdown::Both)));
        let mut buffer = vec![0; 256 << 10];
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            match self.judge(&buffer[..len]) {
                Some(Harm::Cut(bytes)) => left.store(bytes, Ordering::SeqCst),
                Some(Harm::Hold) => {
                    drop(self.healed.wait_while(self.state.lock().unwrap(), |state| state.rule.is_some()));
                    // As a server would, it drops the request of a client that has gone.
                    client.set_nonblocking(true)?;
                    if client.peek(&mut [0]).is_ok_and(|len| len == 0) {
                        break;
                    }
                    client.set_nonblocking(false)?;
                }
                Some(Harm::Answer(head, body)) => {
                    write!(
                        client,
                        "HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
                        body.len()
                    )?;
                    break;
                }
                None => {}
            }
            server.write_all(&buffer[..len])?;
        }
        server.shutdown(Shutdown::Both)
    }

    /// A client waits for each answer, so a head is always at the start of what is read.
    fn judge(&self, bytes: &[u8]) -> Option<Harm> {
        ["GET /", "HEAD /", "PUT /", "POST /", "DELETE /"].iter().find(|it| bytes.starts_with(it.as_bytes()))?;
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).split("\r\n\r\n").next()?.to_owned();
        let state = &mut *self.state.lock().unwrap();
        state.heads.push(head.clone());
        let (words, left, harm) = state.rule.as_mut()?;
        (*left > 0 && words.iter().all(|word| head.contains(word))).then(|| {
            (*left, state.harmed) = (*left - 1, state.harmed + 1);
            harm.clone()
        })
    }
}

fn answer(mut from: &TcpStream, mut to: &TcpStream, left: &AtomicUsize) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    while let len @ 1.. = from.read(&mut buffer)? {
        let allowed = len.min(left.load(Ordering::SeqCst));
        left.fetch_sub(allowed, Ordering::SeqCst);
        to.write_all(&buffer[..allowed])?;
        if allowed < len {
            break;
        }
    }
    Ok(())
}
