//! Reads tagged items.

use super::*;
use crate::{Field, Kind, read_varint};

const CUT_SHORT: Malformed = Malformed("a tagged field is cut short");

/// Reads the tokens of a tagged field.
#[derive(Clone, Debug, Default)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Reads the items in `bytes`.
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader(bytes)
    }

    /// The first token of a field of any kind, and a reader of the rest.
    ///
    /// A sorted value reads as its value, or as its secondary key if that is all it has.
    #[inline(always)]
    pub fn open(mut field: Field<'a>) -> Result<(Token<'a>, Self), Malformed> {
        if field.kind == Kind::Sorted {
            let (secondary, value) = field.split_sorted()?;
            field = if value.kind == Kind::Absent { secondary } else { value };
        }
        match field.kind {
            Kind::Bytes => Ok((Token::Bytes(field.bytes), Reader::default())),
            Kind::Tagged => {
                let mut reader = Reader(field.bytes);
                Ok((reader.token()?, reader))
            }
            Kind::Absent | Kind::Sorted => Ok((Token::Null, Reader::default())),
        }
    }

    /// The integer from zero up that opens `bytes`, unless they are too few to read a whole word.
    #[inline(always)]
    pub fn unsigned(bytes: &[u8]) -> Option<u64> {
        let [tag, word @ ..] = bytes.first_chunk::<9>()?;
        let len = u32::from(tag.wrapping_sub(ZERO));
        (len <= 8).then(|| u64::from_be_bytes(*word).unbounded_shr(64 - 8 * len))
    }

    /// Whether every token has been read.
    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    /// The next token.
    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>, Malformed> {
        let tag = *self.0.split_off_first().ok_or(CUT_SHORT)?;
        if (ZERO..=ZERO + 8).contains(&tag) {
            return self.number((tag - ZERO).into()).map(Token::Unsigned);
        }
        match tag {
            END => Ok(Token::End),
            FALSE | TRUE => Ok(Token::Bool(tag == TRUE)),
            LIST => Ok(Token::List),
            SIZED_BYTES => {
                let (len, rest) = read_varint(self.0).ok_or(CUT_SHORT)?;
                let (bytes, rest) = rest.split_at_checked(len as usize).ok_or(CUT_SHORT)?;
                self.0 = rest;
                Ok(Token::Bytes(bytes))
            }
            _ => {
                // A copy, so that `self` can stay in registers on the paths above.
                let mut reader = self.clone();
                let token = reader.rarer_token(tag);
                *self = reader;
                token
            }
        }
    }

    /// Passes the end of a list or an object, if that comes next.
    #[inline(always)]
    pub fn ends(&mut self) -> bool {
        self.0.strip_prefix(&[END]).map(|rest| self.0 = rest).is_some()
    }

    /// The next item, which names a field or a variant.
    #[inline]
    pub fn name(&mut self) -> Result<Cow<'a, [u8]>, Malformed> {
        self.token()?.bytes().ok_or(Malformed("a field of an object, or an enum variant, has no name"))
    }

    /// The next item whole, as a field of its own.
    #[inline]
    pub fn item(&mut self) -> Result<Field<'a>, Malformed> {
        let before = self.0;
        match self.token()? {
            Token::Bytes(bytes) => return Ok(Field::bytes(bytes)),
            first => self.pass(first, 0)?,
        }
        Ok(Field::tagged(&before[..before.len() - self.0.len()]))
    }

    /// The first token of what [`unreverse`] gave.
    pub fn unreversed_token(&mut self) -> Result<Token<'a>, Malformed> {
        match self.token()? {
            Token::Reversed(_) => Err(Malformed("a tagged item is reversed twice")),
            token => Ok(token),
        }
    }

    /// Passes the rest of the item that opened with `first`.
    fn pass(&mut self, first: Token, depth: u32) -> Result<(), Malformed> {
        let pass_next = |reader: &mut Self| reader.token().and_then(|next| reader.pass(next, depth + 1));
        match first {
            _ if depth > MAX_DEPTH => return Err(TOO_DEEP),
            Token::Variant => (0..3).try_for_each(|_| pass_next(self))?,
            Token::List | Token::Object => {
                while !self.ends() {
                    pass_next(self)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn rarer_token(&mut self, tag: u8) -> Result<Token<'a>, Malformed> {
        match tag {
            NULL => Ok(Token::Null),
            OBJECT => Ok(Token::Object),
            VARIANT => Ok(Token::Variant),
            BYTES => self.escaped(),
            REVERSED => {
                let len = self.0.windows(2).position(|pair| pair == [!END, !END]).ok_or(CUT_SHORT)?;
                let (bytes, rest) = self.0.split_at(len);
                self.0 = &rest[2..];
                Ok(Token::Reversed(bytes))
            }
            FLOAT => {
                let bits = self.number(8)?;
                Ok(Token::Float(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN })))
            }
            _ if (ZERO - 8..ZERO).contains(&tag) => {
                let len = usize::from(ZERO - tag);
                let magnitude = !self.number(len)? & u64::MAX >> (64 - 8 * len);
                let value = 0i64.checked_sub_unsigned(magnitude).filter(|value| *value < 0);
                value.map(Token::Negative).ok_or(Malformed("a negative integer is out of range"))
            }
            _ => Err(Malformed("a tagged field has an unknown tag")),
        }
    }

    #[inline(always)]
    fn number(&mut self, len: usize) -> Result<u64, Malformed> {
        if let Some(word) = self.0.first_chunk() {
            self.0 = &self.0[len..];
            return Ok(u64::from_be_bytes(*word).unbounded_shr(64 - 8 * len as u32));
        }
        let bytes = self.0.split_off(..len).ok_or(CUT_SHORT)?;
        Ok(bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn escaped(&mut self) -> Result<Token<'a>, Malformed> {
        let mut from = 0;
        loop {
            let end = from + self.0[from..].iter().position(|&byte| byte == END).ok_or(CUT_SHORT)?;
            if self.0.get(end + 1) != Some(&ESCAPE) {
                let bytes = &self.0[..end];
                self.0 = &self.0[end + 1..];
                return Ok(if from == 0 { Token::Bytes(bytes) } else { Token::Escaped(bytes) });
            }
            from = end + 2;
        }
    }
}
