//! Knows binary files by their first bytes, since read as text they would give nonsense and no error.

use crate::{Error, codec, records};

pub fn refuse_binary(head: &[u8]) -> Result<(), Error> {
    Err(Error::file(match head {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "it is UTF-32; save it as UTF-8 or UTF-16",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "it is a Parquet file; add --format parquet",
        [b'S', b'E', b'Q', 1..=6, ..] => "it is a SequenceFile; add --format sequencefile",
        _ if head.starts_with(&records::MAGIC) => "it holds Wasmill's records; add --format records",
        [b'O', b'b', b'j', 1, ..] => "it is an Avro file, which jobs cannot read; convert it first",
        [b'O', b'R', b'C', rest @ ..] if rest.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace()) => {
            "it is an ORC file, which jobs cannot read; convert it first"
        }
        _ if head.starts_with(b"ARROW1\0\0") => "it is an Arrow file, which jobs cannot read; convert it first",
        _ if head.starts_with(b"SQLite format 3\0") => {
            "it is a SQLite database, which jobs cannot read; export it first"
        }
        [0x89, b'L', b'Z', b'O', ..] => "it is an LZO file, which jobs cannot read; convert it first",
        [0x04, 0x22, 0x4d, 0x18, ..] => "it is an LZ4 file, which jobs cannot read; convert it first",
        [b'P', b'K', 3, 4, ..] => "it is a zip file, as a spreadsheet's own files are; unpack it, or save it as CSV",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "it is an Office document; save it as CSV",
        _ => return Ok(()),
    }))
}

/// For what a decoder gave.
pub fn refuse_compressed(head: &[u8]) -> Result<(), Error> {
    codec::recognise(head)
        .map_or(Ok(()), |codec| Err(Error::File(format!("it holds {codec} data; decompress it first"))))
}

/// The error for a file that does not open as `format` does.
pub fn is_not(format: &str, head: &[u8]) -> Error {
    let known = refuse_compressed(head).and_then(|()| refuse_binary(head));
    known.err().unwrap_or_else(|| Error::File(format!("it is not {format}")))
}
