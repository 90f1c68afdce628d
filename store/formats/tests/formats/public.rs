//! Other projects' test files. They are used only where they have been put beside this project.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wasmill_model::format::Format;

use crate::{Case, case};

/// Each file of a folder, by its name.
fn files(folder: &str, format: Format) -> Vec<(String, Case)> {
    let paths = fs::read_dir(root().join(folder)).into_iter().flatten().map(|entry| entry.unwrap().path());
    let named = BTreeSet::from_iter(paths).into_iter().map(|path| {
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        (name.clone(), case(format, fs::read(path).unwrap()).named(&name))
    });
    let files = Vec::from_iter(named.filter(|(name, _)| !name.starts_with("LICENSE")));
    assert_eq!(files.is_empty(), !root().exists());
    files
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/formats")
}

/// They are the same at other sizes too.
fn rows(file: &Case) -> Vec<Value> {
    assert_eq!(file.read(10, 7), file.read(1 << 30, 1 << 17));
    file.records().iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

#[test]
fn hadoops_text_files_give_hadoops_counts() {
    for (name, file) in [files("hadoop-linereader", Format::Lines), files("hadoop-concat", Format::Lines)].concat() {
        let count = match name.split('.').next().unwrap() {
            "blockEndingInCR" => 41052,
            "recordSpanningMultipleSplits" => 4,
            "testBOM" => 2,
            "concat" => 6,
            _ => 84,
        };
        for (split, batch) in [(10, 3), (1000, 999), (1 << 30, 1 << 17)] {
            let lines = file.read(split, batch).unwrap();
            assert_eq!(lines.len(), count, "{name}");
            assert!(name != "testBOM.txt" || lines[0] == lines[1]);
        }
    }
}

#[test]
fn csv_spectrum_reads_as_its_json() {
    for (name, file) in files("csv-spectrum/csvs", Format::Csv) {
        let expected = fs::read(root().join("csv-spectrum/json").join(&name).with_extension("json")).unwrap();
        assert_eq!(rows(&file), serde_json::from_slice::<Vec<Value>>(&expected).unwrap(), "{name}");
        file.gives(&file.records());
    }
}

#[test]
fn sequence_files_hold_their_two_pairs() {
    for (_, file) in files("sequencefile/testdata", Format::Sequencefile) {
        file.gives(&["Alice\tPractice", "Bob\tHope"]);
    }
}

/// The values are what DuckDB reads, and for INT96 what pyarrow reads as microseconds.
#[test]
fn parquet_files_read_as_other_readers_have_them() {
    let all_types = |id: u8, month: u8| {
        json!({"id": id, "bool_col": false, "tinyint_col": 1, "smallint_col": 1, "int_col": 1, "bigint_col": 10,
            "float_col": 1.1, "double_col": 10.1, "date_string_col": format!("0{month}/01/09"), "string_col": "1",
            "timestamp_col": format!("2009-0{month}-01T00:01:00.000000")})
    };
    for (name, file) in
        files("parquet-testing", Format::Parquet).into_iter().filter(|(name, _)| !name.ends_with(".csv"))
    {
        let rows = rows(&file);
        let column = |name: &str| Value::from_iter(rows.iter().map(|row| row[name].clone()));
        let (read, expected) = match name.strip_suffix(".parquet").unwrap() {
            "alltypes_dictionary" => (json!([column("id"), rows[1]]), json!([[0, 1], all_types(1, 1)])),
            "alltypes_plain" => (json!([column("id"), rows[7]]), json!([[4, 5, 6, 7, 2, 3, 0, 1], all_types(1, 1)])),
            "alltypes_plain.snappy" => (json!([column("id"), rows[1]]), json!([[6, 7], all_types(7, 4)])),
            "binary" => (column("foo"), (0..12).map(|byte| char::from(byte).to_string()).collect()),
            "concatenated_gzip_members" => (column("long_col"), (1..=513).collect()),
            "datapage_v2.snappy" => (
                json!([column("a"), column("e"), rows[4]]),
                json!([["abc", "abc", "abc", null, "abc"], [[1, 2, 3], null, null, [1, 2, 3], [1, 2]],
                    {"a": "abc", "b": 5, "c": 2.0, "d": true, "e": [1, 2]}]),
            ),
            "delta_encoding_required_column" => {
                let expected =
                    fs::read(root().join("parquet-testing/delta_encoding_required_column_expect.csv")).unwrap();
                let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
                let cells = |row: &Value| {
                    Value::from_iter(
                        row.as_object().unwrap().iter().map(|(name, it)| (name.replace(':', ""), text(it))),
                    )
                };
                (rows.iter().map(cells).collect(), self::rows(&case(Format::Csv, expected)).into())
            }
            // The last is past what 64 bits of microseconds hold, and readers differ.
            "int96_from_spark" => (
                column("a").as_array().unwrap()[..5].into(),
                json!([
                    "2024-01-01T20:34:56.123456",
                    "2024-01-01T01:00:00.000000",
                    "9999-12-31T03:00:00.000000",
                    "2024-12-30T23:00:00.000000",
                    null
                ]),
            ),
            "lz4_raw_compressed" => {
                (json!([rows.len(), rows[3]]), json!([4, {"c0": 1593604801, "c1": "def", "v11": 7.7}]))
            }
            "nested_lists.snappy" => (
                json!([rows.len(), rows[2]]),
                json!([3, {"a": [[["a", "b"], ["c", "d"], ["e"]], [null, ["f"]]], "b": 1}]),
            ),
            "nulls.snappy" => (column("b_struct"), vec![json!({"b_c_int": null}); 8].into()),
            other => panic!("nothing is expected of {other}"),
        };
        assert_eq!(read, expected, "{name}");
    }
}
