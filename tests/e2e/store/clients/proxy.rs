//! Stands between a client and its grid, and loses the requests and answers that a test names.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::store::cluster::Cluster;

type Hook = Box<dyn FnOnce() + Send>;

pub enum Fault {
    /// The grid never hears of the request.
    DropRequest,
    /// It gets so many bytes of the body. Both sides are hung up on when the hook has run.
    CutRequest(u64, Hook),
    /// It does what was asked, and the client never hears of that.
    DropAnswer,
    /// The client gets so many bytes of the answer's body.
    CutAnswer(u64, Hook),
    /// The proxy answers by itself, with this status and these headers, and this body.
    Answer(String, String),
    /// The grid is not told which range was asked for.
    HideRange,
    /// The request goes on when the hook has run.
    Hold(Hook),
}

#[derive(Default)]
struct State {
    planned: Vec<(String, Fault)>,
    /// The head of each request.
    seen: Vec<(Instant, String)>,
}

pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn to(grid: &Cluster) -> Proxy {
        let (listener, behind) = (TcpListener::bind((&*grid.host, 0)).unwrap(), grid.url.replace("http://", ""));
        let proxy = Proxy { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = proxy.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, behind) = (state.clone(), behind.clone());
                std::thread::spawn(move || (relay(&client, &behind, &state), client.shutdown(Shutdown::Both)));
            }
        });
        proxy
    }

    /// Each fault hits one request, the next whose head starts so. Forgets what has been seen.
    #[track_caller]
    pub fn plan(&self, start: &str, faults: impl IntoIterator<Item = Fault>) {
        self.seen("");
        let planned = faults.into_iter().map(|fault| (start.to_owned(), fault)).collect();
        *self.state.lock().unwrap() = State { planned, seen: Vec::new() };
    }

    /// The requests that start so, since the last plan, all of whose faults must have happened.
    #[track_caller]
    pub fn seen(&self, start: &str) -> Vec<(Instant, String)> {
        let state = self.state.lock().unwrap();
        assert!(state.planned.is_empty(), "no request came for {}: {:#?}", state.planned[0].0, state.seen);
        state.seen.iter().filter(|(_, head)| head.starts_with(start)).cloned().collect()
    }
}

/// One request. The grid is asked to close the connection after it, and tells the client so.
fn relay(mut client: &TcpStream, behind: &str, state: &Mutex<State>) -> io::Result<()> {
    let mut request = BufReader::new(client.try_clone()?);
    let mut head = read_head(&mut request)?;
    let fault = {
        let mut state = state.lock().unwrap();
        state.seen.push((Instant::now(), head.clone()));
        state.planned.iter().position(|(start, _)| head.starts_with(start)).map(|at| state.planned.remove(at).1)
    };
    let fault = match fault {
        Some(Fault::Hold(hook)) => {
            hook();
            None
        }
        other => other,
    };
    match &fault {
        Some(Fault::DropRequest) => return Ok(()),
        Some(Fault::Answer(status, body)) => {
            write!(client, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
            return io::copy(&mut request, &mut io::sink()).map(drop);
        }
        Some(Fault::HideRange) => head = head.replace("\nrange:", "\nhidden:"),
        _ => {}
    }
    let mut grid = TcpStream::connect(behind)?;
    _ = (grid.set_nodelay(true), client.set_nodelay(true));
    let lines = head.trim_end().lines().filter(|line| !line.to_lowercase().starts_with("connection:"));
    grid.write_all((Vec::from_iter(lines).join("\r\n") + "\r\nconnection: close\r\n\r\n").as_bytes())?;
    let (mut answer, (cut, fault)) = (
        BufReader::new(grid.try_clone()?),
        if let Some(Fault::CutRequest(bytes, hook)) = fault { (Some((bytes, hook)), None) } else { (None, fault) },
    );
    std::thread::spawn(move || {
        _ = io::copy(&mut request.by_ref().take(cut.as_ref().map_or(u64::MAX, |cut| cut.0)), &mut grid);
        cut.into_iter().for_each(|(_, hook)| hook());
        _ = (request.get_ref().shutdown(Shutdown::Both), grid.shutdown(Shutdown::Both));
    });
    let mut head = read_head(&mut answer)?;
    if head.starts_with("HTTP/1.1 100") {
        client.write_all(head.as_bytes())?;
        head = read_head(&mut answer)?;
    }
    let mut answer = head.as_bytes().chain(answer);
    match fault {
        Some(Fault::DropAnswer) => Ok(()),
        Some(Fault::CutAnswer(bytes, hook)) => {
            io::copy(&mut answer.take(head.len() as u64 + bytes), &mut client).map(|_| hook())
        }
        _ => io::copy(&mut answer, &mut client).map(drop),
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if from.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}
