//! Frames a function's output.

use wasmill_abi::tagged::Writer;
use wasmill_abi::{Batch, Entry, Kind, MAX_RECORD_BYTES, Span};

use crate::exchange::{ARENA_BYTES, Extent, Outgoing};
use crate::{Encode, Shape, Text, Value, host};

/// Takes the records that a function makes.
pub struct Emitter<'a> {
    out: Outgoing<'a>,
    /// Whether pending records are for a named output. One at a time saves a check of the name.
    named: bool,
}

impl<'a> Emitter<'a> {
    pub(crate) fn new(out: Outgoing<'a>) -> Self {
        Emitter { out, named: false }
    }

    /// Emits a record. A value of `()` means that it has only a key.
    #[inline(always)]
    pub fn emit(&mut self, key: impl Encode, value: impl Value) {
        if self.named {
            self.select("");
        }
        push(self.out, key, value);
    }

    /// Writes a record straight to the folder `output`, within the job's output.
    pub fn emit_to(&mut self, output: &str, key: impl Encode, value: impl Value) {
        self.select(output);
        push(self.out, key, value);
    }

    #[cold]
    fn select(&mut self, output: &str) {
        self.out.select(output);
        self.named = !output.is_empty();
    }
}

#[inline(always)]
fn push(out: Outgoing, key: impl Encode, value: impl Value) {
    if !out.try_push(
        #[inline(always)]
        |writer, extent| frame(&key, &value, writer, extent),
    ) {
        make_room_and_push(out, key, value);
    }
}

#[cold]
#[inline(never)]
fn make_room_and_push(out: Outgoing, key: impl Encode, value: impl Value) {
    out.flush();
    let mut size = ARENA_BYTES;
    let mut framed = |writer: &mut Writer, extent| {
        let entry = frame(&key, &value, writer, extent);
        size = writer.at();
        entry
    };
    if out.try_push(&mut framed) {
        return;
    }
    // Too large for the arena: measure it, and send it in a batch of its own.
    framed(&mut Writer::new(&mut [], 0), Extent::NOWHERE);
    if size > MAX_RECORD_BYTES {
        host::fail(&format!("a record of {size} bytes is larger than the limit of 128 MiB"));
    }
    let mut bytes = vec![0; size + Writer::SLACK];
    let entry = frame(&key, &value, &mut Writer::new(&mut bytes, 0), Extent::NOWHERE);
    out.send(Batch { bytes: &bytes, entries: &[entry.encode()] });
}

#[inline(always)]
fn frame(key: &impl Encode, value: &impl Value, writer: &mut Writer, extent: Extent) -> Entry {
    let key = match key.shape() {
        Shape::Bytes(text) => place(text, writer, extent),
        Shape::Absent | Shape::Tagged => {
            let at = writer.at();
            key.encode(writer);
            Span::new(at, writer.at() - at, Kind::Tagged)
        }
    };
    let value = match value.value_shape() {
        Shape::Absent => Span::ABSENT,
        Shape::Bytes(text) => place(text, writer, extent),
        Shape::Tagged => {
            let at = writer.at();
            let kind = value.encode_value(writer);
            Span::new(at, writer.at() - at, kind)
        }
    };
    Entry { key, value, continues: false }
}

#[inline(always)]
fn place(text: Text, writer: &mut Writer, extent: Extent) -> Span {
    let at = extent.offset_of(text.onward).unwrap_or_else(
        #[inline(always)]
        || {
            let at = writer.at();
            writer.raw_within(text.onward, text.len);
            at
        },
    );
    Span::new(at, text.len, Kind::Bytes)
}
