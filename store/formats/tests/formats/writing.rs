//! What is written, and that it reads back.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use wasmill_abi::{BatchBuffer, Field};
use wasmill_model::format::{Compression, Format, OutputFormat, Writing};

use crate::{case, seeded, write, write_records};

pub fn to(format: OutputFormat, schema: &str) -> Writing {
    Writing { format, schema: (!schema.is_empty()).then(|| schema.parse().unwrap()), ..Writing::default() }
}

fn text(writing: Writing, lines: &[&str]) -> String {
    String::from_utf8(write(writing, lines).unwrap().remove("").unwrap_or_default()).unwrap()
}

/// With so many rows in each row group, and dictionaries if that is odd.
pub fn parquet_file(rows: &[(Option<i64>, Option<String>)], group: usize) -> Vec<u8> {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.0)));
    let texts: ArrayRef = Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1.clone())));
    let batch = RecordBatch::try_from_iter([("n", numbers), ("t", texts)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group));
    let properties = properties.set_dictionary_enabled(group % 2 == 1).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn csv_has_a_header_and_quotes_what_needs_it() {
    let rows = [r#"{"a;b":"x,\"y\"\n","c":[1,"z"]}"#, r#"{"c":""}"#, "{}"];
    assert_eq!(
        text(to(OutputFormat::Csv, ""), &rows),
        "\"a;b\",c\n\"x,\"\"y\"\"\n\",\"[1,\"\"z\"\"]\"\n,\"\"\n\"\",\n"
    );
    assert_eq!(text(to(OutputFormat::Tsv, ""), &["a,b\t1\t2"]), "key\tvalue_1\tvalue_2\na,b\t1\t2\n");
    assert_eq!(text(to(OutputFormat::Csv, "word,count"), &[]), "word,count\n");
    assert_eq!(text(to(OutputFormat::Csv, "tags"), &["a;b", "c"]), "tags\n\"a;b\"\nc\n");
}

#[test]
fn a_schema_names_and_types_what_has_neither() {
    let schema = "word:string,count:int64,seen:bool";
    let written = text(to(OutputFormat::Jsonl, schema), &["7\t 08\tTRUE", "a\t\t", r#"{"SEEN":false,"count":2.0}"#]);
    let rows = [r#""7","count":8,"seen":true"#, r#""a","count":null,"seen":null"#, r#"null,"count":2,"seen":false"#];
    assert_eq!(written, rows.map(|row| format!("{{\"word\":{row}}}\n")).concat());
}

#[test]
fn a_record_that_does_not_fit_is_refused() {
    for (format, schema, lines, cause) in [
        (OutputFormat::Csv, "a,b,c", &[&b"1\t2"[..]][..], "a record of 2 fields, and --schema has 3 columns"),
        (OutputFormat::Csv, "", &[b"{\"a\":1}", b"{\"b\":1}"], "name them all with --schema"),
        (OutputFormat::Csv, "", &[b"{\"a\":1,\"a\":1}"], "two fields for the column \"a\""),
        (OutputFormat::Jsonl, "", &[b"caf\xe9"], "not UTF-8"),
        (OutputFormat::Jsonl, "", &[&[b'\t'; 10_001]], "more than 10,000 fields"),
        (OutputFormat::Jsonl, "", &[b"{broken"], "not JSON"),
        (OutputFormat::Parquet, "a:string", &[b"caf\xe9"], "not UTF-8"),
        (OutputFormat::Parquet, "a:int64", &[b"1.5"], "\"1.5\" in the column \"a\", whose type is int64"),
        (OutputFormat::Parquet, "a:int32", &[b"2147483648"], "int32"),
        (OutputFormat::Parquet, "a:float32", &[b"1e39"], "float32"),
        (OutputFormat::Parquet, "a:decimal(4,2)", &[b"1.005"], "decimal(4,2)"),
        (OutputFormat::Parquet, "a:decimal(4,2)", &[b"100"], "decimal(4,2)"),
        (OutputFormat::Parquet, "a:decimal(20,2)", &[b"{\"a\":123456789012345678.91}"], "15 digits"),
        (OutputFormat::Csv, "x,b", &[b"{\"a\":1,\"b\":2}"], "a field \"a\" that no column takes"),
        (OutputFormat::Parquet, "a:date", &[b"01/02/2030"], "as in 2030-01-31"),
        (OutputFormat::Parquet, "a:date", &[b"2030-01-31 12:00"], "date"),
    ] {
        let error = write(to(format, schema), lines).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn parquet_and_json_keep_every_type() {
    for (kind, written, read) in [
        ("string", "[1,{\"é\":2}]", r#""[1,{\"é\":2}]""#),
        ("binary", r#""a\u0000""#, r#""a\u0000""#),
        ("bool", "false", "false"),
        ("int32", "\"-7\"", "-7"),
        ("int64", "-9223372036854775808", "-9223372036854775808"),
        ("uint64", "18446744073709551615", "18446744073709551615"),
        ("float32", "0.1", "0.1"),
        ("float64", "3", "3.0"),
        ("date", "\"1600-02-29\"", "\"1600-02-29\""),
        ("timestamp", "\"1969-12-31 23:59:59.5\"", "\"1969-12-31T23:59:59.500000\""),
        ("timestamptz", "\"2030-01-31T12:00+05:30\"", "\"2030-01-31T06:30:00.000000Z\""),
        ("decimal(38,3)", "\"-12345678901234567890123.5\"", "\"-12345678901234567890123.500\""),
        ("decimal(5,3)", "1e-3", "\"0.001\""),
        ("int64[][]", "[[1,null],[],null]", "[[1,null],[],null]"),
    ] {
        let rows = ["null", written, "null"].map(|value| format!("{{\"a\":{value}}}"));
        let file = write(to(OutputFormat::Parquet, &format!("a:{kind}")), &rows).unwrap().remove("").unwrap();
        assert_eq!(text(to(OutputFormat::Jsonl, &format!("a:{kind}")), &[&rows[1]]), format!("{{\"a\":{read}}}\n"));
        assert_eq!(
            case(Format::Parquet, file).records(),
            ["null", read, "null"].map(|value| format!("{{\"a\":{value}}}"))
        );
    }
}

#[test]
fn a_partition_is_a_folder_that_reads_back_as_its_value() {
    let as_lines = write(Writing { partition_by: vec!["a".into()], ..Writing::default() }, &["{\"a\":1,\"b\":2}"]);
    assert_eq!(as_lines.unwrap()["a=1"], b"{\"b\":2}\n");
    let by_city = Writing { partition_by: vec!["key".into()], ..to(OutputFormat::Csv, "") };
    assert_eq!(Vec::from_iter(write(by_city, &["\t1"]).unwrap().into_keys()), ["key=__HIVE_DEFAULT_PARTITION__"]);
    let rows = ["\"../é 100%\"", "null"].map(|city| format!(r#"{{"n":"1","city":{city},"day":"5"}}"#));
    for (output, input) in [
        (OutputFormat::Csv, Format::Csv),
        (OutputFormat::Jsonl, Format::Jsonl),
        (OutputFormat::Parquet, Format::Parquet),
    ] {
        let writing =
            Writing { partition_by: vec!["city".into(), "day".into()], ..to(output, "n:string,city:string,day:int64") };
        let files = write(writing, &rows).unwrap();
        assert_eq!(
            Vec::from_iter(files.keys()),
            ["city=..%2Fé%20100%25/day=5", "city=__HIVE_DEFAULT_PARTITION__/day=5"]
        );
        let read = files.iter().flat_map(|(folder, file)| case(input, file).named(&format!("{folder}/part")).records());
        assert_eq!(Vec::from_iter(read), rows);
    }
}

#[test]
fn a_file_of_no_records_or_of_many_is_sound() {
    let many = Vec::from_iter((0..250_000).map(|number| format!(r#"{{"n":"{number}"}}"#)));
    for (output, input) in [
        (OutputFormat::Lines, Format::Lines),
        (OutputFormat::Csv, Format::Csv),
        (OutputFormat::Parquet, Format::Parquet),
        (OutputFormat::Records, Format::Records),
    ] {
        for (compression, rows) in [
            (Compression::Gzip, &many[..]),
            (Compression::Zstd, &many),
            (Compression::Gzip, &[]),
            (Compression::Zstd, &[]),
        ] {
            let writing = Writing { compression: Some(compression), ..to(output, "n:string") };
            let file = write(writing.clone(), rows).unwrap().remove("").unwrap();
            let read = case(input, file).named(&writing.ending()).read(20_000, 1 << 16).unwrap();
            assert!(read.iter().eq(rows.iter().map(String::as_bytes)), "{output} {compression}");
        }
    }
}

#[test]
fn hadoops_codecs_and_files_are_read_back_in_any_splits() {
    let lines = Vec::from_iter((0..150_000).map(|number| format!("key {number}\tvalue {number}")));
    let mut records = BatchBuffer::default();
    for (key, value) in lines.iter().filter_map(|line| line.split_once('\t')) {
        records.push(Field::bytes(key.as_bytes()), Field::bytes(value.as_bytes()), false);
    }
    for (output, input) in [(OutputFormat::Lines, Format::Lines), (OutputFormat::Sequencefile, Format::Sequencefile)] {
        for compression in [None, Some(Compression::Deflate), Some(Compression::Snappy)] {
            for (records, lines) in [(&records, &lines[..]), (&BatchBuffer::default(), &[])] {
                let writing = Writing { compression, ..to(output, "") };
                let file = write_records(writing.clone(), records).unwrap().remove("").unwrap_or_default();
                if (output, compression) == (OutputFormat::Lines, Some(Compression::Deflate)) {
                    let first_stream = std::io::read_to_string(flate2::read::ZlibDecoder::new(&file[..])).unwrap();
                    assert_eq!(first_stream.lines().count(), lines.len());
                }
                let read = case(input, file).named(&writing.ending()).read(200_000, 1 << 16).unwrap();
                assert!(read.iter().eq(lines.iter().map(String::as_bytes)), "{output} {compression:?}");
            }
        }
    }
}

#[test]
fn records_that_hold_records_are_not_taken_for_their_blocks() {
    let noise = |seed: u64| {
        Vec::from_iter(
            (0..9000)
                .flat_map(|it| twox_hash::XxHash3_64::oneshot_with_seed(seed, &u64::to_le_bytes(it)).to_le_bytes()),
        )
    };
    let pack = |keys: &[Vec<u8>]| {
        let mut records = BatchBuffer::default();
        keys.iter().for_each(|key| records.push(Field::bytes(key), Field::ABSENT, false));
        write_records(to(OutputFormat::Records, ""), &records).unwrap().remove("").unwrap()
    };
    let keys = Vec::from_iter((0..9).map(|seed| pack(&[noise(seed)])));
    let file = pack(&keys);
    assert!(memchr::memmem::find_iter(&file, &file[..8]).count() > 9);
    for split in [997, 70_000, 300_000] {
        assert!(case(Format::Records, &file).read(split, 1000).unwrap() == keys);
        let second = 24 + u32::from_le_bytes(*file[8..].first_chunk().unwrap()) as usize;
        let flipped = |at: usize| [&file[..at], &[!file[at]], &file[at + 1..]].concat();
        for damaged in [
            file[..file.len() - 24].to_vec(),
            file[..second].to_vec(),
            file.repeat(2),
            flipped(second),
            flipped(second + 999),
        ] {
            assert!(case(Format::Records, damaged).read(split, 1000).is_err());
        }
    }
}

#[test]
fn only_the_columns_that_are_asked_for_are_decoded() {
    let mut file = parquet_file(&[(Some(7), Some("the only text".into()))], 1);
    let text = memchr::memmem::find(&file, b"the only text").unwrap();
    file[text - 12..text].fill(0xff);
    case(Format::Parquet, &file).columns(&["N"]).gives(&[r#"{"N":7}"#]);
    case(Format::Parquet, &file).named("day=5/a").columns(&["day"]).gives(&[r#"{"day":"5"}"#]);
    case(Format::Parquet, &file).fails(&["cannot be read as Parquet"]);
    case(Format::Parquet, &file[..file.len() - 1]).fails(&["cut short"]);
}

#[test]
fn a_schema_that_nests_without_end_is_refused() {
    // In Thrift: a version, and then 300,000 groups of one child each.
    let footer =
        [&[0x15, 2, 0x19, 0xfc, 0xe0, 0xa7, 0x12][..], &[0x35, 0, 0x18, 1, b'a', 0x15, 2, 0].repeat(300_000), &[0]]
            .concat();
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    assert_eq!(case(Format::Parquet, file).read(1 << 30, 99).unwrap_err(), "its columns are nested more than 100 deep");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_size_changes_parquets_rows(
        rows in prop::collection::vec((any::<Option<i64>>(), prop::option::of("[aé]{0,40}")), 0..80),
        (group, split, batch) in (1usize..30, 1u64..3000, 1usize..900),
    ) {
        let expected = rows.iter().map(|(n, t)| serde_json::json!({"n": n, "t": t}).to_string().into_bytes());
        prop_assert_eq!(case(Format::Parquet, parquet_file(&rows, group)).read(split, batch).unwrap(), Vec::from_iter(expected));
    }

    #[test]
    fn csv_reads_back_whatever_its_text(rows in prop::collection::vec(["[a ,;|\t\"\r\n]{0,4}", "[a,\t\"\n]{0,2}"], 0..9), tabs: bool) {
        let rows = Vec::from_iter(rows.iter().map(|[a, b]| serde_json::json!({"a": a, "b": b}).to_string()));
        let (output, input) = if tabs { (OutputFormat::Tsv, Format::Tsv) } else { (OutputFormat::Csv, Format::Csv) };
        prop_assert_eq!(case(input, text(to(output, "a,b"), &Vec::from_iter(rows.iter().map(String::as_str)))).records(), rows);
    }
}
