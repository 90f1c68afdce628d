//! Usage and budgets, and the audit log.

use axum::extract::State;
use maud::html;
use wasmill_api::{AuditQuery, UsageQuery};
use wasmill_job::Listed;
use wasmill_model::{AuditKind, Count, Fuel, Reason, Size, Use};

use super::Filled;
use super::forms::field;
use super::frame::Page;
use super::parts::{
    Tone, badge, budget_use, budgets, card, empty, gauge, or_dash, pager, sentence, table, time, with_query,
};
use super::people::framed;
use crate::extract::Signed;
use crate::queues::usage_filter;
use crate::{Grid, Result};

const MOST_SHOWN: usize = 500;

pub async fn usage(Signed(caller): Signed, State(grid): Grid, Filled(query): Filled<UsageQuery>) -> Result<Page> {
    let (report, mut spent) =
        (async { grid.usage(&caller, usage_filter(&query)?).await }.await, grid.budgets(&caller).await?);
    let (report, mistake) = match report {
        Err(it) if matches!(it.reason, Reason::Invalid | Reason::NotFound) => (Vec::new(), Some(sentence(&it.detail))),
        report => (report?, None),
    };
    spent.sort_by(|a, b| budget_use(b).share().total_cmp(&budget_use(a).share()));
    let is_valid = usage_filter(&query).is_ok();
    let most = report.iter().map(|row| row.fuel).max().unwrap_or(0) as f64;
    let rows = html! {
        @for row in report.iter().take(MOST_SHOWN) {
            tr {
                td { (Vec::from_iter([&row.day, &row.user, &row.queue].into_iter().flatten().cloned()).join(" · ")) }
                td { (gauge(Use { used: row.fuel as f64, of: most }, Tone::Busy, format_args!("{:#}", Fuel(row.fuel.try_into().unwrap_or(u64::MAX))))) }
                td.number { (Count(row.core_seconds.round() as u64)) }
                td.number.wide { (Count(row.memory_gib_seconds.round() as u64)) }
                td.number.wide { (or_dash(row.stored_bytes.map(Size))) }
            }
        }
    };
    let divisions =
        ["user", "queue", "day", "user,queue", "day,user", "day,queue"].map(|by| (by, by.replace(',', " and ")));
    let body = html! {
        form.filters role="search" action="/usage" {
            @for (name, title, value) in [("from", "From", &query.from), ("to", "To", &query.to)] {
                label { span { (title) } input type="date" name=(name) value=[value.as_ref().filter(|_| is_valid)]; }
            }
            (field("user", "User or group").maybe(query.user.as_ref()))
            (field("queue", "Queue").maybe(query.queue.as_ref()))
            (field("by", "By").choices(divisions).maybe(query.by.as_ref()))
            button { "Show" }
        }
        (card(if query.from.is_none() && query.to.is_none() { "This month, in UTC" } else { "In those days, in UTC" }, html! {
            @if let Some(mistake) = mistake { p.alert.bad { (mistake) } }
            @else if report.is_empty() { (empty("No usage matches", html! { "Try more days, or another user or queue." })) } @else {
                (table("Usage", &["Of", "Fuel", "#Core-seconds", "#~GiB-seconds", "#~Stored at most"], rows))
            }
            @if report.len() > MOST_SHOWN { p.faint { "The download has " (report.len() - MOST_SHOWN) " more rows." } }
        }))
        (budgets(&spent[..spent.len().min(MOST_SHOWN)]))
    };
    let csv = with_query("/api/v1/usage", UsageQuery { format: Some("csv".into()), ..query });
    Ok(framed(&caller, "Usage", "Usage", body).actions(html! { a.button href=(csv) { "Download as CSV" } }))
}

pub async fn audit(Signed(caller): Signed, State(grid): Grid, Filled(query): Filled<AuditQuery>) -> Result<Page> {
    let Listed { items, next } =
        grid.audit(&caller, query.user.as_deref().map(str::to_lowercase), query.kind, query.after).await?;
    let rows = html! {
        @for line in &items {
            tr {
                td { (time(line.at)) }
                td { (badge(if line.kind == AuditKind::Refusal { Tone::Warn } else { Tone::Plain }, line.kind)) }
                td { (or_dash(line.user.as_ref())) }
                td.wide { (or_dash(line.address.as_ref())) }
                td.path { (line.detail) }
            }
        }
    };
    let address = |after| with_query("/audit", AuditQuery { after, ..query.clone() });
    let kinds = [("", "any"), ("sign-in", "sign-in"), ("refusal", "refusal"), ("change", "change")];
    let body = html! {
        form.filters role="search" action="/audit" {
            (field("user", "User").maybe(query.user.as_ref()))
            (field("kind", "Kind").choices(kinds).maybe(query.kind))
            button { "Search" }
        }
        section.card {
            @if items.is_empty() { (empty("No line matches", html! { a href="/audit" { "Show the whole log" } })) } @else {
                (table("Audit log", &["When", "Kind", "User", "~From", "What"], rows))
            }
        }
        (pager(query.after.map(|_| address(None)), next.map(|next| address(Some(next)))))
    };
    Ok(framed(&caller, "Audit log", "Audit log", body))
}
