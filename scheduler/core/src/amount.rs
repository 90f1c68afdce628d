//! Cores and memory together.

use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

use wasmill_model::Size;

/// More than any machine has, and little enough that the sum over any grid cannot overflow.
const MAX_BYTES: u64 = 1 << 45;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub cores: i64,
    pub memory: i64,
}

impl Amount {
    pub const CORE: Amount = Amount { cores: 1, memory: 0 };

    pub fn new(cores: u32, memory: Size) -> Amount {
        Amount { cores: cores.into(), memory: memory.0.min(MAX_BYTES) as i64 }
    }

    pub fn covers(self, other: Amount) -> bool {
        self.cores >= other.cores && self.memory >= other.memory
    }

    pub fn least(self, other: Amount) -> Amount {
        Amount { cores: self.cores.min(other.cores), memory: self.memory.min(other.memory) }
    }
}

impl Add for Amount {
    type Output = Amount;

    fn add(self, other: Amount) -> Amount {
        Amount { cores: self.cores + other.cores, memory: self.memory + other.memory }
    }
}

impl Neg for Amount {
    type Output = Amount;

    fn neg(self) -> Amount {
        Amount { cores: -self.cores, memory: -self.memory }
    }
}

impl Sub for Amount {
    type Output = Amount;

    fn sub(self, other: Amount) -> Amount {
        self + -other
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        *self = *self + other;
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Amount) {
        *self = *self - other;
    }
}
