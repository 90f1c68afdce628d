//! The values of a job's settings, and how each is spelled.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serializer};
use wasmill_model::Spelled;

use crate::Native;

/// The order of a job's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Order {
    /// Sort each part by key
    Key,
    /// Only bring each key's records together
    None,
    /// Sort each part by key, and put the parts in order
    Total,
}

/// What `--combiner` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CombinerChoice {
    /// No combiner, whatever the module declares.
    None,
    /// One that the host runs.
    Native(Native),
    /// The tenant's own.
    Module(PathBuf),
}

/// The half of a job that a side file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Map, combine and partition.
    Map,
    /// Reduce.
    Reduce,
}

/// A side file or an archive, written `[map:|reduce:]PATH[#NAME]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SideFileRequest {
    /// The one phase that sees it, if not both.
    pub phase: Option<Phase>,
    /// Where it is.
    pub path: PathBuf,
    /// What the guest calls it, if not its own name.
    pub name: Option<String>,
}

/// A parameter, written `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Neither empty nor holding `=`.
    pub name: String,
    /// Any text without a zero byte.
    pub value: String,
}

/// A share above 0 and up to 1, written as a percentage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fraction(pub f64);

/// A limit on real time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timeout(pub Duration);

/// Nanoseconds since the start of 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(pub u64);

impl FromStr for Order {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(text, true).map_err(|_| "expected key, none or total")
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::task::write_name(self, f)
    }
}

impl FromStr for CombinerChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match Native::from_str(text, true) {
            Ok(native) => CombinerChoice::Native(native),
            Err(_) if text.eq_ignore_ascii_case("none") => CombinerChoice::None,
            Err(_) if text.contains(['.', '/']) => CombinerChoice::Module(text.into()),
            Err(_) => return Err("expected sum, count, min, max, none, or a module such as combine.wasm"),
        })
    }
}

impl fmt::Display for CombinerChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CombinerChoice::None => f.write_str("none"),
            CombinerChoice::Native(native) => native.fmt(f),
            CombinerChoice::Module(path) => path.display().fmt(f),
        }
    }
}

impl FromStr for SideFileRequest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (phase, text) = match text.split_once(':') {
            Some(("map", rest)) => (Some(Phase::Map), rest),
            Some(("reduce", rest)) => (Some(Phase::Reduce), rest),
            _ => (None, text),
        };
        let (path, name) = text.rsplit_once('#').unwrap_or((text, ""));
        if path.is_empty() || name.contains(['/', '\0']) || matches!(name, "." | "..") {
            return Err("expected [map:|reduce:]PATH[#NAME], where NAME is a plain file name");
        }
        Ok(SideFileRequest { phase, path: path.into(), name: (!name.is_empty()).then(|| name.to_owned()) })
    }
}

impl fmt::Display for SideFileRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = self.phase.map_or("", |phase| if phase == Phase::Map { "map:" } else { "reduce:" });
        let path = self.path.to_string_lossy();
        let mark = if self.name.is_some() || path.contains('#') { "#" } else { "" };
        write!(f, "{phase}{path}{mark}{}", self.name.as_deref().unwrap_or_default())
    }
}

impl FromStr for Param {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((name, _)) if name.starts_with("WASMILL_") => Err("names that start with WASMILL_ are reserved"),
            Some((name, value)) if !name.is_empty() && !text.contains('\0') => {
                Ok(Param { name: name.to_owned(), value: value.to_owned() })
            }
            _ => Err("expected NAME=VALUE"),
        }
    }
}

impl FromStr for Fraction {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A bare 1 could mean all of it or a hundredth, so the sign is needed.
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        let percent = percent.filter(|percent| *percent > 0.0 && *percent <= 100.0);
        percent.map(|percent| Fraction(percent / 100.0)).ok_or("expected a percentage up to 100%, such as 1% or 0.5%")
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e14).round() / 1e12)
    }
}

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
        time.ok().filter(|time| !time.is_zero()).map(Timeout).ok_or("expected a length of time, such as 90s, 10m or 2h")
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Moment {
    /// The same instant, or `None` outside the years 1970 to 2554.
    pub fn of(time: SystemTime) -> Option<Moment> {
        time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().try_into().ok().map(Moment)
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = || text.parse::<u64>().ok()?.checked_mul(1_000_000_000).map(Moment);
        let date = |text: &str| Moment::of(humantime::parse_rfc3339_weak(text).ok()?);
        let moment = seconds().or_else(|| date(text)).or_else(|| date(&format!("{text}T00:00:00Z")));
        moment.ok_or("expected a time in UTC: 2030-01-31, 2030-01-31T12:00:00Z, or seconds since 1970")
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_nanos(self.0)).fmt(f)
    }
}

wasmill_model::stored_as_spelled!(Order, CombinerChoice, SideFileRequest, Fraction, Timeout, Moment);

pub(crate) mod params_as_table {
    use std::collections::BTreeMap;

    use super::{Deserialize, Deserializer, Param, Serializer, Spelled};

    pub fn serialize<S: Serializer>(params: &[Param], to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(params.iter().map(|param| (&param.name, &param.value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Param>, D::Error> {
        let table = BTreeMap::<String, Spelled>::deserialize(from)?;
        table.iter().map(|(name, value)| format!("{name}={value}").parse().map_err(serde::de::Error::custom)).collect()
    }
}
