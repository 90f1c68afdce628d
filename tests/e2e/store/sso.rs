//! Single sign-on, against a real provider, with curl for a browser.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::cluster::{Cluster, Database};
use crate::site::assert_mentions;

/// A grid, and its provider, which ends when its standard input is closed.
pub fn with_provider(flags: &str) -> (Cluster, Child) {
    let mut grid = Cluster::up(Database::Sqlite, "");
    let (script, callback) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/store/provider.cjs"),
        format!("{}/api/v1/sso/callback", grid.url),
    );
    let mut provider = Command::new("node")
        .args([script, &grid.host, &callback])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(provider.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let issuer =
        lines.find(|line| line.starts_with("http")).expect("the provider needs NODE_PATH, as `make test` sets it");
    grid.spawn(
        "c",
        &format!(
            "up --listen {} --oidc-issuer {issuer} --oidc-client-secret its-secret {flags}",
            &grid.url["http://".len()..]
        ),
    );
    grid.await_coordinator("c");
    (grid, provider)
}

impl Cluster {
    /// Follows a path in the browser of this name, as `subject|name|group|…`, and returns what that then shows.
    fn browse(&self, browser: &str, who: &str, flags: &[&str], url: &str) -> String {
        let jar = self.site.path(format!("{browser}.cookies"));
        let earlier = std::fs::read_to_string(&jar).unwrap_or_default();
        std::fs::write(&jar, format!("{earlier}{}\tFALSE\t/\tFALSE\t0\twho\t{who}\n", self.host)).unwrap();
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--cookie"]).arg(&jar).arg("--cookie-jar").arg(&jar).args(flags);
        String::from_utf8(curl.arg(url.replace('~', &self.url)).output().unwrap().stdout).unwrap()
    }

    fn sso(&self, who: &str) -> Value {
        let shown = self.browse(&who.replace('=', ""), who, &["--location"], "~/api/v1/sso/start?next=/api/v1/me");
        serde_json::from_str(&shown).unwrap_or(shown.into())
    }
}

#[test]
fn the_providers_groups_decide_who_gets_in_and_as_what() {
    let (grid, mut provider) =
        with_provider("--oidc-group eng=builders --oidc-group cn=ops,dc=x=operators --oidc-admin-group root");
    let ada = grid.sso("1|Ada|eng|unknown");
    assert_eq!(
        (&ada["name"], &ada["groups"], &ada["admin"]),
        (&json!("ada"), &json!(["ada", "builders"]), &json!(false))
    );
    grid.ok("admin group add local ada");
    let renamed = grid.sso("1|countess|cn=ops,dc=x|root");
    assert_eq!(
        (&renamed["groups"], &renamed["admin"]),
        (&json!(["ada", "local", "operators"]), &json!(true)),
        "{renamed}"
    );
    let token = format!("--token {}", grid.ok("admin token create --user ada").trim());
    assert_mentions(&grid.sso("1|ada").to_string(), &["in no group that may use this grid"]);
    assert_eq!(
        (&grid.json("admin user ls")[0]["admin"], grid.call(&token, "GET me", Value::Null).status),
        (&json!(false), 401)
    );
    assert_mentions(&grid.sso("2|stranger|unknown").to_string(), &["in no group"]);

    grid.ok("admin user add bob");
    assert_mentions(&grid.sso("3|bob|eng").to_string(), &["the name bob is taken"]);
    assert_mentions(&grid.sso("4|admin|eng").to_string(), &["the name admin is taken"]);
    grid.ok("admin user set bob --subject 3");
    let shown = grid.browse("terminal", "3|bob|eng", &["--location"], "~/api/v1/sso/start?code=true");
    assert_mentions(&grid.typing(&format!("login {} --sso", grid.url), shown.lines().last().unwrap()).1, &["as bob"]);
    grid.ok("admin user disable bob");
    assert_mentions(&grid.sso("3|robert|eng").to_string(), &["bob is disabled"]);
    assert_eq!(grid.json("admin user ls").as_array().unwrap().len(), 3);
    assert_mentions(
        &grid.audit(),
        &["ada was added, put in builders", "sign-in ada: signed in by single sign-on", "is taken"],
    );
    provider.wait().unwrap();
}

#[test]
fn a_sign_in_ends_only_in_the_browser_that_began_it_and_only_once() {
    let (grid, mut provider) = with_provider("--oidc-group *=everyone");
    let step = |browser: &str, url: &str| {
        grid.browse(browser, "1|ada", &["--output", "/dev/null", "--write-out", "%{redirect_url}"], url)
    };
    let mut url = "~/api/v1/sso/start?next=//elsewhere.example".to_owned();
    while !url.starts_with(&format!("{}/api/v1/sso/callback", grid.url)) {
        url = Some(step("own", &url)).filter(|next| !next.is_empty()).unwrap();
    }
    assert_mentions(&grid.browse("other", "", &[], &url), &["began no sign-in"]);
    step("other", "~/api/v1/sso/start");
    assert_mentions(&grid.browse("other", "", &[], &url), &["another browser"]);
    std::fs::copy(grid.site.path("own.cookies"), grid.site.path("copy.cookies")).unwrap();
    assert_eq!(step("own", &url), format!("{}/", grid.url));
    assert_mentions(&grid.browse("copy", "", &[], &url), &["invalid_grant"]);

    let change = |header: &str| {
        grid.browse("own", "", &["--request", "PUT", "--header", header], "~/api/v1/folders/home/ada/new")
    };
    for forged in ["Origin: http://elsewhere.example", "Sec-Fetch-Site: same-site", "Accept: */*"] {
        assert_mentions(&change(forged), &["did not come from the console"]);
    }
    assert_mentions(&change(&format!("Origin: {}", grid.url)), &["\"kind\":\"folder\""]);
    provider.wait().unwrap();
}
