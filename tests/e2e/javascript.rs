//! What is JavaScript's own. The conformance suite has all that the languages share.

use std::path::Path;
use std::process::Command;

use crate::site::{Site, assert_mentions, lines, scatter};

const IMPORTS: &str = "import { emit, float, job, reverse, sorted, toBytes, toText, words } from \"wasmill\";";

fn checkout(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).display().to_string()
}

/// With `job.js`, whose second line is the first of `parts`.
fn site(input: impl AsRef<[u8]>, parts: &str) -> Site {
    let site = Site::with_input(input);
    site.write("job.js", format!("{IMPORTS}\nexport default job({{ {parts} }});\n"));
    site
}

/// The output or the error of `wasmill/testing`, for the same script and input.
fn under_node(site: &Site) -> String {
    std::fs::create_dir_all(site.path("node_modules")).unwrap();
    std::os::unix::fs::symlink(checkout("guest-sdk/js/package"), site.path("node_modules/wasmill")).unwrap();
    site.write("package.json", r#"{ "type": "module" }"#);
    let script = r#"
        const [{ run }, { toBytes }] = [await import("wasmill/testing"), await import("wasmill")];
        const input = (await import("node:fs")).readFileSync("in");
        const text = await run((await import("./job.js")).default, { input }).then(({ output }) => output, String);
        process.stdout.write(toBytes(text));"#;
    let output = Command::new("node").args(["--input-type=module", "-e", script]).current_dir(site.path("")).output();
    let output = output.expect("`make test` puts Node.js on the path");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Gives the output, which must be the same in the sandbox and under Node.js.
fn everywhere(input: impl AsRef<[u8]>, parts: &str) -> String {
    let site = site(input, parts);
    let output = site.run("job.js");
    assert_eq!(output, under_node(&site));
    output
}

#[test]
fn the_example_counts_words() {
    let site = Site::with_input(b"to be\tor  not\n\nto \xff be \xff\n");
    site.succeed(&checkout("guest-sdk/examples/wordcount.js").replace(' ', "␣"));
    assert_eq!(site.bytes(), b"be\t2\nnot\t1\nor\t1\nto\t2\n\xff\t2\n");
}

/// The scanner is C's, and only in WebAssembly does it use SIMD.
#[test]
fn words_of_any_length_are_found_at_any_place_in_a_line() {
    let piece = |number| ["a", "é", " ", "\t", "  ", &"x".repeat(31)][scatter(number) as usize % 6].to_owned();
    let site = Site::with_input(lines(3000, |line| (0..line % 40).map(|at| piece(line * 40 + at)).collect()));
    let wanted = site.run("@wordcount");
    assert_eq!(site.run("@wordcount-c"), wanted);
    assert_eq!(site.run(&checkout("guest-sdk/examples/wordcount.js").replace(' ', "␣")), wanted);
}

#[test]
fn a_script_may_be_only_the_reducer() {
    let site = site("a b a\n", "reduce: (word, counts) => emit(word.toUpperCase(), [...counts].length)");
    assert_eq!(site.run("--mapper @wordcount-c --reducer job.js --combiner none"), "A\t2\nB\t1\n");
}

#[test]
fn keys_sort_and_print_as_the_vectors_do() {
    let vectors = std::fs::read_to_string(checkout("guest-sdk/abi/vectors.tsv")).unwrap();
    let vectors = Vec::from_iter(vectors.lines().filter(|line| !line.starts_with('#')));
    // Each in a list, since a string that is a whole key has no tag.
    let output = everywhere(
        String::from_iter(vectors.iter().rev().map(|line| format!("{line}\n"))),
        r#"map(line) {
            const revive = (_, it) => it?.f ? float(Number(it.f.replace("inf", "Infinity")))
                : it?.r ? reverse(it.r) : it?.exact ? BigInt(it.exact) : it;
            emit(0, sorted([JSON.parse(line.split("\t")[0].replace(/^-?\d+$/, '{"exact": "$&"}'), revive)]));
        }"#,
    );
    let text = |line: &str| line.rsplit('\t').next().unwrap().replace("\\t", ",").replace("\\0", "\0");
    assert_eq!(output, String::from_iter(vectors.iter().map(|line| format!("0\t{}\n", text(line)))));
}

#[test]
fn any_bytes_are_strings_and_text_is_decoded_as_node_does() {
    let alphabet = b"A\0\x80\x8f\x90\x9f\xa0\xb2\xbb\xbf\xc0\xc3\xe0\xed\xef\xf0\xf4\xff";
    let byte = |number| alphabet[scatter(number) as usize % alphabet.len()];
    let mut input = Vec::from_iter((1..12_000).map(|number| if number % 6 == 0 { b'\n' } else { byte(number) }));
    input.extend("\n\u{feff}é🌾\n".bytes());
    let site = site(
        &input,
        r#"reducers: 0, map(line) {
            const [bytes, decoder, into] = [toBytes(line), new TextDecoder(), new Uint8Array(4)];
            const whole = decoder.decode(bytes);
            const streamed = [...bytes].map((byte) => decoder.decode(Uint8Array.of(byte), { stream: true })).join("");
            let isValid = true;
            try { new TextDecoder("utf-8", { fatal: true }).decode(bytes); } catch { isValid = false; }
            const { read, written } = new TextEncoder().encodeInto(line, into);
            emit(bytes.join(), [escape(line), escape(whole), streamed + decoder.decode() === whole, isValid,
                toText(bytes) === line, new TextEncoder().encode(line).join(), read, written]);
        }"#,
    );
    let output = site.run("job.js");
    let numbers = |line: &[u8]| Vec::from_iter(line.iter().map(u8::to_string)).join(",");
    let wanted = input.trim_ascii_end().split(|&byte| byte == b'\n').map(numbers);
    assert!(output.lines().map(|line| line.split('\t').next().unwrap()).eq(wanted));
    assert_eq!(output, under_node(&site));
}

#[test]
fn a_combiner_keeps_its_keys_as_they_came() {
    let sum = "(key, values) => emit(key, [...values].reduce((a, b) => a + b))";
    let parts = format!("map: (line) => emit([reverse(float(Number(line)))], 1), combine: {sum}");
    assert_eq!(everywhere("1\n0.5\n2\n1\n".repeat(1000), &parts), "2.0\t1000\n1.0\t2000\n0.5\t1000\n");
}

/// Some of these groups end with their batch.
#[test]
fn the_last_secondary_key_is_there_after_the_loop() {
    let parts = "map: (line) => emit(Number(line), sorted(line)),
        reduce(key, values) { for (const value of values); emit(key, values.secondary); }";
    let output = everywhere(lines(5000, |number| number.to_string()), parts);
    assert_eq!(output, lines(5000, |number| format!("{number}\t{number}")));
}

#[test]
fn a_fraction_is_refused_by_the_jobs_reducers_and_not_the_scripts() {
    let with = |reducers| site("2\n1.5\n", &format!("map: (line) => emit(Number(line)), reducers: {reducers}"));
    assert_eq!(with(0).run("job.js"), "2\n1.5\n");
    assert_eq!(with(1).run("job.js --reducers 0"), "2\n1.5\n");
    assert_mentions(&with(0).fail("job.js --reducers 1"), &["a key holds 1.5"]);
}

#[test]
fn lines_end_under_node_as_in_the_sandbox() {
    assert_eq!(everywhere("\u{feff}x\ry\r\n\r\r\nz\r", "map: (line) => emit(line), reducers: 0"), "x\ny\n\n\nz\n");
}

#[test]
fn values_have_the_types_that_javascript_expects() {
    let output = everywhere(
        "once\n",
        r#"map() {
            const odd = JSON.parse('{"__proto__": 1, "b\\n\\b": null}');
            for (const value of [2 ** 53 - 1, 2n ** 53n, 2 ** 53, -0, 1e-7, new Date(0), Uint8Array.of(65), odd, "\ud83c"])
                emit("k", value);
        },
        reduce(key, values) { for (const value of values) emit(typeof value, value); }"#,
    );
    let wanted = "number\t9007199254740991\nbigint\t9007199254740992\nnumber\t9007199254740992.0\nnumber\t0\nnumber\t1e-7\n\
                  string\t1970-01-01T00:00:00.000Z\nstring\tA\nobject\t{\"__proto__\":1,\"b\\n\\u0008\":null}\nstring\t\u{fffd}\n";
    assert_eq!(output, wanted);
}

#[test]
fn what_cannot_be_emitted_throws_and_spoils_nothing() {
    let output = everywhere(
        "once\n",
        r#"map() {
            const endless = [];
            endless.push(endless);
            const records = [[0.5], [1, sorted([1e300])], [2n ** 64n], [-(2n ** 63n) - 1n], [endless], [1, new Map()],
                [() => {}], [Symbol()], [sorted(1)], [1, [sorted(1)]], [1, 2, 3], [], [undefined, 1], [1, undefined],
                [[undefined]], [1, { a: undefined }], [1, sorted(undefined)]];
            records.forEach((record, index) => {
                try { emit(...record); } catch (error) { emit(index, error.message); }
            });
        }"#,
    );
    let phrases = [
        "a key holds 0.5",
        "in float()",
        "18446744073709551616 does not fit",
        "-9223372036854775809 does not fit",
        "holds itself",
        "type Map cannot",
        "type Function cannot",
        "type Symbol cannot",
        "only the whole of a value",
        "only the whole of a value",
        "only a key and a value",
        "the key is undefined",
        "the key is undefined",
        "the value is undefined",
        "holds undefined",
        "holds undefined",
        "holds undefined",
    ];
    assert_eq!(output.lines().count(), phrases.len(), "{output}");
    output.lines().zip(phrases).for_each(|(line, phrase)| assert_mentions(line, &[phrase]));
}

#[test]
fn only_the_lack_of_a_value_that_was_read_may_be_passed_on() {
    let with = |reduce| format!("map: (line) => emit(line), reduce: {reduce}");
    let pass_on = with("(key, [value]) => (emit(key, value), emit(key, { value }))");
    assert_eq!(everywhere("a\n", &pass_on), "a\na\t{\"value\":null}\n");
    let fail = |reduce| site("a\n", &with(reduce)).fail("job.js");
    assert_mentions(&fail("(key, values) => emit(key, values.length)"), &["the value is undefined"]);
    assert_mentions(&fail("(key, [value]) => emit(value, key)"), &["the key is undefined"]);
}

#[test]
fn a_function_that_returns_its_output_is_refused() {
    let fail = |parts| site("a\nb\n", parts).fail("job.js");
    assert_mentions(&fail("map: (line) => [[line, 1]]"), &["`map` returned values", "call emit"]);
    let sum = "map: (line) => emit(line, 1), reduce: async (key, all) => all.reduce((a, b) => a + b, 0)";
    assert_mentions(&fail(sum), &["`reduce` returned values"]);
    for (parts, output) in [
        ("map: (line) => line === 'c' ? emit(line) : line", ""),
        ("map: (line) => line === 'a'", ""),
        ("map: (line) => []", ""),
        ("map: (line) => new Set().add(line)", ""),
        ("map: (line) => (globalThis.last = line), afterMap: () => emit(last)", "b\n"),
    ] {
        assert_eq!(everywhere("a\nb\n", parts), output);
    }
}

#[test]
fn a_script_may_start_with_a_byte_order_mark_and_a_hashbang() {
    let site = site("a\n", "map: (line) => emit(line)");
    site.write("job.js", format!("\u{feff}#!/usr/bin/env node\n{}", site.read("job.js")));
    assert_eq!(site.run("job.js"), "a\n");
}

#[test]
fn async_functions_are_awaited_and_no_rejection_is_lost() {
    let parts = "async map(line) { await null; emit(line); }, async reduce(key, all) { await null; emit(key, [...all].length); }";
    assert_eq!(everywhere("b\na\nb\n", parts), "a\t1\nb\t2\n");
    let fail = |parts| site("a\nb\n", parts).fail("job.js");
    assert_mentions(&fail("async map(line) { await null; if (line === 'b') throw 'late'; }"), &["line 2", "late"]);
    assert_mentions(&fail("map() { Promise.reject(new Error('forgotten')); }"), &["forgotten"]);
    assert_mentions(&fail("map: () => new Promise(() => {})"), &["can never be settled"]);
}

#[test]
fn a_row_may_be_kept_and_values_may_not() {
    let input = lines(20_000, |number| format!("{{\"n\":{number},\"text\":\"of {number}\"}}"));
    let keep = "(globalThis.kept ??= []).push(row)";
    let parts = format!("mapRows(row) {{ {keep}; }}, afterMap: () => kept.forEach((row) => emit(row)), reducers: 0");
    assert_eq!(site(&input, &parts).run("job.js --format jsonl"), input);

    let parts = "map: (line) => emit(line), reduce(key, values) { (globalThis.first ??= values).next(); }";
    assert_mentions(&site("a\nb\n", parts).fail("job.js"), &["key \"b\"", "only while its function runs"]);
}

#[test]
fn a_failure_shows_the_scripts_own_lines() {
    let site = site("{}\n{\n", "map(line) {\n  parse(line);\n}");
    site.write("job.js", site.read("job.js") + "import { parse } from './parse.js';\n");
    site.write("parse.js", "export function parse(text) {\n\n  return JSON.parse(text).missing;\n}\n");
    let message = site.fail("job.js --file parse.js");
    assert_mentions(&message, &["in, line 2", "SyntaxError", "parse (parse.js:3:", "map (job.js:3:"]);
    assert!(!message.contains("native") && !message.contains("task.js"), "{message}");
}

#[test]
fn deep_recursion_is_an_error_and_common_recursion_is_not() {
    let parts = "map(line) { const down = (depth) => (depth ? down(depth - 1) + 1 : 0); emit(down(Number(line))); }";
    assert_eq!(site("5000\n", parts).run("job.js"), "5000\n");
    assert_mentions(&site("1e9\n", parts).fail("job.js"), &["recurses too deep", "down (job.js:2:"]);
    assert_mentions(&site("[".repeat(1 << 20), "map: JSON.parse").fail("job.js"), &["line 1", "stack"]);
}

#[test]
fn chance_and_time_repeat_and_the_console_is_the_log() {
    let parts = "map() { emit(float(Math.random()), new Date()); console.warn('%s:', 'saw', { a: [1n, 'b'] }, new Set([null])); }";
    let site = site("once\n", parts);
    let job = "job.js --time 2001-02-03T04:05:06Z";
    let first = site.run(job);
    assert_mentions(&first, &["\t2001-02-03T04:05:06.000Z\n"]);
    assert_eq!(site.run(job), first);
    assert_ne!(site.run(&format!("{job} --seed 1")), first);
    let log = site.succeed(&format!("{job} --overwrite")).stderr;
    assert_mentions(&String::from_utf8_lossy(&log), &["saw: {a: [1n, \"b\"]} Set [null]\n"]);
}

#[test]
fn what_needs_bundling_or_node_is_refused_with_advice() {
    let site = Site::with_input("once\n");
    for (name, source, phrases) in [
        ("job.ts", "const a: number = 1;", &["is TypeScript", "wasmill new js"][..]),
        ("job.js", "import 'lodash';", &["\"lodash\"", "wasmill new js"]),
        ("job.js", "import 'node:fs';", &["\"node:fs\"", "none of Node.js's modules"]),
        ("job.js", "import './lib/../other.js';", &["no module other.js", "--file"]),
        ("job.cjs", "require('lodash');", &["an ES module", "wasmill new js"]),
        ("job.js", "crypto.randomUUID();", &["not Node.js or a browser"]),
        ("job.js", "structuredClone({});", &["not Node.js or a browser"]),
        ("job.js", "export function map() {}", &["export default job("]),
        ("job.js", "\nlet = = 1", &["SyntaxError", "job.js:2:"]),
        ("job.js", "import { emit } from 'wasmill'; emit(1);", &["only a map"]),
    ] {
        site.write(name, source);
        assert_mentions(&site.fail(name), phrases);
    }
}
