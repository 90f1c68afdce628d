//! The client libraries, each put through the same uses and the same losses against a real grid.

mod drivers;
mod losses;
mod proxy;
mod uses;

use std::path::Path;
use std::process::Command;

use drivers::{Driver, Installed, built, succeed};
use proxy::Proxy;
use serde_json::{Value, json};

use super::cluster::{Cluster, Database};
use crate::site::{assert_mentions, guest};

const MANUAL: &str = include_str!("../../../docs/clients.md");

/// A library that talks to its own grid through a proxy.
struct Bench {
    client: Driver,
    proxy: Proxy,
    grid: Cluster,
}

impl Bench {
    fn new(driver: impl FnOnce(&Cluster) -> Driver) -> Bench {
        let grid = Cluster::up(Database::Sqlite, "");
        let mut bench = Bench { client: driver(&grid), proxy: Proxy::to(&grid), grid };
        bench.connect(30.0);
        bench
    }

    fn connect(&mut self, retry_for: f64) -> Value {
        self.client.ok(json!(["connect", self.proxy.url, self.grid.token, retry_for]))
    }

    fn local(&self, name: &str) -> String {
        self.grid.site.path(name).to_str().unwrap().into()
    }

    fn upload(&self, local: &str, path: &str, overwrite: bool) -> Value {
        json!(["copy", "upload", self.local(local), path, overwrite])
    }

    fn download(&self, path: &str, local: &str, overwrite: bool) -> Value {
        json!(["copy", "download", path, self.local(local), overwrite])
    }

    /// Submits one of the probe's jobs, over this text. Its input is `NAME.in` and its output `NAME`.
    fn probe(&self, name: &str, job: &str, text: &str, more: Value) -> Value {
        self.grid.put(&format!("{name}.in"), text);
        let mut request = json!({ "module": guest("probe"), "input": format!("{name}.in"), "output": name });
        request.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        request["param"]["job"] = job.into();
        json!(["submit", request, null, false])
    }

    fn check_all(&mut self) {
        uses::a_tree_comes_back_with_every_name(self);
        uses::a_job_runs_with_local_modules_and_side_files(self);
        uses::results_are_the_parts_in_order(self);
        uses::a_job_that_fails_or_is_killed_says_so(self);
        uses::each_reason_has_its_class(self);
        uses::the_token_goes_nowhere_else(self);
        losses::a_job_is_submitted_once(self);
        losses::an_upload_goes_on_and_happens_once(self);
        losses::a_download_goes_on_unless_its_file_is_replaced(self);
        losses::retry_after_is_heeded_and_patience_ends(self);
        losses::a_wait_rides_out_a_restart(self);
    }
}

/// The manual's first program in a language, which counts the words in `logs` with the example.
fn example(language: &str) -> &'static str {
    MANUAL.split("```").find_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).unwrap()
}

fn check_installed(installed: &Installed, example: &str) {
    let mut bench = Bench::new(|grid| installed.driver(grid, &[]));
    bench.grid.site.write("logs/hamlet.txt", "to be or not to be\n");
    std::fs::copy(guest("wordcount"), bench.local("wordcount.wasm")).unwrap();
    assert_eq!(succeed(&mut installed.command(&bench.grid, &[], example)), "be 2\nnot 1\nor 1\nto 2\n");
    bench.check_all();
    uses::a_script_goes_with_its_modules(&mut bench);
    the_token_vouches_for_the_grids_own_authority(installed, &bench.grid);
    an_operators_certificate_counts_if_the_system_trusts_it(installed);
}

fn an_operators_certificate_counts_if_the_system_trusts_it(installed: &Installed) {
    let mut grid = Cluster::empty(Database::Sqlite);
    let own = rcgen::generate_simple_self_signed([grid.host.clone()]).unwrap();
    grid.site.write("cert.pem", own.cert.pem());
    grid.site.write("key.pem", own.signing_key.serialize_pem());
    grid.lead("c", "up --tls-cert cert.pem --tls-key key.pem");
    let connect = json!(["connect", grid.url.replace("http:", "https:"), null, 30]);
    installed.driver(&grid, &[]).fail(connect.clone(), "Untrusted");
    installed.driver(&grid, &["SSL_CERT_FILE=cert.pem", "NODE_EXTRA_CA_CERTS=cert.pem"]).ok(connect);
}

/// In a network of its own, where an address that is not loopback, and so gets TLS, still leads nowhere else.
fn the_token_vouches_for_the_grids_own_authority(installed: &Installed, other: &Cluster) {
    let script = r#"
        ip link set lo up
        wasmill up --dir tls --listen 0.0.0.0:7420 --advertise 127.0.0.9 >tls.out 2>/dev/null & daemon=$!
        until grep -qs "is up" tls.out; do kill -0 $daemon || exit; sleep 0.02; done
        WASMILL_URL=https://127.0.0.9:7420 WASMILL_TOKEN=$(cat tls/admin.token) exec "$0" "$@"
    "#;
    let apart =
        ["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "sh", "-c", script];
    let mut client = installed.driver(other, &apart);
    client.ok(json!(["connect", null, null, 30]));
    assert_eq!(client.ok(json!(["write", "note", ["over ", "TLS"]])), 8);
    assert_eq!(client.ok(json!(["read", "note"])), "over TLS");
    client.fail(json!(["connect", null, other.token, 30]), "Untrusted");
    client.fail(json!(["connect", "https://127.0.0.8:7420", null, 30]), "Untrusted");
}

#[test]
fn the_rust_client_drives_a_grid() {
    Bench::new(|_| Driver::Rust(None)).check_all();
}

#[test]
fn the_wheel_installs_and_drives_a_grid() {
    let installed = Installed::wheel();
    installed.site.write("example.py", example("python"));
    check_installed(&installed, "example.py");
}

#[test]
fn the_npm_package_installs_and_drives_a_grid() {
    let (installed, tools) = (Installed::npm_package(), built("client-builds/typescript/node_modules"));
    installed.site.write("example.mts", example("ts"));
    let mut tsc = Command::new(tools.join(".bin/tsc"));
    tsc.args(
        "--strict --module nodenext --target es2022 --lib es2022 --skipLibCheck --types node example.mts".split(' '),
    );
    succeed(tsc.arg("--typeRoots").arg(tools.join("@types")).current_dir(installed.site.path("")));
    check_installed(&installed, "example.mjs");
}

#[test]
fn the_openapi_file_is_what_a_grid_serves() {
    let served = Cluster::up(Database::Sqlite, "").http("GET /api/v1/openapi.json", &[], "").json();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../web/api/openapi.json");
    if std::env::var_os("WASMILL_UPDATE").is_some() {
        std::fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let kept: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(kept == served, "web/api/openapi.json is stale; run this test with WASMILL_UPDATE=1");
}

#[track_caller]
fn assert_said(answer: &Value, words: &[&str]) {
    assert_mentions(answer["said"].as_str().unwrap(), words);
}
