//! The S3 buckets that a user may use.

use axum::extract::State;
use maud::html;

use super::files::framed;
use super::frame::Page;
use super::parts::{empty, table};
use crate::extract::Signed;
use crate::{Grid, Result};

pub async fn page(Signed(caller): Signed, State(grid): Grid) -> Result<Page> {
    let all = grid.buckets(&caller).await?;
    let headings: &[_] =
        if caller.admin { &["Bucket", "~Endpoint", "Readers", "Writers"] } else { &["Bucket", "You may"] };
    let rows = html! {
        @for bucket in &all {
            tr {
                td { span.path { "s3://" (bucket.name) } }
                @if let Some(it) = &bucket.settings {
                    td.wide { (it.endpoint.as_deref().unwrap_or("AWS")) small { (it.region) } }
                    td { (it.read.join(", ")) }
                    td { (it.write.join(", ")) }
                } @else { td { @if bucket.may_write { "read and write" } @else { "read" } } }
            }
        }
    };
    let none = empty(
        "There is no bucket for you to use",
        html! { "An admin adds one with " code { "wasmill admin bucket add" } "." },
    );
    let body = html! { section.card { @if all.is_empty() { (none) } @else { (table("Buckets", headings, rows)) } } };
    Ok(framed(&caller, "Buckets", "S3 buckets", body))
}
