//! Accounts: how users get in, how they are shut out, and what is recorded of it.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::cluster::{Answer, Cluster, Database, MIB, eventually, noise};
use crate::site::assert_mentions;

on_both_databases!(
    a_password_or_a_link_begins_a_session_and_guesses_are_throttled,
    a_service_provisions_only_its_own_customers,
    a_groups_defaults_follow_its_members,
    disabling_a_user_ends_all_access_at_once,
    a_purge_leaves_nothing_of_a_user,
);

impl Cluster {
    pub fn call(&self, flag: &str, line: &str, body: Value) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.http(&format!("{method} /api/v1/{path}"), &[("authorization", &flag.replace("--token", "Bearer"))], body)
    }

    /// Each line of the log, oldest first, as `kind user: detail`.
    pub fn audit(&self) -> String {
        let lines = self.json("admin audit -n 10000");
        let text = |line: &Value| {
            format!("{} {}: {}\n", line["kind"], line["user"], line["detail"].as_str().unwrap()).replace('"', "")
        };
        lines.as_array().unwrap().iter().rev().map(text).collect()
    }

    /// The files of the daemons that hold these bytes.
    fn traces_of(&self, bytes: &[u8]) -> Vec<std::path::PathBuf> {
        let files = walkdir::WalkDir::new(self.site.path("c")).into_iter().flatten().map(walkdir::DirEntry::into_path);
        files
            .filter(|path| std::fs::read(path).is_ok_and(|held| held.windows(bytes.len()).any(|it| it == bytes)))
            .collect()
    }

    fn sign_in(&self, user: &str, password: &str) -> Answer {
        self.call("", "POST sessions", json!({ "user": user, "password": password }))
    }

    fn open(&self, flag: &str, path: &str) -> (TcpStream, String) {
        let (mut stream, mut status) = (TcpStream::connect(&self.url["http://".len()..]).unwrap(), [0; 12]);
        write!(stream, "GET /api/v1/{path} HTTP/1.0\r\nAuthorization: {}\r\n\r\n", flag.replace("--token", "Bearer"))
            .unwrap();
        stream.read_exact(&mut status).unwrap();
        (stream, String::from_utf8_lossy(&status[9..]).into())
    }
}

fn flag(answer: &Answer) -> String {
    format!("--token {}", answer.json()["token"].as_str().unwrap_or_else(|| panic!("{}", answer.json())))
}

fn a_password_or_a_link_begins_a_session_and_guesses_are_throttled(database: Database) {
    let grid = Cluster::up(database, "");
    assert_eq!(grid.sign_in("admin", "").status, 401, "there is no default password");
    assert_mentions(&grid.typing("admin user add ada --password", "short\n").1, &["at least 10"]);
    assert!(grid.typing("admin user add ada --password", "correct horse\r\n").0);
    assert_mentions(&grid.typing(&format!("login {} --user Ada", grid.url), "correct horse\n").1, &["as ada"]);
    let (first, second) = (flag(&grid.sign_in("ada", "correct horse")), flag(&grid.sign_in("ada", "correct horse")));
    let lasting = grid.call(&first, "POST tokens", json!({}));
    assert_eq!(lasting.json()["expires"], Value::Null);

    assert_mentions(
        &grid.typing(&format!("admin user password {first}"), "a wrong guess\nbattery staple\n").1,
        &["is wrong"],
    );
    assert!(grid.typing(&format!("admin user password {first}"), "correct horse\nbattery staple\n").0);
    assert_eq!(
        [&first, &second, &flag(&lasting)].map(|it| grid.call(it, "GET me", Value::Null).status),
        [200, 401, 200]
    );
    grid.ok(&format!("logout {first}"));
    assert_eq!(grid.call(&first, "GET me", Value::Null).status, 401);

    assert_eq!(["1", "2", "3", "4"].map(|guess| grid.sign_in("ada", guess).status), [401; 4]);
    let throttled = grid.sign_in("ada", "battery staple");
    assert!(throttled.status == 429 && throttled.header("retry-after").parse::<u32>().unwrap() <= 60);
    assert_eq!(grid.sign_in("my secret password", "x").json()["detail"], "the name or the password is wrong");

    let link = grid.json("admin user link ada");
    let code = json!({ "code": link["token"] });
    assert_eq!(grid.call(&format!("--token {}", link["token"].as_str().unwrap()), "GET me", Value::Null).status, 401);
    let session = flag(&grid.call("", "POST sessions", code.clone()));
    assert_eq!(grid.call("", "POST sessions", code).status, 401, "a link works once");
    assert_eq!(grid.call(&session, "PUT users/ada/password", json!({ "password": "a third password" })).status, 204);
    assert_mentions(&grid.ok(&format!("login {}", grid.ok("admin user link ada"))), &["as ada"]);

    let audit = grid.audit();
    assert_mentions(
        &audit,
        &["change admin: added the user", "sign-in ada: signed in by password", "change ada: set the password of ada"],
    );
    assert_mentions(
        &audit,
        &["refusal ada: sign-in by password: the name", "too many wrong passwords", "sign-in ada: signed in by link"],
    );
    assert!(!audit.contains("secret password") && !audit.contains("horse"), "{audit}");
    let secret = session["--token ".len()..].parse::<wasmill_model::ApiToken>().unwrap().secret.0;
    assert!([&b"correct horse"[..], b"third password", &secret].iter().all(|secret| grid.traces_of(secret).is_empty()));
    assert!(database == Database::Postgres || !grid.traces_of(b"$argon2id$").is_empty());
}

fn a_service_provisions_only_its_own_customers(database: Database) {
    let grid = Cluster::up(database, "").with_inputs();
    grid.ok("admin group add customers --quota 1MiB");
    let [_, _, _, plain] =
        ["shop", "staff --group customers,inside", "boss --group customers", "plain"].map(|words| grid.user(words));
    grid.ok("admin queue set default --admins boss");
    assert_mentions(&grid.fail(&format!("admin token create --scope provision:customers {plain}")), &["only an admin"]);
    let shop = format!("--token {}", grid.ok("admin token create --user shop --scope provision:customers").trim());
    let status = |line: &str, body| grid.call(&shop, line, body).status;

    let made = grid.call(&shop, "POST users", json!({ "name": "acme", "budget": "5G/day" })).json();
    assert_eq!(
        (&made["groups"], &made["quota"]["bytes"], &made["budget"]),
        (&json!(["acme", "customers"]), &json!(MIB), &json!("5G/day"))
    );
    let token = grid.call(&shop, "POST tokens", json!({ "user": "acme", "scope": "jobs" }));
    let acme = flag(&token);
    grid.ok(&format!("job wait {}", grid.submit(&format!(":obey -i /data/word -o out {acme}"))));
    grid.ok(&format!("fs rm -r --purge out {acme}"));
    grid.ok(&format!("fs rm -r --purge .modules {acme}"));
    assert_eq!(status("PATCH users/acme", json!({ "quota": { "bytes": 4 } })), 200);
    assert_eq!(
        [json!("1"), json!("12345")].map(|body| grid.call(&acme, "POST files/home/acme/f", body).status),
        [200, 413]
    );
    assert_eq!(grid.json(&format!("admin user ls {shop}")).as_array().unwrap().len(), 1);
    assert_eq!(grid.json(&format!("admin usage {shop}"))[0]["user"], "acme");

    for user in ["staff", "boss", "plain", "shop", "admin", "nobody"] {
        let asked =
            [status("POST tokens", json!({ "user": user })), status(&format!("POST users/{user}/links"), Value::Null)];
        assert_eq!((asked, status(&format!("DELETE users/{user}"), Value::Null)), ([403; 2], 403), "{user}");
    }
    for (line, body) in [
        ("POST users", json!({ "name": "more", "admin": true })),
        ("POST users", json!({ "name": "more", "groups": ["inside"] })),
        ("PATCH users/acme", json!({ "admin": true })),
        ("PATCH users/acme", json!({ "subject": "someone" })),
        ("POST tokens", json!({ "user": "acme", "scope": "provision:inside" })),
        ("GET files/home/acme/f", Value::Null),
    ] {
        assert_eq!(status(line, body), 403, "{line}");
    }
    grid.ok("admin user disable acme");
    assert_eq!(status("PATCH users/acme", json!({ "disabled": false })), 403);
    grid.ok("admin user enable acme");
    assert_eq!(status("POST users", json!({ "name": "rising" })), 201);
    let rising = flag(&grid.call(&shop, "POST tokens", json!({ "user": "rising" })));
    grid.ok("admin user set rising --admin true");
    assert_eq!(grid.call(&rising, "GET me", Value::Null).status, 401, "the service would have been an admin");
    assert_eq!(status(&format!("DELETE tokens/{}", token.json()["id"]), Value::Null), 204);
    assert_eq!(
        (grid.call(&acme, "GET me", Value::Null).status, status("DELETE users/acme?purge=true", Value::Null)),
        (401, 204)
    );
    for words in [format!("admin usage {shop}"), "admin usage --user customers".into()] {
        assert_mentions(&grid.ok(&words), &["acme"]);
    }
    assert_mentions(&grid.audit(), &["change shop: removed the user acme", "refusal shop: POST /api/v1/tokens"]);
}

fn a_groups_defaults_follow_its_members(database: Database) {
    let grid = Cluster::up(database, "");
    for words in [
        "user add ada --group small",
        "user add bob --group small --quota 7 --budget 1K/hour",
        "group set small --quota 10 --budget 48G/day",
        "group add large --quota 20 --budget 3G/hour",
    ] {
        grid.ok(&format!("admin {words}"));
    }
    let after = |words: &str| {
        grid.ok(&format!("admin {words}"));
        let users = grid.json("admin user ls");
        [0, 2].map(|at| format!("{} {}", users[at]["quota"]["bytes"], users[at]["budget"]).replace('"', "")).join(", ")
    };
    assert_eq!(after("group ls"), "10 48G/day, 7 1K/hour");
    assert_eq!(after("group join large ada"), "20 3G/hour, 7 1K/hour");
    assert_eq!(after("user set bob --unset quota,budget"), "20 3G/hour, 10 48G/day");
    assert_eq!(after("group rm large"), "10 48G/day, 10 48G/day");
    assert_eq!(after("group leave small ada"), "null null, 10 48G/day");
    assert_mentions(&grid.fail("admin group leave small ada"), &["is not in"]);
    assert_mentions(&grid.fail("admin group join bob ada"), &["a user's own group"]);
}

fn disabling_a_user_ends_all_access_at_once(database: Database) {
    let mut grid = Cluster::up(database, "");
    let ada = grid.user("ada");
    grid.site.write("in", "loop\n");
    grid.site.write("large", noise(1, 48 * MIB));
    ["in", "large"].iter().for_each(|name| _ = grid.ok(&format!("fs put {name} {name} {ada}")));
    let job = grid.submit(&format!(":obey -i in -o out --fuel 1P {ada}"));
    let streams = ["events", "files/home/ada/large"].map(|path| grid.open(&ada, path));
    grid.ok("admin user disable ada");
    assert_mentions(&grid.fail(&format!("fs ls {ada}")), &["ada is disabled"]);
    for (mut stream, status) in streams {
        let mut rest = Vec::new();
        _ = stream.read_to_end(&mut rest);
        assert!(status == "200" && rest.len() < 48 * MIB);
    }
    assert_mentions(&grid.fail(&format!("job wait {job}")), &["ada is disabled"]);
    grid.ok("admin user enable ada");
    grid.assert_holds(&format!("in {ada}"), "loop\n");

    assert_mentions(&grid.fail("admin user disable admin"), &["the last admin"]);
    grid.ok("admin user set ada --admin true");
    grid.ok(&format!("admin user disable admin {ada}"));
    assert_mentions(&grid.fail(&format!("admin user rm admin {ada}")), &["cannot be removed"]);
    assert_mentions(&grid.fail("admin recover --dir elsewhere"), &["not a coordinator's folder"]);
    let leaked = format!("--token {}", grid.token);
    grid.token = grid.ok("admin recover --dir c").trim().into();
    assert_eq!(grid.call(&leaked, "GET me", Value::Null).status, 401);
    assert_mentions(&grid.audit(), &["change ada: changed the user admin", "from the coordinator's own machine"]);
}

fn a_purge_leaves_nothing_of_a_user(database: Database) {
    let grid = Cluster::up(database, "");
    let [ada, bob, _] = ["ada", "bob", "kept"].map(|name| grid.user(name));
    // Noise is stored as it is, so it can be looked for.
    let secrets: Vec<_> = (0..5).map(|seed| noise(seed, 64)).collect();
    grid.ok("fs mkdir /shared");
    grid.ok("fs chmod 777 /shared");
    for (secret, path) in
        secrets.iter().zip(["private", "trashed", "/shared/hers/deep", "/shared/both/hers", "/shared/taken"])
    {
        grid.site.write("upload", secret);
        grid.ok(&format!("fs put upload {path} {ada}"));
    }
    grid.site.write("upload", "chatter\n");
    for (words, who) in [
        ("rm trashed", &ada),
        ("put upload in", &ada),
        ("put upload /shared/both/his", &bob),
        ("rm /shared/taken", &bob),
    ] {
        grid.ok(&format!("fs {words} {who}"));
    }
    grid.ok(&format!("job wait {}", grid.submit(&format!(":obey -i in -o out --label case=unmistakable {ada}"))));
    grid.ok("admin queue set default --admins ada --weight ada=2");
    let (logged, modules) = ([&b"line 99 \x1b"[..], b"unmistakable"], grid.site.path("c/node/modules"));
    let compiled = || modules.read_dir().unwrap().flatten().filter(|it| it.file_name() != "interpreters").count();
    assert!(secrets.iter().all(|secret| !grid.traces_of(secret).is_empty()) && compiled() == 1);
    assert!(database == Database::Postgres || logged.iter().all(|text| !grid.traces_of(text).is_empty()));

    grid.ok("admin user rm ada --purge");
    assert_eq!(grid.call(&ada, "GET me", Value::Null).status, 401);
    eventually("the purge ends", || grid.audit().contains("all that ada stored has been purged"));
    eventually("the nodes erase", || secrets.iter().all(|it| grid.traces_of(it).is_empty()) && compiled() == 0);
    assert_eq!(logged.map(|text| grid.traces_of(text)), [(); 2].map(|()| Vec::<std::path::PathBuf>::new()));
    assert_eq!(grid.paths("-R /shared"), ["/shared/both", "/shared/both/his"]);
    assert_eq!([grid.json("job ls"), grid.json(&format!("fs trash {bob}"))], [json!([]), json!([])]);
    assert_eq!(grid.json("fs stat /")["size"], "chatter\n".len());
    assert!(!grid.ok("admin queue export").contains("ada"), "the next ada would inherit that");
    assert!(grid.json("admin usage --user ada")[0]["fuel"].as_u64() > Some(0), "what was used can still be billed");
    grid.ok("admin user add ada");

    let host = grid.user("host");
    grid.ok(&format!("fs chmod 777 /home/host {host}"));
    _ = [(&host, "hers"), (&bob, "his")].map(|(who, name)| grid.ok(&format!("fs put upload /home/host/{name} {who}")));
    grid.ok("admin user rm host --purge");
    eventually("the purge ends", || grid.audit().contains("all that host stored has been purged"));
    assert_eq!(grid.paths("/home/host"), ["/home/host/his"]);

    grid.put("/home/kept/file", "stays");
    grid.ok("admin user rm kept");
    grid.assert_holds("/home/kept/file", "stays");
    assert_mentions(&grid.fail("admin user add kept"), &["left from an earlier user"]);
    grid.ok("admin user rm kept --purge");
    eventually("a late purge ends", || grid.audit().contains("all that kept stored has been purged"));
}

#[test]
fn one_users_requests_streams_and_uploads_are_limited_and_no_others() {
    let grid = Cluster::up(Database::Sqlite, "--requests-per-second 50");
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| grid.user(name));
    let refusal =
        (0..2000).map(|_| grid.call(&ada, "GET me", Value::Null)).find(|answer| answer.status != 200).unwrap();
    assert_eq!(
        (refusal.status, refusal.header("retry-after"), &refusal.json()["reason"]),
        (429, "1", &json!("too_many"))
    );
    grid.ok(&format!("fs ls {ada}"));

    let mut streams: Vec<_> = (0..33).map(|_| grid.open(&bob, "events")).collect();
    assert_eq!([&streams[31].1, &streams[32].1, &grid.open(&eve, "events").1], ["200", "429", "200"]);
    streams.clear();
    eventually("a stream that was closed counts no more", || grid.open(&bob, "events").1 == "200");

    let token = &eve["--token ".len()..];
    let upload = |number| {
        let mut stream = TcpStream::connect(&grid.url["http://".len()..]).unwrap();
        write!(stream, "PUT /api/v1/files/home/eve/{number} HTTP/1.0\r\nAuthorization: Bearer {token}\r\nContent-Length: {}\r\n\r\n", 9 * MIB).unwrap();
        stream.set_nonblocking(true).map(|()| stream).unwrap()
    };
    let (uploads, mut status) = (Vec::from_iter((0..65).map(upload)), [0; 12]);
    eventually("one upload is refused", || {
        uploads.iter().any(|stream| stream.peek(&mut status).is_ok_and(|len| len == 12))
    });
    assert!(status.ends_with(b"429"));
    assert_eq!(grid.call(&bob, "POST jobs", json!({ "param": { "p": "x".repeat(3 * MIB) } })).status, 413);
    assert_mentions(
        &grid.audit(),
        &["refusal ada: GET /api/v1/me: a user may make 50 requests", "32 event streams", "64 uploads"],
    );
}

#[test]
fn a_flood_of_refusals_is_counted_and_not_listed() {
    let grid = Cluster::up(Database::Sqlite, "");
    std::thread::scope(|threads| {
        (0..30).for_each(|_| _ = threads.spawn(|| (0..5).for_each(|_| _ = grid.call("", "GET me", Value::Null))))
    });
    let audit = grid.audit();
    let listed = audit.matches("GET /api/v1/me").count();
    assert!(listed <= 105 && audit.contains(&format!("{} more refusals", 150 - listed)), "{audit}");
}
