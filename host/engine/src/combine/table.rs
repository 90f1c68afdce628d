//! A hash table from keys to numbers, laid out so that a lookup usually touches one cache line.

use wasmill_abi::number::{Fold, Number, Overflow};
use wasmill_abi::{Batch, BatchBuffer, Span};

use crate::hints;
use crate::shuffle::KeyHead;

/// Longer than chance allows at three quarters full. It stops keys made to collide from stalling a task.
const MAX_PROBES: usize = 1024;

#[derive(Default)]
pub struct Table {
    /// A power of two of them, all empty between tasks' uses of [`Table::drain`].
    slots: Vec<Slot>,
    len: usize,
    /// The whole of each key that is longer than a head.
    long_keys: Vec<u8>,
    max_long_key_bytes: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    head: KeyHead,
    /// The key's word, which is never zero in a used slot.
    word: u32,
    /// The key's offset in `long_keys`, above two bits for the number's type.
    place: u32,
    bits: u64,
}

/// What [`Table::add`] needs of a key.
#[derive(Clone, Copy, Default)]
pub struct Probe {
    head: KeyHead,
    start: usize,
}

pub enum Refusal {
    /// Drain the table and try again. An empty table takes any key.
    Full,
    Overflow,
}

impl Table {
    pub const SLOT_BYTES: usize = size_of::<Slot>();

    /// Empties the table and gives it about `bytes` of slots, and as much again for long keys.
    pub fn reset(&mut self, bytes: usize) {
        let slots = (bytes / Table::SLOT_BYTES).next_power_of_two().max(4);
        if self.len > 0 {
            self.slots.clear();
        }
        hints::reserve(&mut self.slots, slots);
        self.slots.resize(slots, Slot::default());
        self.long_keys.clear();
        hints::reserve(&mut self.long_keys, bytes);
        (self.len, self.max_long_key_bytes) = (0, bytes);
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Starts to fetch a key's slot from memory.
    #[inline(always)]
    pub fn probe(&self, bytes: &[u8], key: Span) -> Probe {
        let head = KeyHead::of(bytes, key);
        let start = head.hash(bytes, key) as usize & (self.slots.len() - 1);
        hints::prefetch(&self.slots, start);
        Probe { head, start }
    }

    #[inline(always)]
    pub fn add(&mut self, probe: Probe, bytes: &[u8], key: Span, fold: Fold, number: Number) -> Result<(), Refusal> {
        let (mask, is_long) = (self.slots.len() - 1, key.size() > KeyHead::BYTES);
        let whole = || &bytes[key.at as usize..][..key.size()];
        for index in probe.start..probe.start + MAX_PROBES {
            let slot = &mut self.slots[index & mask];
            if (slot.word == key.word) & (slot.head == probe.head)
                && (!is_long || self.long_keys[slot.key_at()..][..key.size()] == *whole())
            {
                slot.set(fold.apply(slot.number(), number).map_err(|Overflow| Refusal::Overflow)?);
                return Ok(());
            }
            if slot.word == 0 {
                if self.len > mask - mask / 4 - 1 || self.long_keys.len() > self.max_long_key_bytes {
                    break;
                }
                *slot = Slot { head: probe.head, word: key.word, place: (self.long_keys.len() as u32) << 2, bits: 0 };
                slot.set(number);
                if is_long {
                    key.append(bytes, &mut self.long_keys);
                }
                self.len += 1;
                return Ok(());
            }
        }
        Err(Refusal::Full)
    }

    /// Hands over every key with its number, and leaves the table empty.
    pub fn drain<E>(&mut self, mut accept: impl FnMut(Batch) -> Result<(), E>) -> Result<(), E> {
        const SLOTS_PER_BATCH: usize = 1024;
        let (mut out, mut used) = (BatchBuffer::default(), [Slot::default(); SLOTS_PER_BATCH + 1]);
        for slots in self.slots.chunks_mut(SLOTS_PER_BATCH) {
            // Whether a slot is used cannot be predicted, so gather them without a branch.
            let mut count = 0;
            for slot in slots {
                used[count] = std::mem::take(slot);
                count += usize::from(used[count].word != 0);
            }
            used[..count].iter().for_each(|slot| hints::prefetch(&self.long_keys, slot.key_at()));
            out.clear();
            for slot in &used[..count] {
                let key = Span { at: out.bytes.len() as u32, word: slot.word };
                if key.size() > KeyHead::BYTES {
                    Span { at: slot.key_at() as u32, ..key }.append(&self.long_keys, &mut out.bytes);
                } else {
                    out.bytes.extend_from_slice(slot.head.0.map(u64::to_le_bytes).as_flattened());
                }
                out.push_number(key, slot.number());
            }
            if count > 0 {
                accept(out.batch())?;
            }
        }
        self.len = 0;
        self.long_keys.clear();
        Ok(())
    }
}

impl Slot {
    #[inline(always)]
    fn key_at(&self) -> usize {
        self.place as usize >> 2
    }

    #[inline(always)]
    fn number(&self) -> Number {
        match self.place & 3 {
            0 => Number::Int(self.bits.cast_signed()),
            1 => Number::Large(self.bits),
            _ => Number::Float(f64::from_bits(self.bits)),
        }
    }

    #[inline(always)]
    fn set(&mut self, number: Number) {
        let (tag, bits) = match number {
            Number::Int(value) => (0, value.cast_unsigned()),
            Number::Large(value) => (1, value),
            Number::Float(value) => (2, value.to_bits()),
        };
        (self.place, self.bits) = (self.place & !3 | tag, bits);
    }
}
