//! Writes Hadoop's SequenceFile, version 6. A compressed one has blocks.

use std::io::{self, Write};

use wasmill_abi::{Batch, Field, Kind, text};
use wasmill_model::format::{Compression, Writing};

use crate::{Error, codec, java};

/// Hadoop's own size for a block. A sync marker, where a reader can start, comes before each.
const BLOCK_BYTES: usize = 1_000_000;

pub struct SequenceWriter {
    compression: Option<Compression>,
    is_binary: bool,
    /// Whether values are `NullWritable`, as the first says.
    lacks_values: bool,
    /// Set with the header.
    sync: Option<[u8; 16]>,
    count: usize,
    /// The lengths of the keys, the keys, the lengths of the values and the values. Plain records are all in the first.
    block: [Vec<u8>; 4],
    fields: [Vec<u8>; 2],
    text: Vec<u8>,
}

impl SequenceWriter {
    pub fn new(writing: &Writing) -> Self {
        let is_binary = writing.hadoop.as_ref().is_some_and(|it| it.is_binary);
        let (lacks_values, sync, count, block, fields, text) = Default::default();
        SequenceWriter { compression: writing.compression, is_binary, lacks_values, sync, count, block, fields, text }
    }

    pub fn held(&self) -> usize {
        self.block.iter().map(Vec::len).sum()
    }

    pub fn push(&mut self, batch: Batch, file: &mut dyn Write) -> Result<(), Error> {
        for (key, value) in batch.records() {
            if self.sync.is_none() && self.count == 0 {
                self.lacks_values = value.kind == Kind::Absent;
            } else if self.lacks_values && value.kind != Kind::Absent {
                return Err(Error::Unwritable("wrote a value to a SequenceFile whose first record had none".into()));
            }
            self.serialise(0, key)?;
            self.serialise(1, value)?;
            let [key, value] = &self.fields;
            if self.compression.is_some() {
                java::push_vint(key.len(), &mut self.block[0]);
                self.block[1].extend_from_slice(key);
                java::push_vint(value.len(), &mut self.block[2]);
                self.block[3].extend_from_slice(value);
            } else {
                let lengths = [key.len() + value.len(), key.len()].map(|len| (len as u32).to_be_bytes());
                [lengths.as_flattened(), key, value].iter().for_each(|bytes| self.block[0].extend_from_slice(bytes));
            }
            self.count += 1;
            if self.held() >= BLOCK_BYTES {
                self.flush(file)?;
            }
        }
        Ok(())
    }

    /// Writes the header, unless it has, and all that it holds.
    pub fn flush(&mut self, file: &mut dyn Write) -> io::Result<()> {
        let mut out = Vec::new();
        let sync = match self.sync {
            Some(sync) => sync,
            None => self.push_header(&mut out),
        };
        if self.count > 0 {
            out.extend([0xff; 4].iter().chain(&sync));
            let block = std::mem::take(&mut self.block);
            if let Some(compression) = self.compression {
                java::push_vint(self.count, &mut out);
                for plain in block {
                    let mut stored = Vec::new();
                    codec::compress(compression, &plain, &mut stored)?;
                    java::push_text(&stored, &mut out);
                }
            } else {
                out.extend_from_slice(&block[0]);
            }
        }
        (self.sync, self.count) = (Some(sync), 0);
        file.write_all(&out)
    }

    fn serialise(&mut self, index: usize, field: Field) -> Result<(), Error> {
        let out = &mut self.fields[index];
        out.clear();
        self.text.clear();
        text::push_field(field, &mut self.text)?;
        match () {
            () if index == 1 && self.lacks_values => {}
            () if self.is_binary => out.extend((self.text.len() as u32).to_be_bytes().iter().chain(&self.text)),
            () => java::push_text(&self.text, out),
        }
        Ok(())
    }

    /// Returns the marker. It is made from the first block, so that another such file within a value has another.
    fn push_header(&self, out: &mut Vec<u8>) -> [u8; 16] {
        let class = |name: &str, out: &mut _| java::push_text(format!("org.apache.hadoop.io.{name}").as_bytes(), out);
        let keys = if self.is_binary { "BytesWritable" } else { "Text" };
        out.extend(b"SEQ\x06");
        class(keys, out);
        class(if self.lacks_values { "NullWritable" } else { keys }, out);
        out.extend([u8::from(self.compression.is_some()); 2]);
        if let Some(compression) = self.compression {
            class(&format!("compress.{}", compression.class()), out);
        }
        let hash = |seed| self.block.iter().fold(seed, |seed, it| twox_hash::XxHash3_64::oneshot_with_seed(seed, it));
        let sync = (u128::from(hash(1)) << 64 | u128::from(hash(2))).to_be_bytes();
        out.extend([0; 4].iter().chain(&sync));
        sync
    }
}
