//! Fields and rows as JSON.

use crate::tagged::{MAX_DEPTH, Reader, TOO_DEEP, Token, unescape, unreverse};
use crate::{Field, Malformed, Row};

/// Appends a field.
pub fn push_field(field: Field, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let (token, mut rest) = Reader::open(field)?;
    push_item(token, &mut rest, 0, out)
}

/// Appends a row as an object.
pub fn push_row(row: Row, out: &mut Vec<u8>) -> Result<(), Malformed> {
    out.push(b'{');
    for (index, (name, span)) in row.spans().enumerate() {
        out.extend((index > 0).then_some(b','));
        push_string(name, out);
        out.push(b':');
        push_field(row.field(span), out)?;
    }
    out.push(b'}');
    Ok(())
}

/// Whether JSON from here has an escape for a byte that is not UTF-8.
pub fn stands_for_bytes(mut json: &[u8]) -> bool {
    while json.contains(&b'\\') {
        let escape = json.splitn(2, |&byte| byte == b'\\').last().unwrap_or_default();
        if escape.starts_with(b"udc") {
            return true;
        }
        json = escape.get(1..).unwrap_or_default();
    }
    false
}

pub(crate) fn push_item(token: Token, rest: &mut Reader, depth: u32, out: &mut Vec<u8>) -> Result<(), Malformed> {
    match token {
        _ if depth > MAX_DEPTH => return Err(TOO_DEEP),
        Token::Null => out.extend_from_slice(b"null"),
        Token::Bytes(bytes) => push_string(bytes, out),
        Token::Escaped(bytes) => push_string(&Vec::from_iter(unescape(bytes)), out),
        // JSON has no words for these. Python, Spark and DuckDB all read the ones below.
        Token::Float(value) if value.is_infinite() => out.extend(&b"-Infinity"[usize::from(value > 0.0)..]),
        Token::List | Token::Object => push_members(token == Token::Object, rest, depth, out)?,
        Token::Reversed(bytes) => {
            let item = unreverse(bytes);
            let mut rest = Reader::new(&item);
            push_item(rest.unreversed_token()?, &mut rest, depth, out)?;
        }
        Token::Variant => {
            let (_index, name, content) = (rest.token()?, rest.name()?, rest.token()?);
            out.extend((content != Token::Null).then_some(b'{'));
            push_string(&name, out);
            if content != Token::Null {
                out.push(b':');
                push_item(content, rest, depth + 1, out)?;
                out.push(b'}');
            }
        }
        _ => crate::text::push_item(token, rest, depth, out)?,
    }
    Ok(())
}

fn push_members(are_named: bool, rest: &mut Reader, depth: u32, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let [open, close] = if are_named { *b"{}" } else { *b"[]" };
    out.push(open);
    let first = out.len();
    while !rest.ends() {
        out.extend((out.len() > first).then_some(b','));
        if are_named {
            push_string(&rest.name()?, out);
            out.push(b':');
        }
        push_item(rest.token()?, rest, depth + 1, out)?;
    }
    out.push(close);
    Ok(())
}

/// A byte that is not UTF-8 becomes a lone surrogate, which Python's `surrogateescape` turns back into it.
fn push_string(bytes: &[u8], out: &mut Vec<u8>) {
    if bytes.iter().all(|&byte| matches!(byte, b' '..0x80) && byte != b'"' && byte != b'\\') {
        out.push(b'"');
        out.extend_from_slice(bytes);
        return out.push(b'"');
    }
    out.push(b'"');
    for chunk in bytes.utf8_chunks() {
        for &byte in chunk.valid().as_bytes() {
            match byte {
                b'"' | b'\\' => out.extend([b'\\', byte]),
                b'\n' => out.extend(b"\\n"),
                b'\r' => out.extend(b"\\r"),
                b'\t' => out.extend(b"\\t"),
                ..b' ' => out.extend(format!("\\u{byte:04x}").bytes()),
                _ => out.push(byte),
            }
        }
        chunk.invalid().iter().for_each(|byte| out.extend(format!("\\udc{byte:02x}").bytes()));
    }
    out.push(b'"');
}
