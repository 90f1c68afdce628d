//! Finds where a file can be divided among tasks, when no offset can be judged by itself.

use wasmill_model::Size;
use wasmill_model::format::{Format, Survey};

use super::Stretch;
use super::open::{Before, Opened};
use super::parquet::Parquet;
use super::text::{Framer, Framing, Text, after_line};
use crate::Error;

const BATCH_BYTES: usize = 128 << 10;

/// Looks at a Parquet file's footer, or at the quotes in a stretch of CSV. That may start anywhere.
pub fn survey(stretch: &Stretch) -> Result<Survey, Error> {
    if stretch.format() == Format::Parquet {
        return Ok(Parquet::open(stretch)?.survey());
    }
    let opened = Opened::new(stretch)?;
    let Some(opened @ Opened { text: Text::Plain(file), framing: Framing::Rows(dialect), .. }) = &opened else {
        return Ok(Survey::Whole);
    };
    let mut framer = Framer::new(BATCH_BYTES);
    opened.start(stretch, Framing::Blocks, &mut framer)?;
    let mut cases = [(None, false), (None, true)];
    while framer.advance()? {
        let (text, have_met) = (framer.batch().bytes, cases[0].1 == cases[1].1);
        cases[0].0.get_or_insert(framer.offset());
        if cases[1].0.is_none()
            && let Ok(end) = dialect.row_end(text, 0, true)
        {
            cases[1].0 = Some(framer.offset() + file.encoded_len(&text[..after_line(text, end)]));
        }
        if dialect.has_quote(text) {
            cases[0].1 = dialect.ends_inside(text, cases[0].1);
            cases[1].1 = if have_met { cases[0].1 } else { dialect.ends_inside(text, cases[1].1) };
        }
    }
    Ok(Survey::Quotes(cases))
}

/// Decodes all of a file, and gives `take` each piece with how many lines or records come before it.
///
/// A piece ends with the record that reaches a multiple of `size`, so no buffer has a say in that.
pub fn decode(
    stretch: &Stretch,
    (size, most): (u64, Size),
    take: &mut dyn FnMut(&[u8], u64) -> std::io::Result<()>,
) -> Result<(), Error> {
    let Some(opened) = Opened::new(stretch)? else { return Ok(()) };
    let mut framer = Framer::new(BATCH_BYTES);
    let above = if let Before::Counted(count) = opened.start(stretch, opened.framing.clone(), &mut framer)? {
        count
    } else {
        0
    };
    let (mut piece, mut before, mut decoded, mut next_cut) = (Vec::new(), above, 0, size);
    while framer.advance()? {
        let (batch, mut from) = (framer.batch(), 0);
        let start_of = |entry: &[u8; 16]| wasmill_abi::Entry::decode(entry).key.at as usize;
        while let first = batch.entries.partition_point(|entry| decoded + (start_of(entry) as u64) < next_cut)
            && let Some(at) = batch.entries.get(first).map(start_of)
        {
            piece.extend_from_slice(&batch.bytes[from..at]);
            take(&piece, before)?;
            piece.clear();
            (from, before, next_cut) =
                (at, above + framer.count_before(first), (decoded + at as u64) / size * size + size);
        }
        piece.extend_from_slice(&batch.bytes[from..]);
        decoded += batch.bytes.len() as u64;
        if decoded > most.0 {
            return Err(Error::Expands(most));
        }
    }
    Ok(if piece.is_empty() { Ok(()) } else { take(&piece, before) }?)
}
