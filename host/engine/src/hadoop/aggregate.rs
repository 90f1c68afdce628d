//! The types of Hadoop's `aggregate`, and its reduce side.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io::Write;

use wasmill_abi::number::{Fold, Number};
use wasmill_abi::{BatchBuffer, Entry, Field, Kind, Span};
use wasmill_formats::java;
use wasmill_job::{Failure, Fault, Function};
use wasmill_sandbox::{Sink, Source};

use crate::combine::failure;
use crate::shuffle::record::broken;

/// In the order of the variants.
pub const TYPES: [(&str, Type); 8] = [
    ("LongValueSum:", Type::LongSum),
    ("DoubleValueSum:", Type::DoubleSum),
    ("LongValueMax:", Type::LongMax),
    ("LongValueMin:", Type::LongMin),
    ("StringValueMax:", Type::StringMax),
    ("StringValueMin:", Type::StringMin),
    ("UniqValueCount:", Type::Unique),
    ("ValueHistogram:", Type::Histogram),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    #[default]
    LongSum,
    DoubleSum,
    LongMax,
    LongMin,
    StringMax,
    StringMin,
    Unique,
    Histogram,
}

/// What is known of the key in hand.
#[derive(Default)]
struct Group {
    key: Vec<u8>,
    kind: Type,
    /// The key's, or that of the item in hand.
    number: Option<Number>,
    /// The best string, or the item in hand.
    string: Option<Vec<u8>>,
    /// How many of the earlier items had each count.
    counts: BTreeMap<i64, u64>,
}

impl Type {
    /// That of a key which is `Type:id`, and the id.
    #[inline(always)]
    pub fn of(key: &[u8]) -> Option<(Type, &[u8])> {
        if let Some(id) = key.strip_prefix(b"LongValueSum:") {
            return Some((Type::LongSum, id));
        }
        let find = |is: fn(&[u8], &[u8]) -> bool| {
            TYPES.iter().find_map(|(name, kind)| {
                key.split_at_checked(name.len()).filter(|(start, _)| is(start, name.as_bytes())).map(|it| (*kind, it.1))
            })
        };
        find(<[u8]>::eq).or_else(|| find(<[u8]>::eq_ignore_ascii_case))
    }

    pub fn expected() -> String {
        format!("a key for aggregate must start with one of {}", TYPES.map(|(name, _)| name).join(" "))
    }

    pub fn fold(self) -> Fold {
        match self {
            Type::LongMax => Fold::Max,
            Type::LongMin => Fold::Min,
            _ => Fold::Sum,
        }
    }
}

/// Java compares strings as UTF-16, where the characters above U+FFFF come before those from U+E000.
pub fn is_better(kind: Type, text: &[u8], than: &[u8]) -> bool {
    let rank = |&byte: &u8| u16::from(byte) + if matches!(byte, 0xee | 0xef) { 256 } else { 0 };
    let wanted = if kind == Type::StringMax { Ordering::Greater } else { Ordering::Less };
    text.iter().map(rank).cmp(than.iter().map(rank)) == wanted
}

/// Gives `sink` each key's id and its result, from what the maps' aggregators left.
pub fn report(sorted: &mut dyn Source, sink: &mut dyn Sink) -> Result<(), Fault> {
    let (mut group, mut out) = (Group::default(), BatchBuffer::default());
    while sorted.advance()? {
        let batch = sorted.batch();
        for (entry, (key, value)) in batch.iter().zip(batch.records()) {
            if !entry.continues {
                group.close(&mut out)?;
                key.bytes.clone_into(&mut group.key);
                group.kind = Type::of(key.bytes).ok_or_else(broken)?.0;
            }
            group.add(value)?;
        }
        sink.accept(out.batch())?;
        out.clear();
    }
    group.close(&mut out)?;
    sink.accept(out.batch())
}

impl Group {
    fn add(&mut self, value: Field) -> Result<(), Fault> {
        match self.kind {
            Type::StringMax | Type::StringMin => {
                if self.string.as_ref().is_none_or(|best| is_better(self.kind, value.bytes, best)) {
                    value.bytes.clone_into(self.string.get_or_insert_default());
                }
                Ok(())
            }
            Type::Unique | Type::Histogram => {
                let (item, count) = value.split_sorted().map_err(|_| broken())?;
                if self.string.as_deref() != Some(item.bytes) {
                    self.close_item()?;
                    item.bytes.clone_into(self.string.get_or_insert_default());
                }
                self.add_number(count)
            }
            _ => self.add_number(value),
        }
    }

    fn add_number(&mut self, value: Field) -> Result<(), Fault> {
        let number = Number::read(value).ok_or_else(broken)?;
        let total = self.number.map_or(Ok(number), |total| self.kind.fold().apply(total, number));
        self.number = Some(total.map_err(|overflow| self.failure(&overflow))?);
        Ok(())
    }

    fn close_item(&mut self) -> Result<(), Fault> {
        match self.number.take() {
            Some(Number::Int(count)) => *self.counts.entry(count).or_default() += 1,
            Some(_) => return Err(self.failure(&"the count of an item does not fit in 64 bits")),
            None => {}
        }
        Ok(())
    }

    /// Adds its record, if there has been a key.
    fn close(&mut self, out: &mut BatchBuffer) -> Result<(), Fault> {
        let Some((_, id)) = Type::of(&self.key) else { return Ok(()) };
        let (key, start) = (out.copy(Field::bytes(id)), out.bytes.len());
        let (text, string) = (&mut out.bytes, self.string.take());
        match (self.kind, self.number) {
            (Type::Unique | Type::Histogram, _) => {
                self.close_item()?;
                let counts = std::mem::take(&mut self.counts);
                write!(text, "{}", counts.values().sum::<u64>())?;
                if self.kind == Type::Histogram {
                    push_statistics(&counts, text)?;
                }
            }
            (_, Some(Number::Int(total))) => write!(text, "{total}")?,
            (_, Some(Number::Large(total))) => write!(text, "{total}")?,
            // Java's sum starts from a positive zero.
            (_, Some(Number::Float(total))) => java::push_float(0.0 + total, text),
            (_, None) => text.extend(string.unwrap_or_default()),
        }
        let value = Span::new(start, text.len() - start, Kind::Bytes);
        out.entries.push(Entry { key, value, continues: false }.encode());
        self.number = None;
        Ok(())
    }

    fn failure(&self, problem: &dyn std::fmt::Display) -> Fault {
        match failure(Field::bytes(&self.key), problem) {
            Fault::Tenant(failure) => Failure { function: Some(Function::Reduce), ..*failure }.into(),
            other => other,
        }
    }
}

/// Of the items' counts: the least, the median, the most, the mean and the standard deviation.
fn push_statistics(counts: &BTreeMap<i64, u64>, out: &mut Vec<u8>) -> std::io::Result<()> {
    let rising = || counts.iter().flat_map(|(&count, &items)| std::iter::repeat_n(count, items as usize));
    let items = counts.values().sum::<u64>() as usize;
    for place in [0, items / 2, items - 1] {
        write!(out, "\t{}", rising().nth(place).unwrap_or_default())?;
    }
    let mean = rising().map(i128::from).sum::<i128>() as f64 / items as f64;
    let squares: f64 = rising().map(|count| (count as f64 - mean) * (count as f64 - mean)).sum();
    for figure in [mean, (squares / items as f64).sqrt()] {
        out.push(b'\t');
        java::push_float(figure, out);
    }
    Ok(())
}
