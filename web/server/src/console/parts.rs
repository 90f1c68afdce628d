//! The small things that many pages show, and the addresses that they link to.

use std::fmt::Display;

use maud::{Markup, Render, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use wasmill_files::s3::is_s3;
use wasmill_job::BudgetUse;
use wasmill_model::{Fuel, GridPath, Size, Timestamp, Use};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// From this share on, something is shown as nearly used up.
pub const NEARLY: f64 = 0.9;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warn,
    Busy,
    Good,
    Plain,
}

impl Tone {
    pub fn class(self) -> &'static str {
        ["bad", "warn", "busy", "good", "plain"][self as usize]
    }
}

/// A path on the grid, beneath a route.
pub fn at(route: &str, path: &GridPath) -> String {
    format!("{route}{}", utf8_percent_encode(path.as_str(), ESCAPED))
}

pub fn with_query(address: &str, query: impl Serialize) -> String {
    let query = serde_urlencoded::to_string(query).expect("queries are flat");
    if query.is_empty() { address.into() } else { format!("{address}?{query}") }
}

/// The grid's messages are written to follow `error: `.
pub fn sentence(detail: &str) -> String {
    let mut letters = detail.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain((!detail.ends_with('.')).then_some('.')).collect()
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

/// What to do next, where there is nothing to show.
pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { .empty { strong { (title) } p { (advice) } } }
}

/// A heading that starts with `#` is over numbers, and one that starts with `~` is left out on a phone.
pub fn table(name: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        .scroll tabindex="0" role="group" aria-label=(name) {
            table {
                thead { tr {
                    @for heading in headings {
                        th.number[heading.contains('#')].wide[heading.contains('~')] scope="col" {
                            @if heading.is_empty() { span.unseen { "Actions" } } @else { (heading.trim_start_matches(['#', '~'])) }
                        }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}

pub fn facts<'a>(all: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { dl { @for (name, value) in all { @if !value.0.is_empty() { dt { (name) } dd { (value) } } } } }
}

pub fn text(value: impl Display) -> Markup {
    value.to_string().render()
}

pub fn or_dash(value: Option<impl Display>) -> Markup {
    value.map_or(html! { span.faint { "–" } }, text)
}

pub fn badge(tone: Tone, label: impl Display) -> Markup {
    html! { span.badge.(tone.class()) { (label.to_string()) } }
}

pub fn path_link(path: &str) -> Markup {
    match GridPath::root().join(path) {
        Ok(_) if is_s3(path.as_ref()) => html! { span.path { (path) } },
        Ok(whole) => html! { a.path href=(at("/files", &whole)) { (path) } },
        Err(_) => text(path),
    }
}

/// A bar, and its figures in words.
pub fn gauge(level: Use, tone: Tone, words: impl Display) -> Markup {
    html! {
        .gauge {
            svg.bar aria-hidden="true" { rect.(tone.class()) width=(percent(level.share())) height="100%" {} }
            span { (words.to_string()) }
        }
    }
}

/// One that warns as it fills.
pub fn limit(level: Use, words: impl Display) -> Markup {
    let tone = match level.share() {
        1.0 => Tone::Bad,
        NEARLY.. => Tone::Warn,
        _ => Tone::Busy,
    };
    gauge(level, tone, words)
}

pub fn bytes_of(used: u64, most: Option<u64>) -> Markup {
    most.map_or(text(Size(used)), |most| {
        limit(Use { used: used as f64, of: most as f64 }, format_args!("{} of {}", Size(used), Size(most)))
    })
}

pub fn percent(share: f64) -> String {
    format!("{:.3}%", 100.0 * share)
}

/// The script puts it in the reader's own zone.
pub fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()) } }
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match seconds {
        ..0.9995 => format!("{:.0} ms", 1e3 * seconds),
        ..60.0 => format!("{seconds:.1} s"),
        ..3600.0 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// Links to the first page and the next, of which each is there if there is such a page.
pub fn pager(first: Option<String>, next: Option<String>) -> Markup {
    html! {
        @if first.is_some() || next.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some(first) = first { a.button href=(first) { "First page" } }
                @if let Some(next) = next { a.button rel="next" href=(next) { "Next page" } }
            }
        }
    }
}

pub fn code(content: &str) -> Markup {
    html! { pre tabindex="0" { (content) } }
}

pub fn copyable(content: &str) -> Markup {
    html! { .copyable { (code(content)) button.quiet type="button" data-copy { "Copy" } } }
}

pub fn budget_use(budget: &BudgetUse) -> Use {
    Use { used: budget.spent as f64, of: budget.budget.fuel.0 as f64 }
}

pub fn whose(BudgetUse { user, queue, .. }: &BudgetUse) -> String {
    Vec::from_iter(user.clone().into_iter().chain(queue.iter().map(|queue| format!("queue {queue}")))).join(" in ")
}

pub fn budgets(all: &[BudgetUse]) -> Markup {
    let rows = html! {
        @for it in all {
            tr {
                td { (whose(it)) }
                td { (limit(budget_use(it), format_args!("{:#} of {}", Fuel(it.spent), it.budget))) }
                td { (time(it.resets)) }
            }
        }
    };
    html! { @if !all.is_empty() { (card("Fuel budgets", table("Fuel budgets", &["Of", "Spent", "Resets"], rows))) } }
}
