//! Forms that the script sends to REST. What it does with each attribute is told in `assets/console.js`.

use std::fmt::Display;

use maud::{Markup, html};

/// A request that a form makes.
#[derive(Default)]
pub struct Call {
    line: String,
    then: Option<String>,
    confirm: Option<String>,
    reveals: Option<String>,
    says: Option<String>,
    is_patch: bool,
    has_dry_run: bool,
    style: &'static str,
}

/// How what is typed in a field becomes JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Text,
    /// Text that is not trimmed.
    Exact,
    /// Nor shown.
    Secret,
    Number,
    Flag,
    /// With commas between.
    List,
    Lines,
    /// Lines of `NAME=VALUE`.
    Pairs,
    /// The same, with numbers.
    Weights,
    /// The whole body, as TOML.
    Toml,
}

/// A field. A `/` in its name goes one level into the body, and one that starts with `:` fills a place in the address.
#[derive(Default)]
pub struct Field {
    name: String,
    label: String,
    value: String,
    hint: String,
    shape: Shape,
    /// Each one's value and words.
    choices: Vec<(String, String)>,
    is_required: bool,
}

/// A method and a route beneath `/api/v1/`.
pub fn call(method: &str, route: impl Display) -> Call {
    Call { line: format!("{method} /api/v1/{route}"), ..Call::default() }
}

pub fn field(name: impl Into<String>, label: impl Into<String>) -> Field {
    Field { name: name.into(), label: label.into(), ..Field::default() }
}

/// A value that goes with a form as it is.
pub fn fixed(name: &str, shape: Shape, value: impl Display) -> Markup {
    html! { input type="hidden" name=(name) data-shape=(shape.name()) value=(value.to_string()); }
}

impl Call {
    /// Goes to this address afterwards, with `{field}` taken from the answer.
    pub fn then(self, address: impl Into<String>) -> Call {
        Call { then: Some(address.into()), ..self }
    }

    /// Asks first, and looks like something that cannot be undone.
    pub fn confirm(self, question: impl Into<String>) -> Call {
        Call { confirm: Some(question.into()), style: "danger", ..self }
    }

    /// Shows a text to copy, with `{field}` taken from the answer.
    pub fn reveals(self, text: &str) -> Call {
        Call { reveals: Some(text.into()), ..self }
    }

    pub fn says(self, notice: impl Into<String>) -> Call {
        Call { says: Some(notice.into()), ..self }
    }

    /// Sends only the fields that were changed, and null for one that was emptied.
    pub fn patch(self) -> Call {
        Call { is_patch: true, ..self }
    }

    pub fn with_dry_run(self) -> Call {
        Call { has_dry_run: true, ..self }
    }

    pub fn primary(self) -> Call {
        Call { style: "primary", ..self }
    }

    /// A button by itself. `fixed` is what it sends.
    pub fn button(&self, label: &str, fixed: Markup) -> Markup {
        self.wrap("inline", html! { (fixed) button.(self.style) { (label) } })
    }

    pub fn form(&self, label: &str, fields: Markup) -> Markup {
        self.filled(label, fields, false)
    }

    /// A button that opens the form over the page.
    pub fn dialog(&self, opener: &str, title: &str, label: &str, fields: Markup) -> Markup {
        html! {
            button.(self.style) type="button" data-open { (opener) }
            dialog aria-label=(title) { h2 { (title) } (self.filled(label, fields, true)) }
        }
    }

    fn filled(&self, label: &str, fields: Markup, is_in_dialog: bool) -> Markup {
        let content = html! {
            (fields)
            output {}
            .buttons {
                button.(if self.confirm.is_some() { "danger" } else { "primary" }) { (label) }
                @if self.has_dry_run { button data-dry-run { "Check only" } }
                @if is_in_dialog { button type="button" data-close { "Close" } }
            }
        };
        self.wrap("fields", content)
    }

    fn wrap(&self, class: &str, content: Markup) -> Markup {
        // Should the script be missing, a password is then not put in the address.
        html! {
            form.(class) method="post" data-call=(self.line) data-then=[&self.then] data-confirm=[&self.confirm]
                data-reveals=[&self.reveals] data-says=[&self.says] data-patch[self.is_patch] { (content) }
        }
    }
}

impl Field {
    pub fn value(self, value: impl Display) -> Field {
        Field { value: value.to_string(), ..self }
    }

    pub fn maybe(self, value: Option<impl Display>) -> Field {
        value.into_iter().fold(self, Field::value)
    }

    pub fn label(self, label: &str) -> Field {
        Field { label: label.into(), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Field {
        Field { hint: hint.into(), ..self }
    }

    pub fn shape(self, shape: Shape) -> Field {
        Field { shape, ..self }
    }

    pub fn required(self) -> Field {
        Field { is_required: true, ..self }
    }

    pub fn choices(self, all: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> Field {
        Field {
            choices: all.into_iter().map(|(value, words)| (value.to_string(), words.to_string())).collect(),
            ..self
        }
    }
}

impl maud::Render for Field {
    fn render(&self) -> Markup {
        let (Field { name, value, is_required, .. }, shape) = (self, self.shape.name());
        let is_tick = self.shape == Shape::Flag && self.choices.is_empty();
        html! {
            label.tick[is_tick] {
                @if is_tick { input type="checkbox" name=(name) data-shape=(shape) checked[value == "true"]; }
                span { (self.label) }
                @match self.shape {
                    _ if is_tick => {}
                    _ if !self.choices.is_empty() => select name=(name) data-shape=(shape) {
                        @for (choice, words) in &self.choices { option value=(choice) selected[choice == value] { (words) } }
                    },
                    Shape::Lines | Shape::Pairs | Shape::Weights | Shape::Toml => {
                        textarea name=(name) data-shape=(shape) required[*is_required] spellcheck="false" { (value) }
                    }
                    Shape::Secret => {
                        input type="password" name=(name) data-shape=(shape) required[*is_required]
                            autocomplete=(if self.label.starts_with("New") { "new-password" } else { "current-password" });
                    }
                    _ => {
                        input name=(name) data-shape=(shape) value=(value) required[*is_required]
                            autocapitalize="none" spellcheck="false";
                    }
                }
                @if !self.hint.is_empty() { small { (self.hint) } }
            }
        }
    }
}

impl Shape {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
