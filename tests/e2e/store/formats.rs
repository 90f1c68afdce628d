//! Formats on a grid, where a file's pieces and columns come from other nodes.

use rustix::process::Signal;

use super::cluster::{Cluster, Database};
use super::job_faults::{busy_node, tasks, three_nodes};
use crate::formats::{gzip, table};
use crate::site::{assert_mentions, lines, scatter};

fn put(grid: &Cluster, name: &str, content: impl AsRef<[u8]>) {
    grid.site.write(name, content);
    grid.ok(&format!("fs put {name} {name}"));
}

#[test]
fn a_grid_reads_and_writes_each_format_as_a_local_run_does() {
    let grid = three_nodes(Database::Sqlite);
    put(&grid, "table.csv", table(120_000));
    put(&grid, "table.csv.gz", gzip(table(120_000)));
    let convert = "-i table.csv --format csv --reducers 1 --output-format";
    grid.site.succeed(&format!("@convert {convert} parquet --schema id:int64,note:string -o parquet"));
    grid.site.succeed(&format!("@convert {convert} records -o records"));
    grid.ok("fs put parquet parquet");
    grid.ok("fs put records records");
    for words in [
        "@convert -i table.csv --format csv --output-format parquet --schema id:int64,note:string",
        ":row-ids -i table.csv.gz --format csv --order total --compress zstd",
        "@convert -i parquet --format parquet --columns note --output-format jsonl",
        ":length -i records --format records --partition-by key --output-format records",
    ] {
        let id = grid.submit(&format!("{words} -o out --overwrite"));
        assert_eq!(grid.assert_as_local(&id, words)["summary"]["input_records"], 120_000);
    }
    assert_mentions(&grid.submit_in_vain("@sort -i parquet -o other"), &["add --format parquet"]);
}

#[test]
fn a_job_outlives_the_node_that_decoded_its_input() {
    for stage in ["map", "reduce"] {
        let grid = three_nodes(Database::Sqlite);
        put(
            &grid,
            "in.gz",
            gzip(lines(400, |n| String::from_iter((0..1024).map(|it| format!("{:016x}", scatter(n << 10 | it)))))),
        );
        let turns = if stage == "map" { 10_000_000 } else { 60_000_000 };
        let words = format!(":slow --param {stage}-turns={turns} --reducers 6 --fuel 1000T -i in.gz");
        let id = grid.submit(&format!("{words} -o out --no-speculation"));
        busy_node(&grid, &id, stage);
        let decoder = tasks(&grid, &id, "decode")[0]["node"].to_string();
        grid.signal(&format!("n{decoder}"), Signal::KILL);
        assert_mentions(
            &grid.assert_as_local(&id, &words)["retries"].to_string(),
            &[&format!("node {decoder} was lost")],
        );
    }
}
