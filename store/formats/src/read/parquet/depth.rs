//! Measures how deep a footer's schema is nested. The library would recurse through any depth, and overflow the stack.
//!
//! A footer is a struct in Thrift's compact protocol. Its field 2 lists the schema depth first, and field 5 of each
//! element there is the number of its children.

const STRUCT: u8 = 12;
/// Of the structs within one element, which has a few.
const MAX_NESTING: u32 = 16;

struct Thrift<'a>(&'a [u8]);

/// `None` if the footer is damaged.
pub fn of_schema(footer: &[u8]) -> Option<usize> {
    let (mut footer, mut deepest) = (Thrift(footer), None);
    footer.fields(|footer, id, kind| {
        if id != 2 {
            return footer.skip(kind, 0);
        }
        // For each open group, the children that are yet to come.
        let mut open = Vec::<u64>::new();
        for _ in 0..footer.list()?.0 {
            let mut children = 0;
            footer.fields(|element, id, kind| {
                if id == 5 { element.number().map(|it| children = it >> 1) } else { element.skip(kind, 0) }
            })?;
            while open.pop_if(|left| *left == 0).is_some() {}
            open.last_mut().into_iter().for_each(|left| *left -= 1);
            open.push(children);
            deepest = deepest.max(Some(open.len() - 1));
        }
        Some(())
    })?;
    deepest
}

impl Thrift<'_> {
    fn number(&mut self) -> Option<u64> {
        let bytes = self.0.split_off(..=self.0.iter().take(10).position(|&byte| byte < 0x80)?)?;
        Some(bytes.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    /// Shows `visit` each field's id and kind, for it to read or to skip.
    fn fields(&mut self, mut visit: impl FnMut(&mut Self, u64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0_u64;
        loop {
            let (step, kind) = self.0.split_off_first().map(|byte| (byte >> 4, byte & 15))?;
            if kind == 0 {
                return Some(());
            }
            id = if step == 0 { self.number()? >> 1 } else { id.wrapping_add(step.into()) };
            visit(self, id, kind)?;
        }
    }

    /// Its length, and the kind of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = *self.0.split_off_first()?;
        Some((if head >> 4 == 15 { self.number()? } else { u64::from(head >> 4) }, head & 15))
    }

    fn skip(&mut self, kind: u8, depth: u32) -> Option<()> {
        let len = match kind {
            _ if depth > MAX_NESTING => return None,
            1 | 2 => 0,
            3 => 1,
            4..=6 => self.number().map(|_| 0)?,
            7 => 8,
            8 => self.number()?,
            13 => 16,
            // In a list a boolean takes a byte.
            9 | 10 => {
                return self
                    .list()
                    .and_then(|(len, kind)| (0..len).try_for_each(|_| self.skip(kind.max(3), depth + 1)));
            }
            STRUCT => return self.fields(|fields, _, kind| fields.skip(kind, depth + 1)),
            _ => return None,
        };
        self.0.split_off(..usize::try_from(len).ok()?).map(drop)
    }
}
