//! Hadoop's SequenceFile, version 6. A split owns what follows each sync marker that starts within it.

mod writable;

use std::io::{self, BufRead, Read};
use std::ops::Range;

use wasmill_abi::{BatchBuffer, Entry, MAX_RECORD_BYTES, Span};
use wasmill_model::format::Codec;

use self::writable::{Writable, read_vlong};
use super::stored::{Stored, bytes_at, find};
use super::{Pairs, Shape, signature};
use crate::{Error, Extent, codec};

/// Stands where a record's length would, before a sync marker.
const ESCAPE: [u8; 4] = [0xff; 4];

pub struct SequenceFile {
    stored: Stored,
    /// Where `stored` starts in the file, and where the split ends.
    range: Range<u64>,
    is_first: bool,
    types: [Writable; 2],
    shape: Shape,
    codec: Option<Codec>,
    has_blocks: bool,
    /// With its escape.
    sync: Vec<u8>,
    block: Block,
}

/// The lengths of its keys, the keys, the lengths of its values and the values, with how much of each has been read.
#[derive(Default)]
struct Block {
    left: u64,
    parts: [io::Cursor<Vec<u8>>; 4],
}

impl SequenceFile {
    pub fn open(file: &Extent, split: Range<u64>, shape: Shape) -> Result<SequenceFile, Error> {
        let head = bytes_at(file, 0, 16)?;
        match head[..] {
            [b'S', b'E', b'Q', 6, ..] => {}
            [b'S', b'E', b'Q', version @ ..6, ..] => {
                return Err(Error::File(format!("it is a SequenceFile of version {version}, from before Hadoop 0.11")));
            }
            _ => return Err(signature::is_not("a SequenceFile", &head)),
        }
        let mut opened = SequenceFile::read_header(Stored::new(file.slice(4..u64::MAX)), shape).map_err(blame)?;
        let first = 4 + opened.stored.taken.get();
        let start = match split.start {
            0 => first,
            start => find(file, &opened.sync, start.max(first)..split.end)?.unwrap_or(file.size()),
        };
        (opened.stored, opened.range, opened.is_first) =
            (Stored::new(file.slice(start..u64::MAX)), start..split.end, split.start == 0);
        Ok(opened)
    }

    fn read_header(mut stored: Stored, shape: Shape) -> io::Result<SequenceFile> {
        let class = |stored: &mut Stored| read_counted(stored).map(|name| String::from_utf8_lossy(&name).into_owned());
        let types = [Writable::named(&class(&mut stored)?)?, Writable::named(&class(&mut stored)?)?];
        let [is_compressed, has_blocks] = read_array(&mut stored)?.map(|flag| flag != 0);
        let codec = is_compressed.then(|| class(&mut stored).and_then(|name| Ok(codec_named(&name)?))).transpose()?;
        for _ in 0..2 * u64::from(u32::from_be_bytes(read_array(&mut stored)?)) {
            read_counted(&mut stored)?;
        }
        let sync = [&ESCAPE[..], &read_array::<16>(&mut stored)?].concat();
        Ok(SequenceFile {
            stored,
            range: 0..0,
            is_first: true,
            types,
            shape,
            codec,
            has_blocks,
            sync,
            block: Block::default(),
        })
    }

    /// Adds a record, or gets nearer to one. Returns false at the end of the split.
    fn step(&mut self, out: &mut BatchBuffer) -> io::Result<bool> {
        if self.block.left > 0 {
            self.block.left -= 1;
            let [key_lengths, keys, value_lengths, values] = &mut self.block.parts;
            let (key, value) = (next_in(keys, read_vlong(key_lengths)?)?, next_in(values, read_vlong(value_lengths)?)?);
            return push(self.types, self.shape, [key, value], out);
        }
        if self.block.parts.iter().any(|part| part.position() < part.get_ref().len() as u64) {
            return Err(damaged("a block holds more than its records"));
        }
        let at = self.range.start + self.stored.taken.get();
        if self.stored.fill_buf()?.is_empty() {
            return Ok(false);
        }
        match read_array(&mut self.stored)? {
            ESCAPE if read_array::<16>(&mut self.stored)? != self.sync[4..] => Err(damaged("a sync marker is wrong")),
            ESCAPE if at >= self.range.end => Ok(false),
            ESCAPE if self.has_blocks => self.read_block(),
            ESCAPE => Ok(true),
            _ if self.has_blocks => Err(damaged("a block lacks its sync marker")),
            len => {
                let key_len = u32::from_be_bytes(read_array(&mut self.stored)?) as usize;
                let record = read_bytes(&mut self.stored, u32::from_be_bytes(len).into())?;
                let (key, value) =
                    record.split_at_checked(key_len).ok_or_else(|| damaged("a key is longer than its record"))?;
                let expanded = self.codec.map(|codec| expand(codec, value)).transpose()?;
                push(self.types, self.shape, [key, expanded.as_deref().unwrap_or(value)], out)
            }
        }
    }

    /// A writer may end with a marker that no block follows.
    fn read_block(&mut self) -> io::Result<bool> {
        if self.stored.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let codec = self.codec.ok_or_else(|| damaged("it has blocks and no codec"))?;
        self.block.left = read_vlong(&mut self.stored)?.cast_unsigned();
        for part in &mut self.block.parts {
            *part = io::Cursor::new(expand(codec, &read_counted(&mut self.stored)?)?);
        }
        Ok(true)
    }
}

impl Pairs for SequenceFile {
    fn read(&mut self, bytes: usize, out: &mut BatchBuffer) -> Result<(), Error> {
        while out.bytes.len() + out.entries.len() * Entry::SIZE < bytes {
            if !self.step(out).map_err(blame)? {
                self.stored = Stored::new(Extent::empty());
                break;
            }
        }
        Ok(())
    }

    fn start(&self) -> u64 {
        if self.is_first { 0 } else { self.range.start }
    }

    fn has_writables(&self) -> bool {
        matches!(self.shape, Shape::Writables(_))
    }
}

fn push(types: [Writable; 2], shape: Shape, [key, value]: [&[u8]; 2], out: &mut BatchBuffer) -> io::Result<bool> {
    let (key, value) = match shape {
        Shape::Writables(it) if it.has_key => {
            (types[0].push_as_java(key, it.is_raw, out)?, types[1].push_as_java(value, it.is_raw, out)?)
        }
        Shape::Writables(it) => (types[1].push_as_java(value, it.is_raw, out)?, Span::ABSENT),
        _ => (types[0].push(key, out)?, types[1].push(value, out)?),
    };
    out.entries.push(Entry { key, value, continues: false }.encode());
    Ok(true)
}

fn codec_named(class: &str) -> Result<Codec, Error> {
    match class.strip_prefix("org.apache.hadoop.io.compress.") {
        Some("DefaultCodec" | "DeflateCodec") => Ok(Codec::Deflate),
        Some("GzipCodec") => Ok(Codec::Gzip),
        Some("BZip2Codec") => Ok(Codec::Bzip2),
        Some("SnappyCodec") => Ok(Codec::Snappy),
        Some("ZStandardCodec") => Ok(Codec::Zstd),
        _ => Err(Error::File(format!("it is compressed with {class:.200?}, which jobs cannot read; convert it first"))),
    }
}

fn expand(codec: Codec, stored: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    match codec::decoder(codec, stored)?.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut plain)? {
        ..=MAX_RECORD_BYTES => Ok(plain),
        _ => Err(Error::too_large("a record, or a block of them,").into()),
    }
}

fn next_in(part: &mut io::Cursor<Vec<u8>>, len: i64) -> io::Result<&[u8]> {
    let (start, len) = (part.position() as usize, usize::try_from(len).unwrap_or(usize::MAX));
    part.set_position(start.saturating_add(len) as u64);
    part.get_ref().get(start..start.saturating_add(len)).ok_or_else(|| damaged("a record is longer than its block"))
}

fn read_array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn read_counted(from: &mut impl Read) -> io::Result<Vec<u8>> {
    read_vlong(from).and_then(|len| read_bytes(from, len.cast_unsigned()))
}

/// Allocates only as the bytes arrive, since the length may be damage.
fn read_bytes(from: &mut impl Read, len: u64) -> io::Result<Vec<u8>> {
    if len > MAX_RECORD_BYTES as u64 {
        return Err(Error::too_large("it is damaged, or else a record").into());
    }
    let mut bytes = Vec::with_capacity(len.min(1 << 20) as usize);
    match from.take(len).read_to_end(&mut bytes)? as u64 == len {
        true => Ok(bytes),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

fn damaged(how: &str) -> io::Error {
    Error::File(format!("it is damaged: {how}")).into()
}

/// The machine's errors come marked, so any other is an early end.
fn blame(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|_| Error::file("it is cut short or damaged"))
}
