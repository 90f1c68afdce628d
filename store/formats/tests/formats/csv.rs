//! CSV and TSV as programs, spreadsheets and people write them.

use proptest::prelude::*;
use wasmill_model::format::Format::{Csv, Tsv};

use crate::compression::gzip;
use crate::{case, seeded, utf16};

const CLEAN: [&str; 2] = [r#"{"k":"1","v":"x"}"#, r#"{"k":"2","v":"y"}"#];

#[test]
fn a_quoted_newline_stays_in_its_row() {
    case(Csv, "k,v\n1,\"x\ny\"\n").gives(&[r#"{"k":"1","v":"x\ny"}"#]);
    case(Csv, "\"k\n\",v\r\n\"\r\n1,2\r\n\"\"\",5\" disk").gives(&[r#"{"k":"\r\n1,2\r\n\"","v":"5\" disk"}"#]);
}

#[test]
fn however_it_was_saved_the_rows_are_the_same() {
    let saved = [
        "k,v\n1,x\n2,y",
        "\u{feff}k,v\r\n1,x\r\n2,y\r\n",
        "k,v\r1,x\r2,y\r",
        "\n,\nk,v\n\n1,x\n,\n  \n2,y\n,\n\n",
        "k;v\n1;x\n;\n2;y\n",
        "k\tv\n1\tx\n2\ty\n",
        "k\x01v\n1\x01x\n2\x01y\n",
        "k|v\n1|x\n2|y\n",
        "sep=:\r\nk:v\r\n1:x\r\n2:y\r\n",
        "\"k\";\"v\"\n\"1\";\"x\"\n2;\"y\"",
        " k , v \n1,x\n2,y\n",
    ];
    for text in saved {
        for format in [Csv, Tsv] {
            case(format, text).gives(&CLEAN);
        }
        case(Csv, gzip(text)).named("a.csv.gz").gives(&CLEAN);
        case(Csv, utf16(text.trim_start_matches('\u{feff}'), u16::to_le_bytes)).gives(&CLEAN);
    }
}

#[test]
fn a_file_with_no_rows_gives_none() {
    ["", "\n,,\n", "k,v", "k,v\r\n"].iter().for_each(|text| case(Csv, text).gives(&[""; 0]));
}

#[test]
fn a_separator_is_taken_only_if_no_other_would_do() {
    case(Csv, "item;price, EUR\npen;1,5\nink;2\n")
        .gives(&[r#"{"item":"pen","price, EUR":"1,5"}"#, r#"{"item":"ink","price, EUR":"2"}"#]);
    let either = case(Csv, "item;price, EUR\npen;1,5\n");
    either.fails(&["line 1", "`,` or between `;`", "--separator"]);
    either.with(|it| it.separator = ";".parse().ok()).gives(&[r#"{"item":"pen","price, EUR":"1,5"}"#]);
    case(Csv, "name\nada\nb;c\n").gives(&[r#"{"name":"ada"}"#, r#"{"name":"b;c"}"#]);
}

#[test]
fn a_line_end_or_a_quote_is_never_the_separator() {
    case(Csv, "sep=\r\n\"a\"\n").gives(&[r#"{"sep=":"a"}"#]);
    case(Csv, "sep=\"\n\"a\"\n").gives(&[r#"{"sep=\"":"a"}"#]);
}

#[test]
fn a_title_is_refused_with_the_flag_that_passes_it() {
    for (title, lines) in [
        ("Report\n", 1),
        ("Sales report, January 2030\n", 1),
        ("Exported,2030-01-01\n\n", 2),
        ("Report,\n,\n", 2),
        ("\"Sales, 2030\"\r\nBy month\r\n\r\n", 3),
    ] {
        let file = case(Csv, format!("{title}k,v\n1,x\n2,y\n"));
        file.fails(&["line 1", "title", &format!("--skip-lines {lines}")]);
        file.with(|it| it.skip_lines = Some(lines)).gives(&CLEAN);
    }
    case(Csv, "Report\nk;v\n1;x\n2;y\n").fails(&["line 1", "--skip-lines 1"]);
    case(Csv, "Sales, 2030\nk,v,w\n1,x,z\n").fails(&["line 1", "--skip-lines 1"]);
    case(Csv, "k,v\n1,a;b;c\n2,d;e;f\n").gives(&[r#"{"k":"1","v":"a;b;c"}"#, r#"{"k":"2","v":"d;e;f"}"#]);
    case(Csv, "Report,2030-01-01,,\nid,name,qty,price\n1,a,2,3\n").fails(&["line 1", "--skip-lines 1"]);
    case(Csv, "Sales,,\n,a,b\n0,1,2\n1,3,4\n").fails(&["line 1", "--skip-lines 1"]);
    case(Csv, "k,v,\n1,x,\n").gives(&[r#"{"k":"1","v":"x","column3":""}"#]);
    case(Csv, "k,v\na,n/a\nb,2\n").gives(&[r#"{"k":"a","v":"n/a"}"#, r#"{"k":"b","v":"2"}"#]);
    case(Csv, "k\na;b\nc;d\n").with(|it| it.skip_lines = Some(0)).gives(&[r#"{"k":"a;b"}"#, r#"{"k":"c;d"}"#]);
    // As pandas writes a series with its index.
    case(Csv, ",v\n1,x\n2,y\n").gives(&CLEAN.map(|row| row.replace('k', "column1")));
}

#[test]
fn a_bad_row_is_refused_with_its_line_and_the_cause() {
    let rows = "k,v\n1,\"x\ny\"\n\n";
    for (bad, cause) in [
        (&b"2,y,z\n3,z\n"[..], "3 fields, and the header has 2"),
        (b"2\n", "1 field, and"),
        (b"2,\"y\n3,z\n", "never closed"),
        (b"2,\"y\" z\n", "after its closing quote"),
        (b"2,caf\xe9\n", "--encoding"),
    ] {
        let text = [rows.as_bytes(), bad].concat();
        case(Csv, &text).fails(&["line 5:", cause]);
        case(Csv, gzip(&text)).named("a.gz").fails(&["line 5:", cause]);
    }
    case(Csv, "k,v,k\n1,2,3\n").fails(&["line 1", "two columns are called \"k\""]);
    case(Csv, &utf16("k,v\n1,x\n", u16::to_le_bytes)[2..]).fails(&["--encoding utf-16le"]);
}

#[test]
fn endless_blank_rows_and_endless_names_end_quickly() {
    assert_eq!(case(Csv, format!("k,v\n{}1,x\n2,y", ",\n".repeat(3 << 20))).records(), CLEAN);
    let error =
        case(Csv, format!("{}\n{}", "k".repeat(1 << 20), "1\n".repeat(100_000))).read(1 << 30, 1 << 17).unwrap_err();
    assert!(error.contains("as text"), "{error}");
}

#[test]
fn flags_say_what_a_file_does_not() {
    case(Tsv, "1\tx\n2\ty\n").with(|it| it.header = vec!["k".into(), "v".into()]).gives(&CLEAN);
    case(Csv, "a,b\r\n1,x\r\n2,y")
        .with(|it| (it.header, it.skip_lines) = (vec!["k".into(), "v".into()], Some(1)))
        .gives(&CLEAN);
    case(Tsv, "k\tv\n\"a\" b\t\"\n").with(|it| it.quote = "none".parse().ok()).gives(&[r#"{"k":"\"a\" b","v":"\""}"#]);
    case(Csv, b"k,v\n1,\"\xe9\n\"").with(|it| it.encoding = "cp1252".parse().ok()).gives(&[r#"{"k":"1","v":"é\n"}"#]);
}

#[test]
fn columns_are_found_by_name_and_partitions_follow_them() {
    let file = case(Csv, "K,v,day\n1,x,own\n").named("day=5/city=a%2Fb/none=__HIVE_DEFAULT_PARTITION__/a.csv");
    file.gives(&[r#"{"K":"1","v":"x","day":"own","city":"a/b","none":null}"#]);
    file.clone().columns(&["city", "k"]).gives(&[r#"{"city":"a/b","k":"1"}"#]);
    file.columns(&["w"]).fails(&["no column \"w\"", "\"K\", \"v\""]);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn no_size_changes_the_rows_that_the_csv_crate_wrote(
        rows in prop::collection::vec(["[aé]{1,80}", "[a,;\"\r\n\u{feff}]{0,9}", "[a\"\n]{0,3}"], 0..20),
        (split, batch) in (1u64..200, 1usize..200),
        (crlf, always, wide, packed) in any::<(bool, bool, bool, bool)>(),
    ) {
        let mut writer = csv::WriterBuilder::new();
        writer.terminator(if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') });
        let mut writer = writer.quote_style(if always { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary }).from_writer(Vec::new());
        writer.write_record(["a", "b", "c"]).unwrap();
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let content = if wide { utf16(&text, u16::to_be_bytes) } else { text.into_bytes() };
        let file = if packed { case(Csv, gzip(content)).named("a.gz") } else { case(Csv, content) };
        let expected = rows.iter().map(|[a, b, c]| serde_json::json!({"a": a, "b": b, "c": c}).to_string().into_bytes());
        prop_assert_eq!(file.read(split, batch).unwrap(), Vec::from_iter(expected));
    }

    #[test]
    fn no_size_changes_what_comes_of_any_text(text in "[a,\"\r\n]{0,40}", split in 1u64..20, batch in 1usize..20) {
        let file = case(Csv, format!("k,v\n{text}"));
        prop_assert_eq!(file.read(split, batch), file.read(1 << 20, 1 << 12));
    }
}
