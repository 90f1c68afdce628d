//! Compressed streams. Every member is read, and one that is cut short is an error.

use std::io::{self, BufRead, Cursor, Read, Write};

use wasmill_model::format::{Codec, Compression};

use crate::Error;

/// What `xz -9` needs several times over.
const XZ_MEMORY: u64 = 512 << 20;
/// Hadoop's blocks are 256 KiB unless it is told otherwise.
const MAX_SNAPPY_BLOCK: usize = 128 << 20;
/// What Hadoop's reader has room for by default, even if it grows when it is compressed.
const SNAPPY_BLOCK: usize = 128 << 10;
const SNAPPY_FRAMING: &[u8] = b"\xff\x06\0\0sNaPpY";
/// Nearly as small as gzip's own default, in half the time.
const GZIP_LEVEL: u32 = 4;

/// The codec whose streams open so. Deflate and Hadoop's Snappy have no sure sign.
pub fn recognise(head: &[u8]) -> Option<Codec> {
    match head {
        [0x1f, 0x8b, 0x08, ..0x20, ..] => Some(Codec::Gzip),
        [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..] if rest.starts_with(b"1AY&SY") => Some(Codec::Bzip2),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Codec::Zstd),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
        _ => head.starts_with(SNAPPY_FRAMING).then_some(Codec::Snappy),
    }
}

/// What `stored` decompresses to. No bytes at all are an empty stream.
pub fn decoder<'a>(codec: Codec, mut stored: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let head = stored.fill_buf()?;
    let decoder: Box<dyn Read> = match codec {
        _ if head.is_empty() => return Ok(Box::new(io::empty())),
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
        Codec::Zstd => Box::new(zstd::Decoder::with_buffer(stored)?),
        Codec::Xz => {
            let stream = liblzma::stream::Stream::new_stream_decoder(XZ_MEMORY, liblzma::stream::CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(stored, stream))
        }
        Codec::Deflate => Box::new(Zlib { stored, member: flate2::Decompress::new(true) }),
        Codec::Snappy if head.starts_with(SNAPPY_FRAMING) => Box::new(snap::read::FrameDecoder::new(stored)),
        Codec::Snappy => Box::new(HadoopSnappy { stored, owed: 0, plain: Cursor::default() }),
    };
    Ok(Box::new(Blamed(codec, decoder)))
}

/// Appends `plain` as one member, which any number of others may follow.
pub fn compress(compression: Compression, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    match compression {
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::new(GZIP_LEVEL));
            encoder.write_all(plain).and_then(|()| encoder.try_finish())
        }
        Compression::Zstd => {
            let mut compressor = zstd::bulk::Compressor::new(1)?;
            compressor.include_checksum(true)?;
            compressor.compress(plain).map(|frame| out.extend(frame))
        }
        Compression::Bzip2 => {
            let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::best());
            encoder.write_all(plain).and_then(|()| encoder.try_finish())
        }
        Compression::Deflate => {
            let mut encoder = zlib_encoder(out);
            encoder.write_all(plain).and_then(|()| encoder.try_finish())
        }
        Compression::Snappy => plain.chunks(SNAPPY_BLOCK).try_for_each(|block| {
            let stored = snap::raw::Encoder::new().compress_vec(block)?;
            out.extend([block.len(), stored.len()].map(|len| (len as u32).to_be_bytes()).as_flattened());
            out.write_all(&stored)
        }),
    }
}

/// Writes one zlib stream.
pub fn zlib_encoder<W: Write>(out: W) -> flate2::write::ZlibEncoder<W> {
    flate2::write::ZlibEncoder::new(out, flate2::Compression::new(GZIP_LEVEL))
}

/// Lays a decoder's own errors on the file. Those of the machine arrive as an [`Error`] already.
struct Blamed<R>(Codec, R);

/// Zlib streams, one after another.
struct Zlib<R> {
    stored: R,
    member: flate2::Decompress,
}

/// Blocks of a plain length and then chunks, each of a stored length and raw Snappy.
struct HadoopSnappy<R> {
    stored: R,
    /// What the rest of the block's chunks must give.
    owed: usize,
    plain: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Blamed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let blame = |error: io::Error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::File(format!("its {} data is cut short", self.0)),
            _ => Error::File(format!("it is damaged, or is not {} data: {error}", self.0)),
        };
        let read = if buffer.is_empty() { Ok(0) } else { self.1.read(buffer) };
        read.map_err(|error| error.downcast::<Error>().unwrap_or_else(blame).into())
    }
}

impl<R: BufRead> Read for Zlib<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (input, before) = (self.stored.fill_buf()?, (self.member.total_in(), self.member.total_out()));
            let is_over = input.is_empty();
            if is_over && before.0 == 0 {
                return Ok(0);
            }
            let status = self.member.decompress(input, buffer, flate2::FlushDecompress::None)?;
            self.stored.consume((self.member.total_in() - before.0) as usize);
            let written = (self.member.total_out() - before.1) as usize;
            match status {
                flate2::Status::StreamEnd => self.member.reset(true),
                _ if is_over && written == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ => {}
            }
            if written > 0 {
                return Ok(written);
            }
        }
    }
}

impl<R: BufRead> HadoopSnappy<R> {
    fn length(&mut self) -> io::Result<usize> {
        let mut word = [0; 4];
        self.stored.read_exact(&mut word)?;
        let len = Some(u32::from_be_bytes(word) as usize).filter(|&len| len <= MAX_SNAPPY_BLOCK);
        len.ok_or_else(|| io::Error::other("a block has a wrong length"))
    }
}

impl<R: BufRead> Read for HadoopSnappy<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.plain.fill_buf()?.is_empty() {
            if self.owed == 0 {
                if self.stored.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.owed = self.length()?;
                continue;
            }
            let (len, mut chunk) = (self.length()?, Vec::new());
            if (&mut self.stored).take(len as u64).read_to_end(&mut chunk)? < len {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let owed = self.owed.checked_sub(snap::raw::decompress_len(&chunk)?);
            self.owed = owed.ok_or_else(|| io::Error::other("a chunk is longer than its block"))?;
            self.plain = Cursor::new(snap::raw::Decoder::new().decompress_vec(&chunk)?);
        }
        self.plain.read(buffer)
    }
}
