//! Counts each user's sessions and clicks. A secondary sort brings the clicks in order of time.

use wasmill_sdk::{Emitter, Job, Key, Line, Result, Sorted, Values};

const MAX_GAP_SECONDS: u64 = 1800;

fn map(line: Line, out: &mut Emitter) -> Result {
    if line.is_blank() {
        return Ok(());
    }
    let [user, time] = line.columns(b'\t')?;
    out.emit(user, Sorted(time.parse::<u64>()?));
    Ok(())
}

fn reduce(user: Key, times: &mut Values, out: &mut Emitter) -> Result {
    let (mut sessions, mut clicks, mut last) = (0u64, 0u64, None);
    for Sorted(time) in times.iter::<Sorted<u64>>() {
        if last.is_none_or(|last| time - last > MAX_GAP_SECONDS) {
            sessions += 1;
        }
        clicks += 1;
        last = Some(time);
    }
    out.emit(user, (sessions, clicks));
    Ok(())
}

wasmill_sdk::job!(Job::map(map).reduce(reduce));

#[test]
fn a_long_gap_starts_a_session() -> Result {
    let clicks = "u1\t3601\nu1\t0\n\t\t\nu2\t7\nu1\t1800\n";
    let outcome = wasmill_sdk::testing::Test::new(job()).input(clicks).run()?;
    assert_eq!(outcome.output, "u1\t2\t3\nu2\t1\t1\n");
    Ok(())
}
