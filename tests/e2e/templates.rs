//! What `wasmill new` makes builds, passes its test and runs, far from this checkout.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::site::{CACHE, PROGRAM, Site, sorted_lines};

#[test]
fn a_new_c_job_counts_words() {
    check("c");
}

#[test]
fn a_new_python_job_counts_words() {
    check("python");
}

#[test]
fn a_new_typescript_job_counts_words_and_may_use_npm_packages() {
    let site = check("js");
    site.write("upper/package.json", r#"{ "name": "upper", "version": "1.0.0" }"#);
    site.write("upper/index.js", "module.exports = (text) => text.toUpperCase();");
    let job = "import { job } from 'wasmill';\nimport upper from 'upper';\ninterface Gone {}\n\
               export default job({ map(line: string) {\n  throw new Error(upper(line));\n} });\n";
    site.write("word-count/src/job.ts", job);
    shell(&site, "cd word-count && npm install --prefer-offline --no-audit --install-links ../upper && make");
    site.write("in", "quiet\n");
    crate::site::assert_mentions(&site.fail("word-count/word-count.js"), &["Error: QUIET", "map (src/job.ts:5:"]);
}

#[test]
fn a_new_rust_job_counts_words() {
    check("rust");
}

#[test]
fn a_new_go_job_counts_words() {
    check("go");
}

/// Does what a user would, with the very command that `new` prints. Returns the folder that holds `word-count`.
fn check(language: &str) -> Site {
    let site = Site::new();
    let printed = shell(&site, &format!("wasmill new {language} word-count"));
    shell(&site, "cd word-count && make && make test");
    shell(&site, printed.lines().last().unwrap());

    let (input, mut counts) = (site.read("word-count/README.md"), BTreeMap::<_, u32>::new());
    for word in input.split_ascii_whitespace() {
        *counts.entry(word).or_default() += 1;
    }
    let wanted = String::from_iter(counts.iter().map(|(word, count)| format!("{word}\t{count}\n")));
    assert_eq!(sorted_lines(&shell(&site, "cat word-count/counts/part-*")), sorted_lines(&wanted));
    site
}

/// Runs a command that must succeed, with `wasmill` on its path, and returns what it printed.
fn shell(site: &Site, command: &str) -> String {
    let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).current_dir(site.path("")).env("PATH", path).env_remove("MAKEFLAGS");
    shell.env("WASMILL_CACHE", CACHE).env("CARGO_TARGET_DIR", Path::new(CACHE).join("templates"));
    let output = shell.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(output.status.success(), "{command}: {stdout}{stderr}");
    stdout
}

/// The template cannot use the SDK's own manifests, which lean on this workspace.
#[test]
fn the_rust_template_asks_for_what_the_sdk_does() {
    let read = |path: &str| {
        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path));
        serde_json::to_value(text.unwrap().parse::<toml::Table>().unwrap()).unwrap()
    };
    let workspace = &read("Cargo.toml")["workspace"];
    for (real, copy) in [("abi", "abi"), ("rust", "sdk")] {
        let mut wanted = read(&format!("guest-sdk/{real}/Cargo.toml"));
        wanted.as_object_mut().unwrap().retain(|section, _| !["lints", "dev-dependencies"].contains(&&**section));
        inherit(&mut wanted, workspace);
        assert_eq!(read(&format!("guest-sdk/templates/rust/wasmill/{copy}/Cargo.toml.in")), wanted);
    }
}

/// Replaces each `name.workspace = true` with the workspace's value. Features are left for the job to ask for.
fn inherit(table: &mut serde_json::Value, workspace: &serde_json::Value) {
    for (name, value) in table.as_object_mut().into_iter().flatten() {
        if value["workspace"] != true {
            inherit(value, workspace);
        } else if name == "wasmill-abi" {
            *value = serde_json::json!({ "path": "../abi" });
        } else {
            let shared = workspace["package"].get(name).unwrap_or(&workspace["dependencies"][name]);
            *value = shared.get("version").unwrap_or(shared).clone();
        }
    }
}
