//! Sorts lines by their bytes, across all the parts.

use wasmill_sdk::{Emitter, Job, Line, Order, Result};

fn map(line: Line, out: &mut Emitter) -> Result {
    out.emit(line, ());
    Ok(())
}

wasmill_sdk::job!(Job::map(map).order(Order::Total));

#[test]
fn sorts_and_keeps_duplicates() -> Result {
    let outcome = wasmill_sdk::testing::Test::new(job()).input("b\na\tz\nb\n").run()?;
    assert_eq!(outcome.output, "a\tz\nb\nb\n");
    Ok(())
}
