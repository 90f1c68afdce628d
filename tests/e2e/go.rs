//! Go's runtime in the sandbox. The jobs are in `tests/conformance/go/runtime.go`.

use crate::site::{Site, assert_mentions, lines, scatter};

fn job(case: &str) -> String {
    format!("@conformance-go --param case={case}")
}

#[test]
fn the_go_word_count_agrees_with_the_rust_one() {
    // Enough for many batches, and for the collector to run.
    let site = Site::with_input(lines(40_000, |line| format!("{:x}\t{}", scatter(line) % 999, "to be  ".repeat(30))));
    assert_eq!(site.run("@wordcount-go"), site.run("@wordcount"));
}

#[test]
fn a_go_panic_shows_the_users_lines_alone() {
    let message = Site::with_input("three\nto\n").fail(&job("panic"));
    let place = "main.thirdByte at example/conformance/runtime.go:";
    assert_mentions(&message, &["in, line 2: the map function failed", "index out of range [2] with length 2", place]);
    assert!(!message.contains("wasmill") && !message.contains("runtime/"), "{message}");
}

#[test]
fn go_maps_goroutines_and_random_numbers_repeat() {
    let site = Site::with_input("a b c d e f g h i j\n".repeat(5));
    let run = |seed: u32| site.run(&format!("{} --time 2030-01-01T00:00:00Z --seed {seed}", job("chance")));
    let first = run(1);
    assert_eq!((first.lines().count(), &first), (50, &run(1)));
    assert_ne!(first, run(2));
}

#[test]
fn go_knows_time_zones() {
    let output = Site::with_input("2024-01-01 12:00:00\n2024-07-01 12:00:00\n").run(&job("zone"));
    assert_eq!(output, "2024-01-01T11:00:00.000000000Z\n2024-07-01T10:00:00.000000000Z\n");
}

/// `wasmilltest` promises the output of a real run.
#[test]
fn go_prints_items_as_the_host_does() {
    let floats = lines(600, |number| {
        format!("{{\"f\":{}e{}}}", [1, -125, 99_999][number as usize % 3], number as i64 / 3 - 100)
    });
    let site = Site::with_input(floats + r#"{"a":[1,[2,null],{"b":"\"\\\u0001é","c":[],"d":{}}],"z":-0.0}"#);
    let output = site.run(&format!("{} --format jsonl", job("print")));
    let lines = Vec::from_iter(output.lines());
    assert_eq!(lines.len(), 2 * 602);
    lines.chunks(2).for_each(|pair| assert_eq!(pair[0], pair[1]));
}
