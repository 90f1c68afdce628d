//! Who may use a bucket, and all that a tenant must not be able to do with one.

use std::process::Command;

use serde_json::json;

use super::Rig;
use super::relay::{Harm, Relay};
use super::seaweed::{ACCESS_KEY, Bucket, SECRET_KEY};
use crate::site::{PROGRAM, assert_mentions};
use crate::store::cluster::{Cluster, Database, eventually};

on_both_databases!(only_those_with_a_grant_use_a_bucket);

fn only_those_with_a_grant_use_a_bucket(database: Database) {
    let rig = Rig::on(Cluster::up(database, ""));
    let (grid, name) = (&rig.grid, &rig.bucket.name);
    let [ada, bob, eve] = ["ada --group writers", "bob --group readers", "eve"].map(|words| grid.user(words));
    rig.set("--read readers --write writers");
    rig.bucket.put("in", "text\n");
    let listed = |flag: &str| grid.json(&format!("admin bucket ls {flag}"));
    assert_eq!(listed(&ada), json!([{ "name": name, "may_write": true }]));
    assert_eq!((listed(&bob), listed(&eve)), (json!([{ "name": name, "may_write": false }]), json!([])));

    let unregistered = Bucket::new();
    unregistered.put("in", "text\n");
    for (words, cause) in [
        (format!("-i s3:in -o out {eve}"), "eve may not read"),
        (format!("-i s3:in -o s3:out {bob}"), "bob may not write"),
        (format!("-i s3:../{}/in -o out {ada}", unregistered.name), "cannot be used"),
    ] {
        assert_mentions(&rig.refusal(&format!("@sort {words}")), &[cause]);
    }
    let elsewhere = |flag: &str| grid.submit_in_vain(&unregistered.words(&format!("@sort -i s3:in -o out {flag}")));
    assert_mentions(&elsewhere(&ada), &["ada may not read"]);
    assert_mentions(&elsewhere(""), &["is registered"]);
    assert_mentions(&grid.fail(&rig.bucket.words(&format!("fs put s3:in in {eve}"))), &["eve may not read"]);
    assert_mentions(&grid.fail(&rig.bucket.words(&format!("fs get . s3:out {bob}"))), &["bob may not write"]);
    assert_eq!(rig.relay.heads(""), [""; 0]);
    rig.finish(&format!("@sort -i s3:in -o out {bob}"));
    rig.finish(&format!("@sort -i s3:in -o s3:out {ada}"));

    grid.ok("admin group rm readers");
    grid.ok("admin group add readers bob");
    assert_eq!((listed(&bob), &listed("")[0]["settings"]["read"]), (json!([]), &json!([])));
    rig.set("--read writers");
    assert_eq!(listed(&ada)[0]["may_write"], false);
    assert_mentions(&grid.fail(&format!("admin bucket set {name} --write nobody")), &["no user or group"]);
}

#[test]
fn a_job_or_a_copy_ends_when_its_grant_does() {
    let rig = Rig::new();
    let (grid, name, ada) = (&rig.grid, &rig.bucket.name, rig.grid.user("ada --group team"));
    rig.bucket.put("in", "text\n");
    rig.relay.hold("GET range:");
    for revocation in [format!("admin bucket set {name} --read team"), "admin group leave team ada".into()] {
        rig.set("--write team");
        let id = rig.submit(&format!("@sort -i s3:in -o s3:out {ada}"));
        grid.ok(&revocation);
        assert_mentions(&grid.fail(&format!("job wait {id}")), &["ada may not write"]);
        rig.assert_leaves_nothing("out");
    }
    let id = rig.submit("@sort -i s3:in -o out");
    rig.bucket.put("copied", "text\n");
    std::thread::scope(|scope| {
        let copy = scope.spawn(|| grid.fail(&rig.bucket.words("fs put s3:copied copied")));
        eventually("the copy reads", || rig.relay.heads("GET /").iter().any(|head| head.contains("/copied HTTP")));
        grid.ok(&format!("admin bucket rm {name}"));
        assert_mentions(&copy.join().unwrap(), &["is registered"]);
    });
    assert_mentions(&grid.fail(&format!("job wait {id}")), &["is registered"]);
}

#[test]
fn the_grid_calls_only_the_registered_address_and_only_with_the_registered_keys() {
    let (mut rig, elsewhere) = (Rig::new(), Relay::start());
    let mut daemon = Command::new("env");
    let addresses =
        ["AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_METADATA_ENDPOINT", "HTTP_PROXY", "http_proxy", "ALL_PROXY"];
    daemon.args(addresses.map(|name| format!("{name}={}", elsewhere.url)));
    daemon
        .args([format!("AWS_ACCESS_KEY_ID={ACCESS_KEY}"), format!("AWS_SECRET_ACCESS_KEY={SECRET_KEY}")])
        .arg(PROGRAM);
    rig.grid.start_with("c", daemon);
    rig.grid.await_coordinator("c");
    rig.bucket.put("in", "text\n");
    rig.finish("@sort -i s3:in -o s3:out");

    let address = elsewhere.url.trim_start_matches("http://");
    for input in [format!("s3://{address}/a"), format!("s3://{}@{address}/in", rig.bucket.name)] {
        assert_mentions(&rig.grid.submit_in_vain(&format!("@sort -i {input} -o out")), &["cannot be used"]);
    }
    let redirect = Harm::Answer(format!("307 Temporary Redirect\r\nLocation: {}/a", elsewhere.url), String::new());
    rig.relay.harm("GET range:", usize::MAX, redirect);
    assert_mentions(&rig.grid.fail(&format!("job wait {}", rig.submit("@sort -i s3:in -o out"))), &["not followed"]);
    rig.relay.heal();
    assert!(rig.grid.typing(&format!("admin bucket set {} --access-key {ACCESS_KEY}", rig.bucket.name), "wrong\n").0);
    assert_mentions(&rig.refusal("@sort -i s3:in -o out"), &["403 SignatureDoesNotMatch"]);
    assert_eq!(elsewhere.heads(""), [""; 0]);
}

#[test]
fn a_secret_cannot_be_read_back() {
    let rig = Rig::on(Cluster::of(Database::Sqlite, 1, ""));
    let (grid, name) = (&rig.grid, &rig.bucket.name);
    rig.bucket.put("in", "text\n");
    grid.site.write("secret", format!("{SECRET_KEY}\r\n"));
    let mut told = vec![grid.ok(&format!("admin bucket set {name} --secret-key-file secret --json"))];
    told.push(rig.finish(":world -i s3:in -o s3:out").to_string());
    told.extend(rig.bucket.tree("out").into_values().map(|content| String::from_utf8(content).unwrap()));

    let endpoint = rig.relay.url.replace("//", &format!("//{ACCESS_KEY}:{}@", SECRET_KEY.replace('/', "%2F")));
    told.push(grid.fail(&format!("admin bucket set {name} --endpoint {endpoint}")));
    let again = json!({ "name": name, "access_key": ACCESS_KEY, "secret_key": SECRET_KEY }).to_string();
    told.push(grid.http("POST /api/v1/buckets", &[], again).json().to_string());
    let telltale = format!("<Error><Code>AccessDenied</Code><Message>{SECRET_KEY}</Message></Error>");
    rig.relay.harm("GET range:", usize::MAX, Harm::Answer("403 Forbidden".into(), telltale));
    told.push(grid.fail(&format!("job wait {}", rig.submit("@sort -i s3:in -o out"))));
    told.push(grid.fail(&rig.bucket.words("fs put s3:in in")));
    for route in ["/api/v1/buckets", "/api/v1/audit", "/api/v1/jobs", "/buckets", "/audit"] {
        told.push(String::from_utf8(grid.http(&format!("GET {route}"), &[], "").body).unwrap());
    }
    told.extend([grid.ok("admin bucket ls"), grid.log("c"), grid.log("n1")]);
    let told = told.join("\n");
    assert_mentions(
        &told,
        &["added the bucket", "changed the bucket", "already a bucket", "403 AccessDenied", "s3://bucket-"],
    );
    assert!(!told.contains("never-shown"), "{told}");
    let mut kept =
        walkdir::WalkDir::new(grid.site.path("n1")).into_iter().flatten().flat_map(|it| std::fs::read(it.path()));
    assert!(!kept.any(|content| String::from_utf8_lossy(&content).contains("never-shown")));
}
