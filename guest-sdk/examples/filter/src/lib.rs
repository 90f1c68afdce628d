//! Keeps the clicks that met a server error. A click is a user, time, URL, status and size.

use wasmill_sdk::{Emitter, Job, Line, Result};

fn map(line: Line, out: &mut Emitter) -> Result {
    if line.is_blank() {
        return Ok(());
    }
    let [_user, _time, _url, status] = line.columns(b'\t')?;
    if status.parse::<u32>()? >= 500 {
        out.emit(line, ());
    }
    Ok(())
}

wasmill_sdk::job!(Job::map(map).map_only());

#[test]
fn keeps_server_errors_in_order() -> Result {
    let clicks = "u2\t1\t/a\t503\t9\nu1\t2\t/b\t404\t9\nu1\t3\t/c\t500\t9\n\n";
    let outcome = wasmill_sdk::testing::Test::new(job()).input(clicks).run()?;
    assert_eq!(outcome.output, "u2\t1\t/a\t503\t9\nu1\t3\t/c\t500\t9\n");
    Ok(())
}
