//! What each library does on a sound network.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::proxy::Fault;
use super::{Bench, assert_said};
use crate::site::assert_mentions;
use crate::store::cluster::{MIB, local_tree, noise};

pub fn a_tree_comes_back_with_every_name(it: &mut Bench) {
    let long = format!("{0}/{1}", "d".repeat(200), "é".repeat(127));
    let names = ["a b%2F", "%2e%2e", "😀.txt", "a[1]", "a1", "*", "#?&=+;", "{path}", "$&", "x\ny", "\\", "'\"", &long];
    names.iter().for_each(|name| it.grid.site.write(format!("tree/{name}"), name));
    it.grid.site.write("tree/sub/nothing", "");
    it.grid.site.write("tree/sub/la?ge #1", noise(1, MIB + 1));
    fs::create_dir_all(it.local("tree/empty/folder")).unwrap();
    std::os::unix::fs::symlink("a1", it.local("tree/link")).unwrap();
    let done = it.client.ok(it.upload("tree", "t?e e", false));
    assert_eq!(done["files"], 16);
    assert_eq!(done["told"].as_array().unwrap().last().unwrap(), &json!([done["bytes"], done["bytes"]]));
    assert_eq!(it.client.ok(it.download("/home/admin/t?e e", "back", false))["bytes"], done["bytes"]);
    assert!(local_tree(&it.grid.site.path("back")) == local_tree(&it.grid.site.path("tree")));
    names.iter().for_each(|name| assert_eq!(it.client.ok(json!(["read", format!("./t?e e//{name}")])), *name));

    assert_eq!(it.client.ok(it.upload("tree", "t?e e", false))["unchanged"], 16);
    assert_eq!(it.client.ok(it.download("t?e e", "back", false))["unchanged"], 16);
    it.grid.site.write("tree/a[1]", "other");
    it.client.fail(it.upload("tree", "t?e e", false), "Exists");
    it.client.fail(it.upload("tree/a[1]", "t?e e", false), "Exists");
    it.client.ok(it.upload("tree/a[1]", "t?e e", true));
    assert_said(&it.client.fail(it.download("t?e e", "back", false), "Local"), &["a[1]", "already exists"]);
    assert_eq!(it.client.ok(it.download("t?e e", "back", true))["files"], 1);
    assert_eq!(it.grid.site.read("back/a[1]"), "other");

    std::os::unix::fs::symlink("missing", it.local("tree/sub/broken")).unwrap();
    assert_said(&it.client.fail(it.upload("tree", "never", false), "Local"), &["sub/broken"]);
    it.client.fail(json!(["entries", "never"]), "NotFound");
    for path in ["", "a/../b", ".."] {
        it.client.fail(json!(["write", path, ["x"]]), "Invalid");
    }
    // More than a page.
    (0..1010).for_each(|number| it.grid.site.write(format!("many/{number:04}"), ""));
    it.client.ok(it.upload("many", "/many", false));
    assert_eq!(it.client.ok(json!(["entries", "/many"])), json!(it.grid.paths("/many")));
    it.proxy.plan("", []);
    assert_eq!(it.client.ok(it.download("/many", "many-back", false))["files"], 1010);
    assert!(it.proxy.seen("GET").len() < 10);
    assert_eq!(it.client.ok(json!(["user", "admin"])), "admin");
    assert_said(&it.client.fail(json!(["user", "admin/links?x#"]), "NotFound"), &["admin/links?x#"]);
}

pub fn a_job_runs_with_local_modules_and_side_files(it: &mut Bench) {
    it.grid.site.write("the #1 side", "!");
    let more = json!({ "file": [format!("map:{}#suffix", it.local("the #1 side"))], "label": { "a b": "c&d" } });
    let mut call = it.probe("side", "slow", "word\n", more);
    call[1]["max-log"] = "1 MiB".into();
    let first = it.client.ok(call.clone());
    assert_mentions(it.client.ok(json!(["results", first, "bytes"])).as_str().unwrap(), &["word!"]);
    it.grid.assert_holds(&format!(".modules/{}/the␣#1␣side", &blake3::hash(b"!").to_hex()[..16]), "!");

    it.proxy.plan("", []);
    call[1]["output"] = "again".into();
    call[1]["file"] = json!(["grid:side.in#suffix"]);
    let second = it.client.ok(call.clone());
    let mut running = it.grid.json(&format!("job wait {second}"));
    assert_eq!(it.proxy.seen("PUT"), []);
    running["state"] = "running".into();
    it.proxy.plan("GET /api/v1/jobs/", [(); 2].map(|()| Fault::Answer("200 OK".into(), running.to_string())));
    assert_eq!(it.client.ok(json!(["wait", second])), json!({ "state": "succeeded", "told": 2 }));
    // A page may be empty and not the last.
    it.proxy.plan(
        "GET /api/v1/jobs?",
        [Fault::Answer("200 OK".into(), json!({ "items": [], "next": second }).to_string())],
    );
    assert_eq!(it.client.ok(json!(["jobs", "a b", "c&d"])), json!([first]));
    assert_eq!(it.client.ok(json!(["jobs", "a b", "c&d"])), json!([second, first]));

    call[1]["file"] = json!([]);
    assert_said(&it.client.fail(call, "Exists"), &["/home/admin/again"]);
    let chatter = it.client.ok(it.probe("chatter", "obey", "chatter\n", json!({ "combiner": "none" })));
    it.client.ok(json!(["wait", chatter]));
    assert_mentions(it.client.ok(json!(["logs", chatter]))[0].as_str().unwrap(), &["line 99"]);
}

pub fn results_are_the_parts_in_order(it: &mut Bench) {
    let mut pairs = Vec::from_iter((0..3000).map(|number| json!([format!("é{number:05}"), "ü\t😀 ".repeat(20)])));
    pairs.splice(0..0, [json!(["alone", null]), json!(["empty", ""])]);
    let line = |pair: &Value| Vec::from_iter([&pair[0], &pair[1]].into_iter().filter_map(Value::as_str)).join("\t");
    let lines = Vec::from_iter(pairs.iter().map(line));
    let text = lines.join("\n") + "\n";
    let job = it.client.ok(it.probe("sorted", "pairs", &text, json!({ "order": "total", "reducers": 3 })));
    for (form, expected) in [("pairs", json!(pairs)), ("lines", json!(lines)), ("bytes", json!(text))] {
        assert!(it.client.ok(json!(["results", job, form])) == expected, "{form}");
    }

    for name in ["_SUCCESS", "_skipped/part-00000", "d=1/part-00000.csv", "d=2/h=3/part-00000.csv", "x/part-00000.gz"] {
        it.grid.site.write(format!("mixed/{name}"), format!("{name}\r\n"));
    }
    it.client.ok(it.upload("mixed", "mixed", false));
    assert_eq!(
        it.client.ok(json!(["results", "mixed", "lines"])),
        json!(["d=1/part-00000.csv\r", "d=2/h=3/part-00000.csv\r"])
    );
    assert_eq!(it.client.ok(json!(["results", "mixed/x", "bytes"])), "x/part-00000.gz\r\n");
    it.client.fail(json!(["results", "mixed", "pairs"]), "Invalid");
    it.client.fail(json!(["results", "mixed/x", "lines"]), "Invalid");
    it.grid.put("sequence/part-00000", "SEQ\x06\x19org.apache.hadoop.io.Text");
    it.client.fail(json!(["results", "sequence", "pairs"]), "Invalid");
    it.client.fail(json!(["results", "mixe[d]", "lines"]), "NotFound");
}

pub fn a_job_that_fails_or_is_killed_says_so(it: &mut Bench) {
    let job = it.client.ok(it.probe("failed", "obey", "fine\npanic\n", Value::Null));
    let answer = it.client.fail(json!(["results", job, "pairs"]), "JobFailed");
    assert_said(&answer, &["the sky fell on 7", "explode"]);
    assert_eq!(answer["failure"]["place"]["first_line"], 2);
    assert_mentions(&answer["failure"]["stack"].to_string(), &["explode"]);

    let job = it.client.ok(it.probe("killed", "obey", "loop\n", json!({ "fuel": 1e13 })));
    assert_eq!(it.client.ok(json!(["kill", job])), "killed");
    it.client.fail(json!(["wait", job]), "JobKilled");
}

pub fn each_reason_has_its_class(it: &mut Bench) {
    it.connect(0.0);
    let document = it.grid.http("GET /api/v1/openapi.json", &[], "").json();
    for reason in document["components"]["schemas"]["Reason"]["enum"].as_array().unwrap() {
        let problem = json!({ "title": "", "status": 400, "reason": reason, "detail": "as planned" });
        it.proxy.plan("GET", [Fault::Answer("400 No".into(), problem.to_string())]);
        let words = reason.as_str().unwrap().split('_');
        let class = String::from_iter(words.map(|word| word[..1].to_uppercase() + &word[1..]));
        assert_said(&it.client.fail(json!(["user", "admin"]), &class), &["as planned"]);
    }
    for (status, body) in [("200 OK", "<html>"), ("404 No", "<html>"), ("500 No", "[]")] {
        it.proxy.plan("GET", [Fault::Answer(status.into(), body.into())]);
        it.client.fail(json!(["user", "admin"]), "Garbled");
    }
    it.connect(30.0);
}

pub fn the_token_goes_nowhere_else(it: &mut Bench) {
    let (token, elsewhere) = (it.grid.token.clone(), TcpListener::bind((&*it.grid.host, 0)).unwrap());
    let (url, mut shown) = (format!("http://{}", elsewhere.local_addr().unwrap()), vec![it.connect(30.0)]);
    it.proxy.plan("GET", [Fault::Answer(format!("307 Moved\r\nlocation: {url}/api/v1/me"), String::new())]);
    shown.push(it.client.fail(json!(["user", "admin"]), "Garbled"));
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
    it.proxy.plan("GET", [Fault::DropRequest]);
    shown.push(it.client.fail(json!(["connect", it.proxy.url, token, 30]), "Unreachable"));
    let wrong = format!("{}AAAAAAAA", &token[..8]) + &token[16..];
    shown.push(it.client.fail(json!(["connect", it.proxy.url, wrong, 30]), "Unauthenticated"));
    let with_password = url.replace("//", &format!("//ada:{token}@"));
    for (url, token) in [
        (&with_password, &token),
        (&token, &url),
        (&url, &format!("{token}\nx")),
        (&token, &token),
        (&url, &String::new()),
    ] {
        shown.push(it.client.fail(json!(["connect", url, token, 30]), "Setting"));
    }
    assert!(!json!(shown).to_string().contains(&token[16..40]), "{shown:#?}");
}

pub fn a_script_goes_with_its_modules(it: &mut Bench) {
    it.grid.site.write("-job.py", "import helper\n");
    it.grid.site.write("helper.py", "");
    let mut call = json!(["submit", { "module": "-job.py", "input": "absent", "output": "bundled" }, null, true]);
    it.proxy.plan("POST", [Fault::Answer("500 No".into(), String::new())]);
    it.client.fail(call.clone(), "Garbled");
    it.grid.ok("bundle --output same.zip -- -job.py");
    it.grid.assert_holds(".modules/*/-job.zip", fs::read(it.local("same.zip")).unwrap());
    call[1]["module"] = "absent.py".into();
    assert_said(&it.client.fail(call, "Bundle"), &["absent.py"]);
}
