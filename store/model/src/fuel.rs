//! Fuel, and budgets of it.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::ToSpan;
use jiff::tz::Offset;

use crate::Timestamp;

const UNITS: [&str; 6] = ["K", "M", "G", "T", "P", "E"];

/// An amount of fuel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fuel(pub u64);

/// So much fuel in each period, written `5T/day`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// How much.
    pub fuel: Fuel,
    /// How often.
    pub period: Period,
}

/// A stretch of the calendar, in UTC. A week starts on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Period {
    Hour,
    Day,
    Week,
    Month,
}

impl Budget {
    /// For comparing budgets of different periods.
    pub fn per_hour(self) -> f64 {
        self.fuel.0 as f64 / [1.0, 24.0, 168.0, 730.5][self.period as usize]
    }
}

impl Period {
    /// From the shortest.
    pub const ALL: [Period; 4] = [Period::Hour, Period::Day, Period::Week, Period::Month];

    /// The one that this instant is in.
    pub fn around(self, now: Timestamp) -> Range<Timestamp> {
        let now = Offset::UTC.to_datetime(now);
        let day = now.start_of_day();
        let (start, length) = match self {
            Period::Hour => (day + now.hour().hours(), 1.hour()),
            Period::Day => (day, 1.day()),
            Period::Week => (day - now.weekday().to_monday_zero_offset().days(), 1.week()),
            Period::Month => (day.first_of_month(), 1.month()),
        };
        let instant = |time| Offset::UTC.to_timestamp(time).unwrap_or(Timestamp::MAX);
        instant(start)..instant(start.saturating_add(length))
    }

    fn name(self) -> &'static str {
        ["hour", "day", "week", "month"][self as usize]
    }
}

impl FromStr for Fuel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.replace(['_', ' '], "").to_ascii_uppercase();
        let scaled = (1..).zip(UNITS).find_map(|(power, unit)| Some((text.strip_suffix(unit)?, 1000f64.powi(power))));
        let (number, scale) = scaled.unwrap_or((&text, 1.0));
        let rounded = || number.parse::<f64>().ok().map(|number| (number * scale).round() as u64);
        let fuel = text.parse().ok().or_else(rounded).filter(|fuel| *fuel > 0);
        fuel.map(Fuel).ok_or("expected a positive number, such as 5000000, 5e9 or 5G")
    }
}

impl fmt::Display for Fuel {
    /// Exact, or with `{:#}` short.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most = self.0.checked_ilog(1000).unwrap_or(0);
        let unit = |power: u32| UNITS[power as usize - 1];
        match (1..=most).rfind(|&power| self.0.is_multiple_of(1000u64.pow(power))) {
            _ if f.alternate() && most > 0 => {
                write!(f, "{:.1}{}", self.0 as f64 / 1000f64.powi(most as i32), unit(most))
            }
            // A float, by which it is read back, holds so few digits exactly.
            Some(power) if self.0 / 1000u64.pow(power) < 1000 => {
                write!(f, "{}{}", self.0 / 1000u64.pow(power), unit(power))
            }
            _ => self.0.fmt(f),
        }
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let budget = text.to_lowercase().replace(" per ", "/").split_once('/').and_then(|(fuel, period)| {
            let period = Period::ALL.into_iter().find(|known| known.name() == period.trim())?;
            Some(Budget { fuel: fuel.parse().ok()?, period })
        });
        budget.ok_or("expected fuel for each hour, day, week or month, such as 5T/day")
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.fuel, self.period.name())
    }
}

crate::stored_as_spelled!(Fuel, Budget);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_calendar_in_utc() {
        let ranges = Period::ALL.map(|period| period.around("2028-02-29T23:59:59.9Z".parse().unwrap()));
        assert_eq!(
            ranges.map(|range| format!("{:.13} {:.13}", range.start.to_string(), range.end.to_string())),
            [
                "2028-02-29T23 2028-03-01T00",
                "2028-02-29T00 2028-03-01T00",
                "2028-02-28T00 2028-03-06T00",
                "2028-02-01T00 2028-03-01T00"
            ]
        );
    }

    #[test]
    fn fuel_reads_back_as_it_is_written() {
        let round = (0..6).flat_map(|power| (1..1000).map(move |count| count * 1000u64.pow(power)));
        for fuel in round.chain([1_500, 123_456_789_000, u64::MAX]).map(Fuel) {
            assert_eq!(fuel.to_string().parse(), Ok(fuel));
        }
        assert_eq!("5 t per Day".parse::<Budget>().unwrap().to_string(), "5T/day");
    }
}
