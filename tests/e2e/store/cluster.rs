//! A grid of real processes in a folder, and ways to use it, to harm it and to look inside it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use ureq::http::{HeaderMap, Request};
use wasmill_api::{Client, Trust};

use super::postgres::Postgres;
use crate::site::{PROGRAM, Site, children};

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

/// Its daemons are called `c` for the coordinator, and `n1`, `n2` and so on. Each has the folder of its name.
pub struct Cluster {
    daemons: BTreeMap<String, (Vec<String>, Option<Child>)>,
    pub site: Site,
    /// A loopback address of its own, so that no other test takes its port while it restarts.
    pub host: String,
    pub url: String,
    pub token: String,
    pub postgres: Option<Postgres>,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Cluster {
    /// With no daemon yet.
    pub fn empty(database: Database) -> Cluster {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let (process, count) = (std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let host = format!("127.{}.{}.{count}", 1 + process / 256 % 250, process % 256);
        let postgres = (database == Database::Postgres).then(|| Postgres::start(&host));
        Cluster {
            daemons: BTreeMap::new(),
            site: Site::new(),
            host,
            url: String::new(),
            token: String::new(),
            postgres,
        }
    }

    /// `wasmill up`, with these flags too.
    pub fn up(database: Database, flags: &str) -> Cluster {
        let mut cluster = Cluster::empty(database);
        cluster.lead("c", &format!("up {flags}"));
        cluster
    }

    /// A coordinator with these flags, and so many nodes.
    pub fn of(database: Database, nodes: usize, flags: &str) -> Cluster {
        let mut cluster = Cluster::empty(database);
        cluster.lead("c", &format!("coordinator {flags}"));
        (0..nodes).for_each(|_| cluster.add_node(""));
        cluster
    }

    /// Starts a coordinator, and makes it the one that commands talk to.
    pub fn lead(&mut self, name: &str, words: &str) {
        let port = std::net::TcpListener::bind((&*self.host, 0)).unwrap().local_addr().unwrap().port();
        let database = self.postgres.as_ref().map_or(String::new(), |server| format!("--database {}", server.url));
        self.url = format!("http://{}:{port}", self.host);
        self.spawn(name, &format!("{words} --listen {}:{port} {database}", self.host));
        self.await_coordinator(name);
        self.token = self.site.read(&format!("{name}/admin.token")).trim().into();
    }

    pub fn add_node(&mut self, flags: &str) {
        let (count, token) = (self.nodes().len() + 1, self.ok("admin join-token"));
        let name = format!("n{}", self.daemons.keys().filter(|name| name.starts_with('n')).count() + 1);
        self.spawn(&name, &format!("node --join {} {flags}", token.trim()));
        eventually("the node joins", || self.nodes().get(count - 1).is_some_and(|node| node["state"] == "up"));
    }

    /// Starts a daemon without waiting for it.
    pub fn spawn(&mut self, name: &str, words: &str) {
        let words = words.split_whitespace().chain(["--dir", name]).map(String::from).collect();
        self.daemons.entry(name.into()).or_default().0 = words;
        self.start_with(name, Command::new(PROGRAM));
    }

    /// Runs a daemon's words again, as the arguments of `command`.
    pub fn start_with(&mut self, name: &str, mut command: Command) {
        self.kill(name);
        let log = File::options().append(true).create(true).open(self.site.path(format!("{name}.log"))).unwrap();
        let out = File::create(self.site.path(format!("{name}.out"))).unwrap();
        self.isolate(&mut command);
        let (words, child) = self.daemons.get_mut(name).unwrap();
        *child = Some(command.args(&*words).stdin(Stdio::null()).stdout(out).stderr(log).spawn().unwrap());
    }

    /// Starts a daemon again, and waits until it is in touch.
    pub fn restart(&mut self, name: &str) {
        let greetings = |cluster: &Cluster| cluster.log("c").matches(&format!("node {} is up", &name[1..])).count();
        let before = greetings(self);
        self.start_with(name, Command::new(PROGRAM));
        match name.starts_with('n') {
            true => eventually("the node is back", || greetings(self) > before),
            false => self.await_coordinator(name),
        }
    }

    pub fn await_coordinator(&mut self, name: &str) {
        eventually("the coordinator starts", || {
            assert!(self.is_running(name), "{}", self.log(name));
            self.site.read(&format!("{name}.out")).contains("is up at")
        });
    }

    /// `kill -9`.
    pub fn kill(&mut self, name: &str) {
        if let Some(mut child) = self.daemons.get_mut(name).unwrap().1.take() {
            _ = (child.kill(), child.wait());
        }
    }

    /// Asks a daemon to stop, so that the others know at once.
    pub fn stop(&mut self, name: &str) {
        self.signal(name, Signal::TERM);
        assert!(self.daemons.get_mut(name).unwrap().1.take().unwrap().wait().unwrap().success());
    }

    pub fn signal(&self, name: &str, signal: Signal) {
        kill_process(Pid::from_child(self.daemons[name].1.as_ref().unwrap()), signal).unwrap();
    }

    /// Signals a node's children, and returns how many they are.
    pub fn signal_executors(&self, name: &str, signal: Signal) -> usize {
        let children = children(self.daemons[name].1.as_ref().unwrap());
        children.into_iter().filter(|&child| kill_process(child, signal).is_ok()).count()
    }

    pub fn is_running(&mut self, name: &str) -> bool {
        self.daemons.get_mut(name).unwrap().1.as_mut().is_some_and(|child| child.try_wait().unwrap().is_none())
    }

    /// Waits for a daemon to end by itself, and returns what it said.
    pub fn last_words(&mut self, name: &str) -> String {
        eventually("the daemon ends", || !self.is_running(name));
        self.log(name)
    }

    pub fn log(&self, name: &str) -> String {
        self.site.read(&format!("{name}.log"))
    }

    /// `wasmill` with these words, as the admin. `␣` is a space.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        self.isolate(&mut command);
        command.env("WASMILL_URL", &self.url).env("WASMILL_TOKEN", &self.token).stdin(Stdio::null());
        command.args(words.split_whitespace().map(|word| word.replace('␣', " ")));
        command
    }

    fn isolate(&self, command: &mut Command) {
        command.current_dir(self.site.path("")).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.site.path("home"));
    }

    #[track_caller]
    pub fn bytes(&self, words: &str) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.command(words).output().unwrap();
        assert!(status.success(), "{words}: {}", String::from_utf8_lossy(&stderr));
        stdout
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        String::from_utf8(self.bytes(words)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_slice(&self.bytes(&format!("{words} --json"))).unwrap()
    }

    /// Runs a command that must fail, without trying again, and returns all that it printed.
    #[track_caller]
    pub fn fail(&self, words: &str) -> String {
        let Output { status, stdout, stderr } = self.command(words).env("WASMILL_RETRY_FOR", "0s").output().unwrap();
        let said = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        assert_eq!(status.code(), Some(1), "{words}: {said:.500}");
        said
    }

    /// Runs a command with these lines on its standard input, and returns whether it succeeded and all that it printed.
    pub fn typing(&self, words: &str, lines: &str) -> (bool, String) {
        self.site.write("typed", lines);
        let output = self.command(words).stdin(File::open(self.site.path("typed")).unwrap()).output().unwrap();
        (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    /// Puts this content at a path.
    #[track_caller]
    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        self.site.write("upload", content);
        self.ok(&format!("fs put upload {path}"));
    }

    #[track_caller]
    pub fn assert_holds(&self, path: &str, content: impl AsRef<[u8]>) {
        assert!(self.bytes(&format!("fs cat {path}")) == content.as_ref(), "{path} holds other bytes");
    }

    pub fn paths(&self, words: &str) -> Vec<String> {
        self.ok(&format!("fs ls --paths {words}")).lines().map(String::from).collect()
    }

    /// Adds a user, and returns the flag that makes a command that user's.
    pub fn user(&self, words: &str) -> String {
        self.ok(&format!("admin user add {words}"));
        let name = words.split(' ').next().unwrap();
        format!("--token {}", self.ok(&format!("admin token create --user {name}")).trim())
    }

    pub fn client(&self) -> Client {
        Client::new(&self.url, Trust::Token(self.token.parse().unwrap()), Duration::from_secs(30)).unwrap()
    }

    /// As the admin, unless the headers say who. `METHOD /path`.
    pub fn http(&self, line: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !headers.iter().any(|header| header.0 == "authorization") {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        request = headers
            .iter()
            .filter(|header| !header.1.is_empty())
            .fold(request, |request, it| request.header(it.0, it.1));
        let agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0).build().new_agent();
        let response = match (method, body.as_ref()) {
            ("GET" | "HEAD", []) => agent.run(request.body(()).unwrap()),
            (_, body) => agent.run(request.body(body).unwrap()),
        };
        let (parts, mut body) = response.unwrap().into_parts();
        Answer {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: body.with_config().read_to_vec().unwrap(),
        }
    }

    /// Sends the head of a request with a body of `len` bytes, and waits to be told to go on.
    pub fn begin(&self, line: &str, token: &str, len: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.url["http://".len()..]).unwrap();
        let head =
            format!("Host: grid\r\nAuthorization: Bearer {token}\r\nContent-Length: {len}\r\nExpect: 100-continue");
        write!(stream, "{line} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        stream.peek(&mut [0]).unwrap();
        stream
    }

    pub fn nodes(&self) -> Vec<Value> {
        serde_json::from_value(self.json("admin node ls")).unwrap()
    }

    /// The files of all replicas beneath a folder, by path.
    pub fn replicas(&self, folder: &str) -> Vec<PathBuf> {
        let files = walkdir::WalkDir::new(self.site.path(folder)).sort_by_file_name().into_iter().flatten();
        files.map(walkdir::DirEntry::into_path).filter(|path| block_of(path).is_some()).collect()
    }

    /// How many files each block has on all disks together.
    pub fn copies(&self) -> Vec<usize> {
        let mut copies = BTreeMap::<_, usize>::new();
        self.replicas("").iter().for_each(|path| *copies.entry(block_of(path)).or_default() += 1);
        copies.into_values().collect()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.replicas("").iter().flat_map(fs::metadata).map(|file| file.len()).sum()
    }

    /// Waits until every block has just so many replicas on disk, and the grid finds them all intact.
    #[track_caller]
    pub fn await_copies(&self, count: usize) {
        eventually("the replicas return to their count", || {
            let report = self.copies().iter().all(|&copies| copies == count).then(|| self.json("admin fsck"));
            report.is_some_and(|it| it["replicas"] == self.replicas("").len() && it["bad_replicas"] == 0)
        });
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for name in self.daemons.keys().cloned().collect::<Vec<_>>() {
            self.kill(&name);
            let log = self.log(&name);
            match std::thread::panicking() {
                true => eprintln!("--- {name}\n{log}"),
                false => assert!(!log.contains("panicked") && !log.contains("the database"), "{log}"),
            }
        }
    }
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// Sends the rest of a request that was begun, and returns the status line of its answer.
pub fn finish(stream: &mut TcpStream, rest: &[u8]) -> String {
    stream.write_all(rest).unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    lines.find(|line| line.starts_with("HTTP/") && !line.contains(" 100 ")).unwrap()
}

pub fn block_of(path: &Path) -> Option<String> {
    let (hash, _) = path.file_name()?.to_str()?.split_once('-').filter(|(hash, _)| hash.len() == 64)?;
    Some(hash.into())
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(90), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10) + started.elapsed() / 20);
    }
}

/// Bytes that do not compress, and differ with the seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// Bytes that compress to about half.
pub fn text(seed: u64, len: usize) -> Vec<u8> {
    noise(seed, len).into_iter().map(|byte| b"etaoin shrdlu\n.,"[usize::from(byte & 15)]).collect()
}

/// Every file beneath a local folder, and with no content every folder.
pub fn local_tree(root: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(root).min_depth(1).into_iter().map(|entry| entry.unwrap().into_path());
    entries.map(|path| (path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).ok())).collect()
}

pub const MIB: usize = 1 << 20;
