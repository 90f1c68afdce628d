//! Disks that flip bytes, cut files short, vanish and fill.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use super::cluster::{Cluster, Database, MIB, eventually, noise, text};
use crate::site::{PROGRAM, assert_mentions};

on_both_databases!(fsck_names_just_the_damaged_files, a_scrub_finds_and_mends_what_nobody_reads);

fn flip(path: &Path, at: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[!byte[0]], at).unwrap();
}

fn cut(path: &Path, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

fn fsck_names_just_the_damaged_files(database: Database) {
    let grid = Cluster::up(database, "");
    (0..3).for_each(|number| grid.site.write(format!("tree/{number}"), noise(number, 512 << 10)));
    grid.ok("fs put tree /packed");
    let pack = grid.replicas("").remove(0);
    grid.put("/cut", text(1, 3 * MIB));
    let block = grid.replicas("").into_iter().find(|path| *path != pack).unwrap();
    grid.ok("fs cp /packed/1 /removed");
    grid.ok("fs rm /removed");
    assert_mentions(&grid.ok("admin fsck"), &["Every file can be read"]);
    flip(&pack, 700 << 10);
    cut(&block, MIB as u64);

    let said = grid.fail("admin fsck");
    let named: Vec<_> = said.lines().filter(|line| line.starts_with("damaged: ")).collect();
    assert_eq!(named, ["damaged: /cut", "damaged: /packed/1", "damaged: /removed (in a trash)"]);
    grid.assert_holds("/packed/0 /packed/2", [noise(0, 512 << 10), noise(2, 512 << 10)].concat());
    assert_mentions(&grid.fail("fs get /packed back"), &["/packed/1: part of it is damaged"]);
    let read = grid.command("fs cat /cut").output().unwrap();
    assert!(!read.status.success() && text(1, 3 * MIB).starts_with(&read.stdout));
    assert_mentions(&String::from_utf8_lossy(&read.stderr), &["/cut: part of it is damaged"]);

    // The same content again is written again, and not taken on trust, which mends the old file too.
    grid.put("/again", text(1, 3 * MIB));
    grid.assert_holds("/cut", text(1, 3 * MIB));
}

fn a_scrub_finds_and_mends_what_nobody_reads(database: Database) {
    let grid = Cluster::of(database, 2, "--scrub-every 1s");
    grid.put("/f", text(1, 2 * MIB));
    let (damaged, whole) = (grid.replicas("n1").remove(0), fs::read(&grid.replicas("n2")[0]).unwrap());
    flip(&damaged, 5000);
    eventually("the replica is replaced", || !damaged.exists());
    assert!(fs::read(&grid.replicas("n1")[0]).unwrap() == whole);
}

#[test]
fn readers_step_round_damage_of_every_kind() {
    let grid = Cluster::of(Database::Sqlite, 3, "");
    let content = [text(1, 8 * MIB), noise(1, 8 * MIB), text(2, 8 * MIB), noise(2, 2 * MIB)].concat();
    grid.put("/f", &content);
    grid.await_copies(3);
    let harms: [fn(&Path); 4] =
        [|it| flip(it, 20), |it| flip(it, MIB as u64), |it| cut(it, 100_000), |it| fs::remove_file(it).unwrap()];
    for (turn, node) in ["n1", "n2"].into_iter().enumerate() {
        grid.replicas(node).iter().enumerate().for_each(|(at, path)| harms[(at + turn) % 4](path));
    }
    grid.assert_holds("/f", &content);
    grid.ok("admin fsck");
    grid.await_copies(3);
}

#[test]
fn a_block_is_pieced_together_from_replicas_that_are_all_damaged() {
    let grid = Cluster::of(Database::Sqlite, 2, "");
    grid.put("/f", noise(1, 2 * MIB));
    flip(&grid.replicas("n1")[0], 5000);
    flip(&grid.replicas("n2")[0], 200_000);
    assert_eq!(grid.json("admin fsck")["bad_replicas"], 2);
    grid.await_copies(2);
    grid.assert_holds("/f", noise(1, 2 * MIB));
}

#[test]
fn a_node_outlives_a_disk() {
    let mut grid = Cluster::of(Database::Sqlite, 1, "");
    grid.add_node("--disk d1 --disk d2");
    grid.put("/f", noise(1, 26 * MIB));
    assert_eq!([grid.replicas("d1").len(), grid.replicas("d2").len()], [2, 2]);
    fs::remove_dir_all(grid.site.path("d1")).unwrap();
    eventually("the other disk has every block", || grid.replicas("d2").len() == 4);
    assert_mentions(&grid.ok("admin node ls"), &["1, 1 failed"]);
    grid.put("/g", "written without it");

    // It also starts without the disk, and takes an empty one in its place.
    grid.site.write("d1", "no folder can be made here");
    grid.restart("n2");
    fs::remove_file(grid.site.path("d1")).unwrap();
    fs::remove_dir_all(grid.site.path("d2")).unwrap();
    grid.restart("n2");
    eventually("the new disks are filled", || grid.replicas("d1").len() + grid.replicas("d2").len() == 5);
    grid.stop("n1");
    grid.assert_holds("/f", noise(1, 26 * MIB));
}

#[test]
fn what_was_deleted_while_a_disk_was_away_goes_when_it_is_back() {
    let mut grid = Cluster::of(Database::Sqlite, 0, "");
    grid.add_node("--disk d1 --disk d2");
    grid.put("/f", noise(1, 9 * MIB));
    fs::rename(grid.site.path("d1"), grid.site.path("away")).unwrap();
    eventually("the disk is missed", || grid.nodes()[0]["space"]["failed_disks"] == 1);
    grid.ok("fs rm --purge /f");
    eventually("the other disk is empty", || grid.replicas("d2").is_empty());
    fs::rename(grid.site.path("away"), grid.site.path("d1")).unwrap();
    eventually("both are", || grid.copies().is_empty());
}

#[test]
fn a_full_disk_is_stepped_round_and_a_full_grid_refuses_clearly() {
    let mut grid = Cluster::of(Database::Sqlite, 1, "");
    grid.add_node("--disk small");
    let mut wrapper = Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=20m none small && exec "$0" "$@""#;
    wrapper.args(["--user", "--map-root-user", "--mount", "sh", "-c", script, PROGRAM]);
    grid.start_with("n2", wrapper);
    eventually("the node has its small disk", || {
        grid.nodes()[1]["space"]["free"].as_u64().is_some_and(|free| free < 20 << 20)
    });
    grid.put("/fits", noise(1, 9 * MIB));
    grid.site.write("large", noise(2, 40 * MIB));
    assert_mentions(&grid.fail("fs put large /large"), &["must be stored on 2 nodes", "disks are full"]);
    assert_eq!(grid.paths("/"), ["/fits", "/home"]);

    grid.add_node("");
    grid.ok("fs put large /large");
    grid.assert_holds("/fits /large", [noise(1, 9 * MIB), noise(2, 40 * MIB)].concat());
    assert!(grid.is_running("n2"));
}

#[test]
fn putting_damaged_files_again_replaces_them() {
    let grid = Cluster::up(Database::Sqlite, "");
    grid.site.write("tree/large", noise(1, 9 * MIB));
    grid.site.write("tree/small", "small");
    grid.ok("fs put tree /tree");
    grid.replicas("").iter().for_each(|replica| std::fs::write(replica, "gone").unwrap());
    assert_eq!(grid.json("fs put -f tree /tree")["files"], 2);
    grid.assert_holds("/tree/*", [noise(1, 9 * MIB), b"small".to_vec()].concat());
    assert_eq!(grid.json("fs put -f tree /tree")["unchanged"], 2);
}
