//! Files and archives that guests can read.

use std::io::{Cursor, Write};

use crate::site::{Site, assert_mentions};

const TABLE: &[u8] = b"1=one\n2=two\n";

fn site() -> Site {
    let site = Site::with_input("2\n3\n1\n");
    site.write("names.txt", TABLE);
    site.write("suffix", "!");
    site
}

fn zip(path: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(content).unwrap();
    archive.finish().unwrap().into_inner()
}

fn tar(build: impl FnOnce(&mut tar::Builder<Vec<u8>>, &mut tar::Header)) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    build(&mut archive, &mut tar::Header::new_gnu());
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn table_as_tar() -> Vec<u8> {
    tar(|archive, header| {
        header.set_size(TABLE.len() as u64);
        archive.append_data(header, "./deep/names", TABLE).unwrap();
    })
}

#[test]
fn each_phase_sees_its_own_side_files() {
    let site = site();
    let both = site.succeed(":lookup --file names.txt#table --file suffix --param table=table");
    assert_eq!(site.text(), "missed 1\t!\none\t!\ntwo\t!\n");
    assert_eq!(both.stderr, b"the map sees the reduce's file: true\n");
    let apart = site.succeed(":lookup --file map:names.txt --file reduce:suffix --param table=names.txt --overwrite");
    assert_eq!(apart.stderr, b"the map sees the reduce's file: false\n");
    let message = site.fail(":lookup --file names.txt --file map:suffix --param table=names.txt -o other");
    assert_mentions(&message, &["the reduce function failed", "no side file \"suffix\""]);
}

#[test]
fn archives_become_folders() {
    let site = site();
    for (name, archive) in [
        ("data.zip", zip("deep/names", TABLE)),
        ("data.jar", zip("deep\\names", TABLE)),
        ("data.tar", table_as_tar()),
        ("data.tar.gz", gzip(&table_as_tar())),
    ] {
        site.write(name, archive);
        let output = site.run(&format!(":lookup --archive map:{name} --file suffix --param table=data/deep/names"));
        assert_eq!(output, "missed 1\t!\none\t!\ntwo\t!\n", "{name}");
    }
}

#[test]
fn a_bad_archive_is_refused_with_its_cause() {
    let link = tar(|archive, header| {
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        archive.append_link(header, "link", "elsewhere").unwrap();
    });
    let whole = gzip(&table_as_tar());
    let site = site();
    for (archive, cause) in [
        (b"plain text".to_vec(), "not a .zip, .tar or .tar.gz"),
        (zip("../up", TABLE), "../up would lie outside"),
        (link, "link is a link"),
        (whole[..whole.len() - 4].to_vec(), "cannot be unpacked"),
        (zip("zeros", &vec![0; 3 << 20]), "raise --max-scratch"),
    ] {
        site.write("bad", archive);
        assert_mentions(&site.fail(":pairs --archive bad --max-scratch 2MiB"), &["error: bad ", cause]);
    }
}

#[test]
fn a_side_file_must_be_one_file_with_a_name_of_its_own() {
    let site = site();
    site.write("other/suffix", "?");
    assert_mentions(&site.fail(":pairs --file missing"), &["missing: No such file"]);
    assert_mentions(&site.fail(":pairs --file other"), &["other is a folder", "--archive"]);
    assert_mentions(&site.fail(":pairs --file suffix --file other/suffix"), &["both called \"suffix\""]);
}

#[test]
fn the_default_limits_make_room_for_a_large_side_file() {
    let site = site();
    site.write("large.zip", zip("names", &[TABLE, &vec![b'.'; 60 << 20]].concat()));
    let job = ":lookup --archive large.zip --file suffix --param table=large/names";
    assert_eq!(site.run(job), "missed 1\t!\none\t!\ntwo\t!\n");
    // The limit in the message shows that it grew with the unpacked size.
    site.write("in", "allocate");
    assert_mentions(&site.fail(":obey --archive large.zip -o other"), &["its 1.1 GiB of memory"]);
}
