//! Hadoop's common Writables, as fields.

use std::io::{self, Read, Write};

use wasmill_abi::tagged::Token;
use wasmill_abi::{BatchBuffer, Field, Kind, Span};

use super::{damaged, read_array};
use crate::{Error, java};

#[derive(Clone, Copy, Debug)]
pub enum Writable {
    Null,
    Text,
    Bytes,
    Boolean,
    /// Of so many bytes.
    Integer(usize),
    Variable,
    Float,
    Double,
}

impl Writable {
    pub fn named(class: &str) -> Result<Writable, Error> {
        Ok(match class.strip_prefix("org.apache.hadoop.").unwrap_or_default() {
            "io.NullWritable" => Writable::Null,
            "io.Text" => Writable::Text,
            "io.BytesWritable" | "hbase.io.ImmutableBytesWritable" => Writable::Bytes,
            "io.BooleanWritable" => Writable::Boolean,
            "io.ByteWritable" => Writable::Integer(1),
            "io.ShortWritable" => Writable::Integer(2),
            "io.IntWritable" => Writable::Integer(4),
            "io.LongWritable" => Writable::Integer(8),
            "io.VIntWritable" | "io.VLongWritable" => Writable::Variable,
            "io.FloatWritable" => Writable::Float,
            "io.DoubleWritable" => Writable::Double,
            _ => {
                return Err(Error::File(format!(
                    "it holds the class {class:.200?}, and jobs read only Text, BytesWritable, NullWritable, BooleanWritable and Hadoop's numbers"
                )));
            }
        })
    }

    /// Adds the one that all of `bytes` make.
    pub fn push(self, bytes: &[u8], out: &mut BatchBuffer) -> io::Result<Span> {
        match self.token(bytes)? {
            Token::Null => Ok(Span::ABSENT),
            Token::Bytes(bytes) => Ok(out.copy(Field::bytes(bytes))),
            token => {
                let start = out.bytes.len();
                token.push(&mut out.bytes);
                Ok(Span::new(start, out.bytes.len() - start, Kind::Tagged))
            }
        }
    }

    /// Adds it as Hadoop Streaming gives it to a mapper: as it prints, or as it is stored.
    pub fn push_as_java(
        self,
        bytes: &[u8],
        is_raw: bool,
        BatchBuffer { bytes: out, .. }: &mut BatchBuffer,
    ) -> io::Result<Span> {
        let start = out.len();
        match (self, self.token(bytes)?) {
            (Writable::Bytes, Token::Bytes(content)) if is_raw => out.extend_from_slice(content),
            _ if is_raw => out.extend_from_slice(bytes),
            (Writable::Bytes, Token::Bytes(content)) => java::push_hex(content, out),
            (_, Token::Bytes(content)) => out.extend_from_slice(content),
            (Writable::Float, Token::Float(value)) => java::push_float(value as f32, out),
            (_, Token::Float(value)) => java::push_float(value, out),
            (_, Token::Bool(value)) => write!(out, "{value}")?,
            (_, Token::Unsigned(value)) => write!(out, "{value}")?,
            (_, Token::Negative(value)) => write!(out, "{value}")?,
            _ => out.extend(b"(null)"),
        }
        Ok(Span::new(start, out.len() - start, Kind::Bytes))
    }

    fn token(self, bytes: &[u8]) -> io::Result<Token<'_>> {
        self.read(bytes).ok_or_else(|| damaged("a key or a value is not of its class"))
    }

    fn read(self, mut bytes: &[u8]) -> Option<Token<'_>> {
        match self {
            Writable::Null => bytes.is_empty().then_some(Token::Null),
            Writable::Text => (read_vlong(&mut bytes).ok()? == bytes.len() as i64).then_some(Token::Bytes(bytes)),
            Writable::Bytes => {
                let (len, bytes) = bytes.split_first_chunk()?;
                (u32::from_be_bytes(*len) as usize == bytes.len()).then_some(Token::Bytes(bytes))
            }
            Writable::Boolean => (bytes.len() == 1).then(|| Token::Bool(bytes[0] != 0)),
            Writable::Integer(len) => (bytes.len() == len).then(|| {
                Token::integer(
                    bytes[1..].iter().fold(bytes[0].cast_signed().into(), |sum: i64, &byte| sum << 8 | i64::from(byte)),
                )
            }),
            Writable::Variable => read_vlong(&mut bytes).ok().filter(|_| bytes.is_empty()).map(Token::integer),
            Writable::Float => Some(crate::read::float32(f32::from_be_bytes(bytes.try_into().ok()?))),
            Writable::Double => Some(Token::Float(f64::from_be_bytes(bytes.try_into().ok()?))),
        }
    }
}

/// A first byte from -112 up is the number. A lower one gives its sign and how many bytes follow.
pub fn read_vlong(from: &mut impl Read) -> io::Result<i64> {
    let first = i8::from_be_bytes(read_array(from)?);
    if first >= -112 {
        return Ok(first.into());
    }
    let (is_negative, mut bytes) = (first < -120, [0; 8]);
    let len = first.abs_diff(if is_negative { -120 } else { -112 });
    from.read_exact(&mut bytes[8 - usize::from(len)..])?;
    Ok(if is_negative { !i64::from_be_bytes(bytes) } else { i64::from_be_bytes(bytes) })
}
