//! Joins clicks (the first input) with users (the second) into user, country and bytes sent.
//!
//! A secondary sort puts a user's own rows before their clicks, so the clicks can stream through.

use wasmill_sdk::{Emitter, Job, Key, Line, Result, SortedBy, Text, Values};

const USER: u8 = 0;
const CLICK: u8 = 1;

fn map(line: Line, out: &mut Emitter) -> Result {
    if line.is_blank() {
        return Ok(());
    }
    if line.input() == 0 {
        let [user, _time, _url, _status, sent] = line.columns(b'\t')?;
        out.emit(user, SortedBy(CLICK, sent));
    } else {
        let [user, country] = line.columns(b'\t')?;
        out.emit(user, SortedBy(USER, country));
    }
    Ok(())
}

fn reduce(user: Key, rows: &mut Values, out: &mut Emitter) -> Result {
    let mut countries = Vec::new();
    while let Some(SortedBy(table, field)) = rows.next::<SortedBy<u8, Text>>() {
        if table == USER {
            countries.push(field.to_vec());
        } else {
            for country in &countries {
                out.emit(user, (country, field));
            }
        }
    }
    Ok(())
}

wasmill_sdk::job!(Job::map(map).reduce(reduce));

#[test]
fn joins_clicks_that_have_a_user() -> Result {
    let clicks = "u1\t1\t/a\t200\t10\nu9\t2\t/b\t200\t20\nu1\t3\t/c\t200\t5\n";
    let outcome = wasmill_sdk::testing::Test::new(job()).input(clicks).input("u1\tfr\n \nu2\tde\n").run()?;
    assert_eq!(outcome.output, "u1\tfr\t10\nu1\tfr\t5\n");
    Ok(())
}
