//! Lines, delimiters, fixed lengths, whole files and encodings.

use proptest::prelude::*;
use wasmill_abi::MAX_RECORD_BYTES;
use wasmill_model::format::Format::{Fixed, Lines, Whole};

use crate::compression::gzip;
use crate::{Case, case, seeded, utf16};

const NONE: &[&str] = &[];

fn delimited(delimiter: &str, content: impl AsRef<[u8]>) -> Case {
    case(Lines, content).with(|it| it.delimiter = Some(delimiter.parse().unwrap()))
}

fn encoded(encoding: &str, case: Case) -> Case {
    case.with(|it| it.encoding = Some(encoding.parse().unwrap()))
}

#[test]
fn every_line_ending_ends_one_line() {
    case(Lines, "a\r\nb\rc\nd").gives(&["a", "b", "c", "d"]);
    case(Lines, "\r\r\n\n\r").gives(&["", "", "", ""]);
}

#[test]
fn an_empty_line_is_a_record_and_an_empty_file_has_none() {
    case(Lines, "a\n\nb\n").gives(&["a", "", "b"]);
    [&b""[..], b"\xef\xbb\xbf", b"\xff\xfe"].iter().for_each(|content| case(Lines, content).gives(NONE));
}

#[test]
fn only_a_leading_byte_order_mark_is_dropped() {
    case(Lines, "\u{feff}a\n").gives(&["a"]);
    case(Lines, "a\n\u{feff}b").gives(&["a", "\u{feff}b"]);
    case(Lines, gzip("\u{feff}\u{feff}a\n\u{feff}b")).named("a.gz").gives(&["\u{feff}a", "\u{feff}b"]);
}

#[test]
fn utf16_reads_as_its_utf8_twin() {
    // The bytes of Ċ and ਍ hold those of a line feed and a return.
    let (text, lines) = ("Ċ਍\r\n\u{feff}🦀\r\u{0a00}Ā\n", ["Ċ਍", "\u{feff}🦀", "\u{0a00}Ā"]);
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        case(Lines, utf16(text, to_bytes)).gives(&lines);
        case(Lines, gzip(utf16(text, to_bytes))).named("a.gz").gives(&lines);
        delimited("||", utf16("a|||é", to_bytes)).gives(&["a", "|é"]);
    }
    encoded("UTF_16_LE", case(Lines, &utf16(text, u16::to_le_bytes)[2..])).gives(&lines);
}

#[test]
fn undecodable_bytes_stay_intact() {
    case(Lines, b"\xfe\n\xff\n").gives(&[b"\xfe", b"\xff"]);
    case(Lines, gzip(b"\xfe\n\xff\n")).named("a.gz").gives(&[b"\xfe", b"\xff"]);
}

#[test]
fn another_encoding_is_converted_or_refused_by_its_line() {
    encoded("latin-1", case(Lines, b"caf\xe9\r\n\x80")).gives(&["café", "€"]);
    // The second byte of ポ is a bar.
    encoded("shift_jis", delimited("|", b"\x83\x7c|a")).gives(&["ポ", "a"]);
    encoded("shift_jis", case(Lines, b"a\nb\n\x83\n")).fails(&["line 3", "not Shift_JIS"]);
    encoded("windows-1252", case(Lines, "\u{feff}é")).gives(&["é"]);
}

#[test]
fn a_binary_file_is_known_whatever_its_name() {
    case(Lines, b"\xff\xfe\0\0a\0\0\0").fails(&["UTF-32"]);
    case(Lines, b"SEQ\x06\x19org.apache").fails(&["--format sequencefile"]);
    case(Lines, b"PAR1\x15\x04").fails(&["--format parquet"]);
    case(Lines, gzip(b"Obj\x01")).fails(&["Avro"]);
    case(Lines, b"ORC\x11\0\0\n\x06").fails(&["ORC"]);
    case(Lines, "ORC\n\tORCA").gives(&["ORC", "\tORCA"]);
    case(Lines, "PAR1 SEQ\nBZh9").gives(&["PAR1 SEQ", "BZh9"]);
}

#[test]
fn the_first_match_of_a_delimiter_ends_a_record() {
    delimited("aab", "xaaab1").gives(&["xa", "1"]);
    delimited("||", "a|||b").gives(&["a", "|b"]);
    delimited(r"\0", "a\nb\0\0c\0").gives(&["a\nb", "", "c"]);
    delimited("||", "|".repeat(3001)).gives(&[&[""; 1500][..], &["|"]].concat());
}

#[test]
fn fixed_records_are_cut_by_their_bytes() {
    let fixed = |content: &[u8]| case(Fixed, content).with(|it| it.record_length = 3.try_into().ok());
    fixed(b"\xff\xfe\n\0\r\nabc").gives(&[b"\xff\xfe\n", b"\0\r\n", b"abc"]);
    encoded("latin1", fixed(b"\xe9\xe9\xe9abc")).gives(&["ééé", "abc"]);
    fixed(&gzip("abcdef")).named("a.gz").gives(&["abc", "def"]);
    fixed(b"abcde").fails(&["ends with 2 bytes", "--record-length is 3"]);
}

#[test]
fn a_whole_file_is_one_record() {
    case(Whole, b"PK\x03\x04\r\n\xff").gives(&[b"PK\x03\x04\r\n\xff"]);
    case(Whole, "").gives(&[""]);
    case(Whole, gzip("a\nb\n")).named("a.GZ").gives(&["a\nb\n"]);
    encoded("utf-8", case(Whole, utf16("é\n", u16::to_be_bytes))).gives(&["é\n"]);
}

#[test]
fn a_line_at_the_limit_is_read_and_a_longer_one_refused() {
    let read = |len| case(Lines, [b"a\n", &vec![b'x'; len][..], b"\r\nb"].concat()).read(100 << 20, 1 << 17);
    assert_eq!(Vec::from_iter(read(MAX_RECORD_BYTES).unwrap().iter().map(Vec::len)), [1, MAX_RECORD_BYTES, 1]);
    assert_eq!(read(MAX_RECORD_BYTES + 1).unwrap_err(), "the line at byte 2 is longer than the limit of 128 MiB");
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn no_size_changes_the_lines(text in "([aé]{0,70}[\r\n]{0,2}){0,30}", split in 1u64..700, batch in 1usize..300, wide: bool, packed: bool) {
        let unified = text.replace("\r\n", "\n").replace('\r', "\n");
        let content = if wide { utf16(&text, u16::to_le_bytes) } else { text.clone().into_bytes() };
        let file = if packed { case(Lines, gzip(content)).named("a.gz") } else { case(Lines, content) };
        prop_assert_eq!(file.read(split, batch).unwrap(), Vec::from_iter(unified.lines().map(str::as_bytes)));
    }

    #[test]
    fn no_size_changes_what_lies_between_delimiters(text in "a{0,900}[ab]{0,900}", delimiter in "[ab]{1,4}", split in 1u64..300, batch in 1usize..50) {
        let expected = Vec::from_iter(text.split_terminator(&delimiter).map(str::as_bytes));
        prop_assert_eq!(delimited(&delimiter, &text).read(split, batch).unwrap(), expected);
    }

    #[test]
    fn no_size_changes_fixed_records(bytes: Vec<u8>, len in 1u32..9, split in 1u64..40, batch in 1usize..40) {
        let expected = Vec::from_iter(bytes.chunks_exact(len as usize));
        let file = case(Fixed, expected.concat()).with(|it| it.record_length = len.try_into().ok());
        prop_assert_eq!(file.read(split, batch).unwrap(), expected);
    }
}
