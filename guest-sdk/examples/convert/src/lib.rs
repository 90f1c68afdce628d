//! Passes rows through as they are, so that `--format` and `--output-format` convert them.

use wasmill_sdk::{Emitter, Job, Result, Row};

fn map(row: Row, out: &mut Emitter) -> Result {
    out.emit(row, ());
    Ok(())
}

wasmill_sdk::job!(Job::map_rows(map).map_only());

#[test]
fn a_row_keeps_its_names_and_types() -> Result {
    let rows = [wasmill_sdk::object! { "user" => "ada", "visits" => [1.5, 2.0], "left" => None::<u8> }];
    let outcome = wasmill_sdk::testing::Test::new(job()).rows(rows).run()?;
    assert_eq!(outcome.output, "{\"user\":\"ada\",\"visits\":[1.5,2.0],\"left\":null}\n");
    Ok(())
}
