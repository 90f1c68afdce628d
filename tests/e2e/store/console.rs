//! The console, in a real browser. Each test makes a grid, and `console/journeys.cjs` goes through it.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::cluster::{Cluster, Database};
use super::sso::with_provider;
use crate::site::{PROGRAM, assert_mentions, guest};

const HOSTILE: &str = r#""'><img src=x onerror=alert(1)>&amp;"#;

impl Cluster {
    #[track_caller]
    fn journey(&self, name: &str, given: Value) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/console/journeys.cjs");
        let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut node = Command::new("node");
        node.args([script, name, &given.to_string()]).env("PATH", path).env("no_proxy", &self.host);
        let output = node.env("WASMILL_URL", &self.url).env("WASMILL_TOKEN", &self.token).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn failed_job(&self, who: &str) -> String {
        self.put("/data/bad", "chatter\npanic\n");
        self.ok("fs chmod a+r /data/bad");
        let job = self.submit(&format!(":obey -i /data/bad -o failed {who}"));
        self.fail(&format!("job wait {job}"));
        job
    }
}

#[test]
fn a_new_admin_signs_in_uploads_submits_watches_and_downloads() {
    let grid = Cluster::up(Database::Sqlite, "");
    let link = grid.site.read("c.out").split_whitespace().last().unwrap().to_owned();
    grid.journey("firstJob", json!({ "link": link, "wordcount": guest("wordcount") }));
}

#[test]
fn a_user_reads_why_a_job_failed_or_waits_and_steers_it() {
    let grid = Cluster::up(Database::Sqlite, "").with_inputs();
    let ada = grid.user("ada");
    let failed = grid.failed_job(&ada);
    grid.ok("admin queue set default --max-running-jobs 1");
    let (spinning, waiting) =
        (grid.spin(&format!("-o a {ada}")), grid.submit(&format!(":obey -i /data/word -o b {ada}")));
    grid.journey("troubledJobs", json!({ "failed": failed, "spinning": spinning, "waiting": waiting }));
}

#[test]
fn an_admin_edits_queues_and_people_and_a_user_is_refused_that() {
    Cluster::up(Database::Sqlite, "").journey("runningTheGrid", json!({}));
}

#[test]
fn markup_stays_text_wherever_it_is_put() {
    let (grid, word) = (Cluster::up(Database::Sqlite, ""), HOSTILE.replace(' ', "␣"));
    grid.site.write(format!("{HOSTILE}.wasm"), std::fs::read(guest("probe")).unwrap());
    let [good, bad] = ["echo", "numbers"].map(|job| {
        grid.put(&format!("/{job}/{word}"), format!("{HOSTILE}\n"));
        let id = grid.submit(&format!(
            "{word}.wasm --param job={job} -i /{job} -o /out/{job}{word} --label a={word} --param b={word}"
        ));
        grid.command(&format!("job wait {id}")).output().map(|_| id).unwrap()
    });
    grid.ok(&format!("fs rm /echo/{word}"));
    grid.journey("markup", json!({ "hostile": HOSTILE, "good": good, "bad": bad }));
}

#[test]
fn every_page_is_accessible_in_light_and_in_dark_on_a_phone() {
    let grid = Cluster::up(Database::Postgres, "").with_inputs();
    let ada = grid.user("ada --group team --quota 1MiB --budget 1T/day");
    let good = grid.submit(&format!(":obey -i /data/word -o out --label team=ads --max-output 14 {ada}"));
    grid.ok(&format!("job wait {good}"));
    let failed = grid.failed_job(&ada);
    grid.ok("fs rm /data/loop");
    grid.journey("everyPage", json!({ "good": good, "failed": failed }));
}

#[test]
fn single_sign_on_ends_on_the_page_that_was_asked_for() {
    let (grid, mut provider) = with_provider("--oidc-group eng=builders");
    grid.journey("singleSignOn", json!({}));
    provider.wait().unwrap();
}

#[test]
fn a_command_to_copy_holds_nothing_that_a_terminal_would_act_on() {
    let job = serde_json::json!({ "module": "job.wasm", "output": "it's\x1b[201~\x03id\n" }).to_string();
    let answer = Cluster::up(Database::Sqlite, "").http("POST /submit", &[("content-type", "application/json")], job);
    assert_mentions(&String::from_utf8_lossy(&answer.body), &[r"$'it\'s\x1b[201~\x03id\n'"]);
}

#[test]
fn no_other_site_can_sign_a_browser_in_or_out_and_a_cookie_behind_tls_is_secure() {
    let grid = Cluster::up(Database::Sqlite, "--behind-proxy");
    let code =
        format!("code={}&next=//elsewhere.example", grid.json("admin user link admin")["token"].as_str().unwrap());
    let post = |route: &str, site| {
        grid.http(&format!("POST {route}"), &[("sec-fetch-site", site), ("authorization", "")], &code)
    };
    assert_eq!([post("/sign-in", "cross-site").status, post("/sign-out", "same-site").status], [403; 2]);
    let answer = post("/sign-in", "same-origin");
    assert_eq!((answer.status, answer.header("location")), (303, "/"));
    assert_mentions(answer.header("set-cookie"), &["__Host-", "Secure", "HttpOnly", "SameSite=Lax"]);
}
