//! WASI commands as mappers, combiners and reducers.

use crate::site::{Site, assert_mentions, lines};

#[test]
fn a_c_program_counts_words_with_any_partner() {
    let site = Site::with_input("to be or\r\nnot to be\n".repeat(20_000));
    let expected = "be\t40000\nnot\t20000\nor\t20000\nto\t40000\n";
    let stream = "--param MODE=words --param THEN=sum --reducers 1";
    for job in [
        "--mapper @stream --reducer @stream",
        "--mapper @stream --combiner @stream --reducer @stream",
        "--mapper @stream --combiner sum",
        "--mapper @stream --reducer :own-sum",
        "--mapper @wordcount --combiner none --reducer @stream",
    ] {
        assert_eq!(site.run(&format!("{job} {stream}")), expected, "{job}");
    }
}

#[test]
fn a_stream_combiner_sees_every_typed_key() {
    // These keys never shrink, and a number that skipped the combiner would not meet its text.
    let site = Site::with_input(lines(120_000, |number| (number % 100_000).to_string()));
    let output = site.run(":numbers --combiner @stream --param MODE=cat");
    assert_eq!(output.lines().count(), 100_000);
}

#[test]
fn a_record_with_a_newline_is_not_passed_off_as_two() {
    let message = Site::with_input("two lines").fail(":obey --reducer @stream --param MODE=cat");
    assert_mentions(&message, &["the reduce function", "holds a newline"]);
}

#[test]
fn each_file_gets_a_fresh_instance_that_knows_it() {
    let site = Site::new();
    site.write("in/a", "1\n2");
    site.write("in/empty", "");
    site.write("more", "3\n");
    assert_eq!(site.run("@stream --param MODE=count -i in -i more"), "0 a\t2\n0 empty\t0\n1 more\t1\n");
}

#[test]
fn standard_error_holds_counters_and_log() {
    let site = Site::with_input("a");
    let output = site.succeed("@stream --param MODE=words -i in -i in --json");
    assert_eq!(output.stderr, b"mapped\nmapped\n");
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["counters"]["stream.files"], 2);
}

#[test]
fn a_program_may_stop_reading_early() {
    let site = Site::with_input(format!("a\nquit\n{}", "b\n".repeat(100_000)));
    site.write("next", "c\n");
    assert_eq!(site.run("@stream --param MODE=obey -i in -i next"), "a\nc\n");
}

#[test]
fn a_trap_names_a_range_of_lines_and_the_function() {
    let site = Site::with_input(lines(400_000, |number| if number == 333_332 { "trap".into() } else { "fine".into() }));
    let message = site.fail("@stream --param MODE=obey");
    assert_mentions(&message, &["in, lines ", "the map function trapped", "reject at ", "stream.c:"]);
    let numbers: Vec<u64> = message.split([' ', ':']).filter_map(|word| word.parse().ok()).collect();
    assert!((numbers[0]..=numbers[1]).contains(&333_333) && numbers[1] - numbers[0] < 1000, "{message}");
}

#[test]
fn a_status_other_than_zero_fails_the_job_with_its_log() {
    let message = Site::with_input("exit\n").fail("@stream --param MODE=obey");
    assert_mentions(&message, &["in, line 1", "exited with status 3", "giving up"]);
}

#[test]
fn a_guest_sees_nothing_of_the_host() {
    let site = Site::with_input("a");
    ["side", "b", "A"].iter().for_each(|name| site.write(name, "text"));
    let expected = "\
        WASMILL_INPUT=0\nWASMILL_PATH=in\nMODE=look\n\
        ./A size=4 inode=2 time=0\n./b size=4 inode=3 time=0\n./side size=4 inode=4 time=0\n\
        outside: -1 -1\nwriting: -1 -1 -1\nside: t\nclock: 86400 3600\n";
    assert_eq!(site.run("@stream --param MODE=look --file side --file b --file A --time 86400 --reducers 0"), expected);
}
