//! Files and paths as people really have them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use wasmill_driver::Tuning;

use crate::grid::{self, probe_job};
use crate::site::{Site, assert_mentions, lines};

/// The input number and path of each file that a job reads, in order.
fn files_read(site: &Site, inputs: &str) -> Vec<String> {
    let text = site.run(&format!(":origin {inputs}"));
    text.lines().map(|line| line.split('\t').take(2).collect::<Vec<_>>().join(" ")).collect()
}

fn with_files(names: &[&str]) -> Site {
    let site = Site::new();
    names.iter().for_each(|name| site.write(name, "line\n"));
    site
}

#[test]
fn lines_are_the_same_however_they_were_saved() {
    let utf16: Vec<_> = "\u{feff}a\r\né\r\n\r\nd".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in ["a\né\n\nd\n".as_bytes(), "a\r\né\r\rd".as_bytes(), "\u{feff}a\né\n\nd".as_bytes(), &utf16] {
        assert_eq!(Site::with_input(content).run(":pairs --reducers 0"), "a\né\n\nd\n");
    }
}

#[test]
fn undecodable_bytes_pass_through() {
    let site = Site::with_input(b"\xff\n\xfe\n");
    site.run("@wordcount");
    assert_eq!(site.bytes(), b"\xfe\t1\n\xff\t1\n");
}

#[test]
fn an_empty_file_gives_an_empty_output() {
    let site = Site::with_input("");
    for job in ["@wordcount", "@sort", "@filter", "@sessions"] {
        assert_eq!(site.run(job), "");
        assert_eq!(site.names("out"), ["_SUCCESS", "part-00000"]);
    }
}

#[test]
fn a_record_may_span_many_splits_but_not_pass_the_limit() {
    let site = Site::with_input(["a\n", &"x".repeat(70 << 20), "\nb\n"].concat());
    assert_eq!(site.run(":length"), format!("1\n{}\n1\n", 70 << 20));
    site.run("@sort");
    assert_eq!(site.bytes().len(), (70 << 20) + 5);
    fs::remove_dir_all(site.path("out")).unwrap();
    site.write("in", ["a\n", &"x".repeat((128 << 20) + 1), "\nb\n"].concat());
    assert_mentions(&site.fail(":length"), &["in: the line at byte 2", "128 MiB"]);
}

#[test]
fn odd_names_are_read_under_their_own_names() {
    let site = with_files(&["in/10:00.log", "in/a, b", "in/a b%3A", "in/é.txt"]);
    site.write(OsStr::from_bytes(b"in/\xff"), "line\n");
    assert_eq!(files_read(&site, "-i in"), ["0 10:00.log", "0 a b%3A", "0 a, b", "0 é.txt", "0 \u{fffd}"]);
    assert_eq!(files_read(&site, "-i in/a,␣b -i in/10:00.log"), ["0 a, b", "1 10:00.log"]);
}

#[test]
fn a_name_that_exists_is_not_a_glob() {
    let site = with_files(&["in/a[1]", "in/a1", "in[2]/b"]);
    assert_eq!(files_read(&site, "-i in"), ["0 a1", "0 a[1]"]);
    assert_eq!(files_read(&site, "-i in/a[1]"), ["0 a[1]"]);
    assert_eq!(files_read(&site, "-i in/a[0-9]"), ["0 a1"]);
    assert_eq!(files_read(&site, "-i in[2]/*"), ["0 b"]);
}

#[test]
fn globs_match_files_and_folders_once_each() {
    let site =
        with_files(&["logs/a.log", "logs/b.txt", "logs/2030/c.log", "logs/2030/01/d.log", "logs/.e.log", "top.log"]);
    assert_eq!(files_read(&site, "-i *.log"), ["0 top.log"]);
    assert_eq!(files_read(&site, "-i logs/*.{log,txt}"), ["0 a.log", "0 b.txt"]);
    assert_eq!(files_read(&site, "-i logs/20*"), ["0 2030/01/d.log", "0 2030/c.log"]);
    assert_eq!(files_read(&site, "-i logs/**/*.log"), ["0 2030/01/d.log", "0 2030/c.log", "0 a.log"]);
    assert_eq!(files_read(&site, "-i logs/**"), files_read(&site, "-i logs/"));
    assert_eq!(files_read(&site, "-i ./logs/*/c.log"), ["0 2030/c.log"]);
    assert_eq!(files_read(&site, "-i logs/.*"), ["0 .e.log"]);
}

#[test]
fn files_are_in_the_order_of_their_inputs_and_then_their_bytes() {
    let site = with_files(&["b/a/x", "b/a.x", "b/B", "a/z"]);
    assert_eq!(files_read(&site, "-i b -i a -i a"), ["0 B", "0 a.x", "0 a/x", "1 z", "2 z"]);
}

#[test]
fn hidden_files_are_skipped_unless_named() {
    let site = with_files(&["in/_SUCCESS", "in/.hidden", "in/_logs/a", "in/data"]);
    assert_eq!(files_read(&site, "-i in"), ["0 data"]);
    assert_eq!(files_read(&site, "-i in/*"), ["0 data"]);
    assert_eq!(files_read(&site, "-i in/_SUCCESS -i in/.hidden -i in/_logs"), ["0 _SUCCESS", "1 .hidden", "2 a"]);
    assert_eq!(site.summary(":origin")["hidden_files"], 3);
}

#[test]
fn links_are_followed_unless_they_lead_to_what_is_read_anyway() {
    let site = with_files(&["in/a", "in/.store/c", "elsewhere/b"]);
    let links =
        [("../elsewhere", "in/folder"), ("a", "in/latest"), (".store/c", "in/kept"), ("../in", "elsewhere/back")];
    links.iter().for_each(|(target, link)| symlink(target, site.path(link)).unwrap());
    assert_eq!(files_read(&site, "-i in"), ["0 a", "0 folder/b", "0 kept"]);
    assert_eq!(files_read(&site, "-i in/{a,latest} -i in/latest"), ["0 a", "1 latest"]);
    symlink("in", site.path("alias")).unwrap();
    assert_eq!(files_read(&site, "-i alias"), files_read(&site, "-i in"));
    // Each folder links twice to the next, which makes a billion paths to the last.
    for depth in 0..30 {
        site.write(format!("maze/{depth}/file"), "line");
        ["x", "y"].iter().for_each(|name| {
            symlink(format!("../{}", (depth + 1) % 30), site.path(format!("maze/{depth}/{name}"))).unwrap()
        });
    }
    assert_eq!(files_read(&site, "-i maze/0").len(), 30);
    symlink("nowhere", site.path("in/broken")).unwrap();
    assert_mentions(&site.fail(":origin -o other"), &["in/broken: No such file"]);
}

#[test]
fn an_input_that_gives_no_text_is_an_error_that_names_it() {
    let site = with_files(&["in", "hidden/.a"]);
    for input in ["missing", "*.none", "hidden", "in/below"] {
        assert_mentions(
            &site.fail(&format!("@sort -i in -i {input}")),
            &[&format!("the input {input} matches no files")],
        );
    }
    assert_mentions(&site.fail("@sort -i a[z"), &["a[z", "glob"]);
    assert_mentions(&site.fail("@sort -i /dev/null"), &["/dev/null is not a regular file"]);
}

#[test]
fn an_output_may_not_be_hold_or_lie_within_an_input() {
    let site = with_files(&["data/in/a", "linked/b"]);
    symlink("data/in", site.path("alias")).unwrap();
    symlink("../data/in/a", site.path("linked/c")).unwrap();
    let cases = ["data/in -o data/in", "data/in -o data", "data/in -o data/in/new/out", "data/in/a -o data/in/a"];
    for case in
        cases.into_iter().chain(["data/in -o alias/out", "alias -o data", "data/*/a -o data/in/", "linked -o data"])
    {
        assert_mentions(&site.fail(&format!("@sort --overwrite -i {case}")), &["overlaps"]);
        assert_eq!((site.names("data/in"), site.read("data/in/a")), (vec!["a".to_owned()], "line\n".to_owned()));
    }
    assert_mentions(&site.fail("@sort --overwrite -i linked/b --file data/in/a -o data"), &["overlaps data/in/a"]);
}

#[test]
fn an_output_that_exists_is_replaced_whole_and_only_when_asked() {
    let site = Site::with_input("a\nb\n");
    site.run("@sort --reducers 3");
    assert_mentions(&site.fail("@sort"), &["out already exists", "--overwrite"]);
    site.fail(":failing-reduce --overwrite");
    assert_eq!((site.parts().len(), site.text()), (3, "a\nb\n".to_owned()));
    site.run("@wordcount");
    assert_eq!(site.names("out"), ["_SUCCESS", "part-00000"]);
    site.succeed("@sort -o new/deep/out");
    assert_eq!(site.read("new/deep/out/part-00000"), "a\nb\n");
}

#[test]
fn an_input_that_changes_fails_the_job() {
    // One is packed, and the other is read in place.
    for (count, removed) in [(10, false), (100_000, false), (10, true)] {
        let site = Site::with_input(lines(count, |number| number.to_string()));
        let path = site.path("in");
        let failed = grid::run(&site, &probe_job(&site, "pairs"), (Tuning::default(), 1), move |task| {
            match (task.splits().is_empty(), removed) {
                (true, _) => {}
                (false, true) => fs::remove_file(&path).unwrap(),
                (false, false) => fs::write(&path, fs::read_to_string(&path).unwrap().replace('1', "2")).unwrap(),
            }
            None
        });
        assert_mentions(&failed.unwrap_err().to_string(), &["in changed while the job was running"]);
        assert!(!site.path("out").exists());
    }
}

#[test]
fn small_files_share_tasks() {
    let site = Site::new();
    (0..3000).for_each(|number| site.write(format!("in/{}/{number}", number % 7), "word\n"));
    let summary = site.summary("@wordcount");
    assert_eq!((site.text().as_str(), &summary["input_files"]), ("word\t3000\n", &3000.into()));
    assert!(summary["stages"][1]["tasks"].as_u64() < Some(20), "{summary}");
}
