//! Hadoop Streaming's command lines, on a grid.

use serde_json::json;

use super::cluster::Cluster;
use crate::hadoop::{MAP, REDUCE};
use crate::site::{assert_mentions, guest};

fn streaming(grid: &Cluster, line: &str) -> String {
    let output = grid.command("streaming").args(shlex::split(line).unwrap()).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn hdfs_is_the_grid_and_a_job_is_the_same_as_toml_and_as_json() {
    let grid = Cluster::up_with_interpreters();
    let module = std::fs::read(guest("hadoop")).unwrap();
    grid.site.write("c.wasm", &module);
    grid.put("/jobs/c.wasm", &module);
    grid.put("/jobs/reduce.py", REDUCE);
    grid.site.write("map", MAP);
    grid.site.write("cleaning.py", "clean = str.lower");
    grid.put("/data/a", "to be or\nnot to be\n");
    let counts = "be\t2\nnot\t1\nor\t1\nto\t2\n";

    let count = "-files hdfs://name:8020/jobs/reduce.py,cleaning.py -mapper map -reducer reduce.py -input hdfs:///data";
    streaming(&grid, &format!("{count} -output hdfs://name:8020/counts"));
    grid.assert_holds("/counts/part-00000", counts);

    grid.site.write("job.toml", streaming(&grid, &format!("{count} -output again --print-job")));
    grid.ok("submit job.toml");
    grid.assert_holds("again/part-00000", counts);

    let hadoop = json!({ "mapper": "c.wasm words LongValueSum:", "reducer": "aggregate" });
    let job = json!({ "input": "/data", "output": "/rest", "file": ["/jobs/c.wasm"], "hadoop": hadoop });
    assert_eq!(grid.http("POST /api/v1/jobs?wait=60", &[], job.to_string()).json()["state"], "succeeded");
    grid.assert_holds("/rest/part-00000", counts);

    let tell = "-mapper 'c.wasm tell mapreduce_map_input_file mapreduce_job_id' -input /data -output /told --time 5";
    let id: u64 =
        streaming(&grid, &format!("{tell} -D mapreduce.job.name=nightly -background")).trim().parse().unwrap();
    grid.ok(&format!("job wait {id}"));
    grid.assert_holds("/told/part-00000", format!("2 /data/a job_5000_{id:04}\t\n"));
    assert_mentions(&grid.ok("job ls --label name=nightly"), &["c.wasm tell"]);
}
