//! Keeps the rows whose `status` is a server error, in any format that has fields.

use wasmill_sdk::{Emitter, Job, Result, Row};

fn map(click: Row, out: &mut Emitter) -> Result {
    if click.get::<u32>("status")? >= 500 {
        out.emit(click, ());
    }
    Ok(())
}

wasmill_sdk::job!(Job::map_rows(map).map_only());

#[test]
fn keeps_server_errors_in_order() -> Result {
    let clicks =
        [("/a", "503"), ("/b", "404")].map(|(url, status)| wasmill_sdk::object! { "url" => url, "Status" => status });
    let outcome = wasmill_sdk::testing::Test::new(job()).rows(clicks).run()?;
    assert_eq!(outcome.output, "{\"url\":\"/a\",\"Status\":\"503\"}\n");
    Ok(())
}
