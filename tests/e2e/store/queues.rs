//! Queues on a real grid: how they are set, whom they let in, and how they share its cores.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::cluster::{Cluster, Database, eventually};
use crate::site::assert_mentions;

on_both_databases!(
    queues_change_live_whole_or_not_at_all,
    a_queues_admin_runs_it_and_sees_only_the_outline_of_its_jobs,
    a_guarantee_is_taken_back_and_jobs_are_moved_and_held_to_limits,
);

impl Cluster {
    /// Gives everyone `/data/loop`, which `:obey` never finishes, and `/data/word`, which it does.
    pub fn with_inputs(self) -> Cluster {
        [("loop", "loop\n"), ("word", "word\nchatter\n")]
            .iter()
            .for_each(|(name, text)| self.put(&format!("/data/{name}"), text));
        self.ok("fs chmod -R a+rX /data");
        self
    }

    /// A job of one task that never ends.
    pub fn spin(&self, words: &str) -> String {
        self.submit(&format!(":obey -i /data/loop --no-speculation --fuel 1P {words}"))
    }

    pub fn attempts(&self, job: &str) -> Vec<Value> {
        let tasks = self.json(&format!("job show {job} --tasks"));
        tasks
            .as_array()
            .unwrap()
            .iter()
            .filter(|task| task["usage"].is_null() && task["stage"] == "map")
            .cloned()
            .collect()
    }

    #[track_caller]
    fn await_why(&self, job: &str, limit: &str) -> String {
        eventually(limit, || self.json(&format!("job why {job}"))["limit"] == limit);
        self.ok(&format!("job why {job}"))
    }
}

fn queues_change_live_whole_or_not_at_all(database: Database) {
    let mut grid = Cluster::up(database, "").with_inputs();
    let [ada, bob] = ["ada --group sales", "bob"].map(|words| grid.user(words));
    let file = "\u{feff}[[Queues]]\r\nname = 'Ads'\r\ncapacity = '40%'\r\nMax_Capacity = 60\r\nsubmit = ['Sales']\r\nmax-fuel = '9G'\r\n\r\n\
        [[Queues]]\nname = 'root.ads.etl'\ncapacity = 50\nmax-capacity = 50\ndefault-memory = '64 MiB'\nmax-priority = 3\n\
        [[Queues]]\nname = 'ads.web'\n[[Queues]]\nname = 'default'\nsubmit = ['*']\n[[mapping]]\nwho = 'sales'\nqueue = 'ads.etl'\n";
    grid.site.write("queues.toml", file);
    let before = grid.ok("admin queue export");
    assert_mentions(
        &grid.ok("admin queue apply queues.toml --dry-run"),
        &["ads: added", "ads: capacity = 40", "Nothing was changed"],
    );
    for (from, to, reason) in [
        ("name = 'default'", "name = 'default'\ncapacity = 50", "add up to 90%"),
        ("'sales'", "'sails'", "no user or group called \"sails\""),
        ("max-priority", "most-priority", "line 13"),
        ("'9G'", "'lots'", "expected a positive number"),
    ] {
        grid.site.write("wrong.toml", file.replace(from, to));
        assert_mentions(&grid.fail("admin queue apply wrong.toml"), &[reason]);
    }
    assert_eq!(grid.ok("admin queue export"), before);
    grid.ok("admin queue apply queues.toml");
    grid.restart("c");
    grid.site.write("again.toml", grid.ok("admin queue export"));
    assert_eq!(grid.ok("admin queue apply again.toml"), "Nothing differs\n");
    let etl = &grid.json(&format!("admin queue show ads.etl {ada}"))["shares"][0];
    assert_eq!([&etl["guaranteed_percent"], &etl["max_percent"]].map(|it| it.as_f64().unwrap().round()), [20.0, 30.0]);
    assert!(!grid.ok(&format!("admin queue ls {bob}")).contains("ads"));

    let request = grid.job(&grid.submit(&format!(":obey -i /data/word -o out {ada}")))["request"].clone();
    assert_eq!((&request["queue"], &request["memory"]), (&json!("ads.etl"), &json!(64 << 20)));
    let refusal = |words: &str| grid.submit_in_vain(&format!(":obey -i /data/word -o more {words}"));
    assert_mentions(&refusal(&format!("--fuel 10G {ada}")), &["--fuel 10G", "9G at most"]);
    assert_mentions(&refusal(&format!("--priority 4 {ada}")), &["3 at most"]);
    assert_mentions(&refusal(&format!("-q ads.web {bob}")), &["may not submit", "you may use default"]);
    grid.ok("admin queue set ads --max-fuel 1M");
    assert_mentions(
        &grid.submit_in_vain(&format!(":obey -i /data/loop -o more {ada}")),
        &["used all its 1.0M of fuel"],
    );
    grid.ok("admin queue stop ads");
    assert_mentions(&refusal(&ada), &["is stopped"]);

    let job = grid.spin(&format!("-o out {bob}"));
    assert_mentions(&grid.fail("admin queue add default.inner"), &[&format!("job {job} is in queue default")]);
    assert_mentions(&grid.ok("admin queue capacity ads=55 default=45"), &["capacity = 55 (was 40)"]);
    assert_eq!(grid.http("PATCH /api/v1/queues/ads?version=1", &[], "{}").status, 409);
    assert_mentions(
        &grid.audit(),
        &["changed the queues: ads: stopped = true", "refusal bob: POST /api/v1/jobs: you may not submit"],
    );
}

fn a_queues_admin_runs_it_and_sees_only_the_outline_of_its_jobs(database: Database) {
    let grid = Cluster::up(database, "").with_inputs();
    let [ada, boss, eve] = ["ada", "boss", "eve --group friends"].map(|words| grid.user(words));
    grid.ok("admin queue add ads --capacity 30 --admins boss --submit ada --max-memory 1GiB");
    for words in
        ["add ads.b", "add ads.a --capacity 70 --budget 1P/day", "set ads --weight ada=2", "stop ads.b", "start ads.b"]
    {
        grid.ok(&format!("admin queue {words} {boss}"));
    }
    for words in [
        "set ads --capacity 90",
        "set ads --unset max-memory",
        "set ads.a --preemption false",
        "set ads.a --node-groups gpu",
        "stop default",
        "add top",
        "map * ads.a",
    ] {
        assert_mentions(&grid.fail(&format!("admin queue {words} {boss}")), &["only an admin may"]);
    }

    let own = grid.ok(&format!("admin queue export {boss}"));
    assert!(own.contains("ads.a") && !own.contains("default"), "{own}");
    grid.site.write("own.toml", own.replace("capacity = 70", "capacity = 60"));
    assert_eq!(grid.ok(&format!("admin queue apply own.toml {boss}")).lines().count(), 1);
    grid.ok("admin queue add ads.c --preemption true");
    assert_mentions(&grid.fail(&format!("admin queue rm ads.c {boss}")), &["only an admin may"]);

    let done = grid.submit(&format!(":obey -i /data/word -o hidden-out --label hidden=1 -q ads.a {ada}"));
    grid.ok(&format!("job wait {done}"));
    for words in [format!("show {done}"), "ls".into(), "ls --queue ads".into()] {
        let seen = grid.json(&format!("job {words} {boss}")).to_string();
        assert!(seen.contains("ads.a") && !seen.contains("hidden-") && !seen.contains("hidden\":"), "{seen}");
    }
    assert_eq!(
        [&boss, &ada].map(|who| grid.json(&format!("job ls --search HIDDEN- {who}")).as_array().unwrap().len()),
        [0, 1]
    );
    assert_mentions(&grid.fail(&format!("job logs {done} {boss}")), &["until the job is shared"]);
    assert_mentions(&grid.fail(&format!("job share {done} boss {boss}")), &["only an admin"]);
    assert_eq!(grid.json(&format!("admin usage --queue ads {boss}"))[0]["user"], "ada");

    assert_mentions(&grid.fail(&format!("job logs {done} {eve}")), &["no job"]);
    grid.ok(&format!("job share {done} friends {ada}"));
    assert_mentions(&grid.ok(&format!("job logs {done} {eve}")), &["line 99"]);
    assert_mentions(&grid.ok(&format!("job ls {eve}")), &["hidden-out"]);
    grid.ok(&format!("job share {done} {ada}"));
    assert_eq!(grid.json(&format!("job ls {eve}")), json!([]));

    let running = grid.spin(&format!("-o out -q ads.a --share eve {ada}"));
    assert_mentions(&grid.fail(&format!("job kill {running} {eve}")), &["only a job's submitter"]);
    for words in [format!("move {running} ads.b"), format!("priority {running} -2"), format!("kill {running}")] {
        grid.ok(&format!("job {words} {boss}"));
    }
    assert_mentions(&grid.ok(&format!("job show {running} {ada}")), &["ads.b, at priority -2", "killed by boss"]);
    assert_mentions(&grid.audit(), &["change boss: killed job", "refusal eve: asked for job"]);
}

fn a_guarantee_is_taken_back_and_jobs_are_moved_and_held_to_limits(database: Database) {
    let mut grid = Cluster::up(database, "--cores 2").with_inputs();
    let [ada, bob] = ["ada", "bob"].map(|name| grid.user(name));
    grid.ok("admin queue add search --capacity 50 --submit bob --max-running-jobs 1 --max-jobs 2");
    let [first, second, third] = ["1", "2", "3"].map(|output| grid.spin(&format!("-o {output} {ada}")));
    eventually("one user fills the grid", || grid.attempts(&second).len() == 1);
    assert_mentions(&grid.await_why(&third, "cores"), &["has 100% of the grid, and is guaranteed 50%"]);

    let (owner, since) = (grid.spin(&format!("-o 1 -q search {bob}")), Instant::now());
    eventually("the owner has its core", || grid.attempts(&owner).len() == 1);
    // Other tests share these cores. The benchmark holds it to two seconds.
    assert!(since.elapsed() < Duration::from_secs(20));
    assert_eq!(
        [&first, &second].map(|job| (grid.attempts(job).len(), grid.job(job)["preempted"].clone())),
        [(1, json!(0)), (0, json!(1))]
    );
    assert_mentions(&grid.await_why(&third, "earlier-job"), &[&format!("goes to job {second}")]);
    grid.ok(&format!("job priority {third} 1 {ada}"));
    grid.await_why(&second, "earlier-job");

    let waiting = grid.submit(&format!(":obey -i /data/word -o 2 -q search {bob}"));
    assert_mentions(&grid.await_why(&waiting, "max-running-jobs"), &["Queue search runs at most 1"]);
    assert_mentions(
        &grid.submit_in_vain(&format!(":obey -i /data/word -o 3 -q search {bob}")),
        &["queue search is full"],
    );
    assert_mentions(&grid.fail(&format!("job move {third} search {ada}")), &["may not submit"]);
    [first, second].iter().for_each(|job| _ = grid.ok(&format!("job kill {job}")));
    grid.ok(&format!("job move {owner} default {bob}"));
    grid.ok(&format!("job wait {waiting}"));
    grid.restart("c");
    assert_eq!(
        [&grid.job(&owner)["request"]["queue"], &grid.job(&third)["request"]["priority"]],
        [&json!("default"), &json!(1)]
    );
}

#[test]
fn a_queue_with_a_tenth_of_one_slot_finishes_its_job_and_its_executor_is_then_evicted() {
    let grid = Cluster::up(Database::Sqlite, "--cores 1").with_inputs();
    grid.ok("admin queue add small --capacity 10 --max-capacity 10 --user-limit-factor 0.1");
    grid.ok(&format!("job wait {}", grid.submit(":obey -i /data/word -o out -q small --reducers 3 --max-reduces 1")));
    let executors = || grid.signal_executors("c", rustix::process::Signal::CONT);
    assert!(executors() > 0);
    eventually("no idle executor is left", || executors() == 0);
}

#[test]
fn a_node_group_runs_only_the_jobs_that_may_and_do_ask_for_it() {
    let mut grid = Cluster::of(Database::Sqlite, 1, "").with_inputs();
    grid.spawn("n2", &format!("node --join {}", grid.ok("admin join-token --node-group gpu").trim()));
    let ada = grid.user("ada");
    eventually("the node joins", || grid.nodes().get(1).is_some_and(|node| node["node_group"] == "gpu"));
    assert_mentions(
        &grid.submit_in_vain(&format!(":obey -i /data/word -o out --node-group gpu {ada}")),
        &["may not use the node group"],
    );
    grid.ok("admin queue add ml --held-to gpu --submit ada");
    grid.ok("admin queue set default --node-groups gpu");
    let nodes = |words: &str| {
        let job = grid.submit(&format!(":obey -i /data/word -o out --overwrite --reducers 6 {words} {ada}"));
        grid.ok(&format!("job wait {job}"));
        let tasks = grid.json(&format!("job show {job} --tasks"));
        Vec::from_iter(std::collections::BTreeSet::from_iter(
            tasks.as_array().unwrap().iter().map(|task| task["node"].as_u64().unwrap()),
        ))
    };
    assert_eq!(["", "-q ml", "--node-group gpu"].map(nodes), [[1], [2], [2]]);

    let held = grid.spin(&format!("-o held -q ml {ada}"));
    grid.ok("admin node group 2 default");
    assert_mentions(&grid.await_why(&held, "nodes"), &["No node of the node group gpu"]);
    grid.ok("admin node group 1 gpu");
    eventually("the job goes to the group's new node", || grid.attempts(&held).iter().any(|task| task["node"] == 1));
}
