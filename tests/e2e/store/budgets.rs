//! What jobs are charged, and how budgets stop them.

use serde_json::{Value, json};

use super::cluster::{Cluster, Database, eventually};
use crate::site::assert_mentions;

on_both_databases!(
    failed_and_killed_jobs_are_charged_and_reported,
    a_budget_stops_a_running_task_and_says_when_it_resets
);

fn charged(grid: &Cluster, job: &str) -> u64 {
    grid.http(&format!("GET /api/v1/jobs/{job}?wait=60"), &[], "").json()["charged"]["fuel"].as_u64().unwrap()
}

fn failed_and_killed_jobs_are_charged_and_reported(database: Database) {
    let mut grid = Cluster::up(database, "").with_inputs();
    let [ada, bob] = ["ada --group team", "bob"].map(|words| grid.user(words));
    let succeeded = grid.submit(&format!(":obey -i /data/word -o out {ada}"));
    assert_eq!(json!(charged(&grid, &succeeded)), grid.job(&succeeded)["summary"]["fuel"]);
    let failed = grid.submit(&format!(":obey -i /data/loop -o more --fuel 500M {ada}"));
    assert!((500_000_000..501_000_000).contains(&charged(&grid, &failed)));
    let killed = grid.spin(&format!("-o out {bob}"));
    eventually("it has run a while", || grid.attempts(&killed).iter().any(|task| task["seconds"].as_f64() > Some(2.0)));
    grid.ok(&format!("job kill {killed}"));
    assert!(charged(&grid, &killed) > 100_000_000, "though it never called the host");

    grid.restart("c");
    let report = grid.json("admin usage");
    let of = |user: &str| report.as_array().unwrap().iter().find(|row| row["user"] == user).unwrap();
    assert_eq!(
        [&of("ada")["fuel"], &of("bob")["fuel"]],
        [&json!(charged(&grid, &succeeded) + charged(&grid, &failed)), &json!(charged(&grid, &killed))]
    );
    let seconds = of("bob")["core_seconds"].as_f64().unwrap();
    assert!(
        seconds > 2.0 && (of("bob")["memory_gib_seconds"].as_f64().unwrap() / seconds - 0.75).abs() < 0.05,
        "{report}"
    );
    assert!(of("ada")["stored_bytes"].as_u64() > Some(1000), "{report}");
    assert_eq!(
        [grid.json(&format!("admin usage {ada}")), grid.json("admin usage --group team")],
        [json!([of("ada")]), json!([of("ada")])]
    );
    assert_mentions(&grid.fail(&format!("admin usage --user bob {ada}")), &["only an admin"]);
    assert_eq!(grid.json("admin usage --from 2020-01-01 --to 2020-12-31"), json!([]));
    assert_mentions(&grid.fail("admin usage --from 1/2/2030"), &["write it as 2030-01-31"]);

    let csv = grid.ok("admin usage --by day,queue --csv");
    assert!(
        csv.starts_with("day,user,queue,fuel,core_seconds,memory_gib_seconds,stored_bytes\n20")
            && csv.contains(",,default,"),
        "{csv}"
    );
    assert_eq!(grid.http("GET /api/v1/usage?by=day,queue&format=csv", &[], "").body, csv.as_bytes());
}

fn a_budget_stops_a_running_task_and_says_when_it_resets(database: Database) {
    let mut grid = Cluster::up(database, "").with_inputs();
    let [ada, bob] = ["ada --budget 1G/month", "bob"].map(|words| grid.user(words));
    let job = grid.spin(&format!("-o out {ada}"));
    assert_mentions(
        &grid.fail(&format!("job wait {job}")),
        &["the fuel budget of ada, 1G/month, is spent; it resets at 20", "-01T00:00:00Z"],
    );
    assert!(charged(&grid, &job) > 1_000_000_000);
    grid.restart("c");
    assert_eq!(grid.json(&format!("admin budgets {ada}"))[0]["spent"], charged(&grid, &job));
    let again = grid.call(&ada, "POST jobs", grid.job(&job)["request"].clone());
    assert!(
        again.status == 429 && again.json()["reason"] == "budget" && again.header("retry-after").parse::<u64>().is_ok()
    );

    let job = grid.spin(&format!("-o out {bob}"));
    grid.ok("admin queue set root --user-budget 1K/month");
    assert_mentions(&grid.fail(&format!("job wait {job}")), &["budget of bob in queue root"]);
    // However quick a job is, it does not succeed on fuel that its budget did not have.
    grid.ok("admin queue set root --unset user-budget");
    grid.ok("admin queue add tight --budget 1K/month");
    assert_mentions(&grid.submit_in_vain(":obey -i /data/word -o out -q tight"), &["budget of queue tight"]);
    assert_eq!(grid.call(&format!("--token {}", grid.token), "GET entries/home/admin/out", Value::Null).status, 404);
}
