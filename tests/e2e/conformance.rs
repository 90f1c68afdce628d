//! Every SDK gives the same results. `tests/conformance/README.md` says what each case's job does.

use std::panic::catch_unwind;

use serde_json::json;

use crate::site::{Site, assert_mentions, lines};

#[test]
fn c_conforms() {
    check("@conformance-c");
}

#[test]
fn python_conforms() {
    check("job.py");
}

#[test]
fn javascript_conforms() {
    check("job.js");
}

#[test]
fn rust_conforms() {
    check("@conformance-rust");
}

#[test]
fn go_conforms() {
    check("@conformance-go");
}

/// A case's name, and what checks it. That is given the words that run the case's job.
type Case = (&'static str, fn(&str));

const CASES: &[Case] = &[
    ("words", a_native_combiner_sums),
    ("combine", an_own_combiner_runs_and_changes_nothing),
    ("stream", values_stream_and_may_be_left_unread),
    ("pairs", any_bytes_pass_and_no_value_is_not_an_empty_one),
    ("secondary", values_come_by_their_secondary_keys),
    ("keys", typed_keys_sort_by_type_and_value),
    ("values", typed_records_are_read_back),
    ("stages", tasks_set_up_and_finish),
    ("origin", a_line_knows_where_it_is_from),
    ("fields", fields_are_found_by_name),
    ("rows", a_row_emitted_whole_keeps_its_names_and_types),
    ("partition", a_function_chooses_the_parts),
    ("total", a_declared_order_holds),
    ("fail", a_failure_names_its_line_or_key),
];

/// Runs every case of a guest, as `@name`, or of a script in `tests/conformance`.
fn check(program: &str) {
    let scripts = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/conformance/").replace(' ', "␣");
    let folder = if program.starts_with('@') { "" } else { &scripts };
    let fails =
        |(name, check): &&Case| catch_unwind(|| check(&format!("{folder}{program} --param case={name}"))).is_err();
    let failed = Vec::from_iter(CASES.iter().filter(fails).map(|(name, _)| name));
    assert!(failed.is_empty(), "{program} fails the cases {failed:?}");
}

fn a_native_combiner_sums(job: &str) {
    let site = Site::with_input("to be\tor  not\n\n to be, é\u{a0}é \n");
    assert_eq!(site.run(job), "be\t1\nbe,\t1\nnot\t1\nor\t1\nto\t2\né\u{a0}é\t1\n");
}

fn an_own_combiner_runs_and_changes_nothing(job: &str) {
    let site = Site::with_input("a b a\n".repeat(1500));
    let summary = site.summary(job);
    assert_eq!(site.text(), "a\t3000\nb\t1500\n");
    assert!(summary["counters"]["combined"].as_u64() >= Some(2), "{summary}");
}

fn values_stream_and_may_be_left_unread(job: &str) {
    // A batch of groups has at most 1,024 records.
    let site = Site::with_input(lines(5000, |number| format!("all\t{number}\nfirst\t{}", number + 7)) + "last\t-4\n");
    assert_eq!(site.run(&format!("{job} --reducers 1")), "all\t5000\t12497500\nfirst\t7\nlast\t1\t-4\n");
}

fn any_bytes_pass_and_no_value_is_not_an_empty_one(job: &str) {
    // A batch of lines has 128 KiB. The lines are in order, so each comes out as it went in.
    let large = format!("l{}\t{}\n", "k".repeat(150_000), "v".repeat(400_000));
    let small = b"\n\tno key\na\na\t\na\tb\nb\0c\t\0d\0\n";
    let input =
        [small, large.as_bytes(), b"\xc3\xa9\t\xf0\x9f\x8c\xbe\n\xed\xb2\x80\t\xc3\n\xff\xfe\t\x80a\n"].concat();
    let site = Site::with_input(&input);
    site.succeed(&format!("{job} --reducers 1"));
    let shorten = |bytes: &[u8]| bytes.escape_ascii().to_string().replace(&"k".repeat(1000), "K");
    let [found, wanted] = [site.bytes(), input].map(|bytes| shorten(&bytes).replace(&"v".repeat(1000), "V"));
    assert_eq!(found, wanted);
}

fn values_come_by_their_secondary_keys(job: &str) {
    let site = Site::with_input("ada\t9\t/z\nbob\t-2\t/b\nada\t300\t/c\nada\t9\t/a\nada\t10\t/d\n");
    let pages = "ada\t/c\nada\t/d\nada\t/z\nada\t/a\nbob\t/b\n";
    assert_eq!(site.run(job), format!("{pages}times\t-2\ntimes\t9\ntimes\t9\ntimes\t10\ntimes\t300\n"));
}

fn typed_keys_sort_by_type_and_value(job: &str) {
    // By their tags, and a string that is a whole key by its own first byte, which here is above them all.
    let wanted = [
        "\t15",
        "false\t9",
        "true\t8",
        "-9223372036854775808\t5",
        "-1\t16",
        "9\t4",
        "10\t3",
        "18446744073709551615\t2",
        "-1.5\t7",
        "0.5\t6",
        "a\t9\t11",
        "a\t10\t10",
        "a\t1,\t12",
        "a\t1\t17",
        "{\"n\":1,\"s\":\"x\"}\t13",
        "2\t14",
        "1\t1",
        "b\t0",
    ];
    assert_eq!(Vec::from_iter(Site::with_input("once\n").run(job).lines()), wanted);
}

fn typed_records_are_read_back(job: &str) {
    let wanted = "-4\tk\t-9223372036854775808\t18446744073709551614\t0.75\tfalse\ttrue\té\t3\t{\"m\":8}\n";
    assert_eq!(Site::with_input("once\n").run(job), wanted);
}

fn tasks_set_up_and_finish(job: &str) {
    let site = Site::with_input("a\nspam\nb\nspam\na\n");
    site.write("unwanted.txt", "spam");
    let run = site.succeed(&format!("{job} --param prefix=é= --file unwanted.txt --reducers 1 --json"));
    assert_eq!(site.text(), "~lines\t5\né=a\t2\né=b\t1\n");
    assert_eq!(site.read("out/rejects/part-m-00000"), "spam\nspam\n");
    assert_eq!(site.read("out/totals/part-00000"), "groups\t3\tnone\n");
    let summary: serde_json::Value = serde_json::from_slice(&run.stdout).unwrap();
    assert_eq!(summary["counters"], json!({ "unwanted": 3 }));
    assert_mentions(&String::from_utf8_lossy(&run.stderr), &["map is set up\n", "reduce is finished\n"]);
}

fn a_line_knows_where_it_is_from(job: &str) {
    let site = Site::new();
    site.write("one/day=1%2F2/a", "z\ny\n");
    site.write("one/day=__HIVE_DEFAULT_PARTITION__/b", "x\n");
    // Long enough for a second batch, whose first line is not the file's.
    let long = "w".repeat(999);
    site.write("two/c", lines(200, |_| long.clone()));
    let wanted = "z\t0\tday=1%2F2/a\t1/2\ttrue\ny\t0\tday=1%2F2/a\t1/2\tfalse\n\
                  x\t0\tday=__HIVE_DEFAULT_PARTITION__/b\t\ttrue\n";
    let rest = lines(200, |number| format!("w\t1\tc\t\t{}", number == 0));
    assert_eq!(site.run(&format!("{job} -i one -i two")).replace(&long, "w"), format!("{wanted}{rest}"));
}

fn fields_are_found_by_name(job: &str) {
    let site = Site::new();
    site.write("a.csv", "city,name,age\n\"Paris, TX\",zoe,41\nRome,bob,\n");
    site.write(
        "b.jsonl",
        "{\"age\":-8,\"name\":\"éa\",\"city\":\"Oslo\"}\n{\"name\":\"cy\"}\n{\"name\":\"di\",\"age\":null}\n",
    );
    let flags = "-i a.csv -i b.jsonl --format csv --format jsonl --output-format jsonl --schema name,age,city";
    let wanted = [
        r#"{"name":"zoe","age":42,"city":"Paris, TX"}"#,
        r#"{"name":"bob","age":null,"city":"Rome"}"#,
        r#"{"name":"éa","age":-7,"city":"Oslo"}"#,
        r#"{"name":"cy","age":null,"city":null}"#,
        r#"{"name":"di","age":null,"city":null}"#,
    ];
    assert_eq!(Vec::from_iter(site.run(&format!("{job} {flags}")).lines()), wanted);
}

fn a_row_emitted_whole_keeps_its_names_and_types(job: &str) {
    let rows = "{\"z\":\"1\",\"a\":18446744073709551615,\"m\":[-1,0.5,true,null,{\"k\":\"é\\u0000\"}]}\n{\"b\":null}\n";
    assert_eq!(Site::with_input(rows).run(&format!("{job} --format jsonl --output-format jsonl")), rows);
}

fn a_function_chooses_the_parts(job: &str) {
    let site = Site::with_input("10\n5\n3\n4\n300\n0\n");
    site.succeed(job);
    assert_eq!(Vec::from_iter(site.parts().into_values()), [&b"0\n3\n300\n"[..], b"4\n10\n", b"5\n"]);
}

fn a_declared_order_holds(job: &str) {
    let site = Site::with_input(lines(1000, |number| (number * 7 % 1000).to_string()));
    assert_eq!(site.run(job), lines(1000, |number| number.to_string()));
    assert_eq!(site.parts().values().filter(|part| !part.is_empty()).count(), 3);
}

fn a_failure_names_its_line_or_key(job: &str) {
    let message = Site::with_input("a\nb\nmap\nc\n").fail(job);
    assert_mentions(&message, &["in, line 3: the map function failed", "no maps today"]);
    let message = Site::with_input("a\nreduce\nz\n").fail(job);
    assert_mentions(&message, &["key \"reduce\": the reduce function failed", "no reduces today"]);
}
