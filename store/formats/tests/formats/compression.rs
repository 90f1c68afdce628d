//! Every codec, with several members, cut short, and as a bomb.

use std::io::{Read, Write};

use wasmill_model::Size;
use wasmill_model::format::Format::Lines;

use crate::{Case, case};

type Compress = fn(&[u8]) -> Vec<u8>;

pub const CODECS: [(&str, Compress); 7] = [
    ("a.gz", |plain| gzip(plain)),
    ("a.bz2", |plain| all(bzip2::read::BzEncoder::new(plain, bzip2::Compression::fast()))),
    ("a.zst", |plain| zstd::encode_all(plain, 1).unwrap()),
    ("a.xz", |plain| liblzma::encode_all(plain, 0).unwrap()),
    ("a.deflate", |plain| all(flate2::read::ZlibEncoder::new(plain, flate2::Compression::fast()))),
    ("a.snappy", hadoop_snappy),
    ("a.sz", |plain| all(snap::read::FrameEncoder::new(plain))),
];

pub fn gzip(plain: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(plain.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn hadoop_snappy(plain: &[u8]) -> Vec<u8> {
    let chunks =
        plain.chunks(plain.len().div_ceil(2).max(1)).map(|it| snap::raw::Encoder::new().compress_vec(it).unwrap());
    let chunks = chunks.flat_map(|chunk| [&(chunk.len() as u32).to_be_bytes(), &chunk[..]].concat());
    (plain.len() as u32).to_be_bytes().into_iter().chain(chunks).collect()
}

fn all(mut encoder: impl Read) -> Vec<u8> {
    let mut stored = Vec::new();
    encoder.read_to_end(&mut stored).unwrap();
    stored
}

#[test]
fn every_member_is_read() {
    for (name, compress) in CODECS {
        case(Lines, [compress(b"a"), compress(b""), compress(b"b\nc\n")].concat()).named(name).gives(&["ab", "c"]);
        case(Lines, "").named(name).gives(&[""; 0]);
    }
}

#[test]
fn a_stream_that_is_cut_short_or_has_more_after_it_is_refused() {
    for (name, compress) in CODECS {
        let stored = compress(&b"some lines\n".repeat(9));
        for lacking in [1, 4, stored.len() / 2] {
            let error = case(Lines, &stored[..stored.len() - lacking]).named(name).read(1 << 20, 50).unwrap_err();
            assert!(error.contains("cut short") || error.contains("damaged"), "{name}: {error}");
        }
        assert!(
            case(Lines, [&stored[..], b"and plain text after it\n"].concat()).named(name).read(9, 50).is_err(),
            "{name}"
        );
        assert!(case(Lines, "plain text, in spite of its name\n").named(name).read(9, 50).is_err(), "{name}");
    }
}

#[test]
fn content_wins_over_a_wrong_name() {
    for (_, compress) in &CODECS[..4] {
        case(Lines, compress(b"a\nb")).gives(&["a", "b"]);
        case(Lines, compress(b"a\nb")).named("a.gz").gives(&["a", "b"]);
    }
    case(Lines, gzip(gzip("a"))).named("a.gz").fails(&["holds gzip data"]);
}

#[test]
fn a_bomb_is_stopped_at_its_limit() {
    let bomb =
        |byte| Case { most: Size::mib(2), ..case(Lines, gzip(vec![byte; 1 << 20]).repeat(1 << 14)).named("a.gz") };
    for split in [1 << 20, 1 << 30] {
        assert!(bomb(b'\n').read(split, 1 << 17).unwrap_err().contains("--max-decoded"));
    }
    assert!(bomb(0).read(1 << 30, 1 << 17).unwrap_err().contains("longer than the limit"));
}
