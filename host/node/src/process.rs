//! An executor process, as its node holds it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmill_job::{Fault, Timeout};
use wasmill_model::Size;

use crate::executor;
use crate::protocol::{Access, Channel};

/// Killed when dropped, or when the thread that started it ends.
pub struct Process {
    child: Child,
    channel: Arc<Channel>,
    /// What the executor says of its confinement, which it does before anything else.
    confined: Option<bool>,
    deadline: Option<(Instant, Duration)>,
}

/// Lets another thread end what a slot is waiting for.
#[derive(Default)]
pub struct Interrupter(Mutex<Interruption>);

#[derive(Default)]
struct Interruption {
    requested: bool,
    waiting_on: Option<Arc<Channel>>,
}

impl Process {
    /// Starts an executor with no environment, out of the terminal's reach.
    pub fn spawn(program: &Path, access: &Access) -> Result<Process, Fault> {
        let (ours, theirs) = UnixStream::pair()?;
        let child = Command::new(program)
            .arg0("wasmill")
            .arg(executor::COMMAND)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| Fault::Grid(format!("an executor could not be started: {error}")))?;
        let mut process = Process { child, channel: Arc::new(Channel(ours)), confined: None, deadline: None };
        process.send(access, &[])?;
        Ok(process)
    }

    /// Bounds the next piece of work, and lets `interrupter` end it.
    pub fn begin(&mut self, memory: Size, timeout: Duration, interrupter: &Interrupter) -> Result<(), Fault> {
        interrupter.watch(&self.channel)?;
        self.deadline = Instant::now().checked_add(timeout).map(|deadline| (deadline, timeout));
        if self.confined.is_none() {
            self.confined = Some(self.receive()?);
        }
        // This counts what is writable, and not the address space that wasmtime only reserves.
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
            let maximum = getrlimit(Resource::Data).maximum;
            let limit = Rlimit { current: Some(memory.0.min(maximum.unwrap_or(u64::MAX))), maximum };
            prlimit(Some(Pid::from_child(&self.child)), Resource::Data, limit).map_err(io::Error::from)?;
        }
        Ok(())
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn is_confined(&self) -> bool {
        self.confined != Some(false)
    }

    pub fn send(&mut self, message: &impl Serialize, files: &[&File]) -> Result<(), Fault> {
        let sent = self.time_left().and_then(|left| self.channel.0.set_write_timeout(left));
        sent.and_then(|()| self.channel.send(message, files)).map_err(|error| self.explain(&error))
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let received = self.time_left().and_then(|left| self.channel.0.set_read_timeout(left));
        received.and_then(|()| self.channel.receive()).map(|(message, _)| message).map_err(|error| self.explain(&error))
    }

    /// Whether the work in hand has passed its time.
    pub fn is_late(&self) -> bool {
        self.time_left().is_err()
    }

    fn time_left(&self) -> io::Result<Option<Duration>> {
        match self.deadline.map(|(deadline, _)| deadline.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => Err(io::ErrorKind::TimedOut.into()),
            left => Ok(left),
        }
    }

    fn explain(&mut self, error: &io::Error) -> Fault {
        _ = self.child.kill();
        let status = self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        if let (io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock, Some((_, timeout))) = (error.kind(), self.deadline)
        {
            return Fault::Grid(format!("it ran for more than {}; raise --timeout", Timeout(timeout)));
        }
        let mut last_words = String::new();
        _ = self.child.stderr.take().map(|stderr| stderr.take(2000).read_to_string(&mut last_words));
        Fault::Grid(format!("its executor died ({status}) {}", last_words.trim()).trim_end().to_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Interrupter {
    /// Makes the slot's present and coming waits fail, until [`Interrupter::reset`].
    pub fn interrupt(&self) {
        let mut state = self.0.lock().expect("no holder panics");
        state.requested = true;
        if let Some(channel) = state.waiting_on.take() {
            _ = channel.0.shutdown(std::net::Shutdown::Both);
        }
    }

    /// Returns whether there was an interruption.
    pub fn reset(&self) -> bool {
        std::mem::take(&mut *self.0.lock().expect("no holder panics")).requested
    }

    /// Waits for a lock that another slot may hold for minutes, unless it is interrupted first.
    pub fn lock<'a, T>(&self, lock: &'a Mutex<T>) -> Result<MutexGuard<'a, T>, Fault> {
        let mut pause = Duration::from_micros(50);
        loop {
            match lock.try_lock() {
                Ok(guard) => return Ok(guard),
                Err(_) if self.0.lock().expect("no holder panics").requested => return Err(cancelled()),
                Err(_) => std::thread::sleep(pause),
            }
            pause = Duration::from_millis(2).min(2 * pause);
        }
    }

    fn watch(&self, channel: &Arc<Channel>) -> Result<(), Fault> {
        let mut state = self.0.lock().expect("no holder panics");
        state.waiting_on = Some(channel.clone());
        if state.requested { Err(cancelled()) } else { Ok(()) }
    }
}

pub fn cancelled() -> Fault {
    Fault::Grid("it was cancelled".to_owned())
}
