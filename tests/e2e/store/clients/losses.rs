//! What each library does when requests, answers or the coordinator are lost.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::proxy::Fault::{self, Answer, CutAnswer, CutRequest, DropAnswer, DropRequest, HideRange};
use super::{Bench, assert_said};
use crate::store::cluster::{MIB, eventually, noise, text};
use crate::store::transfers::break_off_upload;

const PUT: &str = "PUT /api/v1/files";
const GET: &str = "GET /api/v1/files";

fn cut_answer(bytes: usize) -> Fault {
    CutAnswer(bytes as u64, Box::new(|| {}))
}

pub fn a_job_is_submitted_once(it: &mut Bench) {
    let mut call = it.probe("once", "pairs", "a\tb\n", json!({ "overwrite": true, "label": { "test": "once" } }));
    it.proxy.plan("POST /api/v1/jobs", [DropRequest, DropAnswer, cut_answer(10), Answer("502 No".into(), "".into())]);
    let first = it.client.ok(call.clone());
    assert_eq!(it.proxy.seen("POST").len(), 5);
    assert_eq!(it.client.ok(json!(["results", first, "pairs"])), json!([["a", "b"]]));

    call[2] = "a key of the caller's".into();
    let second = it.client.ok(call.clone());
    it.connect(30.0);
    assert_eq!(it.client.ok(call.clone()), second);
    assert_eq!(it.client.ok(json!(["jobs", "test", "once"])), json!([second, first]));
    call[2] = "two\r\nlines".into();
    it.client.fail(call, "Invalid");
}

pub fn an_upload_goes_on_and_happens_once(it: &mut Bench) {
    // Were any of these done twice, the second would find its file there.
    it.proxy.plan("PUT", [DropAnswer]);
    assert_eq!(it.client.ok(json!(["write", "/written", ["a", "b"]])), 2);
    it.grid.site.write("folder/file", "x");
    it.proxy.plan("PUT /api/v1/archives", [DropAnswer]);
    assert_eq!(it.client.ok(it.upload("folder", "/folder", false))["files"], 1);

    let mut content = noise(2, 10 * MIB);
    it.grid.site.write("large", &content);
    let (url, token) = (format!("{}/api/v1/uploads/large", it.grid.url), format!("Bearer {}", it.grid.token));
    let await_piece = move || {
        let ask = || ureq::get(&url).header("authorization", &token).config().proxy(None).build().call().unwrap();
        eventually("a piece is stored", || !ask().body_mut().read_to_string().unwrap().contains("[]"));
    };
    it.proxy.plan(PUT, [CutRequest(9 * MIB as u64, Box::new(await_piece)), DropAnswer]);
    assert_eq!(it.client.ok(it.upload("large", "/large", false))["bytes"], content.len());
    assert!(it.proxy.seen(PUT)[1].1.contains("offset=8388608"));
    it.grid.assert_holds("/large", &content);

    // What another file has left at that path never becomes part of this one.
    break_off_upload(&it.grid, "/other", &content);
    content[0] ^= 1;
    it.grid.site.write("large", &content);
    it.client.ok(it.upload("large", "/other", false));
    it.grid.assert_holds("/other", &content);

    it.grid.ok("fs mkdir /tight");
    it.grid.ok("admin quota set /tight --bytes 1MiB");
    it.client.fail(it.upload("large", "/tight/large", false), "Quota");
}

pub fn a_download_goes_on_unless_its_file_is_replaced(it: &mut Bench) {
    (0..3).for_each(|number| it.grid.put(&format!("/few/{number}"), text(number, 1000)));
    it.proxy.plan("GET /api/v1/archives", [cut_answer(2500)]);
    assert_eq!(it.client.ok(it.download("/few", "few", false))["bytes"], 3000);
    assert!((0..3).all(|number| it.grid.site.read(&format!("few/{number}")).as_bytes() == text(number, 1000)));

    it.grid.site.write("upload", text(9, 1000));
    let mut put = it.grid.command("fs put --overwrite upload /few/1");
    it.proxy
        .plan("GET /api/v1/archives", [Fault::Hold(Box::new(move || assert!(put.output().unwrap().status.success())))]);
    it.client.fail(it.download("/few", "mixed-up", false), "Conflict");

    let content = text(3, 3 * MIB);
    it.grid.put("/read", &content);
    let mut append = it.grid.command("fs append upload /read");
    let grow = move || assert!(append.status().unwrap().success());
    it.proxy.plan(GET, [DropRequest, CutAnswer(MIB as u64 + 5, Box::new(grow)), cut_answer(0), cut_answer(MIB + 7)]);
    it.client.ok(it.download("/read", "got/read", false));
    assert!(fs::read(it.local("got/read")).unwrap() == content);
    let last = &it.proxy.seen(GET)[4].1;
    assert!(last.contains("range: bytes=") && !last.contains("bytes=0-"), "{last}");

    it.proxy.plan(GET, [cut_answer(MIB), HideRange]);
    it.client.fail(json!(["read", "/read"]), "Garbled");
    it.grid.site.write("upload", text(4, 6 * MIB));
    let mut put = it.grid.command("fs put --overwrite upload /read");
    it.proxy.plan(GET, [CutAnswer(MIB as u64, Box::new(move || assert!(put.output().unwrap().status.success())))]);
    assert_said(&it.client.fail(it.download("/read", "got/other", false), "Conflict"), &["was replaced"]);
    assert_eq!(fs::read_dir(it.local("got")).unwrap().count(), 1);
}

pub fn retry_after_is_heeded_and_patience_ends(it: &mut Bench) {
    let refusal = |reason: &str, seconds: u32| {
        let problem = json!({ "title": "", "status": 429, "reason": reason, "detail": "not now" });
        Answer(format!("429 No\r\nretry-after: {seconds}"), problem.to_string())
    };
    it.proxy.plan("GET", [refusal("too_many", 1)]);
    it.client.ok(json!(["user", "admin"]));
    let seen = it.proxy.seen("GET");
    assert!(seen[1].0 - seen[0].0 >= Duration::from_millis(990));
    for (refusal, class) in [(refusal("too_many", 3600), "TooMany"), (refusal("budget", 1), "Budget")] {
        it.proxy.plan("GET", [refusal]);
        it.client.fail(json!(["user", "admin"]), class);
        assert_eq!(it.proxy.seen("GET").len(), 1);
    }

    it.connect(0.3);
    it.grid.kill("c");
    it.proxy.plan("", []);
    let started = Instant::now();
    it.client.fail(json!(["user", "admin"]), "Unreachable");
    assert!(started.elapsed() >= Duration::from_millis(300) && it.proxy.seen("GET").len() < 8);
    it.grid.restart("c");
    it.connect(30.0);
}

pub fn a_wait_rides_out_a_restart(it: &mut Bench) {
    let job = it.client.ok(it.probe("endless", "obey", "loop\n", json!({ "fuel": 1e13 })));
    it.proxy.plan("", []);
    let Bench { client, proxy, grid } = it;
    let answer: Value = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| client.fail(json!(["wait", job]), "JobKilled"));
        eventually("the client waits", || proxy.seen("GET /api/v1/jobs").len() > 1);
        grid.restart("c");
        grid.ok(&format!("job kill {job}"));
        waiting.join().unwrap()
    });
    assert_said(&answer, &["killed"]);
}
