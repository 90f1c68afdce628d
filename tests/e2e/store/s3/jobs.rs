//! Jobs that read and write S3, on a grid and with `run`, while all is well.

use super::seaweed::Bucket;
use super::{Rig, files, run};
use crate::formats::gzip;
use crate::site::{Site, assert_mentions, guest, lines, scatter};
use crate::store::cluster::{Cluster, Database, MIB, text};

const ODD_NAMES: [&str; 7] = ["a b+c.txt", "a/b.txt", "a.txt", "100%25 é?#&", "day=1/x%2Fy", "r[1].txt", "empty"];

/// Puts the same files at `in`, here and in the bucket.
fn fill(site: &Site, bucket: &Bucket, many: u64) {
    let small = (0..many).map(|number| (format!("many/{}/{number}", number % 7), text(number, 200)));
    let odd = (0..).zip(ODD_NAMES).map(|(seed, name)| (name.into(), text(seed, if name == "empty" { 0 } else { 500 })));
    let rest = [("large", 11 * MIB), ("_hidden/a", 9), ("_hidden/b", 9), ("a/.hidden", 9)];
    let all: Vec<_> = small.chain(odd).chain(rest.map(|(name, len)| (name.into(), text(1, len)))).collect();
    all.iter().for_each(|(name, content)| site.write(format!("in/{name}"), content));
    bucket.put_all(all.into_iter().map(|(name, content)| (format!("in/{name}"), content)));
    bucket.put("in-another/a", "not read");
    bucket.put("in/old_$folder$", "");
    ["in/marked", "in/a"].into_iter().for_each(|folder| bucket.mark_folder(folder));
}

#[test]
fn a_grid_reads_and_writes_the_bytes_of_a_local_run() {
    let rig = Rig::on(Cluster::of(Database::Sqlite, 2, ""));
    let Rig { grid, bucket, relay } = &rig;
    fill(&grid.site, bucket, 1100);
    grid.site.write("extra", "on the grid\n");
    grid.ok("fs put extra extra");

    let (job, local) =
        (rig.finish(":origin -i s3:in -i extra -o s3:out/a%2Fb␣é"), grid.site.summary(":origin -i in -i extra"));
    assert!(bucket.tree("out/a%2Fb é") == files(&grid.site, "out"));
    for figure in ["input_files", "hidden_files", "parts"] {
        assert!(local[figure].as_u64() > Some(1) && job["summary"][figure] == local[figure], "{figure}");
    }
    assert!(!relay.heads("continuation-token").is_empty());
    assert_mentions(relay.heads("PUT /").last().unwrap(), &["/_SUCCESS "]);

    // Its sample is of hundreds of small ranges, which share requests.
    let (words, before) = ("@sort --order total --reducers 3", relay.heads("range:").len());
    grid.assert_as_local(&rig.submit(&format!("{words} -i s3:in/large -o out")), &format!("{words} -i in/large"));
    assert!(relay.heads("range:").len() - before < 40);
}

#[test]
fn compressed_input_and_partitioned_parquet_work_as_they_do_locally() {
    let rig = Rig::new();
    let row = |id| format!("{id},{:x},{}", scatter(id), ["a/b", "é x"][id as usize % 2]);
    let table = gzip(format!("id,note,city\n{}", lines(150_000, row)));
    rig.grid.site.write("in.csv.gz", &table);
    rig.bucket.put("in.csv.gz", table);
    let write =
        "@convert --format csv --partition-by city --output-format parquet --schema id:int64,note:string,city:string";
    rig.finish(&format!("{write} --reducers 1 -i s3:in.csv.gz -o s3:table"));
    rig.grid.site.succeed(&format!("{write} --reducers 1 -i in.csv.gz -o table"));
    assert!(rig.bucket.tree("table") == files(&rig.grid.site, "table"));
    assert_eq!(rig.bucket.keys("table")[1], "city=a%2Fb/part-00000.parquet");

    let read = "@convert --format parquet --columns note --where city=a/b --output-format jsonl";
    let job = rig.grid.assert_as_local(&rig.submit(&format!("{read} -i s3:table -o out")), &format!("{read} -i table"));
    assert_eq!(job["summary"]["input_records"], 75_000);
}

#[test]
fn globs_and_single_objects_mean_what_they_do_locally() {
    let (site, bucket) = (Site::new(), Bucket::new());
    fill(&site, &bucket, 20);
    for input in ["in/*.txt", "in/**/*.txt", "in/many/[12]", "in/m*/*/1?", "in/r[1].txt", "in/day=1/", "in/_hidden/*"] {
        let output = run(&site, &bucket, &format!(":origin -i s3:{input} -o got --overwrite")).output().unwrap();
        assert!(output.status.success(), "{input}: {}", String::from_utf8_lossy(&output.stderr));
        site.run(&format!(":origin -i {input}"));
        assert!(files(&site, "got") == files(&site, "out"), "{input}");
    }
}

#[test]
fn run_uses_its_users_own_keys_and_says_when_there_are_none() {
    let (site, bucket) = (Site::with_input(">errors one\ntwo\n"), Bucket::new());
    bucket.put("in", ">errors one\ntwo\n");
    bucket.mark_folder("out");
    let job = format!("module = {:?}\nparam.job = 'named'\ninput = 's3:in'\noutput = 's3:out'", guest("probe"));
    site.write("jobs/job.toml", bucket.words(&job));
    let said = |command: &mut std::process::Command| {
        let output = command.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let fails = |command: &mut std::process::Command, phrases: &[&str]| {
        let (status, message) = said(command);
        assert_eq!(status, 1, "{message}");
        assert_mentions(&message, phrases);
    };
    let job = || run(&site, &bucket, "jobs/job.toml");
    fails(job().env_remove("AWS_ACCESS_KEY_ID"), &["set AWS_ACCESS_KEY_ID"]);
    fails(job().env("AWS_SECRET_ACCESS_KEY", "wrong"), &["403 SignatureDoesNotMatch", "keys"]);
    fails(job().arg("--overwrite"), &["--overwrite is refused on S3"]);
    fails(&mut run(&site, &bucket, ":numbers -i s3:in -o s3:out"), &[&bucket.words("s3:in, line 1")]);
    assert_eq!(bucket.keys("out"), [""; 0]);

    assert_eq!(said(&mut job()), (0, String::new()));
    site.run(":named");
    assert!(bucket.tree("out") == files(&site, "out") && site.names("out").contains(&"errors".into()));
    fails(&mut job(), &["already holds"]);
}

#[test]
fn a_job_that_cannot_work_on_s3_is_refused_and_leaves_nothing() {
    let rig = Rig::new();
    ["in/a", "taken/part-00000", "object"].into_iter().for_each(|key| rig.bucket.put(key, "text\n"));
    rig.bucket.put("done/_SUCCESS", "");
    rig.grid.site.write("broken.wasm", "not a module");
    for (words, cause) in [
        ("@sort -i s3:in -o s3:out --overwrite", "--overwrite is refused on S3"),
        ("@sort -i s3:missing -o s3:out", "missing matches no files"),
        ("@sort -i s3:in/*.csv -o s3:out", "matches no files"),
        ("@sort -i s3:in/[a -o s3:out", "cannot be used"),
        ("@sort -i s3:in -o s3:in/out", "overlaps"),
        ("@sort -i s3:t*/* -o s3:taken", "overlaps"),
        ("@sort -i s3:in -o s3:taken", "already holds part-00000"),
        ("@sort -i s3:in -o s3:done", "already holds _SUCCESS"),
        ("@sort -i s3:in -o s3:object", "an object of that name"),
        ("@sort -i s3:in -i missing -o s3:out", "missing"),
        ("s3:job.wasm -i s3:in -o s3:out", "only inputs and the output"),
        ("broken.wasm -i s3:in -o s3:out", "broken.wasm"),
    ] {
        assert_mentions(&rig.refusal(words), &[cause]);
    }
    assert_eq!(rig.grid.json("job ls"), serde_json::json!([]));
    rig.assert_leaves_nothing("out");
    assert_eq!(rig.bucket.keys("in"), ["a"]);
}
