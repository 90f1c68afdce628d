//! A record of named fields, as a map that takes rows is given it.

use crate::tagged::Writer;
use crate::{Batch, Entry, Field, Malformed, Span};

/// One row of a batch. Its entry's key is a span for each field, and its value one for each name.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// What the spans point into.
    pub bytes: &'a [u8],
    cells: &'a [[u8; Span::SIZE]],
    names: &'a [[u8; Span::SIZE]],
    /// Whether its file's rows differ in their fields, so that it is no mistake to ask for one that it lacks.
    pub is_open: bool,
}

impl<'a> Row<'a> {
    /// The row of this entry. Panics if that lies outside `bytes`.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], entry: Entry) -> Row<'a> {
        let spans = |span: Span| bytes[span.at as usize..][..span.size()].as_chunks().0;
        Row { bytes, cells: spans(entry.key), names: spans(entry.value), is_open: entry.continues }
    }

    /// Where the field of this name lies. Of two with one name the later counts, as in JSON.
    #[inline(always)]
    pub fn find(self, name: &[u8]) -> Option<Span> {
        // Eight bytes at once, which for a name that is written in the job is one comparison with a constant.
        let (head, rest) = name.split_at(name.len().min(8));
        let (wanted, mask) = (
            head.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
            !u64::MAX.unbounded_shl(8 * head.len() as u32),
        );
        let is_it = |it: &[u8; Span::SIZE]| {
            let it = Span::decode(it);
            it.size() == name.len()
                && match self.bytes[it.at as usize..].split_first_chunk() {
                    Some((first, after)) => {
                        u64::from_le_bytes(*first) & mask == wanted && (rest.is_empty() || after.starts_with(rest))
                    }
                    None => self.field(it).bytes == name,
                }
        };
        self.cells.get(self.names.iter().rposition(is_it)?).map(Span::decode)
    }

    /// Each field's name, and where the field lies.
    #[inline]
    pub fn spans(self) -> impl ExactSizeIterator<Item = (&'a [u8], Span)> {
        let name = move |name| self.field(Span::decode(name)).bytes;
        self.names.iter().map(name).zip(self.cells.iter().map(Span::decode))
    }

    /// The field at `span`.
    #[inline(always)]
    pub fn field(self, span: Span) -> Field<'a> {
        Batch { bytes: self.bytes, entries: &[] }.field(span)
    }

    /// Writes it as an object.
    pub fn encode(self, out: &mut Writer) -> Result<(), Malformed> {
        out.object();
        for (name, span) in self.spans() {
            out.bytes(name);
            out.field(self.field(span))?;
        }
        out.end();
        Ok(())
    }
}
