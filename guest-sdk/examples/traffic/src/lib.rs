//! Adds up the `bytes` of each `user`, in any format that has fields.

use wasmill_sdk::{Combiner, Emitter, Job, Result, Row, Text};

fn map(click: Row, out: &mut Emitter) -> Result {
    out.emit(click.get::<Text>("user")?, click.get::<u64>("bytes")?);
    Ok(())
}

wasmill_sdk::job!(Job::map_rows(map).combiner(Combiner::Sum));

#[test]
fn sums_by_user() -> Result {
    let clicks = [("u2", 5), ("u1", 7), ("u2", 1)]
        .map(|(user, bytes)| wasmill_sdk::object! { "user" => user, "bytes" => bytes });
    assert_eq!(wasmill_sdk::testing::Test::new(job()).rows(clicks).run()?.output, "u1\t7\nu2\t6\n");
    Ok(())
}
