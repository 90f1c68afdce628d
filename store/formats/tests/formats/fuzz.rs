//! Damages sound files at random. Each must give records or an error, and never a panic. `make fuzz` runs these for longer.

use proptest::prelude::*;
use proptest::sample::Index;
use wasmill_abi::{BatchBuffer, Field, Kind};
use wasmill_model::format::{Format, OutputFormat, Writing};

use crate::compression::CODECS;
use crate::writing::{parquet_file, to};
use crate::{case, seeded, sequence, write_records};

/// Where, and the bytes that take the place of so many there.
type Damage = Vec<(Index, usize, Vec<u8>)>;

fn damage() -> impl Strategy<Value = Damage> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\0\x01\x7f\x80\x88\xff\"\\{[,\r\n"[..])];
    prop::collection::vec(
        (any::<Index>(), prop_oneof![4 => Just(1), 1 => 0usize..9], prop::collection::vec(byte, 0..3)),
        1..4,
    )
}

fn harm(mut bytes: Vec<u8>, damage: Damage) -> Vec<u8> {
    for (at, len, new) in damage {
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + len), new);
    }
    bytes
}

/// Mostly the tags of the ABI.
fn any_field() -> impl Strategy<Value = (Vec<u8>, u32)> {
    let tags = prop::sample::select(
        &[0u8, 0, 1, 3, 0x0c, 0x13, 0x15, 0x21, 0x30, 0x31, 0x40, 0x41, 0x50, 0x60, 0x9f, 0xff][..],
    );
    (prop::collection::vec(prop_oneof![4 => tags, 1 => any::<u8>()], 0..12), 1u32..4)
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_sequence_file(codec in prop::option::of(0usize..5), blocks: bool, damage in damage(), split in 20u64..900) {
        let pairs = sequence::numbered(&Vec::from_iter((0..7).map(|n| (-300 * n, "text".repeat(n as usize)))));
        let file = case(Format::Sequencefile, harm(sequence::file(["VLongWritable", "Text"], &pairs, codec, blocks), damage));
        // Whatever is read whole is read in splits too.
        if let Ok(whole) = file.read(1 << 20, 64) {
            prop_assert_eq!(file.read(split, 64), Ok(whole));
        }
    }

    #[test]
    fn records_are_as_they_were_or_refused(damage in damage(), split in 1u64..90) {
        let mut records = BatchBuffer::default();
        records.push(Field::bytes(b"key"), Field::tagged(&[0x15, 7]), false);
        let file = write_records(to(OutputFormat::Records, ""), &records).unwrap().remove("").unwrap();
        if let Ok(read) = case(Format::Records, harm(file, damage)).read(split, 64) {
            prop_assert_eq!(read, [b"key\t7"]);
        }
    }

    #[test]
    fn a_compressed_stream(codec in 0..CODECS.len(), damage in damage()) {
        let (name, compress) = CODECS[codec];
        _ = case(Format::Lines, harm([compress(b"one line\none more\n"), compress(b"and another")].concat(), damage)).named(name).read(1 << 20, 9);
    }

    #[test]
    fn a_parquet_file(damage in damage(), split in 50u64..2000) {
        let rows = Vec::from_iter((0..9).map(|n| ((n > 2).then_some(n), Some("some longer text".repeat(n as usize % 2)))));
        _ = case(Format::Parquet, harm(parquet_file(&rows, 5), damage)).read(split, 64);
    }

    #[test]
    fn text_gives_the_same_rows_or_an_error_at_any_size(is_json: bool, damage in damage(), split in 1u64..40) {
        let (format, text) = match is_json {
            true => (Format::Jsonl, "{\"a\":[1.5,{\"b\":null}],\"c\":\"\\u00e9\"}\n{\"a\":-12}\n"),
            false => (Format::Csv, "sep=;\r\n\"a\nb\";c\r\n1;\"x\"\"\r\n\"\r\n;\r\n2;é\r\n"),
        };
        let file = case(format, harm(text.into(), damage));
        prop_assert_eq!(file.read(split, 5).ok(), file.read(1 << 20, 1 << 12).ok());
    }

    #[test]
    fn any_record_of_a_guests_is_written_or_refused(key in any_field(), value in any_field(), choice in 0usize..6, is_partitioned: bool) {
        let mut records = BatchBuffer::default();
        records.push(Field { bytes: &key.0, kind: Kind::of(key.1.min(2)) }, Field { bytes: &value.0, kind: Kind::of(value.1) }, false);
        let (format, schema, input) = [
            (OutputFormat::Csv, "", Format::Csv),
            (OutputFormat::Tsv, "key:string,b:float64", Format::Tsv),
            (OutputFormat::Jsonl, "", Format::Jsonl),
            (OutputFormat::Parquet, "key:binary,b:int64[]", Format::Parquet),
            (OutputFormat::Parquet, "key:bool,b:decimal(9,2)", Format::Parquet),
            (OutputFormat::Records, "", Format::Records),
        ][choice];
        let writing = Writing { partition_by: Vec::from_iter(is_partitioned.then(|| "key".into())), ..to(format, schema) };
        for file in write_records(writing, &records).into_iter().flat_map(|files| files.into_values()) {
            let read = case(input, file).read(1 << 20, 64);
            // Only these two promise anything of bytes that are not text, or are not sound items.
            prop_assert!(!matches!(input, Format::Jsonl | Format::Parquet) || read.as_ref().is_ok_and(|it| it.len() == 1), "{read:?}");
        }
    }
}
