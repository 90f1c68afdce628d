//! Jobs over formats other than plain lines. What each reader makes of a file is tested beside it, in `store/formats`.

use std::io::Write;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use wasmill_driver::Tuning;
use wasmill_job::{Job, Work};

use crate::grid::{self, Mishap, probe_job};
use crate::properties::{config, tuning};
use crate::site::{Site, assert_mentions, lines, scatter, sorted_lines};

pub fn gzip(plain: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Its notes look like rows, to a reader that starts within one.
pub fn table(rows: u64) -> String {
    "id,note\n".to_owned() + &lines(rows, |id| format!("{id},\"{}\n{id},{:x}\"", scatter(id), scatter(!id)))
}

fn as_json(rows: u64) -> String {
    lines(rows, |id| format!(r#"{{"id":"{id}","note":"{}\n{id},{:x}"}}"#, scatter(id), scatter(!id)))
}

fn tasks(summary: &serde_json::Value, stage: &str) -> u64 {
    summary["stages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["name"] == stage)
        .map(|it| it["tasks"].as_u64().unwrap())
        .sum()
}

#[test]
fn one_module_reads_every_format_that_another_job_wrote() {
    let site = Site::with_input("User;bytes;status\r\nada;5;200\r\nbob;7;503\r\nada;1;500\r\n");
    let schema = "--schema user:string,bytes:int64,status:int32";
    for (format, flags, name) in [
        ("csv", "", "part-00000.csv"),
        ("tsv", "--compress zstd", "part-00000.tsv.zst"),
        ("jsonl", &format!("{schema} --compress gzip"), "part-00000.jsonl.gz"),
        ("parquet", schema, "part-00000.parquet"),
    ] {
        site.succeed(&format!("@convert --format csv --output-format {format} {flags} -o {format}"));
        assert_eq!(site.names(format), ["_SUCCESS", name]);
        assert_eq!(site.run(&format!("@traffic -i {format} --format {format}")), "ada\t6\nbob\t7\n");
        let errors =
            site.run(&format!("@errors -i {format} --format {format} --columns status,user --output-format csv"));
        assert_eq!(errors, "status,user\n503,bob\n500,ada\n");
    }
    assert_eq!(site.run("@traffic -i csv -i parquet --format csv --format parquet"), "ada\t12\nbob\t14\n");
}

#[test]
fn records_keep_their_types_from_job_to_job() {
    let site = Site::with_input("u1\t0\nu1\t5000\nu2\t7\n");
    let text = site.run("@sessions");
    site.succeed("@sessions --output-format records -o pairs");
    assert_eq!(site.run(":pairs -i pairs --format records"), text);
    assert_eq!(
        site.run("@convert -i pairs --format records"),
        "{\"key\":\"u1\",\"value\":[2,2]}\n{\"key\":\"u2\",\"value\":[1,1]}\n"
    );
    assert_eq!(site.run("@sessions --output-format csv"), "key,value_1,value_2\nu1,2,2\nu2,1,1\n");
    assert_mentions(
        &site.fail(":pairs -i pairs -o other"),
        &["part-00000.records is a Records file; add --format records"],
    );
}

#[test]
fn rows_become_structs_and_objects_become_columns() {
    let site = Site::with_input("{\"name\":\"ada\",\"age\":36,\"scores\":{\"a\":1,\"b\":2.5}}\n{\"name\":\"bob\"}\n");
    let expected = "{\"name\":\"ada\",\"next_age\":37,\"best\":{\"score\":2.5}}\n{\"name\":\"bob\",\"next_age\":null,\"best\":{\"score\":null}}\n";
    assert_eq!(site.run(":row-structs --format jsonl --output-format jsonl"), expected);
    site.write("in", "age,name\n36,ada\n,bob\n");
    assert_eq!(site.run(":row-structs --format csv --output-format jsonl"), expected.replace("2.5", "null"));
    site.write("in", "age,name\n36,ada\nold,bob\n");
    assert_mentions(
        &site.fail(":row-structs --format csv -o other"),
        &["in, line 3", "\"age\": \"old\" is not a valid u8"],
    );
}

#[test]
fn a_stream_module_reads_and_writes_rows_as_json_lines() {
    let site = Site::with_input(table(3));
    let cat = "@stream --param MODE=cat --reducers 0";
    assert_eq!(site.run(&format!("{cat} --format csv")), as_json(3));
    assert_eq!(site.run(&format!("{cat} --format csv --output-format csv")), table(3));
    site.write("in", b"a\n\xff");
    assert_eq!(site.run(&format!("{cat} --format whole")), "{\"name\":\"in\",\"content\":\"a\\n\\udcff\"}\n");
    assert_eq!(site.run(":length --format whole"), "3\n");
}

#[test]
fn a_file_that_is_read_from_its_start_is_still_mapped_by_many_tasks() {
    let site = Site::with_input(table(120_000));
    site.write("in.csv.gz", gzip(table(120_000)));
    for (input, stage) in [("in", "survey"), ("in.csv.gz", "decode")] {
        let summary = site.summary(&format!("@convert --format csv -i {input}"));
        assert!(tasks(&summary, stage) > 0 && tasks(&summary, "map") >= 2, "{summary}");
        assert!(site.text() == as_json(120_000));
        let trial = site.summary(&format!("@convert --format csv -i {input} --sample 10%"));
        assert!((9000..18_000).contains(&trial["input_records"].as_u64().unwrap()), "{trial}");
    }
}

#[test]
fn a_failure_names_its_line_in_the_file_whatever_was_done_to_read_it() {
    let site = Site::new();
    for (last, cause) in [("x,y\n", "the map function failed: the field \"id\""), ("1,2,3\n", "it has 3 fields")] {
        site.write("in", table(120_000) + last);
        site.write("in.gz", gzip(table(120_000) + last));
        for input in ["in", "in.gz"] {
            let message = site.fail(&format!(":row-ids --format csv -i {input}"));
            assert_mentions(&message, &[&format!("{input}, line 240002: {cause}"), last.trim()]);
        }
    }
    site.write("in", "id\n1\nx\n");
    site.succeed("@convert --format csv --output-format parquet --schema id:string -o table");
    assert_mentions(&site.fail(":row-ids --format parquet -i table"), &["part-00000.parquet, row 2: the map function"]);
    assert_mentions(&site.fail("@traffic --format csv"), &["there is no field \"user\"; the row has \"id\""]);
    assert_mentions(
        &site.fail("@convert --format csv --output-format jsonl --schema id:int64"),
        &["\"x\" in the column \"id\""],
    );
}

#[test]
fn rows_that_cannot_be_read_can_be_skipped_like_those_that_a_map_fails_on() {
    let site = Site::with_input("{\"id\":1}\n{\"id\":\n{\"id\":\"x\"}\n{\"id\":2}\n");
    assert_eq!(site.summary(":row-ids --format jsonl --skip-bad-records 2")["skipped_records"], 2);
    assert_eq!(site.text(), "1\t{\"id\":1}\n2\t{\"id\":2}\n");
    assert_eq!(sorted_lines(&site.read("out/_skipped/part-m-00000")), ["{\"id\":", "{\"id\":\"x\"}"]);
    assert_mentions(&site.fail(":row-ids --format jsonl --skip-bad-records 1 -o other"), &["--skip-bad-records"]);
    site.write("in", "id\n\"1\n2\n3\n");
    assert_mentions(&site.fail(":row-ids --format csv --skip-bad-records 9 -o other"), &["in, line 2", "never closed"]);
}

#[test]
fn a_gzip_file_that_is_cut_short_commits_nothing_and_an_empty_one_has_no_records() {
    let site = Site::new();
    for rows in [3, 120_000] {
        let stored = gzip(table(rows));
        site.write("logs/a.gz", &stored[..stored.len() - 4]);
        assert_mentions(&site.fail("@wordcount -i logs"), &["logs/a.gz: its gzip data is cut short"]);
    }
    site.write("logs/a.gz", "");
    assert_eq!(site.run("@wordcount -i logs"), "");
}

#[test]
fn a_file_that_expands_or_nests_without_end_fails_quickly() {
    let site = Site::with_input(format!("{{\"a\":{}", "[".repeat(10 << 20)));
    site.write("lines.gz", gzip(format!("{:999}\n", "").repeat(1000)).repeat(300));
    site.write("zeros.gz", gzip(vec![0; 1 << 20]).repeat(1000));
    let started = Instant::now();
    assert_mentions(&site.fail("@convert --format jsonl"), &["in, line 1: it is nested more than 100 deep"]);
    assert_mentions(
        &site.fail("@wordcount -i lines.gz --max-decoded 20MiB"),
        &["lines.gz: it expands to more than the 20.0 MiB"],
    );
    assert_mentions(&site.fail("@wordcount -i zeros.gz"), &["zeros.gz: the line at byte 0 is longer than the limit"]);
    assert!(started.elapsed() < Duration::from_secs(20));
}

#[test]
fn partitions_are_written_and_then_chosen_by_their_folders() {
    let site = Site::with_input("day,city,n\n9,São Paulo,1\n10,a/b,2\n10,,3\n11,a/b,4\n");
    assert_eq!(site.summary("@convert --format csv --output-format csv --partition-by day,city")["parts"], 4);
    assert_eq!(site.names("out"), ["_SUCCESS", "day=10", "day=11", "day=9"]);
    assert_eq!(site.read("out/day=9/city=São%20Paulo/part-00000.csv"), "n\n1\n");
    std::fs::rename(site.path("out"), site.path("days")).unwrap();
    site.write("days/day=12/city=x/unread.parquet", "not a table");
    let read = |conditions: &str| site.run(&format!("@convert -i days --format csv --output-format csv {conditions}"));
    assert_eq!(read("--where day>9 --where day<12 --where city=a/b"), "n,day,city\n2,10,a/b\n4,11,a/b\n");
    assert_eq!(site.run(":days -i days -i in --where day=9").lines().nth(1), Some("1\t9"));
    assert_mentions(&site.fail(":days -i days --where dya=9 -o other"), &["there is no folder dya="]);
    assert_mentions(&site.fail(":days -i days --where day=1 -o other"), &["leaves no files"]);
    site.write("days/stray", "");
    assert_mentions(&site.fail(":days -i days --where day=9 -o other"), &["days/stray is in no folder day="]);
}

#[test]
fn flags_and_names_that_cannot_be_meant_are_refused_before_anything_runs() {
    let site = Site::with_input("a");
    ["a.PARQUET", "a.avro", "a.orc", "a.lzo", "a.tar.gz"].iter().for_each(|name| site.write(name, "a"));
    for (words, cause) in [
        ("@sort -i a.PARQUET", "a.PARQUET is a Parquet file; add --format parquet"),
        ("@sort -i a.avro", "an Avro file, which jobs cannot read"),
        ("@sort -i a.orc --format parquet", "an ORC file"),
        ("@sort -i a.lzo", "an LZO file"),
        ("@sort -i a.tar.gz", "an archive"),
        ("@convert", "maps rows, and not lines; give --format"),
        ("@sort --columns a", "--columns needs a --format"),
        ("@sort --format csv --delimiter ;", "--separator"),
        ("@sort --format fixed", "--record-length"),
        ("@sort --format csv,tsv", "one for each"),
        ("@sort --output-format parquet --schema a", "a type for each column"),
        ("@sort --schema a,b --partition-by c", "--schema lacks"),
        ("@sort --partition-by ../a", "--partition-by may have"),
    ] {
        assert_mentions(&site.fail(words), &[cause]);
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn no_size_order_or_mishap_changes_a_tables_rows(
        (rows, tuning, is_total) in (0u64..200, tuning(), any::<bool>()),
        (input, flags) in prop::sample::select(&[("csv", ""), ("csv", "--compress gzip"), ("jsonl", "--compress zstd"), ("parquet", "--schema id:string,note:string")][..]),
        mishap in prop::sample::select(&[Mishap::Kill, Mishap::LostSegment, Mishap::CutSegment, Mishap::DamagedSegment][..]),
    ) {
        let site = Site::new();
        site.write("clean", table(rows));
        site.succeed(&format!("@convert -i clean --format csv --output-format {input} {flags} -o in"));
        let order = is_total.then_some(wasmill_job::Order::Total);
        let job = Job { format: vec![input.parse().unwrap()], order, reducers: Some(3), ..probe_job(&site, "row-ids") };
        let mut attempts = 0;
        let strike = move |task: &wasmill_job::Task| {
            attempts += u32::from(!matches!(task.work, Work::Inspect(_) | Work::Reduce(_)));
            (attempts == 2 && !matches!(task.work, Work::Reduce(_))).then_some(mishap)
        };
        let summary = grid::run(&site, &job, (Tuning { split: tuning.split.map(|it| 3 * it), ..tuning }, 2), strike).unwrap();
        let (text, expected) = (site.text(), String::from_iter((0..).zip(as_json(rows).lines()).map(|(id, row)| format!("{id}\t{row}\n"))));
        prop_assert_eq!((sorted_lines(&text), summary.usage.input_records), (sorted_lines(&expected), rows));
        prop_assert!(!is_total || text == expected);
    }
}
