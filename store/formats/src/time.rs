//! Dates and times, as Parquet stores them, in ISO 8601. Each column's have one length, so that they sort as text.

use jiff::civil::Date;
use jiff::tz::Offset;

const SECONDS_PER_DAY: i64 = 86_400;
/// The calendar repeats after 400 years, which lets a library that ends at the year 9999 name any day.
const DAYS_PER_ERA: i64 = 146_097;

pub fn date(days: i64) -> String {
    let mut text = String::with_capacity(32);
    push_date(days, &mut text);
    text
}

/// From ticks of which a second has `10^digits`.
pub fn of_day(ticks: i64, digits: u32) -> String {
    let mut text = String::with_capacity(32);
    push_time(ticks.unsigned_abs(), digits, &mut text);
    text
}

pub fn stamp(ticks: i64, digits: u32, is_utc: bool) -> String {
    let day = SECONDS_PER_DAY * 10_i64.pow(digits);
    let mut text = date(ticks.div_euclid(day)) + "T";
    push_time(ticks.rem_euclid(day) as u64, digits, &mut text);
    text.extend(is_utc.then_some('Z'));
    text
}

fn push_date(days: i64, text: &mut String) {
    let moment = jiff::Timestamp::from_second(days.rem_euclid(DAYS_PER_ERA) * SECONDS_PER_DAY);
    let date = moment.map_or(Date::ZERO, |moment| Offset::UTC.to_datetime(moment).date());
    let year = i64::from(date.year()) + 400 * days.div_euclid(DAYS_PER_ERA);
    push_digits(if year < 0 { "-" } else { "" }, year.unsigned_abs(), 4, text);
    push_digits("-", date.month() as u64, 2, text);
    push_digits("-", date.day() as u64, 2, text);
}

fn push_time(ticks: u64, digits: u32, text: &mut String) {
    let seconds = ticks / 10_u64.pow(digits);
    push_digits("", seconds / 3600, 2, text);
    push_digits(":", seconds / 60 % 60, 2, text);
    push_digits(":", seconds % 60, 2, text);
    push_digits(".", ticks % 10_u64.pow(digits), digits as usize, text);
}

/// Several times quicker than `format!`.
fn push_digits(before: &str, number: u64, width: usize, text: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.extend([before, &"000000000"[..width.saturating_sub(digits.len())], digits]);
}
