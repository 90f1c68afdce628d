//! What a job can ask for.

use crate::site::{Site, assert_mentions, lines, scatter, sorted_lines};

#[test]
fn no_tab_is_added_or_lost() {
    let site = Site::with_input("a,b\nc\t\n");
    for job in
        [":pairs", "--mapper @stream --reducer @stream --param MODE=cat", "@stream --param MODE=cat --reducers 0"]
    {
        assert_eq!(site.run(job), "a,b\nc\t\n", "{job}");
    }
}

#[test]
fn typed_keys_sort_naturally_and_print_as_fields() {
    let site = Site::with_input("b 10 0\nb 9 0\nab -1 1e21\na -200 0.1\nb 9 -2.5\nb 9 NaN\n");
    let expected = [
        "a\t-200\t0.1\tLow\ta",
        "ab\t-1\t1e+21\tLow\tab",
        "b\t9\t-2.5\tHigh,2\tb",
        "b\t9\t0.0\tHigh,2\tb",
        "b\t9\tNaN\tHigh,2\tb",
        "b\t10\t0.0\tHigh,2\tb",
    ];
    assert_eq!(Vec::from_iter(site.run(":typed").lines()), expected);
}

#[test]
fn total_order_balances_its_parts_and_never_divides_a_key() {
    let record = |number: u64| match number % 2 {
        0 => "/a/long/start/that/all/keys/share/5".to_owned(),
        _ => format!("/a/long/start/that/all/keys/share/{}", scatter(number) % 1_000_000),
    };
    let site = Site::with_input(lines(200_000, record));
    assert_eq!(Vec::from_iter(site.run("@sort --reducers 8").lines()), sorted_lines(&site.read("in")));
    let mut sizes: Vec<_> = site.parts().values().map(|part| part.split(|&byte| byte == b'\n').count() - 1).collect();
    sizes.sort_unstable();
    assert!((100_000..110_000).contains(&sizes[7]) && sizes[6] < 35_000, "{sizes:?}");
}

#[test]
fn total_order_samples_more_when_the_map_emits_little() {
    let site = Site::with_input(lines(300_000, |n| {
        format!("{}\t1\t/\t{}", scatter(n), if n % 1500 == 0 { 500 } else { 200 })
    }));
    let output = site.run("@filter --order total --reducers 4");
    assert!(output.lines().is_sorted() && output.lines().count() == 200);
    assert!(site.parts().values().all(|part| part.len() > output.len() / 8));
}

#[test]
fn a_partitioner_chooses_the_parts() {
    let site = Site::with_input("ccc\nbb\na\ndddd\n");
    site.run(":by-length --reducers 3");
    assert_eq!(Vec::from_iter(site.parts().into_values()), ["ccc\n", "a\ndddd\n", "bb\n"].map(str::as_bytes));
    assert_mentions(&site.fail(":by-length --order total -o other"), &["--order total", "partition"]);
    assert_mentions(
        &site.fail(":bad-partition --reducers 3 -o other"),
        &["key \"ccc\"", "partition function", "\"3\" of 3"],
    );
}

#[test]
fn the_map_is_told_where_each_line_is_from() {
    let site = Site::with_input("header\nrow\n");
    site.write("more/b", "other\n");
    assert_eq!(site.run(":origin -i more -i in"), "0\tb\ttrue\tother\n1\tin\ttrue\theader\n1\tin\tfalse\trow\n");
}

#[test]
fn named_outputs_are_folders_beside_the_parts() {
    let site = Site::with_input("a\n>rejects x\nb\nb\n>rejects y\n");
    let told = String::from_utf8(site.succeed(":named").stdout).unwrap();
    assert_mentions(&told, &["Wrote 1 part", "with those in rejects/ repeated/"]);
    assert_eq!(site.text(), "a\n");
    assert_eq!(site.names("out"), ["_SUCCESS", "part-00000", "rejects", "repeated"]);
    assert_eq!([site.read("out/rejects/part-m-00000"), site.read("out/repeated/part-00000")], ["x\ny\n", "b\t2\n"]);
    for name in ["../up", "_SUCCESS", "part-00000", "a/b", ".."] {
        site.write("in", format!(">{name} x"));
        assert_mentions(&site.fail(":named -o other"), &["named an output", name]);
    }
}

#[test]
fn native_combiners_work_on_text_too() {
    let site = Site::with_input("a\t3\nb\t1.5\na\t-7\nb\t2\n");
    assert_eq!(site.run(":pairs --combiner sum"), "a\t-4\nb\t3.5\n");
    assert_eq!(site.run(":pairs --combiner count"), "a\t2\nb\t2\n");
    assert_eq!(site.run(":pairs --combiner min"), "a\t-7\nb\t1.5\n");
    assert_eq!(site.run(":pairs --combiner MAX"), "a\t3\nb\t2\n");
    assert_eq!(Site::with_input("a a").run("@wordcount --combiner none"), "a\t1\na\t1\n");
}

#[test]
fn a_native_combiner_refuses_overflow_and_what_is_not_a_number() {
    let site = Site::with_input(format!("a\t{}\na\t1\n", u64::MAX));
    assert_mentions(&site.fail(":pairs --combiner sum"), &["key \"a\"", "overflows"]);
    site.write("in", "a\t1\nb\tmany\n");
    assert_mentions(&site.fail(":pairs --combiner max"), &["key \"b\"", "\"many\" is not a number"]);
}

#[test]
fn a_combiner_that_changes_keys_still_leaves_one_group_for_each() {
    let site =
        Site::with_input(lines(4000, |number| format!("{}{}\t1", ["K", "k"][number as usize % 2], number / 2 % 100)));
    let expected = lines(100, |key| format!("k{key}\t40"));
    assert_eq!(sorted_lines(&site.run(":renaming-sum --reducers 7")), sorted_lines(&expected));
}

#[test]
fn combining_stops_where_it_does_not_shrink_the_data() {
    let (distinct, repeated) = (lines(100_000, |number| format!("{number}\t1")), "same\t1\n".repeat(2000));
    for job in [":own-sum", ":pairs --combiner sum", ":pairs --combiner count"] {
        let shuffled = |input: &str| {
            let site = Site::with_input(input);
            let summary = site.summary(job);
            assert!(site.text().contains("same\t2000\n"));
            summary["shuffle_records"].clone()
        };
        assert_eq!(shuffled(&repeated), 1);
        assert_eq!(shuffled(&format!("{distinct}{repeated}")), 102_000, "{job}");
    }
}

#[test]
fn one_keys_values_may_be_larger_than_the_tasks_memory() {
    let site = Site::with_input(format!("key\t{}\n", "v".repeat(1000)).repeat(150_000));
    let summary = site.summary(":count-values --memory 8MiB");
    assert_eq!(site.text(), "key\t150000000\n");
    assert!(summary["spilled_bytes"].as_u64() > Some(0), "{summary}");
}

#[test]
fn a_record_may_be_larger_than_the_sdks_buffer() {
    assert_eq!(
        Site::with_input("a\nhuge\nz\n").run(":obey --reducers 1"),
        format!("a\nhuge\t{}\nz\n", "x".repeat(3 << 20))
    );
}

#[test]
fn a_trial_run_reads_the_same_share_each_time() {
    let site = Site::with_input(lines(200_000, |number| format!("{number:09}")));
    let trial = site.run(":pairs --sample 1% --reducers 0");
    assert!((1800..2200).contains(&trial.lines().count()) && trial.lines().last() > Some("000190000"));
    assert_eq!(site.run(":pairs --sample 1% --reducers 0 --cores 1"), trial);
    assert_eq!(Site::with_input("a\nb\n").run(":pairs --sample 0.1%"), "a\n");
}

#[test]
fn time_and_randomness_come_from_the_job() {
    let draw = |content: &str, flags: &str| Site::with_input(content).run(&format!(":world --time 2030-01-01 {flags}"));
    let first = draw("a", "");
    assert!(first.starts_with("1893456000\t") && first.ends_with("\t7ff8000000000000\n"), "{first}");
    assert_eq!(draw("a", "--seed 0"), first);
    assert_ne!(draw("a", "--seed 1"), first);
    assert_ne!(draw("b", ""), first);

    let site = Site::with_input("a");
    let seconds = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (before, twice, after) = (seconds(), site.run(":world -i in -i in"), seconds());
    assert!((before..=after).contains(&twice[..10].parse().unwrap()));
    assert_ne!(twice.lines().next(), twice.lines().last());
}

#[test]
fn the_summary_tells_what_was_done() {
    let site = Site::with_input("a\t1\nb\t2\na\t3\n");
    let text = String::from_utf8(site.succeed(":list").stdout).unwrap();
    let rows =
        ["Wrote 1 part to out", "input    3 records, 12 B, from 1 file", "output   2 records, 10 B", "fuel", "memory"];
    assert_mentions(&text, &rows);
    assert_mentions(&text, &["counters groups: 2", "lines: 3"]);
    let summary = site.summary(":list");
    assert_eq!(summary["counters"], serde_json::json!({ "groups": 2, "lines": 3 }));
    assert!(["fuel", "peak_guest_memory", "peak_process_memory"].iter().all(|name| summary[name].as_u64() > Some(0)));
}

#[test]
fn counters_do_not_overflow() {
    let text = String::from_utf8(Site::with_input("large counts").succeed(":obey").stdout).unwrap();
    assert_mentions(&text, &[&format!("large: {}", wasmill_model::Count(3 * i128::from(i64::MAX)))]);
}

#[test]
fn any_order_brings_a_shuffle_to_a_map_only_module() {
    let site = Site::with_input("b\t1\t/\t500\na\t1\t/\t500\nb\t1\t/\t500\n");
    assert_eq!(Vec::from_iter(site.run("@filter --order none").lines()).chunk_by(|a, b| a == b).count(), 2);
}

#[test]
fn a_job_can_be_a_file_that_flags_amend() {
    let site = Site::new();
    site.write("jobs/in", "b\t1\na\t2\nb\t5\n");
    std::fs::copy(crate::site::guest("probe"), site.path("jobs/probe.wasm")).unwrap();
    let file = "module = 'probe.wasm'\ninput = 'in'\noutput = '../out'\ncombiner = 'max'\nparam = { job = 'pairs' }\n";
    site.write("jobs/job.toml", file);
    assert_eq!(site.run("jobs/job.toml"), "a\t2\nb\t5\n");
    assert_eq!(site.run("jobs/job.toml --combiner sum --param other=1"), "a\t2\nb\t6\n");
    site.write("kept/job.toml", file.replace("'probe", "'../jobs/probe").replace("'in", "'../jobs/in"));
    assert_mentions(&site.fail("kept/job.toml -o kept --overwrite"), &["overlaps kept/job.toml"]);
    site.write("jobs/job.toml", "module = 'probe.wasm'\nreduces = 2\n");
    assert_mentions(&site.fail("jobs/job.toml"), &["jobs/job.toml", "line 2", "unknown field `reduces`"]);
}

#[test]
fn bad_usage_has_its_own_status() {
    let site = Site::with_input("a");
    for words in [
        "",
        "@sort --sample 1",
        "@sort --order up",
        "@sort --memory lots",
        "@sort --param x",
        "@sort --cores 0",
        "@sort --combiner avg",
    ] {
        assert_eq!(site.command(words).output().unwrap().status.code(), Some(2), "{words}");
    }
    assert_mentions(&site.fail("@sort --reducers 0 --combiner sum"), &["--combiner needs a shuffle"]);
    assert_mentions(&site.fail("@sort --reducers 99999"), &["at most 16384 reducers"]);
}
