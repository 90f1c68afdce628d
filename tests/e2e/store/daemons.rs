//! Starting, joining, signing in, TLS and settings.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use super::cluster::{Cluster, Database, eventually};
use crate::site::{PROGRAM, assert_mentions};

/// Runs a command with no grid in its environment, and returns its status and all that it printed.
fn bare(grid: &Cluster, words: &str, more: impl Fn(&mut Command) -> &mut Command) -> (i32, String) {
    let output = more(grid.command(words).env_remove("WASMILL_URL").env_remove("WASMILL_TOKEN")).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn announced(grid: &Cluster, name: &str) -> String {
    grid.site.read(&format!("{name}.out")).lines().next().unwrap().rsplit(' ').next().unwrap().into()
}

#[test]
fn up_needs_nothing_and_signs_its_user_in() {
    let grid = Cluster::empty(Database::Sqlite);
    assert_mentions(&bare(&grid, "fs ls", |it| it).1, &["not signed in"]);
    let mut up = grid.command("up --listen 127.0.0.1:0").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the CLI works", || bare(&grid, "fs mkdir made", |it| it).0 == 0);
    let second = bare(&grid, "up --listen 127.0.0.1:0", |it| it);
    _ = (up.kill(), up.wait());
    assert_mentions(&second.1, &["another Wasmill is using"]);
    for secret in [
        ".local/share/wasmill/grid/admin.token",
        ".local/share/wasmill/grid/metadata.sqlite",
        ".config/wasmill/logins.toml",
    ] {
        assert_eq!(grid.site.path("home").join(secret).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_mentions(&bare(&grid, "fs ls", |it| it).1, &["cannot reach the grid"]);
}

#[test]
fn a_login_is_kept_and_its_token_goes_to_no_other_address() {
    let grid = Cluster::up(Database::Sqlite, "");
    let token = || std::fs::File::open(grid.site.path("c/admin.token")).unwrap();
    assert_mentions(&bare(&grid, &format!("login {}", grid.url), |it| it).1, &["standard input ended"]);
    assert_mentions(&bare(&grid, &format!("login {}/", grid.url), |it| it.stdin(token())).1, &["as admin"]);
    assert_eq!(bare(&grid, "fs ls /", |it| it).0, 0);
    assert_mentions(&bare(&grid, &format!("fs ls --url http://{}:1", grid.host), |it| it).1, &["not signed in to"]);
}

#[test]
fn a_lost_admin_token_is_made_again_at_the_next_start() {
    let mut grid = Cluster::up(Database::Sqlite, "");
    std::fs::remove_file(grid.site.path("c/admin.token")).unwrap();
    grid.restart("c");
    grid.token = grid.site.read("c/admin.token").trim().into();
    assert_eq!(grid.json("admin token ls").as_array().unwrap().len(), 2);
}

#[test]
fn only_a_valid_token_of_this_grid_lets_a_node_join() {
    let (mut grid, other) = (Cluster::of(Database::Sqlite, 0, ""), Cluster::of(Database::Sqlite, 0, ""));
    let join = |flags: &str| bare(&grid, &format!("node --dir {} {flags}", flags.len()), |it| it);
    assert_mentions(&join("").1, &["has not joined a grid"]);
    assert_mentions(&join(&format!("--join {}", grid.ok("admin join-token --expires 0s"))).1, &["expired"]);
    assert_mentions(&join(&format!("--join {}", &grid.ok("admin join-token")[..200])).1, &["not a whole join token"]);
    let misled = format!("--join {} --coordinator {}", other.ok("admin join-token"), &grid.url["http://".len()..]);
    assert_mentions(&join(&misled).1, &["do not accept each other's certificates"]);
    assert!(grid.nodes().is_empty());

    // Once it has joined it needs no token, and no other node may take its disk.
    grid.add_node("--disk disk");
    grid.stop("n1");
    let thief = format!("node --dir thief --disk disk --join {}", grid.ok("admin join-token"));
    assert_mentions(&bare(&grid, &thief, |it| it).1, &["holds the blocks of another node"]);
    grid.spawn("n1", "node --disk disk");
    grid.put("/f", "stored");
}

#[test]
fn certificates_renew_themselves() {
    let mut grid = Cluster::of(Database::Sqlite, 1, "--certificate-lifetime 6s");
    let mut seen = std::collections::HashSet::new();
    eventually("the first certificates have expired", || {
        seen.insert(std::fs::read(grid.site.path("n1/identity")).unwrap());
        seen.len() > 5
    });
    // With no token, and so with nothing but its renewed certificate to show to the coordinator's.
    grid.spawn("n1", "node");
    grid.add_node("");
    grid.put("/f", "over new connections");
    assert_eq!(grid.copies(), [2]);
}

#[test]
fn a_second_coordinator_fences_the_first() {
    let mut grid = Cluster::up(Database::Postgres, "");
    grid.put("/before", "x");
    let first = grid.url.clone();
    grid.lead("second", "coordinator");
    grid.fail(&format!("fs mkdir /fenced --url {first}"));
    assert_mentions(&grid.last_words("c"), &["another coordinator has taken over"]);
    assert_eq!(grid.paths("/"), ["/before", "/home"]);
    grid.site.write("c.log", "");
}

#[test]
fn stored_formats_from_a_newer_version_are_refused_untouched() {
    let mut grid = Cluster::up(Database::Sqlite, "");
    grid.put("/f", "content");
    grid.kill("c");
    assert!(std::fs::read(&grid.replicas("")[0]).unwrap().starts_with(b"wmb1"));
    let refusal = |grid: &mut Cluster| {
        grid.start_with("c", Command::new(PROGRAM));
        grid.last_words("c").lines().last().unwrap().to_owned()
    };
    for (file, old, new) in
        [("c/node/identity", "wmn1", "wmn2"), ("c/node/blocks/wasmill-disk", "format 1", "format 2")]
    {
        let before = std::fs::read(grid.site.path(file)).unwrap();
        let at = before.windows(old.len()).position(|it| it == old.as_bytes()).unwrap();
        let after = [&before[..at], new.as_bytes(), &before[at + old.len()..]].concat();
        grid.site.write(file, &after);
        assert_mentions(&refusal(&mut grid), &["left as it is"]);
        assert_eq!(std::fs::read(grid.site.path(file)).unwrap(), after);
        grid.site.write(file, before);
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let url = format!("sqlite://{}", grid.site.path("c/metadata.sqlite").display());
        let mut database = <sqlx::SqliteConnection as sqlx::Connection>::connect(&url).await.unwrap();
        let later = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (999, '', 1, x'', 0)";
        sqlx::raw_sql(later).execute(&mut database).await.unwrap();
    });
    assert_mentions(&refusal(&mut grid), &["format 999, from a newer Wasmill"]);
    grid.site.write("c.log", "");
}

/// In a network of its own, where an address that is not loopback still leads nowhere else.
#[test]
fn any_address_but_loopback_gets_tls_unless_a_proxy_does_that() {
    let grid = Cluster::empty(Database::Sqlite);
    let script = r#"
        ip link set lo up
        serve() {
            "$0" up --listen 0.0.0.0:7420 --advertise 127.0.0.9 "$@" >out 2>/dev/null & daemon=$!
            until grep -q "is up" out; do kill -0 $daemon || exit; sleep 0.02; done
            head -1 out
        }
        try() { "$0" fs put out /f -f --url "$1" --token "$(cat "$2"/admin.token)" 2>&1 | cut -c1-56; }
        end() { kill $daemon; wait $daemon; : >out; }
        serve --dir proxied --behind-proxy; try http://127.0.0.9:7420 proxied; end
        serve --dir own; try https://127.0.0.9:7420 own; try http://127.0.0.9:7420 own
        try https://127.0.0.9:7420 proxied; try https://127.0.0.8:7420 own; end
    "#;
    let mut command = Command::new("unshare");
    command.args([
        "--user",
        "--map-root-user",
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "sh",
        "-c",
        script,
        PROGRAM,
    ]);
    let output = command.current_dir(grid.site.path("")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    let expected = [
        "The grid is up at http://127.0.0.9:7420",
        "Put 1 file",
        "The grid is up at https://127.0.0.9:7420",
        "Put 1 file",
        "error: cannot reach",
        "error: cannot trust",
        "error: cannot trust",
    ];
    let agrees = said.lines().count() == expected.len()
        && said.lines().zip(expected).all(|(line, start)| line.starts_with(start));
    assert!(agrees, "{said}{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn an_operators_certificate_is_served_and_must_be_trusted_by_the_system() {
    let mut grid = Cluster::empty(Database::Sqlite);
    let own = rcgen::generate_simple_self_signed([grid.host.clone()]).unwrap();
    grid.site.write("cert.pem", own.cert.pem());
    grid.site.write("key.pem", own.signing_key.serialize_pem());
    assert_mentions(
        &bare(&grid, "up --dir x --listen 127.0.0.1:0 --tls-cert key.pem --tls-key key.pem", |it| it).1,
        &["cannot use key.pem"],
    );
    grid.lead("c", "up --tls-cert cert.pem --tls-key key.pem");
    grid.url = announced(&grid, "c");
    assert_mentions(&grid.fail("fs ls"), &["cannot trust https://"]);
    assert!(grid.command("fs ls").env("SSL_CERT_FILE", "cert.pem").status().unwrap().success());
}

#[test]
fn flags_win_over_the_environment_and_that_over_the_file() {
    let mut grid = Cluster::of(Database::Sqlite, 0, "");
    let token = grid.ok("admin join-token");
    grid.site.write(
        "etc/node.toml",
        format!("join = {:?}\nrack = 'file'\nrole = 'Storage'\ndisk = ['d1', 'd2']\n", token.trim()),
    );
    for (flags, variable, expected) in
        [("", None, "file"), ("", Some("variable"), "variable"), ("--rack flag", Some("variable"), "flag")]
    {
        grid.spawn("n1", &format!("node --config etc/node.toml {flags}"));
        let mut command = Command::new("env");
        command.args(variable.map(|rack| format!("WASMILL_RACK={rack}"))).arg(PROGRAM);
        grid.start_with("n1", command);
        eventually("the node has that rack", || grid.nodes().first().is_some_and(|node| node["rack"] == expected));
    }
    assert_eq!(
        (grid.nodes()[0]["role"].as_str(), grid.site.names("etc")),
        (Some("storage"), ["d1", "d2", "node.toml"].map(String::from).into())
    );

    for (content, cause) in
        [("lisen = 'x'", "no setting \"lisen\""), ("repair_after = 'soon'", "repair_after"), ("listen = [", "line 1")]
    {
        grid.site.write("bad.toml", content);
        let (status, said) = bare(&grid, "coordinator --dir x --config bad.toml", |it| it);
        assert_eq!(status, 2);
        assert_mentions(&said, &["bad.toml", cause]);
    }
    grid.site.write(
        "good.toml",
        format!("dir = 'second'\nlisten = '{}:0'\nadvertise = 'grid.example:99'\nbehind-proxy = true", grid.host),
    );
    grid.spawn("second", "coordinator --config good.toml");
    grid.await_coordinator("second");
    assert_eq!(announced(&grid, "second"), "http://grid.example:99");
}

#[test]
fn a_node_remembers_its_disks() {
    let mut grid = Cluster::of(Database::Sqlite, 0, "");
    grid.add_node("--disk elsewhere");
    grid.put("/f", "kept");
    grid.spawn("n1", "node");
    grid.assert_holds("/f", "kept");
}
