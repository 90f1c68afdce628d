//! Jobs on a grid that is well: what they write, and all that users can ask about them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Output};
use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::{Cluster, Database, MIB, eventually, local_tree, text};
use crate::site::{arguments, assert_mentions, guest, lines, scatter};

on_both_databases!(
    a_grid_writes_the_bytes_of_a_local_run,
    a_job_is_checked_whole_before_it_is_accepted,
    jobs_are_listed_followed_and_killed,
    a_repeated_request_makes_one_job,
    old_jobs_and_all_that_they_held_are_cleared_away,
);

impl Cluster {
    /// `wasmill submit` with these [`arguments`].
    pub fn submission(&self, words: &str) -> Command {
        let mut command = self.command("submit");
        command.args(arguments(words));
        command
    }

    /// Starts a job, and returns its number.
    #[track_caller]
    pub fn submit(&self, words: &str) -> String {
        let Output { status, stdout, stderr } = self.submission(&format!("{words} --detach")).output().unwrap();
        assert!(status.success(), "{words}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap().trim().into()
    }

    #[track_caller]
    pub fn submit_in_vain(&self, words: &str) -> String {
        let Output { status, stderr, .. } = self.submission(words).output().unwrap();
        assert_eq!(status.code(), Some(1), "{words}");
        String::from_utf8(stderr).unwrap()
    }

    pub fn job(&self, id: &str) -> Value {
        self.http(&format!("GET /api/v1/jobs/{id}"), &[], "").json()
    }

    /// Waits for a job that writes `out`, and compares all that it wrote and counted with a local run of these words.
    #[track_caller]
    pub fn assert_as_local(&self, id: &str, words: &str) -> Value {
        let (job, local) = (self.json(&format!("job wait {id}")), self.site.summary(words));
        _ = std::fs::remove_dir_all(self.site.path("got"));
        self.ok("fs get out got");
        assert!(local_tree(&self.site.path("got")) == local_tree(&self.site.path("out")), "{words}");
        for figure in ["counters", "parts", "fuel"] {
            assert!(!local[figure].is_null() && job["summary"][figure] == local[figure], "{words}: {figure}");
        }
        job
    }

    /// The data of the feed's events, until it has given `least` and then falls silent.
    pub fn events(&self, query: &str, flag: &str, least: usize) -> Vec<Value> {
        let mut stream = TcpStream::connect(&self.url["http://".len()..]).unwrap();
        let token = flag.strip_prefix("--token ").unwrap_or(&self.token);
        write!(stream, "GET /api/v1/events{query} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
        let (mut lines, mut events) = (BufReader::new(&stream).lines(), Vec::new());
        assert_mentions(&lines.next().unwrap().unwrap(), &["200 OK"]);
        loop {
            let patience = Duration::from_millis(if events.len() < least { 60_000 } else { 300 });
            stream.set_read_timeout(Some(patience)).unwrap();
            let Some(Ok(line)) = lines.next() else { return events };
            events.extend(line.strip_prefix("data: ").map(|data| serde_json::from_str::<Value>(data).unwrap()));
        }
    }

    /// Puts this content at `in`, both here and in the admin's home.
    pub fn input(&self, content: impl AsRef<[u8]>) {
        self.site.write("in", content);
        self.ok("fs put -f in in");
    }

    /// Runs a job from `in` to `out`, on the grid and here.
    #[track_caller]
    fn compare(&self, words: &str) -> Value {
        self.assert_as_local(&self.submit(&format!("{words} -i in -o out --overwrite")), words)
    }

    /// The files and folders that nodes keep for jobs.
    pub fn scratch(&self, phrase: &str) -> Vec<std::path::PathBuf> {
        let all = walkdir::WalkDir::new(self.site.path("")).into_iter().flatten().map(|it| it.into_path());
        all.filter(|path| path.to_str().is_some_and(|path| path.contains("/scratch/") && path.contains(phrase)))
            .collect()
    }
}

fn a_grid_writes_the_bytes_of_a_local_run(database: Database) {
    let grid = Cluster::of(database, 3, "");
    grid.site.write("in/large", text(1, 40 * MIB));
    (0..300).for_each(|number| grid.site.write(format!("in/{}/{number}", number % 7), text(number, 900)));
    grid.site.write("in/_hidden", "not read");
    grid.site.write("in/empty", "");
    grid.site.write("table", "e=found\n");
    grid.site.write("suffix", "!");
    grid.ok("fs put in in");
    let job = grid.compare("@wordcount --reducers 5");
    let tasks = grid.json(&format!("job show {} --tasks", job["id"]));
    let nodes: std::collections::BTreeSet<_> = tasks.as_array().unwrap().iter().map(|it| it["node"].as_u64()).collect();
    assert!(nodes.len() > 1, "{tasks}");
    for words in [
        "@sort --order total --reducers 4",
        ":origin",
        ":world --seed 7 --time 2020-02-02T00:00:00Z",
        ":lookup --param table=table --file table --file suffix",
        "--mapper @stream --param MODE=cat --reducers 2",
    ] {
        grid.compare(words);
    }
}

#[test]
fn the_edges_of_jobs_are_as_on_one_machine() {
    let grid = Cluster::of(Database::Sqlite, 2, "");
    grid.input("a,b\nc\t\n");
    grid.compare(":pairs");
    grid.assert_holds("out/part-00000", "a,b\nc\t\n");
    grid.input("");
    grid.compare(":pairs --reducers 3");
    grid.input(">odd one\ntwo\ntwo\n");
    grid.compare(":named");
    grid.input("A\t1\na\t2\nB\t3\n");
    grid.compare(":renaming-sum");
    grid.assert_holds("out/part-*", "a\t3\nb\t3\n");
    // One key's values are larger than the task's memory.
    grid.input(lines(48 << 10, |number| format!("key\t{number:01000}")));
    grid.compare(":count-values --memory 16MiB");
}

#[test]
fn a_shuffle_between_machines_is_the_same() {
    let mut grid = Cluster::of(Database::Sqlite, 0, "");
    // Nodes at different addresses compress what they send each other.
    for first in ["127.251", "127.252"] {
        let rest = grid.host.splitn(3, '.').last().unwrap().to_owned();
        grid.add_node(&format!("--cores 1 --listen {first}.{rest}:0"));
    }
    grid.input(lines(1_500_000, |number| format!("{:020}\t{number}", scatter(number))));
    grid.compare("@sort --reducers 2");
}

#[test]
fn one_slot_with_little_memory_finishes_many_maps() {
    let grid = Cluster::up(Database::Sqlite, "--cores 1");
    grid.input(lines(400_000, |number| format!("{number:020}")));
    let job = grid.compare(":random-keys --memory 8MiB --reducers 3");
    assert_eq!(
        (&job["summary"]["stages"][1]["tasks"], &job["summary"]["counters"]["lines"]),
        (&json!(9), &json!(400_000))
    );
}

fn a_job_is_checked_whole_before_it_is_accepted(database: Database) {
    let grid = Cluster::up(database, "--memory 2GiB");
    let ada = grid.user("ada");
    grid.input("a\n");
    grid.put("taken/file", "mine");
    grid.site.write("junk.wasm", "junk");
    for (words, cause) in [
        ("junk.wasm -i in -o out", "junk.wasm"),
        ("grid:missing.wasm -i in -o out", "does not exist"),
        ("@sort -i missing -o out", "does not exist"),
        ("@sort -i in -o taken", "taken"),
        ("@sort -i in -o in/out", "in"),
        ("@sort -i in -o out --memory 4GiB", "lower --memory"),
        ("@sort -i junk.wasm -o out", "fs put"),
        ("@sort -i in -o out --label a=b,c", "comma"),
        ("@sort -i in -o out --max-log 1GiB", "at most 16"),
        (":origin -i in -o out --combiner @sort", "combine"),
        (&format!("@sort -i /home/admin/in -o out {ada}"), "permission denied"),
    ] {
        assert_mentions(&grid.submit_in_vain(words), &[cause]);
    }
    grid.ok(&format!("fs put in in {ada}"));
    assert_mentions(&grid.submit_in_vain(&format!("@sort -i in -o /home/admin/out {ada}")), &["permission denied"]);
    assert_eq!((grid.json("job ls"), grid.events("?after=0", "", 0)), (json!([]), Vec::new()));
    grid.compare("@sort");
}

fn jobs_are_listed_followed_and_killed(database: Database) {
    let grid = Cluster::up(database, "");
    let ada = grid.user("ada");
    grid.input("chatter\n");
    grid.put("endless", "loop\n");
    let done = grid.submit(":obey -i in -o out --label team=ads --label day=1");
    grid.ok(&format!("job wait {done}"));
    let endless = grid.submit(":obey -i endless -o never --fuel 1000T --label team=ads");
    let listed = |words: &str| {
        let jobs = grid.json(&format!("job ls {words}"));
        jobs.as_array().unwrap().iter().map(|job| job["id"].to_string()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(listed("--label team=ads"), format!("{endless} {done}"));
    assert_eq!([listed("--label team=ads --label day=1"), listed("--state running")], [done.as_str(), &endless]);
    assert_eq!([listed("--label team=a"), listed("--user ada"), listed(&ada)], ["", "", ""]);
    assert_mentions(&grid.ok(&format!("job logs {done}")), &["map 0: line 0", "map 0: line 99"]);
    assert_mentions(&grid.ok(&format!("job show {done}")), &["succeeded", "team=ads", "/home/admin/out"]);
    for output in ["never", "never/inner"] {
        assert_mentions(&grid.submit_in_vain(&format!("@sort -i in -o {output}")), &["is writing /home/admin/never"]);
    }
    eventually("it runs", || grid.ok(&format!("job show {endless} --tasks")).contains("running"));

    assert_mentions(&grid.ok(&format!("job kill {endless}")), &["was killed"]);
    assert_mentions(&grid.fail(&format!("job wait {endless}")), &["killed"]);
    assert_mentions(&grid.ok(&format!("job kill {done}")), &["had already succeeded"]);
    assert_mentions(&grid.fail("fs stat never"), &["does not exist"]);
    let progress = grid.http(&format!("GET /api/v1/jobs/{done}/progress"), &[], "");
    assert_mentions(&String::from_utf8_lossy(&progress.body), &["data: {", r#""state":"succeeded""#]);

    let events = grid.events("?after=0", "", 4);
    let states: Vec<_> = events.iter().map(|event| event["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["running", "succeeded", "running", "killed"]);
    assert_eq!(events[1]["usage"]["fuel"], grid.job(&done)["summary"]["fuel"]);
    assert_eq!(grid.events(&format!("?after={}", events[1]["id"]), "", 2), events[2..]);
}

fn a_repeated_request_makes_one_job(database: Database) {
    let mut grid = Cluster::up(database, "");
    grid.input("b a b\n");
    grid.put("count.wasm", std::fs::read(guest("wordcount")).unwrap());
    let post = |grid: &Cluster| {
        let job = json!({"module": "count.wasm", "input": ["in"], "output": "out"}).to_string();
        grid.http("POST /api/v1/jobs?wait=60", &[("idempotency-key", "once")], job).json()
    };
    let [first, second] =
        std::thread::scope(|it| [(); 2].map(|()| it.spawn(|| post(&grid))).map(|it| it.join().unwrap()));
    grid.restart("c");
    assert_eq!((&first["state"], [&second, &post(&grid)]), (&json!("succeeded"), [&first; 2]));
    assert_eq!(grid.json("job ls").as_array().unwrap().len(), 1);
    grid.site.write("job.json", json!({"module": "grid:count.wasm", "input": ["in"], "output": "out"}).to_string());
    grid.ok("submit job.json --overwrite");
    grid.assert_holds("out/part-*", "a\t1\nb\t2\n");
}

#[test]
fn a_tenants_own_failure_ends_its_job_at_once_unless_it_may_skip() {
    let grid = Cluster::of(Database::Sqlite, 2, "");
    grid.input("a\nloop\n");
    assert_mentions(&grid.submit_in_vain(":obey -i in -o out"), &["line 2", "--fuel"]);
    grid.input("a\npanic\nb\nerror\nc\n");
    assert_mentions(&grid.submit_in_vain(":obey -i in -o out"), &["line 2", "the sky fell on 7", "explode"]);
    assert_eq!(grid.json("job ls")[0]["retries"], json!([]));
    assert_mentions(&grid.submit_in_vain(":obey -i in -o out --skip-bad-records 1"), &["line 4"]);
    let job = grid.compare(":obey --skip-bad-records 2");
    assert_eq!(job["summary"]["skipped_records"], 2);
    grid.assert_holds("out/part-*", "a\nb\nc\n");
    assert_mentions(&grid.ok("fs cat out/_skipped/*"), &["panic\n", "error\n"]);
}

#[test]
fn a_job_reads_its_input_as_it_was_at_submission() {
    let mut grid = Cluster::of(Database::Sqlite, 0, "");
    grid.add_node("--cores 1");
    grid.put("endless", "loop\n");
    grid.input(text(1, 9 * MIB));
    grid.compare("@wordcount");
    let blocker = grid.submit(":obey -i endless -o never --fuel 1000T");
    let job = grid.submit("@wordcount -i in -o out --overwrite");
    grid.ok("fs rm --purge in");
    grid.put("in", "other words");
    grid.ok(&format!("job kill {blocker}"));
    grid.assert_as_local(&job, "@wordcount");
}

fn old_jobs_and_all_that_they_held_are_cleared_away(database: Database) {
    let grid = Cluster::up(database, "--keep-jobs 1s --keep-trash 0s");
    grid.input(text(1, 9 * MIB));
    assert!(grid.submission("@sort -i in -o out").output().unwrap().status.success());
    assert!(!grid.replicas("c/node/blocks").is_empty());
    grid.ok("fs rm -r --purge in out .modules");
    eventually("the job is forgotten", || grid.json("job ls") == json!([]));
    eventually("its segments and blocks are gone", || {
        grid.scratch("job-").is_empty() && grid.replicas("c/node/blocks").is_empty()
    });
    assert!(grid.events("?after=0", "", 0).is_empty());
    assert_eq!(grid.http("GET /api/v1/events", &[("last-event-id", "1")], "").status, 409);
}
