//! The namespace, on both databases.

use super::cluster::{Cluster, Database, MIB, eventually, noise};
use crate::site::assert_mentions;

on_both_databases!(
    files_move_and_copy_and_folders_keep_their_totals,
    the_trash_gives_back_what_was_removed,
    the_trash_expires_and_its_blocks_go,
    globs_match_as_in_a_shell,
    quotas_bind_every_way_of_adding,
    a_home_is_charged_for_its_trash,
    appends_from_many_writers_are_whole_and_all_there,
    a_retried_mutation_takes_effect_once,
    all_survives_a_restart,
    no_move_or_copy_takes_a_path_past_its_limits,
);

fn totals(grid: &Cluster, path: &str) -> [u64; 3] {
    let entry = grid.json(&format!("fs du {path}"));
    ["size", "files", "folders"].map(|field| entry[field].as_u64().unwrap())
}

fn files_move_and_copy_and_folders_keep_their_totals(database: Database) {
    let grid = Cluster::up(database, "");
    let large = noise(1, 9 * MIB);
    grid.put("/a/b/large", &large);
    grid.put("/a/small", "small");
    let stored = grid.stored_bytes();
    grid.ok("fs cp /a /copy");
    grid.ok("fs mv /a/b /x/y/z");
    grid.ok("fs mv /a/small /x");
    assert_eq!(grid.stored_bytes(), stored);
    assert_eq!(grid.paths("-R /x"), ["/x/small", "/x/y", "/x/y/z", "/x/y/z/large"]);
    let size = large.len() as u64 + 5;
    assert_eq!(
        [totals(&grid, "/a"), totals(&grid, "/x"), totals(&grid, "/copy")],
        [[0; 3], [size, 2, 2], [size, 2, 1]]
    );
    assert_eq!(grid.json("fs stat /copy/b/large")["hash"], blake3::hash(&large).to_string());

    grid.ok("fs rm -r --purge /x");
    grid.assert_holds("/copy/b/large", &large);
    assert_mentions(&grid.fail("fs mv /copy /copy/b/in"), &["into itself"]);
    assert_mentions(&grid.fail("fs mv /copy/small /copy/b/large"), &["/copy/b/large already exists"]);
    assert_mentions(&grid.fail("fs mkdir /copy/small/sub"), &["/copy/small is a file"]);
    assert_mentions(&grid.fail("fs rm /copy"), &["not empty"]);
    assert_mentions(&grid.fail("fs rm -r /"), &["cannot be moved or removed"]);
    grid.ok("fs mv --overwrite /copy/small /copy/b/large");
    assert_eq!(totals(&grid, "/copy"), [5, 1, 1]);
}

fn the_trash_gives_back_what_was_removed(database: Database) {
    let grid = Cluster::up(database, "");
    for version in ["first", "second"] {
        grid.put("/d/f", version);
        grid.ok("fs rm /d/f");
    }
    let first = grid.json("fs trash")[0]["id"].clone();
    grid.ok("fs restore /d/f");
    assert_mentions(&grid.fail("fs restore /d/f"), &["already exists"]);
    grid.ok(&format!("fs restore /d/f --id {first} --to /d/sub/old"));
    grid.assert_holds("/d/f /d/sub/old", "secondfirst");

    grid.ok("fs rm -r /d");
    grid.ok("fs restore /d/sub/old --to /one");
    grid.ok("fs restore /d");
    assert_eq!([totals(&grid, "/d"), totals(&grid, "/")], [[6, 1, 1], [11, 2, 4]]);
    grid.ok("fs rm /one");
    grid.ok("fs trash --empty");
    assert_mentions(&grid.fail("fs restore /one"), &["your trash holds nothing that was at /one"]);
}

fn the_trash_expires_and_its_blocks_go(database: Database) {
    let grid = Cluster::up(database, "--keep-trash 1s");
    for number in 0..1500 {
        grid.site.write(format!("tree/{}/{number}", number % 2 * number % 7), number.to_string());
    }
    grid.ok("fs put tree /tree");
    grid.put("/tree/large", noise(1, 9 * MIB));
    grid.ok("fs rm -r /tree");
    eventually("the blocks are gone", || grid.copies().is_empty());
    assert_eq!(grid.ok("fs trash --json").trim(), "[]");
}

fn globs_match_as_in_a_shell(database: Database) {
    let grid = Cluster::up(database, "");
    for name in ["a1", "a[1]", "b.log", ".hidden.log", "é.log", "d/c.log", "d/e/f.log", "d-e/g.txt", "_SUCCESS"] {
        grid.site.write(format!("tree/{name}"), format!("<{name}>"));
    }
    grid.ok("fs put tree /t");
    let check = |glob: &str, expected: &str| {
        assert_eq!(grid.paths(&format!("/t/{glob}")).join(" ").replace("/t/", ""), expected)
    };
    check("*.log", "b.log é.log");
    check(".*", ".hidden.log");
    check("a[1]", "a[1]");
    check("a[0-9]", "a1");
    check("{b,é}.log", "b.log é.log");
    check("d*/*", "d/c.log d/e d-e/g.txt");
    check("**/*.log", "b.log d/c.log d/e/f.log é.log");
    check("*/e/f.log", "d/e/f.log");
    check("?.log", "b.log é.log");
    check("*/**", "d d/c.log d/e d/e/f.log d-e d-e/g.txt");
    grid.assert_holds("/t/**/*.log /t/a1", "<b.log><d/c.log><d/e/f.log><é.log><a1>");
    assert_mentions(&grid.fail("fs cat /t/*.csv"), &["nothing matches /t/*.csv"]);
    assert_mentions(&grid.fail("fs ls /t/[a"), &["is no glob"]);
    assert_mentions(&grid.fail("fs cat /t/d"), &["is a folder", "'/t/d/*'"]);
    grid.ok("fs cp /t/b.log /t/d/b.log");
    assert_mentions(&grid.fail("fs mv -f /t/**/b.log /all/"), &["would both become /all/b.log"]);
    assert!(grid.json("fs rm -r /t/*/").is_array());
    check("*", "_SUCCESS a1 a[1] b.log é.log");
}

fn quotas_bind_every_way_of_adding(database: Database) {
    let grid = Cluster::up(database, "");
    grid.put("/q/sub/f", [0; 600]);
    grid.put("/outside", [1; 600]);
    grid.ok("admin quota set /q --bytes 1000");
    grid.ok("admin quota set /q --names 4");
    grid.site.write("tree/f", [2; 600]);
    for words in
        ["put upload /q/g", "put tree /q/t", "append upload /q/sub/f", "cp /q/sub/f /q/g", "mv /outside /q/sub"]
    {
        assert_mentions(&grid.fail(&format!("fs {words}")), &["the quota of /q is 1000 B"]);
    }
    assert_mentions(&grid.fail("fs mkdir /q/a/b/c"), &["the quota of /q is 4 names", "5 names"]);
    assert_eq!(totals(&grid, "/q"), [600, 1, 1]);
    grid.ok("fs put --overwrite upload /q/sub/f");
    grid.ok("fs mv /q/sub/f /q/f");
    grid.ok("fs rm /q/f");
    grid.ok("fs mv /outside /q");
    assert_mentions(&grid.fail("fs restore /q/f"), &["the quota of /q"]);
    assert_eq!(
        grid.json("admin quota ls"),
        serde_json::json!([{ "path": "/q", "quota": { "bytes": 1000, "names": 4 }, "bytes": 600, "names": 2 }])
    );

    let mut endless = grid.command("fs put - /q/endless");
    let said = endless.stdin(std::fs::File::open("/dev/zero").unwrap()).output().unwrap().stderr;
    assert_mentions(&String::from_utf8_lossy(&said), &["the quota of /q"]);
    grid.ok("admin quota clear /q");
    grid.ok("fs restore /q/f");
}

fn a_home_is_charged_for_its_trash(database: Database) {
    let grid = Cluster::up(database, "");
    let ada = grid.user("ada");
    grid.ok("admin quota set /home/ada --bytes 1000");
    grid.site.write("f", [0; 600]);
    grid.ok(&format!("fs put f f {ada}"));
    grid.ok(&format!("fs rm f {ada}"));
    assert_mentions(&grid.fail(&format!("fs put f f {ada}")), &["the quota of /home/ada", "fs trash --empty"]);
    grid.ok("fs put f /shared/f");
    grid.ok("fs chown -R ada /shared");
    assert_mentions(&grid.fail(&format!("fs rm /shared/f {ada}")), &["--purge"]);
    grid.ok(&format!("fs trash --empty {ada}"));
    grid.ok(&format!("fs put f f {ada}"));
}

fn appends_from_many_writers_are_whole_and_all_there(database: Database) {
    let grid = Cluster::up(database, "");
    let (client, path) = (grid.client(), "/log".parse().unwrap());
    let line = |writer: u8, number: u8| format!("{writer} {number:02} {}\n", "x".repeat(500));
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (client, path) = (&client, &path);
            scope.spawn(move || {
                for number in 0..25 {
                    let size = client.send_stream(line(writer, number).as_bytes(), path, None).unwrap().size;
                    assert!(client.stat(path).unwrap().size >= size);
                }
            });
        }
    });
    let log = grid.ok("fs cat /log");
    for writer in 0..4 {
        let own: String = log.split_inclusive('\n').filter(|it| it.starts_with(&writer.to_string())).collect();
        assert_eq!(own, (0..25).map(|number| line(writer, number)).collect::<String>());
    }
    eventually("the appends share a few blocks", || grid.copies().len() < 8);
    grid.assert_holds("/log", log);
}

fn a_retried_mutation_takes_effect_once(database: Database) {
    let mut grid = Cluster::up(database, "");
    let requests = [
        ("POST /api/v1/files/log", "line\n"),
        ("PUT /api/v1/files/a", "a"),
        ("POST /api/v1/moves", r#"{"from": "/a", "to": "/b"}"#),
        ("DELETE /api/v1/entries/b", ""),
        ("POST /api/v1/restores", r#"{"path": "/b"}"#),
        ("POST /api/v1/tokens", ""),
        ("POST /api/v1/users", r#"{"name": "ada"}"#),
    ];
    let send = |grid: &Cluster, (line, body): (&str, &str)| grid.http(line, &[("idempotency-key", line)], body);
    let first = requests.map(|request| {
        let [a, b] = std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(|| send(&grid, request))).map(|it| it.join().unwrap())
        });
        assert!(a.status < 300 && a.body == b.body, "{request:?}: {} {}", a.json(), b.json());
        a.body
    });
    grid.restart("c");
    assert_eq!(requests.map(|request| send(&grid, request).body), first);
    grid.assert_holds("/log /b", "line\na");
    assert_eq!(grid.json("admin token ls").as_array().unwrap().len(), 2);
    assert_mentions(
        &send(&grid, ("POST /api/v1/files/log", "other\n")).json().to_string(),
        &["used for a different request"],
    );
}

fn all_survives_a_restart(database: Database) {
    let mut grid = Cluster::up(database, "");
    let ada = grid.user("ada --group team");
    grid.put("/data/f", "content");
    grid.ok("fs chown -R ada:team /data");
    let before = grid.ok("fs ls -R / --json");
    grid.restart("c");
    assert_eq!(grid.ok("fs ls -R / --json"), before);
    grid.assert_holds(&format!("/data/f {ada}"), "content");
    assert_eq!(grid.nodes().len(), 1);
}

fn no_move_or_copy_takes_a_path_past_its_limits(database: Database) {
    let grid = Cluster::up(database, "");
    let long = format!("/{}", "n".repeat(255)).repeat(15);
    grid.put(&format!("/long{long}/{}", "f".repeat(249)), "at 4095 bytes");
    grid.put(&format!("/deep{}", "/d".repeat(254)), "at 255 names");
    grid.ok("fs mv /long /long1");
    grid.ok("fs mv /deep /a/deep");
    for words in ["mv /long1 /long12", "cp /long1 /long12", "mv /a /b/a"] {
        assert_mentions(&grid.fail(&format!("fs {words}")), &["longer or deeper"]);
    }
    assert_eq!(grid.paths("-R /").len(), 2 + 17 + 256);
}

#[test]
fn removing_a_name_with_brackets_twice_removes_nothing_else() {
    let grid = Cluster::up(Database::Sqlite, "");
    ["/r[1].csv", "/r1.csv"].into_iter().for_each(|path| grid.put(path, "x"));
    grid.ok("fs rm /r[1].csv");
    assert_mentions(&grid.fail("fs rm /r[1].csv"), &["does not exist", "--glob"]);
    assert_eq!(grid.json("fs rm --glob /r[1].csv")[0]["size"], 1);
}
