//! `put`, `get`, `cat` and `append`, as people use them.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use wasmill_model::Hash;

use super::cluster::{Cluster, Database, MIB, eventually, local_tree, noise, text};
use crate::site::assert_mentions;

/// Sends all but the last byte of a file and hangs up, once its whole pieces are stored. Returns their digests.
pub fn break_off_upload(grid: &Cluster, path: &str, content: &[u8]) -> Vec<Hash> {
    let mut stream = grid.begin(&format!("PUT /api/v1/files{path}"), &grid.token, content.len());
    stream.write_all(&content[..content.len() - 1]).unwrap();
    let pieces =
        || grid.http(&format!("GET /api/v1/uploads{path}"), &[], "").json()["pieces"].as_array().unwrap().clone();
    eventually("the pieces are stored", || pieces().len() == (content.len() - 1) / (8 * MIB));
    pieces().iter().map(|piece| piece.as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn files_of_every_size_come_back_the_same() {
    let grid = Cluster::of(Database::Sqlite, 2, "");
    for len in [0, 1, 128 << 10, (128 << 10) + 1, MIB - 1, MIB, 8 * MIB, 8 * MIB + 1, 16 * MIB] {
        let content = [noise(len as u64, len / 2), text(1, len - len / 2)].concat();
        grid.put(&format!("/{len}"), &content);
        grid.ok(&format!("fs get /{len} got-{len}"));
        assert!(fs::read(grid.site.path(format!("got-{len}"))).unwrap() == content, "{len}");
        assert_eq!(grid.json(&format!("fs stat /{len}"))["hash"], blake3::hash(&content).to_string());
        assert_eq!(grid.json(&format!("fs put upload /{len}"))["unchanged"], 1);
    }
}

#[test]
fn a_tree_comes_back_with_every_name_that_people_use() {
    let grid = Cluster::up(Database::Sqlite, "");
    let long = format!("{0}/{0}/{1}", "d".repeat(200), "n".repeat(255));
    let names = [
        "10:00.log",
        "a, b",
        "a b%3A",
        "é.txt",
        "a[1]",
        "a1",
        "*",
        "#?&=+",
        "-rf",
        ".hidden",
        "x\ny",
        "\\",
        "'\"",
        &long,
    ];
    names.iter().for_each(|name| grid.site.write(format!("tree/{name}"), name));
    grid.site.write("tree/sub/empty-file", "");
    grid.site.write("tree/sub/large", text(1, 9 * MIB));
    grid.site.write("tree/sub/later", "after the large one");
    fs::create_dir_all(grid.site.path("tree/empty/folder")).unwrap();
    std::os::unix::fs::symlink("a1", grid.site.path("tree/link")).unwrap();
    assert_eq!(grid.json("fs put tree /t")["files"], 18);
    grid.ok("fs get /t back");
    assert!(local_tree(&grid.site.path("back")) == local_tree(&grid.site.path("tree")));
    grid.assert_holds("/t/a␣b%3A /t/#?&=+ /t/*", "a b%3A#?&=+*");
    assert_mentions(&grid.ok("fs ls /t"), &["/t/x\\ny\n"]);
    grid.ok("fs get /t/s*/l* matches");
    assert_eq!(grid.site.names("matches/sub"), ["large", "later"]);
}

#[test]
fn a_tree_that_cannot_be_put_whole_is_not_put_at_all() {
    let grid = Cluster::up(Database::Sqlite, "");
    grid.site.write("tree/a", "fine");
    let odd = grid.site.path("tree").join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    fs::write(&odd, "").unwrap();
    assert_mentions(&grid.fail("fs put tree /t"), &["caf", "not UTF-8"]);
    fs::remove_file(odd).unwrap();
    for target in ["missing", "."] {
        std::os::unix::fs::symlink(target, grid.site.path("tree/link")).unwrap();
        assert_mentions(&grid.fail("fs put tree /t"), &["tree/link"]);
        fs::remove_file(grid.site.path("tree/link")).unwrap();
    }
    assert_mentions(&grid.fail("fs ls /t"), &["/t does not exist"]);
}

#[test]
fn a_second_run_sends_only_what_is_missing_and_replaces_nothing_unasked() {
    let grid = Cluster::up(Database::Sqlite, "");
    (0..50).for_each(|number| grid.site.write(format!("tree/{number}"), number.to_string()));
    grid.site.write("tree/0", "");
    grid.ok("fs put tree /t");
    grid.ok("fs append tree/1 /t/0");
    grid.site.write("tree/0", "1");
    grid.ok("fs get /t back");
    grid.site.write("tree/7", "8");
    grid.site.write("tree/new", "new");
    assert_mentions(&grid.fail("fs put tree /t"), &["/t/7 already exists", "--overwrite"]);
    assert_eq!(grid.paths("/t").len(), 50);
    let counts =
        |words| grid.json(words).as_object().map(|done| [done["files"].clone(), done["unchanged"].clone()]).unwrap();
    assert_eq!(counts("fs put --overwrite tree /t"), [2, 49]);
    assert_mentions(&grid.fail("fs get /t back"), &["back/7", "--overwrite"]);
    assert_eq!(counts("fs get --overwrite /t back"), [2, 49]);
    assert!(local_tree(&grid.site.path("back")) == local_tree(&grid.site.path("tree")));
}

#[test]
fn a_put_goes_on_after_the_pieces_that_are_the_same() {
    let grid = Cluster::up(Database::Sqlite, "");
    let mut content = noise(1, 25 * MIB);
    break_off_upload(&grid, "/f", &content);
    assert_mentions(&grid.fail("fs stat /f"), &["does not exist"]);
    content[20 * MIB] ^= 1;
    // Were the first two pieces sent again, their replicas would be read, found missing and written anew.
    let kept = grid.replicas("");
    let hidden = |at: usize| grid.site.path(format!("hidden-{at}"));
    kept.iter().enumerate().for_each(|(at, path)| fs::rename(path, hidden(at)).unwrap());
    grid.put("/f", &content);
    assert_eq!(grid.copies().len(), 2);
    kept.iter().enumerate().for_each(|(at, path)| fs::rename(hidden(at), path).unwrap());
    grid.assert_holds("/f", &content);
    assert_eq!(grid.json("fs stat /f")["hash"], blake3::hash(&content).to_string());
}

#[test]
fn a_get_goes_on_from_its_draft_unless_that_is_wrong() {
    let grid = Cluster::up(Database::Sqlite, "");
    let content = noise(1, 12 * MIB);
    grid.put("/f", &content);
    let first = grid.replicas("").into_iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let draft = format!(".wasmill-{}-{}.part", &blake3::hash(b"f").to_hex()[..16], grid.json("fs stat /f")["id"]);
    grid.site.write(format!("wrong/{draft}"), vec![0; 9 * MIB]);
    grid.ok("fs get /f wrong/f");
    // Only a get that goes on from the draft can do without the first block.
    fs::remove_file(first).unwrap();
    grid.site.write(format!("right/{draft}"), &content[..9 * MIB]);
    grid.ok("fs get /f right/f");
    for folder in ["wrong", "right"] {
        assert!(local_tree(&grid.site.path(folder)) == [("f".into(), Some(content.clone()))].into());
    }
}

#[test]
fn lines_are_appended_as_they_arrive() {
    let grid = Cluster::up(Database::Sqlite, "");
    let mut writer = grid.command("fs append --lines /log").stdin(Stdio::piped()).spawn().unwrap();
    writer.stdin.as_mut().unwrap().write_all(b"one\ntw").unwrap();
    eventually("the first line is there", || grid.http("GET /api/v1/files/log", &[], "").body == b"one\n");
    writer.stdin.take().unwrap().write_all(b"o\nend").unwrap();
    assert!(writer.wait().unwrap().success());
    grid.assert_holds("/log", "one\ntwo\nend");
}

#[test]
fn pipes_work_in_both_directions() {
    let grid = Cluster::up(Database::Sqlite, "");
    let content = text(1, 20 * MIB);
    let mut writer = grid.command("fs put - notes/f").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    writer.stdin.take().unwrap().write_all(&content).unwrap();
    assert!(writer.wait().unwrap().success());
    grid.assert_holds("/home/admin/notes/f", &content);
    let mut reader = grid.command("fs cat notes/f").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    reader.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let ended = reader.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty());
}

#[test]
fn a_reader_gets_its_file_whole_though_it_is_removed_for_good() {
    let grid = Cluster::up(Database::Sqlite, "");
    let content = noise(1, 48 * MIB);
    grid.put("/f", &content);
    grid.put("/witness", "collected when the other would be");
    let mut reader = grid.command("fs cat /f").stdout(Stdio::piped()).spawn().unwrap();
    let (mut pipe, mut read) = (reader.stdout.take().unwrap(), vec![0]);
    pipe.read_exact(&mut read).unwrap();
    grid.ok("fs rm --purge /f");
    grid.ok("fs rm --purge /witness");
    eventually("the witness is collected", || grid.copies().len() < 7);
    pipe.read_to_end(&mut read).unwrap();
    assert!(reader.wait().unwrap().success() && read == content);
    eventually("the rest is collected", || grid.copies().is_empty());
}
