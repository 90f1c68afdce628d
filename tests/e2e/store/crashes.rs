//! Processes that die or stall in the middle of writes.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::Signal;

use super::cluster::{Cluster, Database, MIB, eventually, local_tree, noise, text};
use crate::site::{assert_mentions, scatter};

on_both_databases!(nothing_is_lost_or_half_there_whenever_the_coordinator_is_killed);

const ROUNDS: u64 = 12;

/// In each round it starts a put of a large file, a put of a tree and an append, and kills a process at some
/// point of them: from their start to a little after their end.
fn kill_during_writes(database: Database, victim: impl Fn(u64) -> Option<&'static str>) {
    let mut grid = Cluster::of(database, 3, "--keep-uploads 5s");
    let (mut log, mut took) = (Vec::new(), None);
    for round in 0..=ROUNDS {
        grid.site.write(format!("in/{round}/large"), noise(round, 17 * MIB));
        (0..300).for_each(|file| {
            grid.site.write(format!("in/{round}/tree/{}/{file}", file % 5), text(round << 16 | file, 9000))
        });
        let line = text(!round, 2 * MIB);
        grid.site.write("line", &line);
        let writes = ["large", "tree"].map(|name| format!("fs put in/{round}/{name} /in/{round}/{name}"));
        let spawn = |words: &str| grid.command(words).stdout(Stdio::null()).spawn().unwrap();
        let (started, mut clients) = (Instant::now(), [&writes[0], &writes[1], "fs append line /log"].map(spawn));
        let mut is_client = false;
        if let Some(took) = took {
            std::thread::sleep(std::time::Duration::mul_f64(
                took,
                (round as f64 - (scatter(round) % 100) as f64 / 100.0) / 10.0,
            ));
            match victim(round) {
                Some(name) => grid.restart(name),
                None => is_client = clients.iter_mut().all(|client| client.kill().is_ok()),
            }
        }
        let acknowledged = clients.map(|mut client| client.wait().unwrap().success());
        took.get_or_insert(started.elapsed());

        // A client rides out the death of a daemon, unless it had not yet reached the grid.
        let now = grid.bytes("fs cat /log");
        let with_line = [&log[..], &line].concat();
        assert!(now == with_line || now == log && !acknowledged[2], "round {round}: the log has {} bytes", now.len());
        log = now;
        assert!(
            acknowledged == [true; 3] || is_client || victim(round) == Some("c"),
            "round {round}: {acknowledged:?}"
        );
        grid.ok(&format!("fs mkdir /in/{round}"));
        grid.ok(&format!("fs get /in/{round} out/{round}"));
        let [sent, got] = ["in", "out"].map(|folder| local_tree(&grid.site.path(format!("{folder}/{round}"))));
        assert!(got.iter().all(|(path, content)| sent[path] == *content), "round {round}: a file is not whole");
        for (name, words) in ["large", "tree"].into_iter().zip(&writes) {
            let part =
                |tree: &BTreeMap<std::path::PathBuf, _>| tree.keys().filter(|path| path.starts_with(name)).count();
            assert!(
                part(&got) == part(&sent) || !acknowledged[usize::from(name == "tree")],
                "round {round}: {name} is lost"
            );
            // Half are left as they are, for the collector.
            if round % 2 == 0 {
                assert_eq!(
                    grid.json(words)
                        .as_object()
                        .map(|it| it["files"].as_u64().unwrap() + it["unchanged"].as_u64().unwrap()),
                    Some(if name == "tree" { 300 } else { 1 })
                );
            }
        }
        ["in", "out"].iter().for_each(|folder| fs::remove_dir_all(grid.site.path(folder)).unwrap());
    }
    grid.await_copies(3);
    grid.assert_holds("/in/2/large /log", [noise(2, 17 * MIB), log].concat());
    grid.ok("fs rm -r --purge /in /log");
    eventually("no crash has left a block behind", || grid.copies().is_empty());
}

fn nothing_is_lost_or_half_there_whenever_the_coordinator_is_killed(database: Database) {
    kill_during_writes(database, |_| Some("c"));
}

#[test]
fn nothing_is_lost_or_half_there_whenever_a_node_is_killed() {
    kill_during_writes(Database::Sqlite, |round| Some(["n1", "n2", "n3"][round as usize % 3]));
}

#[test]
fn nothing_is_half_there_whenever_the_client_is_killed() {
    kill_during_writes(Database::Sqlite, |_| None);
}

#[test]
fn what_was_acknowledged_is_on_two_nodes_already() {
    let mut grid = Cluster::of(Database::Sqlite, 3, "");
    grid.signal("n3", Signal::STOP);
    grid.put("/f", noise(1, 9 * MIB));
    ["c", "n1", "n2", "n3"].iter().for_each(|name| grid.kill(name));
    assert_eq!(grid.copies(), [2, 2]);
    grid.restart("c");
    grid.restart("n2");
    grid.assert_holds("/f", noise(1, 9 * MIB));
    // Two of the three enrolled are away, and one is not enough.
    assert_mentions(&grid.fail("fs put upload /g"), &["must be stored on 2 nodes"]);
    grid.ok("fs mkdir /scratch");
    grid.ok("fs replicas 1 /scratch");
    grid.put("/scratch/f", "one will do");
    grid.stop("n2");
    assert_mentions(&grid.fail("admin fsck"), &["waits for node 2: /scratch/f"]);
    assert_mentions(&grid.fail("fs cat /scratch/f"), &["/scratch/f: part of it is only on node 2"]);
}

#[test]
fn writers_and_readers_step_round_a_node_that_stalls() {
    let grid = Cluster::of(Database::Sqlite, 3, "");
    grid.ok("fs replicas 2 /");
    (0..8).for_each(|number| grid.site.write(format!("tree/{number}"), noise(number, MIB)));
    grid.ok("fs put tree /before");
    (0..8).for_each(|number| grid.site.write(format!("tree/{number}"), text(number, MIB)));
    grid.signal("n1", Signal::STOP);
    grid.assert_holds("/before/* --retry-for 0s", (0..8).flat_map(|number| noise(number, MIB)).collect::<Vec<_>>());
    grid.ok("fs put tree /during --retry-for 0s");
    grid.signal("n1", Signal::CONT);
    grid.await_copies(2);
}

#[test]
fn a_coordinator_on_an_empty_database_harms_no_block() {
    let mut grid = Cluster::of(Database::Sqlite, 2, "");
    grid.put("/f", noise(1, 9 * MIB));
    let (blocks, token) = (grid.replicas(""), grid.token.clone());
    grid.kill("c");
    fs::rename(grid.site.path("c"), grid.site.path("saved")).unwrap();

    // In its old folder it notices, and does not start.
    grid.site.write("c/ca.pem", grid.site.read("saved/ca.pem"));
    grid.start_with("c", std::process::Command::new(crate::site::PROGRAM));
    assert_mentions(&grid.last_words("c"), &["belongs to a grid that is not in this database"]);

    // In a new one it leads a new grid, which the nodes will have nothing to do with.
    fs::remove_dir_all(grid.site.path("c")).unwrap();
    grid.restart("c");
    grid.token = grid.site.read("c/admin.token").trim().into();
    eventually("the nodes have met it", || {
        ["n1", "n2"].iter().all(|node| grid.log(node).contains("leads another grid"))
    });
    assert!(grid.nodes().is_empty());
    grid.kill("n2");
    let mut joiner = grid.command(&format!("node --dir n2 --join {}", grid.ok("admin join-token")));
    assert_mentions(&String::from_utf8_lossy(&joiner.output().unwrap().stderr), &["a node of another grid"]);
    assert_eq!(grid.replicas(""), blocks);

    grid.kill("c");
    fs::remove_dir_all(grid.site.path("c")).unwrap();
    fs::rename(grid.site.path("saved"), grid.site.path("c")).unwrap();
    grid.token = token;
    grid.restart("c");
    grid.assert_holds("/f", noise(1, 9 * MIB));
}

#[test]
fn a_coordinator_on_an_old_copy_of_its_database_deletes_no_block_that_it_does_not_know() {
    let mut grid = Cluster::of(Database::Sqlite, 1, "");
    grid.put("/old", "old");
    grid.kill("c");
    let copy = local_tree(&grid.site.path("c"));
    grid.restart("c");
    grid.put("/new", noise(1, MIB));
    grid.kill("c");
    fs::remove_dir_all(grid.site.path("c")).unwrap();
    copy.iter()
        .for_each(|(name, content)| grid.site.write(std::path::Path::new("c").join(name), content.as_ref().unwrap()));
    grid.restart("c");
    grid.assert_holds("/old", "old");
    grid.ok("fs rm --purge /old");
    eventually("the block that it knows is collected", || grid.copies().len() == 1);
    assert!(grid.stored_bytes() > MIB as u64);
}
