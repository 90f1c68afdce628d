//! The OpenAPI document, as a page.

use std::sync::LazyLock;

use axum::Extension;
use maud::{Markup, html};
use serde_json::Value;

use super::flags::typed;
use super::frame::{Page, Section};
use super::parts::{card, table};
use crate::guard::Visitor;
use crate::routes::DOCUMENT;

static BODY: LazyLock<Markup> = LazyLock::new(|| describe(&DOCUMENT));

pub async fn page(Extension(visitor): Extension<Visitor>) -> Page {
    let download = html! { a.button href="/api/v1/openapi.json" download { "Download as OpenAPI" } };
    Page::new(visitor.caller.as_ref().ok(), Section::Api, "REST API", BODY.clone()).actions(download)
}

fn describe(document: &Value) -> Markup {
    let operations =
        Vec::from_iter(pairs(&document["paths"]).flat_map(|(route, all)| pairs(all).map(move |it| (route, it))));
    html! {
        p.faint { "Send a " a href="/tokens" { "token" } " as " code { "Authorization: Bearer TOKEN" } ". Every refusal is a " (link("ProblemDocument")) "." }
        @for tag in items(&document["tags"]) {
            (card(words(&tag["description"]), html! {
                @for (route, (method, it)) in operations.iter().filter(|(_, (_, it))| it["tags"][0] == tag["name"]) {
                    details.route #(words(&it["operationId"])) {
                        summary { code.method { (method.to_uppercase()) } code.path { (route) } span.faint { (prose(&it["summary"])) } }
                        (operation(it))
                    }
                }
            }))
        }
        (card("Types", html! {
            @for (name, schema) in pairs(&document["components"]["schemas"]) {
                details.route {
                    summary { code { (name) } span.faint { (prose(&schema["description"])) } }
                    div #(name) { (fields(name, schema)) }
                }
            }
        }))
    }
}

fn operation(operation: &Value) -> Markup {
    let parameters = html! {
        @for it in items(&operation["parameters"]) {
            tr { td { code { (words(&it["name"])) } } td { (words(&it["in"])) } td { (kind(&it["schema"])) } td.path { (prose(&it["description"])) } }
        }
    };
    let bodies = |of: &Value| html! { @for (media, it) in pairs(&of["content"]) { " " (kind(&it["schema"])) span.faint { " as " (media) } } };
    html! {
        @if operation["description"].is_string() { p { (prose(&operation["description"])) } }
        @if !parameters.0.is_empty() { (table("Parameters", &["Parameter", "In", "Type", "Meaning"], parameters)) }
        @if operation["requestBody"].is_object() { p { strong { "Takes" } (bodies(&operation["requestBody"])) } }
        @for (status, it) in pairs(&operation["responses"]).filter(|(status, _)| *status != "default") {
            p { strong { (status) } " " (prose(&it["description"])) @if it["content"].is_object() { ":" (bodies(it)) } }
        }
    }
}

fn fields(name: &str, schema: &Value) -> Markup {
    let rows = html! {
        @for (field, it) in pairs(&schema["properties"]) {
            @let meaning = items(&it["oneOf"]).map(|choice| &choice["description"]).find(|it| it.is_string()).unwrap_or(&it["description"]);
            tr { td { code { (field) } } td { (kind(it)) } td.path { (prose(meaning)) } }
        }
    };
    html! {
        @for part in items(&schema["allOf"]) { (fields(name, part)) }
        @if !rows.0.is_empty() { (table(name, &["Field", "Type", "Meaning"], rows)) } @else if schema["allOf"].is_null() { p { (kind(schema)) } }
    }
}

fn kind(schema: &Value) -> Markup {
    let choices = Vec::from_iter(items(&schema["oneOf"]).filter(|it| it["type"] != "null"));
    let own = items(&schema["type"]).next().unwrap_or(&schema["type"]);
    html! {
        @if let Some(name) = words(&schema["$ref"]).rsplit('/').next().filter(|name| !name.is_empty()) { (link(name)) }
        @else if let Some(choice) = choices.first() { (kind(choice)) }
        @else if schema["enum"].is_array() { (typed(&schema["enum"], " | ")) }
        @else if own == "array" { "list of " (kind(&schema["items"])) }
        @else if schema["additionalProperties"].is_object() { "names, each with " (kind(&schema["additionalProperties"])) }
        @else if schema["format"] == "binary" { "bytes" }
        @else { (own.as_str().unwrap_or("object")) }
    }
}

fn link(name: &str) -> Markup {
    html! { a href=(format!("#{name}")) { (name) } }
}

/// With what is between backticks as code.
fn prose(text: &Value) -> Markup {
    html! { @for (index, part) in words(text).split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn words(text: &Value) -> &str {
    text.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn pairs(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
