//! What the grid does by itself with replicas and packs.

use std::collections::BTreeSet;
use std::io::Write;

use super::cluster::{Cluster, Database, MIB, block_of, eventually, finish, local_tree, noise};
use crate::site::assert_mentions;

on_both_databases!(
    a_folder_says_how_many_replicas_its_files_have,
    a_node_is_drained_and_then_removed,
    packs_shrink_after_deletes,
    an_upload_that_is_never_resumed_expires,
    an_upload_is_not_committed_if_its_start_has_been_lost,
    a_block_keeps_the_replicas_that_an_upload_is_counting_on,
);

/// Each is a block of its own, and too large to be packed.
fn put_blocks(grid: &Cluster, count: u64) {
    (0..count).for_each(|number| grid.site.write(format!("blocks/{number:02}"), noise(number, MIB)));
    grid.ok("fs put blocks /blocks");
}

fn assert_blocks(grid: &Cluster, count: u64) {
    grid.assert_holds("/blocks/*", (0..count).flat_map(|number| noise(number, MIB)).collect::<Vec<_>>());
}

fn a_folder_says_how_many_replicas_its_files_have(database: Database) {
    let grid = Cluster::of(database, 3, "");
    grid.ok("fs mkdir /scratch");
    grid.ok("fs replicas 1 /scratch");
    grid.put("/scratch/sub/f", noise(1, 2 * MIB));
    assert_eq!((grid.copies(), grid.json("fs stat /scratch/sub/f")["replicas"].as_u64()), (vec![1], Some(1)));
    for (words, copies) in
        [("replicas 2 /scratch", 2), ("mv /scratch/sub /kept", 3), ("replicas 1 /kept", 1), ("cp /kept /copy", 3)]
    {
        grid.ok(&format!("fs {words}"));
        grid.await_copies(copies);
    }
}

fn a_node_is_drained_and_then_removed(database: Database) {
    let mut grid = Cluster::of(database, 1, "");
    put_blocks(&grid, 4);
    assert_mentions(&grid.fail("admin node drain 1"), &["no other node"]);
    assert_mentions(&grid.fail("admin node remove 1"), &["last replica of some data"]);
    grid.add_node("");
    grid.add_node("");
    grid.ok("admin node drain 1");
    grid.put("/meanwhile", "not on the node that is draining");
    eventually("it is drained", || grid.nodes()[0]["state"] == "drained");
    assert_eq!((grid.replicas("n1").len(), grid.copies()), (0, vec![2; 5]));
    grid.ok("admin node remove 1");
    assert_mentions(&grid.last_words("n1"), &["node 1 is not in this grid any more"]);
    assert_blocks(&grid, 4);
}

fn packs_shrink_after_deletes(database: Database) {
    let grid = Cluster::up(database, "");
    (0..600).for_each(|number| grid.site.write(format!("tree/{}/{number}", number % 3), noise(number, 5000)));
    grid.ok("fs put tree /t");
    assert_eq!(grid.copies(), [1]);
    grid.ok("fs cp /t/0 /copy");
    grid.ok("fs rm -r --purge /t/1 /t/2");
    eventually("the pack shrinks", || (1_000_000..1_010_000).contains(&grid.stored_bytes()));
    for path in ["t/0", "copy"] {
        grid.ok(&format!("fs get /{path} back/{path}"));
        assert!(local_tree(&grid.site.path(format!("back/{path}"))) == local_tree(&grid.site.path("tree/0")));
    }
}

fn an_upload_that_is_never_resumed_expires(database: Database) {
    let grid = Cluster::up(database, "--keep-uploads 4s");
    super::transfers::break_off_upload(&grid, "/f", &noise(1, 9 * MIB));
    assert_eq!(grid.copies(), [1]);
    eventually("its block is collected", || grid.copies().is_empty());
}

fn an_upload_is_not_committed_if_its_start_has_been_lost(database: Database) {
    let mut grid = Cluster::of(database, 1, "");
    let content = noise(1, 9 * MIB);
    let mut upload = grid.begin("PUT /api/v1/files/f", &grid.token, content.len());
    upload.write_all(&content[..8 * MIB]).unwrap();
    eventually("its first piece is stored", || {
        grid.http("GET /api/v1/uploads/f", &[], "").json()["pieces"][0].is_string()
    });
    grid.ok("admin node remove 1");
    grid.add_node("");
    assert_mentions(&finish(&mut upload, &content[8 * MIB..]), &["503"]);
    grid.put("/f", &content);
    grid.assert_holds("/f", &content);
}

fn a_block_keeps_the_replicas_that_an_upload_is_counting_on(database: Database) {
    let grid = Cluster::of(database, 3, "");
    grid.ok("fs mkdir /scratch");
    grid.ok("fs replicas 1 /scratch");
    grid.put("/scratch/f", noise(1, 8 * MIB));
    let mut append = grid.begin("POST /api/v1/files/log", &grid.token, 8 * MIB + 1);
    append.write_all(&noise(1, 8 * MIB)).unwrap();
    eventually("the same block has three replicas", || grid.copies() == [3]);
    grid.put("/witness", "collected after the block would have been trimmed");
    grid.ok("fs rm --purge /witness");
    eventually("the witness is collected", || grid.copies().len() == 1);
    assert_eq!(grid.copies(), [3]);
    assert_mentions(&finish(&mut append, b"x"), &["200"]);
    grid.ok("fs rm --purge /log");
    grid.await_copies(1);
}

#[test]
fn a_node_is_not_removed_on_the_strength_of_one_that_is_away() {
    let mut grid = Cluster::of(Database::Sqlite, 2, "");
    grid.put("/f", "on both");
    grid.stop("n1");
    assert_mentions(&grid.fail("admin node remove 2"), &["last replica"]);
    grid.ok("admin node remove 1");
}

#[test]
fn replicas_are_spread_over_racks_even_those_that_come_later() {
    let mut grid = Cluster::of(Database::Sqlite, 0, "");
    ["a", "a", "a", "b"].iter().for_each(|rack| grid.add_node(&format!("--rack {rack}")));
    grid.add_node("--role compute --rack d");
    put_blocks(&grid, 6);
    grid.await_copies(3);
    assert_eq!([grid.replicas("n4").len(), grid.replicas("n5").len()], [6, 0]);
    grid.add_node("--role storage --rack c");
    eventually("the new rack has every block", || grid.replicas("n6").len() == 6);
    grid.await_copies(3);
    assert_eq!(grid.replicas("n4").len(), 6);
}

#[test]
fn a_grid_that_grows_gains_replicas_and_then_shares_them_out() {
    let mut grid = Cluster::up(Database::Sqlite, "");
    put_blocks(&grid, 20);
    grid.add_node("");
    grid.await_copies(2);
    grid.add_node("");
    grid.await_copies(3);
    grid.add_node("");
    eventually("the new node has its share", || grid.replicas("n3").len() >= 12);
    grid.await_copies(3);
    for node in ["c", "n1", "n2", "n3"] {
        assert_eq!(
            BTreeSet::from_iter(grid.replicas(node).iter().map(|path| block_of(path))).len(),
            grid.replicas(node).len()
        );
    }
    assert_blocks(&grid, 20);
}

#[test]
fn a_lost_node_is_made_up_for_and_its_stale_blocks_go_when_it_returns() {
    let mut grid = Cluster::of(Database::Sqlite, 3, "--repair-after 1s");
    put_blocks(&grid, 5);
    grid.put("/replaced", noise(100, MIB));
    grid.put("/rewritten", noise(101, MIB));
    grid.await_copies(3);
    grid.stop("n1");
    grid.add_node("");
    eventually("the others have every block", || grid.replicas("n4").len() == 7);
    grid.site.write("new", noise(102, MIB));
    grid.ok("fs put --overwrite new /replaced");
    grid.ok("fs rm --purge /rewritten");
    eventually("the others have deleted", || grid.replicas("n4").len() == 6);
    // The order that waits for the node must not take the same block's later generation.
    grid.put("/rewritten", noise(101, MIB));
    grid.restart("n1");
    grid.await_copies(3);
    assert_eq!(grid.copies().len(), 7);
    grid.assert_holds("/replaced /rewritten", [noise(102, MIB), noise(101, MIB)].concat());
    assert_blocks(&grid, 5);
}
