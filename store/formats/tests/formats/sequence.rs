//! SequenceFiles, written here by the format's own description.

use proptest::prelude::*;
use wasmill_model::format::Format::Sequencefile;

use crate::compression::CODECS;
use crate::{case, seeded};

const SYNC: &[u8] = b"\xff\xff\xff\xff0123456789abcdef";
const CODEC_CLASSES: [(&str, usize); 5] =
    [("GzipCodec", 0), ("BZip2Codec", 1), ("ZStandardCodec", 2), ("DefaultCodec", 4), ("SnappyCodec", 5)];

fn vlong(number: i64) -> Vec<u8> {
    if (-112..128).contains(&number) {
        return vec![number as u8];
    }
    let (magnitude, base) = if number < 0 { (!number, -120_i8) } else { (number, -112) };
    let bytes = &magnitude.to_be_bytes()[magnitude.leading_zeros() as usize / 8..];
    [&[(base - bytes.len() as i8) as u8], bytes].concat()
}

fn counted(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&vlong(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

/// With a sync marker before every third record.
pub fn file(classes: [&str; 2], records: &[[Vec<u8>; 2]], codec: Option<usize>, blocks: bool) -> Vec<u8> {
    let compress = |plain: &[u8]| codec.map_or(plain.to_vec(), |codec| CODECS[CODEC_CLASSES[codec].1].1(plain));
    let mut file =
        [&b"SEQ\x06"[..], &classes.map(|it| counted(format!("org.apache.hadoop.io.{it}"))).concat()].concat();
    let blocks = blocks && codec.is_some();
    file.extend([u8::from(codec.is_some()), blocks.into()]);
    file.extend(
        codec.iter().flat_map(|&codec| counted(format!("org.apache.hadoop.io.compress.{}", CODEC_CLASSES[codec].0))),
    );
    file.extend([&[0, 0, 0, 1][..], &counted("made by"), &counted("a test"), &SYNC[4..]].concat());
    for (index, three) in records.chunks(3).enumerate() {
        file.extend(if blocks || index > 0 { SYNC } else { &[] });
        if blocks {
            file.extend(vlong(three.len() as i64));
            for half in 0..2 {
                file.extend(counted(compress(&Vec::from_iter(
                    three.iter().flat_map(|it| vlong(it[half].len() as i64)),
                ))));
                file.extend(counted(compress(&Vec::from_iter(three.iter().flat_map(|it| it[half].clone())))));
            }
        }
        for [key, value] in three.iter().filter(|_| !blocks) {
            let value = compress(value);
            file.extend([key.len() + value.len(), key.len()].map(|len| (len as u32).to_be_bytes()).concat());
            file.extend([&key[..], &value].concat());
        }
    }
    file
}

pub fn numbered(pairs: &[(i64, String)]) -> Vec<[Vec<u8>; 2]> {
    pairs.iter().map(|(number, text)| [vlong(*number), counted(text)]).collect()
}

#[test]
fn the_common_writables_keep_their_values() {
    for (class, bytes, text) in [
        ("Text", counted("é"), "é"),
        ("BytesWritable", vec![0, 0, 0, 1, b'x'], "x"),
        ("BooleanWritable", vec![1], "true"),
        ("ByteWritable", vec![0xfe], "-2"),
        ("ShortWritable", (-300_i16).to_be_bytes().into(), "-300"),
        ("IntWritable", 70_000_i32.to_be_bytes().into(), "70000"),
        ("LongWritable", i64::MIN.to_be_bytes().into(), "-9223372036854775808"),
        ("VIntWritable", vec![0x8e, 0x01, 0x00], "256"),
        ("VLongWritable", vec![0x87, 0x70], "-113"),
        ("FloatWritable", 0.1_f32.to_be_bytes().into(), "0.1"),
        ("DoubleWritable", 2.5_f64.to_be_bytes().into(), "2.5"),
    ] {
        case(Sequencefile, file(["NullWritable", class], &[[Vec::new(), bytes]], None, false)).gives(&[text]);
    }
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    case(Sequencefile, file(["Text", "MapWritable"], &[], None, false)).fails(&["org.apache.hadoop.io.MapWritable"]);
    let gzipped = file(["Text", "Text"], &[], Some(0), true);
    let at = gzipped.windows(4).position(|it| it == b"Gzip").unwrap();
    case(Sequencefile, [&gzipped[..at], b"Lzop", &gzipped[at + 4..]].concat()).fails(&["LzopCodec"]);
    case(Sequencefile, "text").fails(&["not a SequenceFile"]);
}

#[test]
fn damage_is_never_passed_over() {
    for (codec, blocks) in [(None, false), (Some(3), false), (Some(0), true)] {
        let mut bytes = file(["VLongWritable", "Text"], &numbered(&vec![(7, "seven".into()); 9]), codec, blocks);
        case(Sequencefile, &bytes[..bytes.len() - 1]).fails(&["cut short"]);
        let marker = bytes.windows(SYNC.len()).rposition(|it| it == SYNC).unwrap();
        if blocks {
            let count = marker + SYNC.len();
            case(Sequencefile, [&bytes[..count], &[2], &bytes[count + 1..]].concat()).fails(&["more than its records"]);
        }
        bytes[marker + 9] ^= 1;
        case(Sequencefile, bytes).fails(&["sync marker is wrong"]);
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_size_changes_the_pairs(
        pairs in prop::collection::vec((any::<i64>(), ".{0,60}"), 0..14),
        (codec, blocks) in (prop::option::of(0usize..5), any::<bool>()),
        (split, batch) in (1u64..400, 1usize..200),
    ) {
        let file = case(Sequencefile, file(["VLongWritable", "Text"], &numbered(&pairs), codec, blocks));
        let expected = pairs.iter().map(|(number, text)| format!("{number}\t{text}").into_bytes());
        prop_assert_eq!(file.read(split, batch).unwrap(), Vec::from_iter(expected));
    }
}
