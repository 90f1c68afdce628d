//! A folder to run `wasmill` in, and ways to look at what it did.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};

use rustix::process::Pid;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_wasmill");
pub const CACHE: &str = env!("CARGO_TARGET_TMPDIR");

pub struct Site(TempDir);

/// An example's or a test guest's module.
pub fn guest(name: &str) -> PathBuf {
    let target = Path::new(PROGRAM).parent().unwrap().parent().unwrap();
    let places = ["guests", "test-guests"].map(|folder| target.join(folder).join(format!("{name}.wasm")));
    places.into_iter().find(|path| path.exists()).expect("`make test` builds the guests")
}

/// Splits words, where `@name` is a guest, `:name` one of the probe's jobs and `␣` a space.
pub fn arguments(words: &str) -> Vec<OsString> {
    let expand = |word: &str| match (word.strip_prefix('@'), word.strip_prefix(':')) {
        (Some(name), _) => vec![guest(name).into()],
        (_, Some(job)) => vec![guest("probe").into(), "--param".into(), format!("job={job}").into()],
        _ => vec![word.replace('␣', " ").into()],
    };
    words.split_whitespace().flat_map(expand).collect()
}

impl Site {
    pub fn new() -> Site {
        Site(TempDir::new().unwrap())
    }

    /// With one input, called `in`.
    pub fn with_input(content: impl AsRef<[u8]>) -> Site {
        let site = Site::new();
        site.write("in", content);
        site
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `wasmill run` with these [`arguments`]. The input is `in` and the output `out`, unless they give others.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command.arg("run").current_dir(self.path("")).env("WASMILL_CACHE", CACHE).env_remove("WASMILL_SCRATCH");
        command.args(arguments(words));
        for (flag, default) in [("-i", "in"), ("-o", "out")] {
            if !words.split_whitespace().any(|word| word == flag || word.ends_with(".toml")) {
                command.args([flag, default]);
            }
        }
        command
    }

    /// Runs a job that must succeed.
    pub fn succeed(&self, words: &str) -> Output {
        let output = self.command(words).output().unwrap();
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
        assert!(self.names("").iter().all(|name| !name.starts_with(".wasmill")), "{:?}", self.names(""));
        output
    }

    /// Runs a job in place of any before it, and returns the text of its parts.
    pub fn run(&self, words: &str) -> String {
        self.succeed(&format!("{words} --overwrite"));
        self.text()
    }

    /// Runs a job in place of any before it, and returns its summary.
    pub fn summary(&self, words: &str) -> serde_json::Value {
        serde_json::from_slice(&self.succeed(&format!("{words} --overwrite --json")).stdout).unwrap()
    }

    /// Runs a job that must fail with one message and leave nothing, and returns the message.
    pub fn fail(&self, words: &str) -> String {
        let before = self.names("");
        let output = self.command(words).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{words}: {message}");
        assert_eq!(message.lines().filter(|line| line.starts_with("error: ")).count(), 1, "{message}");
        assert_eq!((self.names(""), output.stdout), (before, Vec::new()));
        message
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// The main output's parts, by name.
    pub fn parts(&self) -> BTreeMap<String, Vec<u8>> {
        let parts = self.names("out").into_iter().filter(|name| name.starts_with("part-"));
        parts.map(|name| (name.clone(), fs::read(self.path("out").join(name)).unwrap())).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.parts().into_values().flatten().collect()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}

/// One of a process's files in `/proc`.
pub fn about(process: Pid, file: &str) -> String {
    fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

pub fn children(parent: &Child) -> Vec<Pid> {
    let processes = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
    processes.filter(|&process| about(process, "status").contains(&format!("PPid:\t{}\n", parent.id()))).collect()
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// A line for each number below `count`.
pub fn lines(count: u64, line: impl Fn(u64) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

/// A fixed shuffle of the numbers, for data with no order.
pub fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20
}

#[track_caller]
pub fn assert_mentions(message: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in: {message}");
    }
}
