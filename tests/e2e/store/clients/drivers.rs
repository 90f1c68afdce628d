//! Makes the same calls of each library. A call is `[NAME, ARGUMENTS…]`, and gives `ok`, or `error` and what it `said`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, from_value, json};
use wasmill_api::job::{Job, JobId, JobState};
use wasmill_api::{Client, Error, JobsQuery, Pace, Result};

use crate::site::{PROGRAM, Site};
use crate::store::cluster::Cluster;

pub enum Driver {
    Rust(Option<Client>),
    Script(Child),
}

/// A library that is installed in a folder of its own, as a user has it.
pub struct Installed {
    pub site: Site,
    interpreter: PathBuf,
    driver: &'static str,
}

impl Installed {
    pub fn wheel() -> Installed {
        let site = Site::new();
        site.write("drive.py", include_str!("drive.py"));
        succeed(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(site.path("venv")));
        let interpreter = site.path("venv/bin/python");
        let mut pip = Command::new(built("client-builds/python/venv/bin/pip"));
        pip.arg("--python").arg(&interpreter).args(["install", "--no-compile", "--disable-pip-version-check"]);
        succeed(pip.arg(built(concat!("clients/wasmill_client-", env!("CARGO_PKG_VERSION"), "-py3-none-any.whl"))));
        Installed { site, interpreter, driver: "drive.py" }
    }

    pub fn npm_package() -> Installed {
        let site = Site::new();
        site.write("drive.mjs", include_str!("drive.mjs"));
        let mut npm = Command::new("npm");
        npm.args(["install", "--prefer-offline", "--no-audit", "--no-fund", "--prefix"]).arg(site.path(""));
        succeed(npm.arg(built(concat!("clients/wasmill-client-", env!("CARGO_PKG_VERSION"), ".tgz"))));
        Installed { site, interpreter: "node".into(), driver: "drive.mjs" }
    }

    /// Runs one of its folder's scripts in the grid's folder, as the admin, after these words.
    pub fn command(&self, grid: &Cluster, before: &[&str], script: &str) -> Command {
        let mut command = Command::new("env");
        let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("WASMILL_URL", &grid.url).env("WASMILL_TOKEN", &grid.token);
        command.env("WASMILL_CACHE", crate::site::CACHE).current_dir(grid.site.path(""));
        command.args(before).arg(&self.interpreter).arg(self.site.path(script));
        command
    }

    pub fn driver(&self, grid: &Cluster, before: &[&str]) -> Driver {
        let mut command = self.command(grid, before, self.driver);
        Driver::Script(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }
}

impl Driver {
    #[track_caller]
    pub fn ok(&mut self, call: Value) -> Value {
        let mut answer = self.call(&call);
        assert!(answer["error"].is_null(), "{call}: {answer}");
        answer["ok"].take()
    }

    /// Makes a call that must fail with the class of this name, and returns the whole answer.
    #[track_caller]
    pub fn fail(&mut self, call: Value, class: &str) -> Value {
        let answer = self.call(&call);
        assert_eq!(answer["error"], format!("{class}Error"), "{call}: {:.2000}", answer.to_string());
        answer
    }

    fn call(&mut self, call: &Value) -> Value {
        match self {
            Driver::Rust(client) => in_rust(client, call).map_or_else(describe, |ok| json!({ "ok": ok })),
            Driver::Script(child) => {
                writeln!(child.stdin.as_mut().unwrap(), "{call}").unwrap();
                let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
                serde_json::from_str(&line.unwrap_or_else(|| panic!("{call} ended the driver")).unwrap()).unwrap()
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Driver::Script(child) = self {
            // That closes its input. It must then end by itself, with no connection or timer keeping it.
            assert!(child.wait().unwrap().success() || std::thread::panicking());
        }
    }
}

/// What `make clients` has left in the target folder.
pub fn built(name: &str) -> PathBuf {
    let path = Path::new(PROGRAM).ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "`make clients` builds {name}");
    path
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [said, complained] = [output.stdout, output.stderr].map(text);
    assert!(output.status.success(), "{command:?}: {said}{complained}");
    said
}

fn in_rust(client: &mut Option<Client>, call: &Value) -> Result<Value> {
    let word = |at: usize| call[at].as_str().unwrap();
    if word(0) == "connect" {
        *client =
            Some(Client::connect(word(1), word(2))?.retry_for(Duration::from_secs_f64(call[3].as_f64().unwrap())));
        return Ok(json!(""));
    }
    let (grid, told) = (client.as_ref().unwrap(), Mutex::new(Vec::new()));
    let id = || JobId(call[1].as_u64().unwrap());
    Ok(match word(0) {
        "copy" => {
            let watch = |done, total| told.lock().unwrap().push((done, total));
            let mut done = json!(match word(1) {
                "upload" => grid.upload(word(2), word(3), call[4] == true, &watch)?.1,
                _ => grid.download(word(2), word(3), call[4] == true, &watch)?.1,
            });
            done["told"] = json!(told);
            done
        }
        "write" => {
            let content = from_value::<Vec<String>>(call[2].clone()).unwrap().concat();
            json!(grid.send_stream(content.as_bytes(), &grid.path(word(1))?, Some(false))?.size)
        }
        "read" => json!(whole(grid.open(&grid.path(word(1))?, None))?),
        "entries" => grid.all(&grid.path(word(1))?, true)?.iter().map(|entry| json!(entry.path)).collect(),
        "user" => json!(grid.user(word(1))?.name),
        "submit" => {
            let job: Job = from_value(call[1].clone()).unwrap();
            json!(call[2].as_str().map_or_else(|| grid.start(job.clone()), |key| grid.start_once(job.clone(), key))?.id)
        }
        "wait" => {
            let mut told = 0;
            json!({ "state": grid.follow(grid.job(id(), 0.0)?, Pace::Brisk, |_, _| told += 1)?.state, "told": told })
        }
        "kill" => json!(grid.kill(id())?.state),
        "logs" => grid.all_logs(id()).map(|log| Ok(log?.text)).collect::<Result<_>>()?,
        "jobs" => {
            let query = JobsQuery { label: Some(format!("{}={}", word(1), word(2))), ..JobsQuery::default() };
            grid.all_jobs(query).map(|job| Ok(job?.id.0)).collect::<Result<_>>()?
        }
        "results" => {
            let results = match call[1].as_str() {
                Some(folder) => grid.results_in(&grid.path(folder)?)?,
                None => grid.results(&grid.job(id(), 0.0)?)?,
            };
            match word(2) {
                "bytes" => json!(whole(results.bytes())?),
                "lines" => results.lines()?.map(|line| line.map(text)).collect::<Result<_>>()?,
                _ => results
                    .pairs()?
                    .map(|it| it.map(|it| json!([text(it.0), it.1.map(text)])))
                    .collect::<Result<_>>()?,
            }
        }
        other => panic!("there is no call {other}"),
    })
}

fn describe(error: Error) -> Value {
    let (class, failure) = match &error {
        Error::Refused(problem) => (format!("{:?}", problem.reason), None),
        Error::Job(job) => {
            (format!("Job{}", if job.state == JobState::Killed { "Killed" } else { "Failed" }), job.failure.clone())
        }
        Error::Url(_) | Error::Setting(_) => ("Setting".into(), None),
        Error::Unreachable { .. } => ("Unreachable".into(), None),
        Error::Untrusted { .. } => ("Untrusted".into(), None),
        Error::Garbled { .. } => ("Garbled".into(), None),
        Error::Local(_) | Error::File { .. } => ("Local".into(), None),
    };
    json!({ "error": class + "Error", "said": format!("{error} {error:?}"), "failure": failure })
}

fn whole(reader: impl std::io::Read) -> Result<String> {
    std::io::read_to_string(reader).map_err(|error| error.downcast().unwrap())
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}
