//! All that the guests of one task share: their budgets, clock, random numbers, counters and log.

use std::cell::{Cell, RefCell};
use std::path::Path;

use wasmill_job::{Cause, Counters, Fault, Limits, Settings};
use wasmill_model::Hash;

/// Gives the hash of all that a task reads. Called only if a guest wants random numbers.
pub type Seed<'a> = Box<dyn Fn() -> Result<Hash, Fault> + 'a>;

/// Hears now and then how much fuel has been burnt.
pub type Meter<'a> = Box<dyn Fn(u64) + 'a>;

/// A guest burns this in some tens of milliseconds.
pub(crate) const TANK: u64 = 1 << 27;

/// One task's account with the sandbox.
pub struct Account<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) side_files: Option<&'a Path>,
    limits: Limits,
    seed: Seed<'a>,
    meter: Meter<'a>,
    metered: Cell<u64>,
    random: RefCell<Option<blake3::OutputReader>>,
    /// Left to burn. A running guest's store has the current figure, and settles at each call.
    pub(crate) fuel: Cell<u64>,
    memory: Cell<u64>,
    peak_memory: Cell<u64>,
    /// Nanoseconds on the virtual clock since the job's start.
    pub(crate) elapsed: Cell<u64>,
    counters: RefCell<Counters>,
    log: RefCell<Log>,
}

/// What a task's guests used and said.
#[derive(Debug)]
pub struct Receipt {
    /// Fuel burnt.
    pub fuel: u64,
    /// The most memory held at once.
    pub peak_memory: u64,
    /// What they counted.
    pub counters: Counters,
    /// What they logged, up to the limit.
    pub log: String,
}

#[derive(Default)]
struct Log {
    kept: Vec<u8>,
    dropped: u64,
    /// The start of a line whose end has not come.
    open_line: Vec<u8>,
}

impl<'a> Account<'a> {
    /// An account with nothing spent. `side_files` is the folder that guests see as their root.
    pub fn new(
        settings: &'a Settings,
        limits: Limits,
        side_files: Option<&'a Path>,
        seed: Seed<'a>,
        meter: Meter<'a>,
    ) -> Self {
        Account {
            settings,
            side_files,
            limits,
            seed,
            meter,
            metered: Cell::default(),
            random: RefCell::default(),
            fuel: Cell::new(limits.fuel),
            memory: Cell::default(),
            peak_memory: Cell::default(),
            elapsed: Cell::default(),
            counters: RefCell::default(),
            log: RefCell::default(),
        }
    }

    /// The fuel that has been burnt.
    pub fn burnt(&self) -> u64 {
        self.limits.fuel - self.fuel.get()
    }

    /// Closes the account.
    pub fn close(self) -> Receipt {
        let (fuel, peak_memory) = (self.burnt(), self.peak_memory.get());
        let Log { kept, dropped, .. } = self.log.into_inner();
        let mut log = String::from_utf8_lossy(&kept).into_owned();
        if dropped > 0 {
            log += &format!("[{dropped} more bytes of log were dropped; raise --max-log to keep them]\n");
        }
        Receipt { fuel, peak_memory, counters: self.counters.into_inner(), log }
    }

    /// Charges for work that the host does on a guest's behalf.
    pub(crate) fn burn(&self, fuel: u64) -> Result<(), Fault> {
        self.fuel.set(self.fuel.get().checked_sub(fuel).ok_or_else(|| self.out_of_fuel())?);
        Ok(())
    }

    pub(crate) fn tell_meter(&self) {
        if self.burnt() - self.metered.get() >= TANK {
            self.metered.set(self.burnt());
            (self.meter)(self.burnt());
        }
    }

    pub(crate) fn out_of_fuel(&self) -> Cause {
        Cause::Fuel(self.limits.fuel)
    }

    pub(crate) fn check_room(&self, bytes: u64) -> Result<(), Fault> {
        let fits = self.memory.get().saturating_add(bytes) <= self.limits.memory.0;
        if fits { Ok(()) } else { Err(Cause::Memory(self.limits.memory).into()) }
    }

    pub(crate) fn hold(&self, bytes: u64) {
        self.memory.update(|held| held + bytes);
        self.peak_memory.update(|peak| peak.max(self.memory.get()));
    }

    pub(crate) fn release(&self, bytes: u64) {
        self.memory.update(|held| held - bytes);
    }

    pub(crate) fn fill_random(&self, bytes: &mut [u8]) -> Result<(), Fault> {
        let random = &mut *self.random.borrow_mut();
        if random.is_none() {
            let mut keyed = blake3::Hasher::new_keyed((self.seed)()?.as_bytes());
            *random = Some(keyed.update(&self.settings.seed.to_le_bytes()).finalize_xof());
        }
        random.iter_mut().for_each(|stream| stream.fill(bytes));
        Ok(())
    }

    pub(crate) fn count(&self, name: &str, amount: i64) -> Result<(), Fault> {
        Ok(self.counters.borrow_mut().add(name, amount.into(), self.limits.counters)?)
    }

    /// Takes what a guest wrote to its log, where a line may be one of Hadoop Streaming's reports.
    pub(crate) fn log(&self, bytes: &[u8]) -> Result<(), Fault> {
        /// Longer than any report.
        const LONGEST_LINE: usize = 4096;
        let log = &mut *self.log.borrow_mut();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(LONGEST_LINE)) {
            log.open_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || log.open_line.len() >= LONGEST_LINE {
                self.close_line(log)?;
            }
        }
        Ok(())
    }

    /// Ends a last line that lacks its newline.
    pub(crate) fn flush_log(&self) -> Result<(), Fault> {
        if self.log.borrow().open_line.is_empty() { Ok(()) } else { self.log(b"\n") }
    }

    fn close_line(&self, log: &mut Log) -> Result<(), Fault> {
        let line = &log.open_line;
        let counted = counter_report(line).map(|(name, amount)| self.count(&name, amount));
        if counted.is_none() && !line.starts_with(b"reporter:status:") {
            if log.dropped == 0 && (log.kept.len() + line.len()) as u64 <= self.limits.log.0 {
                log.kept.extend_from_slice(line);
            } else {
                log.dropped += line.len() as u64;
            }
        }
        log.open_line.clear();
        counted.unwrap_or(Ok(()))
    }
}

/// Reads `reporter:counter:group,name,amount` as the counter `group.name`.
fn counter_report(line: &[u8]) -> Option<(String, i64)> {
    let (group, rest) = str::from_utf8(line.strip_prefix(b"reporter:counter:")?).ok()?.split_once(',')?;
    let (name, amount) = rest.split_once(',')?;
    Some((format!("{group}.{name}"), amount.trim().parse().ok()?))
}
