//! Sorts items by their high 64 bits, keeping equal ones in order.

/// A prefix of a key in the high half, and the record's place in the low half.
pub type Item = u128;

/// Below this, comparing beats counting.
const SMALL: usize = 48;
/// Up to this, the items stay in a core's caches however they scatter, so one pass can place most.
const CACHED: usize = 1 << 16;
/// Above that, the places being written must be few enough to stay in the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;

#[inline(always)]
pub fn prefix_of(item: Item) -> u64 {
    (item >> 64) as u64
}

/// Items with equal prefixes must come with rising low halves. `spare` is as long as `items`.
#[inline]
pub fn sort(items: &mut [Item], spare: &mut [Item], counts: &mut Vec<u32>) {
    if items.len() <= SMALL {
        items.sort_unstable();
    } else {
        sort_between(items, spare, true, counts);
    }
}

/// Most significant digit first, moving the items from one slice to the other at each level.
fn sort_between(from: &mut [Item], to: &mut [Item], end_in_from: bool, counts: &mut Vec<u32>) {
    let (low, high) =
        from.iter().fold((u64::MAX, 0), |(low, high), &item| (low.min(prefix_of(item)), high.max(prefix_of(item))));
    if low == high {
        if !end_in_from {
            to.copy_from_slice(from);
        }
        return;
    }
    let bits = if from.len() <= CACHED { from.len().ilog2() + 1 } else { MAX_DIGIT_BITS };
    let shift = ((high - low).ilog2() + 1).saturating_sub(bits);
    let digit = |item: Item| ((prefix_of(item) - low) >> shift) as usize;

    let (base, digits) = (counts.len(), ((high - low) >> shift) as usize + 1);
    counts.resize(base + digits, 0);
    let places = &mut counts[base..];
    from.iter().for_each(|&item| places[digit(item)] += 1);
    let (mut total, mut largest) = (0, 0);
    for place in places.iter_mut() {
        largest = largest.max(*place);
        total += std::mem::replace(place, total);
    }
    for &item in &*from {
        let place = &mut places[digit(item)];
        to[*place as usize] = item;
        *place += 1;
    }

    if shift > 0 && largest <= 8 {
        insertion_sort(to);
    } else if shift > 0 {
        let mut start = 0;
        for digit in base..base + digits {
            let end = counts[digit] as usize;
            match end - start {
                0 | 1 => {}
                2..=SMALL => to[start..end].sort_unstable(),
                _ => sort_between(&mut to[start..end], &mut from[start..end], true, counts),
            }
            start = end;
        }
    }
    counts.truncate(base);
    if end_in_from {
        from.copy_from_slice(to);
    }
}

/// For items that are nearly in order.
fn insertion_sort(items: &mut [Item]) {
    for next in 1..items.len() {
        let (item, mut place) = (items[next], next);
        while place > 0 && items[place - 1] > item {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = item;
    }
}
