//! Who may do what.

use serde_json::{Value, json};

use super::cluster::{Cluster, Database, MIB, eventually, finish, noise};
use crate::site::assert_mentions;

on_both_databases!(
    files_are_private_until_they_are_shared,
    a_tree_is_copied_changed_or_removed_only_if_all_of_it_may_be,
    tokens_end_when_they_are_revoked_or_expire,
    owners_share_no_block_and_no_upload,
);

fn files_are_private_until_they_are_shared(database: Database) {
    let grid = Cluster::up(database, "");
    let [ada, bob, eve] = ["ada --group team", "bob --group team", "eve"].map(|words| grid.user(words));
    grid.put("/data/f", "data");
    let denied = |words: String| assert_mentions(&grid.fail(&words), &["permission denied"]);
    for words in
        ["cat /data/f", "stat /data/missing", "ls /home/ada", "mkdir /top", "put upload /home/ada/f", "cp /data/f f"]
    {
        denied(format!("fs {words} {bob}"));
    }
    grid.ok("fs chown -R ada:team /data");
    grid.ok(&format!("fs chmod -R g+rX /data {ada}"));
    grid.ok(&format!("fs put upload /data/later {ada}"));
    grid.assert_holds(&format!("/data/* {bob}"), "datadata");
    for words in
        ["append upload /data/f", "rm /data/f", "chmod 777 /data/f", "put -f upload /data/g", "replicas 1 /data"]
    {
        denied(format!("fs {words} {bob}"));
    }
    denied(format!("fs cat /data/f {eve}"));
    denied(format!("fs chown bob /data/f {ada}"));
    denied(format!("fs chown :eve /data/f {ada}"));
    denied(format!("fs replicas 4 /data {ada}"));
    grid.ok(&format!("fs chmod 600 /data/later {ada}"));
    grid.site.write("new", "new");
    for words in [format!("put -f new /data/later {ada}"), "cp -f /data/f /data/later".into()] {
        grid.ok(&format!("fs {words}"));
        grid.ok(&format!("fs cat /data/later {ada}"));
        denied(format!("fs cat /data/later {bob}"));
    }
    grid.ok(&format!("fs put new notes/ {ada}"));
    let home = grid.json(&format!("fs stat /home/ada {bob}"));
    assert_eq!((&home["size"], &home["files"]), (&json!(0), &Value::Null));
    denied(format!("fs du /home/ada {bob}"));
    assert_mentions(&grid.fail("fs ls --token="), &["is empty"]);
    grid.assert_holds("/home/ada/notes/new", "new");
    grid.ok("admin group leave team bob");
    denied(format!("fs cat /data/f {bob}"));

    grid.ok("fs mkdir /tmp");
    grid.ok("fs chmod 1777 /tmp");
    grid.ok(&format!("fs put upload /tmp/adas {ada}"));
    grid.site.write("guess/adas", "data");
    for words in ["cat /tmp/adas", "rm /tmp/adas", "mv /tmp/adas mine", "get /tmp got"] {
        denied(format!("fs {words} {bob}"));
    }
    assert_eq!(grid.json(&format!("fs stat /tmp/adas {bob}"))["hash"], Value::Null);
    assert_mentions(&grid.fail(&format!("fs put guess /tmp {bob}")), &["already exists"]);
    denied(format!("fs put -f guess /tmp {bob}"));
}

fn a_tree_is_copied_changed_or_removed_only_if_all_of_it_may_be(database: Database) {
    let grid = Cluster::up(database, "");
    let [ada, bob] = ["ada", "bob"].map(|name| grid.user(name));
    grid.put("/team/top/deep/open", "open");
    grid.ok("fs chown -R bob /team");
    grid.ok("fs chmod -R 777 /team");
    grid.ok(&format!("fs put upload /team/top/deep/adas/f {ada}"));
    grid.ok(&format!("fs chmod 700 /team/top/deep/adas {ada}"));
    let before = grid.ok("fs ls -R /");
    for words in [
        "cp /team/top mine",
        "rm -r --purge /team/top",
        "chmod -R 755 /team/top",
        "get /team/top got",
        "cat /team/**/f",
    ] {
        assert_mentions(&grid.fail(&format!("fs {words} {bob}")), &["permission denied"]);
    }
    assert_mentions(
        &grid.fail(&format!("fs ls -R /team {bob}")),
        &["/team/top/deep/open", "may not list /team/top/deep/adas"],
    );
    assert_eq!(grid.ok("fs ls -R /"), before);
}

fn tokens_end_when_they_are_revoked_or_expire(database: Database) {
    let grid = Cluster::up(database, "");
    let ada = grid.user("ada");
    let brief = grid.json(&format!("admin token create --expires 3s {ada}"));
    let brief_flag = format!("--token {}", brief["token"].as_str().unwrap());
    assert_eq!(grid.json(&format!("admin token create {brief_flag}"))["expires"], brief["expires"]);
    // A request that began before the revocation does not outlive it.
    let mut begun = grid.begin("PUT /api/v1/files/home/ada/late", &ada["--token ".len()..], 1);
    grid.ok(&format!("admin token revoke {}", grid.json(&format!("admin token ls {ada}"))[0]["id"]));
    assert_mentions(&finish(&mut begun, b"x"), &["401"]);
    assert_mentions(&grid.fail(&format!("fs ls {ada}")), &["revoked"]);
    eventually("the token expires", || {
        !grid.command(&format!("fs ls {brief_flag}")).output().unwrap().status.success()
    });
    assert_mentions(&grid.fail(&format!("fs ls {brief_flag}")), &["expired"]);
    assert_mentions(&grid.fail("admin user add ada"), &["already a user or a group"]);
    assert_mentions(&grid.fail("admin user add ../Ada"), &["cannot be a name"]);
}

fn owners_share_no_block_and_no_upload(database: Database) {
    let grid = Cluster::up(database, "");
    let ada = grid.user("ada");
    grid.put("/first", noise(1, 9 * MIB));
    grid.ok("fs put upload /second");
    assert_eq!(grid.copies(), [1, 1]);
    grid.ok(&format!("fs put upload hers {ada}"));
    assert_eq!(grid.copies(), [1; 4]);

    // Noise is stored as it is, so it can be looked for in the packs.
    for number in 0..20 {
        grid.site.write("small", noise(number, 64));
        grid.ok(&format!("fs put small small-{number} {}", if number % 2 == 0 { &ada } else { "" }));
    }
    eventually("the small files are packed", || grid.copies().len() <= 4 + 6);
    for pack in grid.replicas("").iter().flat_map(std::fs::read).filter(|pack| pack.len() < MIB) {
        let held = (0..20).filter(|&number| pack.windows(64).any(|bytes| bytes == noise(number, 64)));
        assert_eq!(std::collections::HashSet::<u64>::from_iter(held.map(|number| number % 2)).len(), 1);
    }

    let partial = super::transfers::break_off_upload(&grid, "/home/ada/partial", &noise(2, 17 * MIB));
    assert_eq!(partial.len(), 2);
    let adas =
        grid.http("GET /api/v1/uploads/home/ada/partial", &[("authorization", &ada.replace("--token", "Bearer"))], "");
    assert_eq!(adas.json()["pieces"], json!([]));
    let prefix = wasmill_model::pieces::prefix(wasmill_model::pieces::NO_PIECES, partial);
    let line = format!("PUT /api/v1/files/home/ada/partial?offset={}&prefix={prefix}", 16 * MIB);
    assert_eq!(grid.http(&line, &[("authorization", &ada.replace("--token", "Bearer"))], "x").status, 409);
    assert_eq!(grid.http(&line, &[], "x").json()["size"], 16 * MIB + 1);
}
