//! Jobs whose S3 breaks off, stalls or changes under them.

use std::process::Stdio;

use serde_json::json;

use super::relay::Harm;
use super::{Rig, files};
use crate::site::assert_mentions;
use crate::store::cluster::{Cluster, Database, MIB, eventually, text};

#[test]
fn connections_that_are_cut_and_requests_that_are_turned_away_cost_no_attempt() {
    let (rig, content) = (Rig::new(), text(1, 3 * MIB));
    rig.grid.site.write("in", &content);
    rig.grid.site.run("@wordcount");
    rig.bucket.put("in/text", content);
    let busy = Harm::Answer("503 Slow Down".into(), "<Error><Code>SlowDown</Code></Error>".into());
    let harms = [
        ("GET /in/text range:", Harm::Cut(300_000)),
        ("GET list-type", Harm::Cut(450)),
        ("PUT x-amz-copy-source", Harm::Cut(0)),
        ("GET range:", busy),
    ];
    for (round, (words, harm)) in harms.into_iter().enumerate() {
        rig.relay.harm(words, 4, harm);
        let job = rig.finish(&format!("@wordcount -i s3:in -o s3:out{round}"));
        assert_eq!((rig.relay.harmed(), &job["retries"]), (4, &json!([])), "{words}");
        assert!(rig.bucket.tree(&format!("out{round}")) == files(&rig.grid.site, "out"), "{words}");
    }
}

#[test]
fn an_object_that_changes_or_goes_fails_its_job_at_once() {
    let rig = Rig::new();
    for change in [Some(text(2, 2 * MIB)), Some(text(1, 10)), None] {
        rig.bucket.put("in/text", text(1, 2 * MIB));
        rig.relay.hold("GET range:");
        let id = rig.submit("@wordcount -i s3:in -o s3:out");
        rig.relay.await_harmed(1);
        change.map_or_else(|| rig.bucket.remove("in/text"), |content| rig.bucket.put("in/text", content));
        rig.relay.heal();
        assert_mentions(
            &rig.grid.fail(&format!("job wait {id}")),
            &[&rig.bucket.words("s3:in/text was changed or removed")],
        );
        assert_eq!(rig.grid.job(&id)["retries"], json!([]));
        rig.assert_leaves_nothing("out");
    }
}

#[test]
fn a_job_that_is_killed_or_whose_output_is_taken_leaves_nothing() {
    let rig = Rig::new();
    rig.bucket.put("in/text", text(1, 12 * MIB));
    // With a part on its way, and then with all parts staged and some being named.
    for (held, reducers) in [("PUT partNumber=2", 1), ("PUT /part-00002 x-amz-copy-source", 4)] {
        rig.relay.hold(held);
        let id = rig.submit(&format!(":pairs -i s3:in -o s3:out --reducers {reducers} --no-speculation"));
        rig.relay.await_harmed(1);
        assert_mentions(&rig.refusal("@sort -i s3:in -o s3:out"), &["already holds"]);
        assert_eq!(rig.bucket.has_uploads(), reducers == 1);
        let mut kill = rig.grid.command(&format!("job kill {id}")).stdout(Stdio::null()).spawn().unwrap();
        eventually("the kill is heard", || rig.grid.ok("admin audit").contains(&format!("killed job {id}")));
        rig.relay.heal();
        assert!(kill.wait().unwrap().success());
        assert_eq!(rig.grid.job(&id)["state"], "killed");
        rig.assert_leaves_nothing("out");
    }

    rig.bucket.put("small", "text\n");
    rig.relay.hold("GET range:");
    let id = rig.submit("@sort -i s3:small -o s3:out");
    rig.bucket.put("out/part-00000", "another's");
    rig.relay.heal();
    assert_mentions(&rig.grid.fail(&format!("job wait {id}")), &["already holds part-00000"]);
    assert_eq!(rig.bucket.tree("out"), [("part-00000".into(), b"another's".into())].into());
}

#[test]
fn a_job_whose_claim_was_removed_leaves_the_next_ones_output_alone() {
    let rig = Rig::new();
    rig.bucket.put("small", "text\n");
    rig.relay.hold("GET range:");
    let id = rig.submit("@sort -i s3:small -o s3:out");
    rig.bucket.keys("out").iter().for_each(|key| rig.bucket.remove(&format!("out/{key}")));
    let theirs = [("_SUCCESS".to_owned(), Vec::new()), ("part-00000".into(), b"another's".into())];
    theirs.iter().for_each(|(name, content)| rig.bucket.put(&format!("out/{name}"), content.clone()));
    rig.relay.heal();
    assert_mentions(&rig.grid.fail(&format!("job wait {id}")), &["has been removed from the bucket"]);
    assert_eq!(rig.bucket.tree("out"), theirs.into());
}

#[test]
fn a_job_outlives_its_coordinator_also_within_its_commit() {
    let mut rig = Rig::on(Cluster::of(Database::Sqlite, 1, ""));
    let content = text(1, 2 * MIB);
    rig.grid.site.write("in", &content);
    rig.grid.site.run("@wordcount --reducers 3");
    rig.bucket.put("in", content);
    for (round, held) in ["GET range:", "PUT /part-00001 x-amz-copy-source", "PUT /_SUCCESS"].into_iter().enumerate() {
        rig.relay.hold(held);
        let id = rig.submit(&format!("@wordcount --reducers 3 -i s3:in -o s3:out{round}"));
        rig.relay.await_harmed(1);
        rig.grid.stop("c");
        let there = rig.bucket.keys(&format!("out{round}"));
        assert!(!there.contains(&"_SUCCESS".into()) && there.iter().any(|key| key.starts_with("_wasmill-")));
        rig.relay.heal();
        rig.grid.restart("c");
        rig.grid.ok(&format!("job wait {id}"));
        assert!(rig.bucket.tree(&format!("out{round}")) == files(&rig.grid.site, "out"), "{held}");
    }
}

#[test]
fn a_large_part_is_sent_and_named_in_pieces() {
    let rig = Rig::new();
    let line = |number| format!("{number:05}{}\n", "x".repeat(65_000));
    rig.grid.input(String::from_iter((0..1100).map(line)));
    rig.finish(":pairs -i in -o s3:é␣%41 --reducers 1");
    let expected = [("_SUCCESS".into(), Vec::new()), ("part-00000".into(), rig.grid.site.read("in").into_bytes())];
    assert!(rig.bucket.tree("é %41") == expected.into());
    assert_eq!((rig.relay.heads("x-amz-copy-source-range:").len(), rig.bucket.has_uploads()), (2, false));
}

#[test]
fn a_stalled_s3_holds_up_only_what_needs_it() {
    let rig = Rig::new();
    let ada = rig.grid.user("ada");
    rig.set("--read ada");
    rig.bucket.put("in", "text\n");
    rig.grid.site.write("in", "text\n");
    rig.grid.ok(&format!("fs put in in {ada}"));
    rig.relay.hold("list-type");
    let stall = |round| {
        let words = rig.bucket.words(&format!("@sort -i s3:in -o out{round} {ada}"));
        rig.grid.submission(&words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut stalled: Vec<_> = (0..5).map(stall).collect();
    rig.relay.await_harmed(4);
    rig.finish(&format!("@sort -i in -o out {ada}"));
    assert!(rig.relay.harmed() == 4 && stalled.iter_mut().all(|it| it.try_wait().unwrap().is_none()));
    rig.relay.heal();
    assert!(stalled.iter_mut().all(|it| it.wait().unwrap().success()));
}
