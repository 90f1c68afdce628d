//! The examples, on enough data for several tasks, against plain Rust.

use std::collections::BTreeMap;

use crate::site::{Site, lines, scatter, sorted_lines};

const CLICKS: u64 = 100_000;

fn click(number: u64) -> (u64, u64, u64, u64) {
    let random = scatter(number);
    (random % 100 * (random / 100 % 30), random % 86_400, [200, 404, 500, 503][(random / 7 % 4) as usize], number)
}

fn click_line(number: u64) -> String {
    let (user, time, status, sent) = click(number);
    format!("u{user}\t{time}\t/item\t{status}\t{sent}")
}

#[test]
fn wordcount_counts_words() {
    let site =
        Site::with_input(lines(CLICKS, |number| format!(" w{}\t{}  the", scatter(number) % 5000, "long".repeat(9))));
    let (text, mut counts) = (site.read("in"), BTreeMap::new());
    text.split_whitespace().for_each(|word| *counts.entry(word).or_insert(0) += 1);
    let expected: String = counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect();
    assert_eq!(sorted_lines(&site.run("@wordcount")), sorted_lines(&expected));
}

#[test]
fn sort_orders_all_parts() {
    let site = Site::with_input(lines(CLICKS, click_line));
    assert_eq!(Vec::from_iter(site.run("@sort").lines()), sorted_lines(&site.read("in")));
    assert!(site.parts().len() > 1);
}

#[test]
fn filter_keeps_server_errors_in_order() {
    let site = Site::with_input(lines(CLICKS, click_line));
    let expected: String =
        (0..CLICKS).filter(|&number| click(number).2 >= 500).map(|number| click_line(number) + "\n").collect();
    assert_eq!(site.run("@filter"), expected);
}

#[test]
fn sessions_start_after_gaps() {
    let mut times: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    (0..CLICKS).map(click).for_each(|(user, time, ..)| times.entry(user).or_default().push(time));
    let mut expected = String::new();
    for (user, mut times) in times {
        times.sort_unstable();
        expected += &format!("u{user}\t{}\t{}\n", times.chunk_by(|a, b| b - a <= 1800).count(), times.len());
    }
    assert_eq!(sorted_lines(&Site::with_input(lines(CLICKS, click_line)).run("@sessions")), sorted_lines(&expected));
}

#[test]
fn join_adds_each_users_country() {
    let site = Site::with_input(lines(CLICKS, click_line));
    site.write("users", lines(1000, |user| format!("u{user}\tc{}", user % 9)));
    let known = (0..CLICKS).map(click).filter(|&(user, ..)| user < 1000);
    let expected: String = known.map(|(user, _, _, sent)| format!("u{user}\tc{}\t{sent}\n", user % 9)).collect();
    assert_eq!(sorted_lines(&site.run("@join -i in -i users")), sorted_lines(&expected));
}

#[test]
fn index_lists_each_words_files_once() {
    let site = Site::new();
    site.write("in/big", "x y\n".repeat(1 << 19));
    site.write("in/deep/small", "y z");
    assert_eq!(site.run("@index"), "x\tbig\ny\tbig\tdeep/small\nz\tdeep/small\n");
}
