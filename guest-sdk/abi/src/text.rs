//! Records as lines of text: for output files, for stream modules and for messages.

use crate::tagged::{MAX_DEPTH, Reader, TOO_DEEP, Token, unescape, unreverse};
use crate::{Batch, Entry, Field, Kind, Malformed, Span};

/// Appends `key<TAB>value` and a newline, or just the key where there is no value.
#[inline(always)]
pub fn push_line(batch: Batch, entry: Entry, out: &mut Vec<u8>) -> Result<(), Malformed> {
    push_span(batch, entry.key, out)?;
    if entry.value.kind() != Kind::Absent {
        out.push(b'\t');
        push_span(batch, entry.value, out)?;
    }
    out.push(b'\n');
    Ok(())
}

/// Appends a field. A list's items have tabs between them, and those of lists within it, commas.
/// An object is written as JSON.
pub fn push_field(field: Field, out: &mut Vec<u8>) -> Result<(), Malformed> {
    match field.kind {
        Kind::Absent => {}
        Kind::Bytes => out.extend_from_slice(field.bytes),
        Kind::Tagged => {
            let mut reader = Reader::new(field.bytes);
            match reader.token()? {
                Token::List => push_list(&mut reader, 0, out)?,
                token => push_item(token, &mut reader, 0, out)?,
            }
            if !reader.is_done() {
                return Err(Malformed("a tagged field holds more than one item"));
            }
        }
        Kind::Sorted => {
            let (secondary, value) = field.split_sorted()?;
            push_field(secondary, out)?;
            if value.kind != Kind::Absent {
                out.push(b'\t');
                push_field(value, out)?;
            }
        }
    }
    Ok(())
}

/// The start of a field, quoted and with nothing that a terminal would act on.
pub fn excerpt(field: Field) -> String {
    const LONGEST: usize = 80;
    let mut text = Vec::new();
    if push_field(field, &mut text).is_err() {
        text = field.bytes.to_vec();
    }
    let more = if text.len() > LONGEST { "…" } else { "" };
    text.truncate(LONGEST);
    format!("{:?}{more}", String::from_utf8_lossy(&text))
}

#[inline(always)]
fn push_span(batch: Batch, span: Span, out: &mut Vec<u8>) -> Result<(), Malformed> {
    if span.kind() != Kind::Bytes {
        return push_field(batch.field(span), out);
    }
    span.append(batch.bytes, out);
    Ok(())
}

#[inline(always)]
fn push_list(reader: &mut Reader, depth: u32, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let mut first = true;
    loop {
        let token = reader.token()?;
        if matches!(token, Token::End) {
            return Ok(());
        }
        if !std::mem::take(&mut first) {
            out.push(separator(depth));
        }
        push_item(token, reader, depth + 1, out)?;
    }
}

#[inline(always)]
pub(crate) fn push_item(token: Token, reader: &mut Reader, depth: u32, out: &mut Vec<u8>) -> Result<(), Malformed> {
    match token {
        Token::Unsigned(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        Token::Bytes(bytes) => out.extend_from_slice(bytes),
        _ => return push_rarer_item(token, reader, depth, out),
    }
    Ok(())
}

fn push_rarer_item(token: Token, reader: &mut Reader, depth: u32, out: &mut Vec<u8>) -> Result<(), Malformed> {
    match token {
        _ if depth > MAX_DEPTH => return Err(TOO_DEEP),
        Token::Null | Token::Unsigned(_) | Token::Bytes(_) => {}
        Token::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        Token::Negative(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        Token::Float(value) => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
        Token::Escaped(bytes) => out.extend(unescape(bytes)),
        Token::List => push_list(reader, depth, out)?,
        Token::Object => crate::json::push_item(token, reader, depth, out)?,
        Token::End => return Err(Malformed("a tagged field ends a list that it never began")),
        Token::Reversed(bytes) => {
            let item = unreverse(bytes);
            let mut reader = Reader::new(&item);
            push_item(reader.unreversed_token()?, &mut reader, depth, out)?;
        }
        Token::Variant => {
            let (_index, name) = (reader.token()?, reader.name()?);
            out.extend_from_slice(&name);
            let content = reader.token()?;
            if !matches!(content, Token::Null) {
                out.push(separator(depth));
                push_item(content, reader, depth + 1, out)?;
            }
        }
    }
    Ok(())
}

fn separator(depth: u32) -> u8 {
    if depth == 0 { b'\t' } else { b',' }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn fuzz_any_bytes_print_in_proportion_or_are_refused(
            bytes in prop::collection::vec(prop::sample::select(&[0u8, 1, 3, 0x0c, 0x13, 0x15, 0x21, 0x30, 0x31, 0x40, 0x41, 0x50, 0x60, 0x9f, 0xea, 0xff][..]), 0..14),
            kind in 2u32..4,
        ) {
            let mut text = Vec::new();
            let printed = push_field(Field { bytes: &bytes, kind: Kind::of(kind) }, &mut text);
            prop_assert!(printed.is_err() || text.len() <= 6 * bytes.len());
        }
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert!(push_field(Field::tagged(&[0x40; 1 << 20]), &mut Vec::new()).is_err());
    }
}
