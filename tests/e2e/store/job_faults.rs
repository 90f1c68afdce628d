//! Jobs on a grid whose processes are killed, paused and lied to.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::cluster::{Cluster, Database, eventually};
use crate::site::{assert_mentions, lines, scatter};

on_both_databases!(a_killed_coordinator_resumes_its_jobs_without_redoing_tasks);

const MAPS: usize = 6;
const LINES: usize = 64 * MAPS;

/// Three nodes of one core, and input for several maps whose output is too large to travel in reports.
pub fn three_nodes(database: Database) -> Cluster {
    let mut grid = Cluster::of(database, 0, "");
    (0..3).for_each(|_| grid.add_node("--cores 1"));
    // Each line has 16 KiB, so a map takes 64 of them.
    grid.input(lines(LINES as u64, |number| {
        format!("{number:>15}{}", format!("{:016}", scatter(number)).repeat(1023))
    }));
    grid
}

/// A job with random keys, whose maps or reduces are slow enough to be caught at work.
fn slow(stage: &str) -> String {
    let turns = if stage == "map" { 10_000_000 } else { 60_000_000 };
    format!(":slow --param {stage}-turns={turns} --reducers 6 --fuel 1000T -i in")
}

pub fn tasks(grid: &Cluster, id: &str, stage: &str) -> Vec<Value> {
    let all = grid.http(&format!("GET /api/v1/jobs/{id}/tasks"), &[], "").json();
    all["items"].as_array().unwrap().iter().filter(|task| task["stage"] == stage).cloned().collect()
}

/// Waits until a task of the stage has finished, and returns the name of a node that is running another.
pub fn busy_node(grid: &Cluster, id: &str, stage: &str) -> String {
    let mut node = None;
    eventually("the stage is under way", || {
        let (running, done): (Vec<_>, Vec<_>) =
            tasks(grid, id, stage).into_iter().partition(|it| it["usage"].is_null());
        node = running.last().filter(|_| !done.is_empty()).map(|task| format!("n{}", task["node"]));
        node.is_some()
    });
    node.unwrap()
}

#[test]
fn a_job_outlives_a_node_that_is_killed_or_paused_in_any_stage() {
    for (stage, signal) in
        [("map", Signal::KILL), ("reduce", Signal::KILL), ("map", Signal::STOP), ("reduce", Signal::STOP)]
    {
        let (grid, words) = (three_nodes(Database::Sqlite), slow(stage));
        let id = grid.submit(&format!("{words} -o out --no-speculation"));
        let node = busy_node(&grid, &id, stage);
        grid.signal(&node, signal);
        let struck = Instant::now();
        eventually("it is missed", || grid.nodes().iter().any(|node| node["state"] != "up"));
        assert!(struck.elapsed() < Duration::from_secs(10));
        // It comes back too late, with results that have been replaced.
        grid.signal(&node, Signal::CONT);
        let job = grid.assert_as_local(&id, &words);
        assert_mentions(&job["retries"].to_string(), &[&format!("node {} was lost", &node[1..])]);
        assert_eq!((&job["summary"]["counters"]["lines"], &job["alerts"]), (&json!(LINES), &json!([])));
    }
}

#[test]
fn a_job_outlives_a_kill_of_any_process_around_its_commit() {
    let (mut grid, words) = (three_nodes(Database::Sqlite), ":slow --reducers 6 -i in".to_owned());
    for (round, victim) in ["n1", "c", "n2", "c"].into_iter().enumerate() {
        let id = grid.submit(&format!("{words} -o out --overwrite"));
        while tasks(&grid, &id, "reduce").len() < 3 + round {}
        grid.restart(victim);
        grid.assert_as_local(&id, &words);
    }
}

fn a_killed_coordinator_resumes_its_jobs_without_redoing_tasks(database: Database) {
    let mut grid = three_nodes(database);
    for stage in ["map", "reduce"] {
        let words = slow(stage);
        let waiting = grid
            .submission(&format!("{words} -o out --overwrite --json"))
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        eventually("it is accepted", || grid.json("job ls --state running") != json!([]));
        let id = grid.json("job ls")[0]["id"].to_string();
        busy_node(&grid, &id, stage);
        let done = |grid: &Cluster| {
            let all = [tasks(grid, &id, "map"), tasks(grid, &id, "reduce")].concat();
            all.into_iter()
                .filter(|task| !task["usage"].is_null())
                .map(|task| task.to_string())
                .collect::<BTreeSet<_>>()
        };
        let before = done(&grid);
        grid.restart("c");
        assert!(waiting.wait_with_output().unwrap().status.success());
        // A task that ran again would have taken another time.
        assert!(done(&grid).is_superset(&before), "{before:?}");
        grid.assert_as_local(&id, &words);
    }
}

#[test]
fn a_job_that_is_killed_as_it_resumes_is_charged_for_what_it_had_done() {
    let mut grid = three_nodes(Database::Sqlite);
    let id = grid.submit(&format!("{} -o out", slow("reduce")));
    busy_node(&grid, &id, "reduce");
    // The job waits for this node when it resumes.
    grid.kill("n1");
    grid.restart("c");
    assert_eq!(grid.json(&format!("job kill {id}"))["summary"]["counters"]["lines"], LINES);
}

#[test]
fn lost_and_damaged_segments_are_made_again_while_reduces_hold_every_slot() {
    let (grid, words) = (three_nodes(Database::Sqlite), slow("reduce"));
    let id = grid.submit(&format!("{words} -o out"));
    eventually("reduces start", || !tasks(&grid, &id, "reduce").is_empty());
    let segments = grid.scratch(".segment");
    std::fs::remove_file(&segments[0]).unwrap();
    let mut bytes = std::fs::read(&segments[MAPS - 1]).unwrap();
    bytes.iter_mut().skip(24).for_each(|byte| *byte ^= 1);
    std::fs::write(&segments[MAPS - 1], bytes).unwrap();
    let job = grid.assert_as_local(&id, &words);
    assert!(job["summary"]["counters"]["lines"] == LINES && job["retries"] != json!([]));
}

#[test]
fn a_map_that_gives_other_output_when_run_again_raises_an_alert_and_restarts_its_readers() {
    let (grid, words) = (three_nodes(Database::Sqlite), slow("reduce"));
    grid.site.write("suffix", " first");
    let id = grid.submit(&format!("{words} -o out --file suffix"));
    eventually("reduces start", || !tasks(&grid, &id, "reduce").is_empty());
    // Every node's disk now gives maps another side file, and one map must be run again.
    for copy in grid.scratch("/suffix") {
        std::fs::write(copy, " later").unwrap();
    }
    grid.scratch(".segment").iter().take(1).for_each(|segment| std::fs::remove_file(segment).unwrap());
    let job = grid.json(&format!("job wait {id}"));
    assert_mentions(&job["alerts"].to_string(), &["gave other output"]);
    let output = grid.ok("fs cat out/part-*");
    assert_eq!([" first", " later"].map(|suffix| output.matches(suffix).count()), [LINES - 64, 64]);
    assert!(grid.events("?after=0", "", 3).iter().any(|event| event["alert"].is_string()));
}

#[test]
fn the_only_task_of_a_job_gets_a_copy_when_it_stalls_unless_that_is_off() {
    let grid = three_nodes(Database::Sqlite);
    grid.input(lines(100, |number| number.to_string()));
    let words = ":slow --param map-turns=15000000 --reducers 0 --fuel 1000T -i in";
    let stalled = |flags: &str| {
        let id = grid.submit(&format!("{words} {flags}"));
        let mut running = Vec::new();
        eventually("it runs", || {
            running = tasks(&grid, &id, "map");
            !running.is_empty()
        });
        let node = format!("n{}", running[0]["node"]);
        eventually("its executor starts", || grid.signal_executors(&node, Signal::STOP) > 0);
        (id, node)
    };
    let (left, node) = stalled("-o left --no-speculation");
    let (helped, slow) = stalled("-o out");
    grid.assert_as_local(&helped, words);
    assert_ne!(format!("n{}", tasks(&grid, &helped, "map")[0]["node"]), slow);
    assert_eq!((&grid.job(&left)["state"], tasks(&grid, &left, "map").len()), (&json!("running"), 1));
    grid.signal_executors(&node, Signal::CONT);
    grid.ok(&format!("job wait {left}"));
}

#[test]
fn a_node_that_keeps_failing_is_set_aside() {
    let grid = three_nodes(Database::Sqlite);
    std::fs::remove_dir_all(grid.site.path("n2/scratch")).unwrap();
    std::fs::write(grid.site.path("n2/scratch"), "not a folder").unwrap();
    let words = slow("map");
    let job = grid.assert_as_local(&grid.submit(&format!("{words} -o out")), &words);
    assert_mentions(&job["retries"].to_string(), &["node 2"]);
    assert_mentions(&grid.log("c"), &["node 2 gets no tasks"]);
}

#[test]
fn a_drained_node_gets_no_tasks_until_that_is_cancelled() {
    let (grid, words) = (three_nodes(Database::Sqlite), slow("map"));
    let used = |id: &str| tasks(&grid, id, "map").iter().any(|task| task["node"] == 1);
    let id = grid.submit(&format!("{words} -o out"));
    eventually("it has a task", || used(&id));
    grid.ok("admin node drain 1");
    grid.assert_as_local(&id, &words);
    for (flag, is_used) in [("", false), ("--cancel", true)] {
        grid.ok(&format!("admin node drain 1 {flag}"));
        let id = grid.submit(&format!("{words} -o out --overwrite"));
        grid.ok(&format!("job wait {id}"));
        assert_eq!(used(&id), is_used);
    }
}
