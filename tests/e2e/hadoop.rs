//! Hadoop Streaming's command lines, on this machine. The figures are what Hadoop's own classes give.

use std::process::{Command, Output};

use crate::formats::gzip;
use crate::python::zip_of;
use crate::site::{CACHE, PROGRAM, Site, assert_mentions, guest, lines, scatter};

const PARTITIONER: &str = "-partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner";
const COMPARATOR: &str =
    "-D mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator";

pub const MAP: &str = include_str!("hadoop/map.py");
pub const REDUCE: &str = include_str!("hadoop/reduce.py");

/// A site with one input, and the C programs as `c.wasm`.
fn site(input: impl AsRef<[u8]>) -> Site {
    let site = Site::with_input(input);
    std::fs::copy(guest("hadoop"), site.path("c.wasm")).unwrap();
    site
}

impl Site {
    /// Runs `wasmill` with a line as a shell would split it.
    fn shell(&self, line: &str) -> Output {
        let mut command = Command::new(PROGRAM);
        command.current_dir(self.path("")).env("WASMILL_CACHE", CACHE).args(shlex::split(line).unwrap());
        command.output().unwrap()
    }

    /// The input is `in` and the output `out`, unless the line gives others.
    fn streaming(&self, line: &str) -> Output {
        let input = if line.contains("-input ") { "" } else { "-input in" };
        self.shell(&format!("streaming {input} -output out {line} --local --overwrite"))
    }

    /// Runs a job that must succeed, and returns what it said on standard error.
    #[track_caller]
    fn notes(&self, line: &str) -> String {
        let Output { status, stderr, .. } = self.streaming(line);
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stderr).unwrap()
    }

    /// The same, and returns the text of its parts.
    #[track_caller]
    fn stream(&self, line: &str) -> String {
        self.notes(line);
        self.text()
    }

    #[track_caller]
    fn refuse(&self, line: &str, status: i32, phrases: &[&str]) {
        let output = self.streaming(line);
        assert_mentions(&String::from_utf8_lossy(&output.stderr), phrases);
        assert_eq!((output.status.code(), self.path("out").exists()), (Some(status), false), "{line}");
    }

    /// The number of the part that has a line which starts so.
    fn part_of(&self, start: &str) -> usize {
        self.parts()
            .values()
            .position(|it| String::from_utf8_lossy(it).lines().any(|it| it.starts_with(start)))
            .unwrap()
    }
}

#[test]
fn a_word_count_has_one_part_and_its_counters() {
    let site = site("to be or\r\nnot to be\n".repeat(70_000));
    for job in [
        "-mapper 'c.wasm words' -reducer 'c.wasm sum' -file c.wasm",
        "-mapper './c.wasm words' -combiner 'other sum' -reducer 'other sum' -files c.wasm,c.wasm#other",
        "-mapper 'c.wasm words LongValueSum:' -reducer aggregate",
    ] {
        let output = site.streaming(&format!("{job} -D mapred.map.tasks=1 --json"));
        assert_eq!(site.text(), "be\t140000\nnot\t70000\nor\t70000\nto\t140000\n", "{job}");
        assert_eq!(site.names("out"), ["_SUCCESS", "part-00000"]);
        let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(summary["counters"], serde_json::json!({ "words.mappers": 1 }));
        assert_eq!(summary["shuffle_records"] == 4, !job.ends_with("-file c.wasm"), "{job}");
        assert_eq!(output.stderr, b"reporter:counter:a,b,c,1\n");
    }
}

#[test]
fn python_scripts_run_however_they_are_named() {
    let site = site("To be or\nnot to be\n");
    for name in ["map.py", "bin/map", "package/map.py"] {
        site.write(name, MAP);
    }
    site.write("reduce.py", REDUCE);
    site.write("cleaning.py", "clean = str.lower");
    site.write("lib.zip", zip_of(&[("cleaning.py", "clean = str.lower")]));
    let whole = site.path("map.py").display().to_string();
    for job in [
        "-file map.py cleaning.py -file reduce.py -mapper map.py -combiner reduce.py -reducer 'reduce.py 2'",
        "-files bin/map,cleaning.py,reduce.py#sum -mapper ./map -reducer '/usr/bin/python -u sum 2'",
        &format!("-file {whole} -mapper {whole} -archives lib.zip#lib -cmdenv PYTHONPATH=lib -reducer './reduce.py 2'"),
        "-files package,cleaning.py -mapper package/map.py -reducer 'python3 reduce.py 2'",
    ] {
        let summary = site.streaming(&format!("{job} --json"));
        assert!(summary.status.success(), "{job}: {}", String::from_utf8_lossy(&summary.stderr));
        assert_eq!(site.text(), "be\t2\nto\t2\n", "{job}");
        let summary: serde_json::Value = serde_json::from_slice(&summary.stdout).unwrap();
        assert_eq!(summary["counters"], serde_json::json!({ "lines.in": 2 }));
    }
}

#[test]
fn a_script_that_fails_says_where() {
    let site = site("a\n");
    site.write("map.py", MAP);
    site.write("old.py", "#!/usr/bin/env python\nimport sys\nprint sys.stdin.read()\n");
    site.refuse("-mapper map.py", 1, &["No module named 'cleaning'", "map.py"]);
    site.refuse("-mapper cat -reducer old.py", 1, &["Python 2", "old.py"]);
}

#[test]
fn every_key_has_its_tab() {
    let site = site("b\na\t\nc\t1\t2");
    for job in ["", "-mapper cat", "-mapper /bin/cat -reducer cat", "-mapper cat -reducer IdentityReducer"] {
        assert_eq!(site.stream(job), "a\t\nb\t\nc\t1\t2\n", "{job}");
    }
    assert_eq!(site.stream("-mapper cat -reducer NONE"), "b\t\na\t\nc\t1\t2\n");
    assert_eq!(site.stream("-mapper cat -reducer 'c.wasm show'"), "a<9><a>b<9><a>c<9>1<9>2<a>\t\n");
    assert_eq!(site.stream("-mapper \"c.wasm say 'x y' a\\d\" -numReduceTasks 0 -reducer sort"), "x y\t\na\\d\t\n");
    assert_eq!(site.stream("-mapper cat -reducer NONE -D stream.map.output=keyonlytext"), "b\na\t\nc\t1\t2\n");
}

#[test]
fn separators_and_counts_of_fields_say_where_keys_end() {
    let site = site("b.1.x.y\na.2\n");
    let map = "-mapper cat -D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2";
    for (more, expected) in [
        ("", "a.2\t\nb.1\tx.y\n"),
        ("-D mapred.textoutputformat.separator=,", "a.2,\nb.1,x.y\n"),
        ("-reducer 'c.wasm show' -D stream.reduce.input.field.separator=::", "a.2::<a>b.1::x.y<a>\t\n"),
        ("-reducer cat -Dstream.reduce.output.field.separator=.", "a\t2\t\nb\t1\tx.y\n"),
        (
            "-reducer cat -D stream.reduce.output.field.separator=. -jobconf stream.num.reduce.output.key.fields=2",
            "a.2\t\t\nb.1\tx\ty\n",
        ),
    ] {
        assert_eq!(site.stream(&format!("{map} {more}")), expected, "{more}");
    }
}

#[test]
fn a_combiner_keeps_a_key_of_several_fields_whole() {
    let site = site("a\tx\t1\na\ty\t2\na\tx\t3\n");
    let job = "-mapper cat -combiner 'c.wasm sum' -D stream.num.map.output.key.fields=2";
    assert_eq!(site.stream(&format!("{job} -D mapreduce.output.textoutputformat.separator==")), "a\tx=4\na\ty=2\n");
}

#[test]
fn keys_go_to_the_parts_that_hadoop_sends_them_to() {
    let site = site("a\nhello\né\n11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n");
    site.stream("-mapper cat -D mapred.reduce.tasks=12");
    assert_eq!(
        ["a", "hello", "é"].map(|key| site.part_of(key)),
        [128, 127_791_473, (1 << 31) - 1017].map(|it| it % 12)
    );
    assert_eq!(site.parts().len(), 12);

    let job = format!("-mapper cat -numReduceTasks 12 {PARTITIONER} -D map.output.key.field.separator=.");
    for fields in [
        "-D mapreduce.partition.keypartitioner.options=-k1,2",
        &format!("-D mapred.text.key.partitioner.options=-k1,2 {COMPARATOR} -D mapred.text.key.comparator.options=-r"),
        "-D num.key.fields.for.partition=2",
    ] {
        site.stream(&format!("{job} {fields}"));
        assert_eq!(["11.12.1.1", "11.12.1.2", "11.14", "11.11"].map(|key| site.part_of(key)), [3, 3, 5, 2], "{fields}");
    }
    site.stream(&job);
    assert_eq!(["a", "hello", "é"].map(|key| site.part_of(key)), [97, 99_162_322, 233].map(|it| it % 12));
}

#[test]
fn a_reducer_with_no_input_writes_nothing() {
    let (site, job) = (site("a\n"), "-mapper cat -reducer 'c.wasm tell mapreduce_task_partition' -numReduceTasks 3");
    assert_eq!((site.stream(job), site.parts().len()), ("1 2\t\n".into(), 3));
    site.stream(&format!("{job} -lazyOutput"));
    assert_eq!(site.names("out"), ["_SUCCESS", "part-00002"]);
}

#[test]
fn no_input_makes_an_empty_part_unless_output_is_lazy() {
    let site = site("");
    for job in ["-reducer aggregate", "-reducer NONE", "-reducer 'c.wasm fail'"] {
        assert_eq!((site.stream(job), site.parts().len()), (String::new(), 1));
        site.stream(&format!("{job} -lazyOutput"));
        assert_eq!(site.names("out"), ["_SUCCESS"]);
    }
}

#[test]
fn a_comparator_orders_keys_by_their_fields() {
    let site = site("b,10\nb,9\na,abc\nc\na,1e3\na,-2.5\nb,9\n");
    let job = format!("-mapper cat {COMPARATOR} -D mapreduce.map.output.key.field.separator=,");
    for (options, expected) in [
        ("-k2,2n", "c a,-2.5 a,abc a,1e3 b,9 b,9 b,10 "),
        ("-k1,1 -k2,2nr", "a,1e3 a,abc a,-2.5 b,10 b,9 b,9 c "),
        ("-r -k2.2,2.2 -k1,1", "a,1e3 a,abc a,-2.5 b,10 c b,9 b,9 "),
    ] {
        let sorted = site.stream(&format!("{job} -D 'mapreduce.partition.keycomparator.options={options}'"));
        assert_eq!(sorted.replace("\t\n", " "), expected, "{options}");
    }
}

#[test]
fn a_combiner_reads_keys_in_the_comparators_order() {
    let site = site("u\t10\nu\t9\nu\t30\n");
    site.write("first.py", "print(input())");
    let job = format!("-mapper cat -combiner first.py -reducer cat {COMPARATOR} -D stream.num.map.output.key.fields=2");
    let options = "-D 'mapreduce.partition.keycomparator.options=-k1,1 -k2,2nr' -D mapreduce.job.maps=1";
    assert_eq!(site.stream(&format!("{job} {options}")).trim_end(), "u\t30");
}

#[test]
fn many_keys_are_sorted_as_numbers_across_maps() {
    let number = |index| (scatter(index) % 2_000_000) as i64 - 1_000_000;
    let site = site(lines(200_000, |index| format!("{}\t1", number(index))));
    let sorted = site.stream(&format!("-mapper cat {COMPARATOR} -D mapred.text.key.comparator.options=-nr"));
    let mut numbers = Vec::from_iter((0..200_000).map(number));
    numbers.sort_unstable_by(|a, b| b.cmp(a));
    assert!(sorted == lines(200_000, |index| format!("{}\t1", numbers[index as usize])));
}

#[test]
fn aggregate_has_each_of_hadoops_types() {
    let records = |records: &str| records.replace(' ', "\n").replace('=', "\t");
    let site = site(records(
        "LongValueSum:a:b=5 DoubleValueSum:c=1 LongValueMax:d=-7 LongValueMin:e=+3 StringValueMax:f=9 StringValueMin:g=9 \
         UniqValueCount:h=x UniqValueCount:h=y ValueHistogram:i=x ValueHistogram:i=y=4 doublevaluesum:j=1e7 \
         StringValueMax:k=\u{ff01}",
    ));
    // This one is mapped by another task.
    let more = "LongValueSum:a:b=-1 DoubleValueSum:c=2 LongValueMax:d=-9 LongValueMin:e=10 StringValueMax:f=10 \
                StringValueMin:g=10 UniqValueCount:h=x ValueHistogram:i=x ValueHistogram:i=z StringValueMax:k=😀 ";
    site.write("more", records(more) + &"LongValueSum:z\t1\n".repeat(70_000));
    let expected = "c=3.0 d=-7 e=3 a:b=4 z=70000 f=9 k=\u{ff01} g=10 h=2 \
                    i=3=1=2=4=2.3333333333333335=1.247219128924647 j=1.0E7 ";
    assert_eq!(site.stream("-input in,more -mapper cat -reducer aggregate"), records(expected));
}

#[test]
fn aggregate_names_what_it_cannot_add() {
    let job = "-mapper cat -reducer aggregate";
    site("word\t1\n").refuse(job, 1, &["key \"word\"", "must start with one of LongValueSum:"]);
    site("LongValueSum:a\t1.5\n").refuse(job, 1, &["key \"LongValueSum:a\"", "\"1.5\" is not a whole number"]);
    site("LongValueSum:a\t-9223372036854775808\n".repeat(2)).refuse(job, 1, &["key \"LongValueSum:a\"", "overflows"]);
}

#[test]
fn rawbytes_have_their_lengths_before_them() {
    let site = site("b\na\n");
    let read =
        "<0><0><0><8><0><0><0><0><0><0><0><0><0><0><0><2><1>b<0><0><0><8><0><0><0><0><0><0><0><2><0><0><0><2><1>a";
    assert_eq!(site.stream("-mapper 'c.wasm show' -D stream.map.input=rawbytes"), format!("{read}\t\n"));

    let framed = "-mapper 'c.wasm frame' -D stream.map.output=rawbytes";
    let pairs = "<0><0><0><1>a<0><0><0><4><a><9><0><ff><0><0><0><1>b<0><0><0><4><a><9><0><ff>\t\n";
    assert_eq!(site.stream(&format!("{framed} -reducer 'c.wasm show' -D stream.reduce.input=rawbytes")), pairs);
    let hex = "61\t0a 09 00 ff\n62\t0a 09 00 ff\n";
    assert_eq!(site.stream(framed), hex);

    site.stream(&format!("{framed} -outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat"));
    std::fs::rename(site.path("out"), site.path("pairs")).unwrap();
    let again = "-input pairs -inputformat org.apache.hadoop.mapred.SequenceFileInputFormat";
    site.refuse(&format!("{again} -io rawbytes -mapper 'c.wasm say a'"), 1, &["end within a record"]);
    site.refuse(&format!("{again} -io rawbytes -mapper 'c.wasm say text'"), 1, &["above the limit", "big-endian"]);
    assert_eq!(site.stream(&format!("{again} -mapper 'c.wasm show' -D stream.map.input=rawbytes")), pairs);
    assert_eq!(site.stream(&format!("{again} -io rawbytes -mapper cat -reducer cat")), hex);
    assert_eq!(site.stream(&format!("{again} -mapper cat")), hex);
}

#[test]
fn input_formats_give_keys_as_hadoops_do() {
    let site = site("a=1=2\r\nb\n");
    let pairs = "-inputformat KeyValueTextInputFormat -D key.value.separator.in.input.line==";
    for (job, expected) in [
        (format!("{pairs} -mapper 'c.wasm show' -D stream.map.input.field.separator=,"), "a,1=2<a>b,<a>\t\n"),
        (format!("{pairs} -mapper org.apache.hadoop.mapred.lib.IdentityMapper"), "a\t1=2\nb\t\n"),
        (format!("{pairs} -mapper cat -D stream.map.input.ignoreKey=true"), "\t\n1=2\t\n"),
        ("-mapper cat -D stream.map.input.ignoreKey=false".into(), "0\ta=1=2\n7\tb\n"),
        ("-mapper 'c.wasm show' -D textinputformat.record.delimiter==".into(), "a<a>1<a>2<d><a>b<a><a>\t\n"),
    ] {
        assert_eq!(site.stream(&job), expected, "{job}");
    }
}

#[test]
fn each_codec_writes_parts_that_the_next_job_reads() {
    let (site, expected) = (site(lines(1000, |it| format!("{it:04}"))), lines(1000, |it| format!("{it:04}\t")));
    for (codec, ending) in
        [("Default", "deflate"), ("Gzip", "gz"), ("BZip2", "bz2"), ("Snappy", "snappy"), ("ZStandard", "zst")]
    {
        let codec = format!("-D mapred.output.compression.codec=org.apache.hadoop.io.compress.{codec}Codec");
        let job = format!("-mapper cat -D mapreduce.output.fileoutputformat.compress=true {codec}");
        site.notes(&format!("{job} -output {ending}"));
        assert_eq!(site.stream(&format!("-mapper cat -input {ending}/part-00000.{ending}")), expected);
        site.notes(&format!("{job} -output {ending} -outputformat SequenceFileOutputFormat"));
        let again = format!("-mapper cat -input {ending}/part-00000 -inputformat SequenceFileAsTextInputFormat");
        assert_eq!(site.stream(&again), expected);
    }
}

#[test]
fn programs_find_the_job_in_their_environment() {
    let site = site("1\n");
    site.write("logs/a", "1\n2\n");
    site.write("conf.xml", "<configuration><property><name>my.size</name><value>3</value></property></configuration>");
    let job = "-input in logs -conf conf.xml -D mapred.job.name=nightly -D my.own-flag=a=b -cmdenv 'MODE=x y' --time 5";
    let told =
        |role: &str, names: &str| site.stream(&format!("{job} -{role} 'c.wasm tell {names}'")).replace("\t\n", "|");
    let own = "mapreduce_map_input_file map_input_file mapreduce_task_partition mapreduce_task_attempt_id";
    assert_eq!(
        told("mapper", own),
        "1 in in 0 attempt_5000_0000_m_000000_0|2 logs/a logs/a 1 attempt_5000_0000_m_000001_0|"
    );
    assert_eq!(told("reducer", own), "3 - - 0 attempt_5000_0000_r_000000_0|");
    let shared = "mapreduce_job_id mapreduce_job_name mapred_job_name mapreduce_job_reduces my_size my_own_flag MODE";
    assert_eq!(told("reducer", shared), "3 job_5000_0000 nightly nightly 1 3 a=b x y|");
    let job = "-D mapreduce.map.env=A=1,B=2 -D mapreduce.map.env.B=3 -D mapreduce.reduce.env.A=1";
    assert_eq!(site.stream(&format!("{job} -mapper 'c.wasm tell A B'")), "1 1 3\t\n");
}

#[test]
fn a_file_is_cut_only_where_hadoop_would_cut_it() {
    let text = lines(3000, |it| format!("{:0999}", scatter(it)));
    let (site, count) = (site(&text), "-mapper 'c.wasm tell' -reducer NONE");
    site.write("other", &text);
    site.write("in.gz", gzip(lines(300_000, |it| format!("{:x}", scatter(it)))));
    for (job, expected) in [
        ("-input in", "1500 1500 "),
        ("-input in -input other", "3000 3000 "),
        ("-input in -D mapred.min.split.size=9223372036854775807", "3000 "),
        ("-input in.gz -D mapreduce.job.maps=100", "300000 "),
    ] {
        assert_eq!(site.stream(&format!("{count} {job}")).replace("\t\n", " "), expected, "{job}");
    }
}

#[test]
fn files_folders_and_archives_have_hadoops_names() {
    let site = site("");
    ["a", "b", "tables/c", "tables/deep/d"].iter().for_each(|name| site.write(name, name));
    site.write("t.zip", zip_of(&[("a", "a")]));
    let job = "-files a,b#alias,tables -archives t.zip,t.zip#t -file tables/c -cacheFile b#old";
    let read = site.stream(&format!("{job} -mapper 'c.wasm files a b alias tables/deep/d t.zip/a t/a c old'"));
    assert_eq!(read, "abtables/deep/daatables/cb\t\n");
}

#[test]
fn a_printed_job_runs_as_the_command_line_does() {
    let site = site("b 10\na 9\n");
    let line = format!("-mapper 'c.wasm words' -reducer cat {COMPARATOR} -D mapred.text.key.comparator.options=-n");
    let printed =
        site.streaming(&format!("{line} -D mapreduce.job.priority=HIGH -D mapred.job.queue.name=ads --print-job"));
    assert_mentions(&String::from_utf8_lossy(&printed.stdout), &["priority = 1\n", "queue = \"ads\"\n", "[hadoop]\n"]);
    assert!(!site.path("out").exists());
    let secret = site.streaming("-D fs.s3a.secret.key=swordfish --print-job");
    assert!(
        secret.status.success() && !String::from_utf8_lossy(&[secret.stdout, secret.stderr].concat()).contains("fish")
    );
    site.write("job.toml", &printed.stdout);
    assert_eq!(site.run("job.toml"), "a\t1\nb\t1\n9\t1\n10\t1\n");
    assert_eq!(site.stream(&line), "a\t1\nb\t1\n9\t1\n10\t1\n");
    assert_mentions(&site.fail("job.toml --hadoop mapreduce.job.reduces=2"), &["has no key"]);
}

#[test]
fn needless_tuning_is_noted() {
    let tuning = "-D mapreduce.task.io.sort.mb=512 -D mapred.compress.map.output=true -D my.own=1 -libjars a.jar";
    let notes = site("a").notes(&format!("-mapper cat {tuning} -D mapred.text.key.comparator.options=-n"));
    assert_mentions(
        &notes,
        &["mapreduce.task.io.sort.mb", "mapred.compress.map.output", "-libjars", "without its class"],
    );
    assert!(notes.lines().all(|line| line.starts_with("note: ")) && !notes.contains("my.own"), "{notes}");
}

#[test]
fn what_cannot_work_is_refused_with_advice() {
    let site = site("a\n");
    site.write("old.py", "#!/usr/bin/env python2.7\nprint 1\n");
    site.write("map.sh", "#!/bin/sh\ncut -f1\n");
    site.write("native", b"\x7fELF\0");
    for (line, advice) in [
        ("-mapper 'wc -l'", "wc is a native program"),
        ("-mapper native", "wasm32-wasi"),
        ("-mapper 'cat | sort'", "no shell"),
        ("-mapper map.sh", "no shell"),
        ("-mapper old.py", "Python 2"),
        ("-reducer 'python2 old.py'", "Python 2"),
        ("-mapper lost.py", "there is no file lost.py"),
        ("-mapper 'c.wasm fail'", "exited with status 1"),
        ("-partitioner com.example.Mine", "Java classes cannot run"),
        ("-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat", "Java classes cannot run"),
        ("-D mapreduce.job.output.group.comparator.class=Mine", "would change the job's result"),
        ("-D stream.non.zero.exit.is.failure=false", "exit with 0"),
        ("-D mapreduce.map.env=A=map -D mapreduce.reduce.env=A=reduce", "cannot differ"),
        ("-io typedbytes", "rawbytes"),
        ("-D mapred.output.compress=true -D mapred.output.compression.codec=Lzo", "GzipCodec"),
        ("-numReduceTasks many", "whole number"),
        ("-input hdfs:///data", "leave out --local"),
    ] {
        site.refuse(line, 1, &[advice]);
    }
    site.refuse(&format!("-mapper {}", guest("sort").display()), 1, &["SDK"]);
    site.refuse("-maper cat", 2, &["no flag -maper"]);
    site.refuse("-mapper python3 map.py", 2, &["put quotes round"]);
}
