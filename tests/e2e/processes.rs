//! Executors, signals, terminals and the cache of compiled modules.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use wasmill::local::{LocalGrid, Machine, scheduler};
use wasmill_driver::{Capacity, Dispatcher, Membership, Observer, Place, Session, Tuning};
use wasmill_job::{NodeId, Progress, Summary};
use wasmill_node::{Config, Link, Node};

use crate::grid::{Silent, machine, probe_job};
use crate::site::{PROGRAM, Site, about, assert_mentions, children, guest, lines};

/// A job that spins until it is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn wait_for<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match ready() {
            Some(value) => return value,
            None => assert!(Instant::now() < deadline, "gave up waiting"),
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn has_ended(process: Pid) -> bool {
    let status = about(process, "status");
    status.is_empty() || status.contains("State:\tZ")
}

/// Starts a map-only job, and returns it with its executor once that has been given a part to write.
fn start(site: &Site, flags: &str) -> (Running, Pid) {
    let job = Running(
        site.command(&format!(":obey --reducers 0 --cores 1 {flags}"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_for(|| site.names("").iter().any(|name| site.path(name).join("0").exists()).then_some(()));
    let children = children(&job.0);
    assert_eq!(children.len(), 1);
    (job, children[0])
}

#[test]
fn ctrl_c_leaves_no_process_and_no_output() {
    for signal in [Signal::INT, Signal::TERM] {
        let site = Site::with_input("a\nloop\n");
        let (mut job, executor) = start(&site, "--fuel 1000T");
        kill_process(Pid::from_child(&job.0), signal).unwrap();
        assert_eq!(job.0.wait().unwrap().signal(), Some(signal.as_raw()));
        assert!(has_ended(executor));
        assert_eq!(site.names(""), ["in"]);
    }
}

#[test]
fn executors_die_with_their_node_and_the_next_run_clears_up() {
    let site = Site::with_input("a\nloop\n");
    let (job, executor) = start(&site, "--fuel 1000T");
    // A run beside a live one leaves its files alone.
    assert!(site.command("@sort -o beside").output().unwrap().status.success());
    assert_eq!(site.names("").len(), 4);
    drop(job);
    wait_for(|| has_ended(executor).then_some(()));
    assert_eq!(site.run("@sort"), "a\nloop\n");
    assert_eq!(site.names(""), ["beside", "in", "out"]);
}

#[test]
fn an_executor_is_confined_and_bounded() {
    let site = Site::with_input("loop\n");
    let (_job, executor) = start(&site, "--fuel 1000T");
    assert_mentions(&about(executor, "status"), &["NoNewPrivs:\t1", "Seccomp:\t2"]);
    let limits = about(executor, "limits");
    let data = limits.lines().find_map(|line| line.strip_prefix("Max data size")).unwrap();
    assert!(data.split_whitespace().next().unwrap().parse::<u64>().unwrap() < 4 << 30);
}

#[test]
fn an_executor_gets_no_environment() {
    // A real one will not show its own to any other process.
    let site = Site::with_input("a");
    site.write("tell", "#!/bin/sh\necho \"variables: $(/usr/bin/wc -c </proc/$$/environ)\" >&2\n/usr/bin/head -c 1\n");
    fs::set_permissions(site.path("tell"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let machine = Machine { program: site.path("tell"), ..machine(1) };
    let (dispatcher, session) = scheduler();
    let grid = LocalGrid::start(machine, dispatcher, &site.path("out"), false).unwrap();
    let failed = grid.run((&probe_job(&site, "pairs"), Tuning::default()), &session, grid.link(), &mut Silent);
    assert_mentions(&failed.unwrap_err().to_string(), &["its executor died", "variables: 0"]);
}

#[test]
fn a_stop_after_the_last_task_still_keeps_the_old_output() {
    struct StopAtEnd(Session);
    impl Observer for StopAtEnd {
        fn advanced(&mut self, progress: &Progress, _: &Summary) {
            if progress.stage == "reduce" && progress.done == progress.total {
                self.0.stop();
            }
        }
    }
    let site = Site::with_input("new");
    site.write("out/part-00000", "old");
    let ((dispatcher, session), job) = (scheduler(), probe_job(&site, "pairs"));
    let grid = LocalGrid::start(machine(1), dispatcher, &site.path("out"), true).unwrap();
    let stopped = grid.run((&job, Tuning::default()), &session, grid.link(), &mut StopAtEnd(session.clone()));
    assert!(matches!(stopped, Err(wasmill_driver::Error::Stopped)));
    assert_eq!(site.text(), "old");
}

#[test]
fn a_lost_nodes_work_is_done_again_by_another() {
    /// A node that joins under the number of another has none of its segments.
    struct Swap(Dispatcher, Option<(Capacity, Link)>, Option<Membership>);
    impl Observer for Swap {
        fn advanced(&mut self, progress: &Progress, _: &Summary) {
            if let Some((capacity, other)) = self.1.take_if(|_| progress.stage == "reduce") {
                self.2 = Some(self.0.add_node(Place(NodeId(0), 0), capacity, "default", other));
            }
        }
    }
    let site = Site::with_input("b\na\n");
    let ((dispatcher, session), job) = (scheduler(), probe_job(&site, "pairs"));
    let grid = LocalGrid::start(machine(1), dispatcher.clone(), &site.path("out"), false).unwrap();
    let Machine { program, cores, cache, .. } = machine(1);
    let other = Node::start(Config { program, cores, scratch: site.path(""), cache }).unwrap();
    let link = other.link(grid.store.clone(), dispatcher.reporter());
    let mut swap = Swap(dispatcher, Some((other.capacity(), link)), None);
    let summary = grid.run((&job, Tuning::default()), &session, grid.link(), &mut swap).unwrap();
    assert_eq!((site.text().as_str(), summary.counters.0["lines"], swap.1.is_none()), ("a\nb\n", 2, true));
}

#[test]
fn a_killed_executor_is_replaced() {
    let site = Site::with_input(lines(3_000_000, |number| number.to_string()));
    let (mut job, executor) = start(&site, "");
    kill_process(executor, Signal::KILL).unwrap();
    assert!(job.0.wait().unwrap().success());
    assert!(site.text() == site.read("in"));
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_pipe_does_not() {
    let site = Site::with_input("b a");
    assert_eq!(site.succeed("@wordcount").stderr, b"");
    let line = format!("'{PROGRAM}' run '{}' -i in -o shown --cache cache", guest("wordcount").display());
    let mut terminal = std::process::Command::new("script");
    terminal.args(["--quiet", "--command", &line, "/dev/null"]).current_dir(site.path("")).env("TERM", "xterm");
    let shown = terminal.env_remove("NO_COLOR").stdin(Stdio::null()).output().unwrap().stdout;
    assert_mentions(&String::from_utf8_lossy(&shown), &["map ", "0%", "Wrote 1 part"]);
}

#[test]
fn a_module_is_compiled_once_and_again_if_the_cache_is_damaged() {
    let site = Site::with_input("b\na\n");
    let compiled = || -> Vec<(PathBuf, std::time::SystemTime)> {
        let entries = fs::read_dir(site.path("cache/modules"))
            .unwrap()
            .flat_map(|entry| fs::read_dir(entry.unwrap().path()).unwrap());
        entries
            .map(|file| file.unwrap())
            .map(|file| (file.path(), file.metadata().unwrap().modified().unwrap()))
            .collect()
    };
    site.run("@sort --cache cache");
    let first = compiled();
    fs::copy(guest("sort"), site.path("renamed.wasm")).unwrap();
    site.run("renamed.wasm --cache cache");
    assert_eq!((first.len(), compiled()), (1, first.clone()));

    let sound = fs::read(&first[0].0).unwrap();
    fs::write(&first[0].0, &sound[..sound.len() / 2]).unwrap();
    assert_eq!(site.run("@sort --cache cache"), "a\nb\n");
    assert!(fs::read(&first[0].0).unwrap() == sound);
    // A cache that cannot be made is done without.
    assert_eq!(site.run("@sort --cache in/below"), "a\nb\n");
}
