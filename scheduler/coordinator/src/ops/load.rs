//! Tells how busy the grid has been.

use std::time::Duration;

use wasmill_job::Load;
use wasmill_model::{Act, Caller};

use crate::{Coordinator, Result};

impl Coordinator {
    /// Its load over the last so long, oldest first, in up to 120 stretches. Cores and memory are for every user.
    pub fn load(&self, caller: &Caller, period: Duration) -> Result<Vec<Load>> {
        caller.may(Act::ReadJobs)?;
        let shown = |load: Load| if caller.admin { load } else { Load { storage: None, throughput: None, ..load } };
        Ok(self.history.over(period).into_iter().map(shown).collect())
    }
}
