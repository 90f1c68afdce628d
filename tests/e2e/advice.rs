//! The wasteful patterns that a finished job is checked for, each with a job that is spared the advice.

use serde_json::Value;

use crate::site::{Site, assert_mentions};

const MANY: usize = 600_000;

/// Each pattern and its finding, on a line.
fn advice(site: &Site, words: &str) -> String {
    let line = |it: &Value| format!("{}: {}\n", it["pattern"].as_str().unwrap(), it["finding"].as_str().unwrap());
    site.summary(words)["advice"].as_array().unwrap().iter().map(line).collect()
}

fn pairs(key: impl Fn(usize) -> String) -> Site {
    Site::with_input((0..MANY).map(|number| format!("{}\t1\n", key(number))).collect::<String>())
}

#[test]
fn a_hot_key_is_named_with_its_exact_count() {
    let site = pairs(|number| if number % 10 == 0 { number.to_string() } else { "null".into() });
    let found = advice(&site, ":count-values");
    assert_mentions(&found, &["hot-key: The key \"null\" has 540,000 of the 600,000 records shuffled (90%)"]);
    assert_eq!(advice(&site, ":own-sum"), "");
}

#[test]
fn an_aggregation_is_told_to_combine_and_a_useless_combiner_to_go() {
    let site = pairs(|number| (number % 1000).to_string());
    assert_mentions(
        &advice(&site, ":own-sum --combiner none"),
        &["no-combiner: It shuffled 600,000 records", "only 1,000 keys"],
    );
    assert_eq!([":own-sum", ":pairs"].map(|job| advice(&site, job)), [""; 2]);
    let site = pairs(|number| number.to_string());
    assert_eq!(
        advice(&site, ":own-sum"),
        "idle-combiner: The combiner took 600,000 records and left 600,000 (100%).\n"
    );
    assert_eq!(advice(&site, ":own-sum --combiner none"), "");
}

#[test]
fn too_few_parts_and_too_many_are_both_noticed() {
    let site = pairs(|number| format!("{number:030}"));
    assert_mentions(
        &advice(&site, ":pairs --reducers 1"),
        &["one-reducer: One reducer, on one core, wrote all 18.9 MiB"],
    );
    assert_mentions(&advice(&site, ":pairs --reducers 400"), &["tiny-outputs: It wrote 400 files of 48.3 KiB"]);
    assert_eq!(advice(&site, ":pairs"), "");
}

#[test]
fn large_side_files_an_endless_line_and_a_near_limit_are_noticed() {
    let site = Site::with_input("a\t1\n");
    site.write("side", vec![b'x'; 20 << 20]);
    assert_mentions(
        &advice(&site, ":pairs --file side"),
        &["large-side-files: Each task is given 20.0 MiB", "input is 4 B"],
    );
    assert_mentions(&advice(&site, ":length -i side"), &["unsplit: One task had to read 20.0 MiB of side"]);
    let fuel = site.summary(":length --fuel 1M")["margins"]["fuel"]["used"].as_f64().unwrap();
    assert_mentions(
        &advice(&site, &format!(":length --fuel {}", (fuel / 0.9).round())),
        &["near-limit:", "90% of its --fuel"],
    );
    assert_eq!(advice(&site, &format!(":length --fuel {}", 2.0 * fuel)), "");
}
