//! Makes fields from the flags of a job or a queue, so that each setting is named and explained once.

use std::any::TypeId;
use std::num::NonZero;

use clap::{Arg, ArgAction, Args, Command};
use maud::{Markup, html};
use serde_json::Value;
use wasmill_job::Param;

use super::forms::{Field, Shape, field};
use super::parts::sentence;

pub const PAIRS: &str =
    " One NAME=VALUE on each line. Quote a value as JSON does to keep spaces around it, or line breaks.";

/// The flags of a type, and the values that one of that type has.
pub struct Flags {
    command: Command,
    values: Value,
    /// What goes before each field's name.
    prefix: String,
}

impl Flags {
    pub fn of<T: Args>(values: Value, prefix: &str) -> Flags {
        Flags { command: T::augment_args(Command::new("")), values, prefix: prefix.into() }
    }

    pub fn field(&self, name: &str, shape: Shape, hint: &str) -> Field {
        let label = sentence(&name.replace('-', " "));
        let field = field(format!("{}{name}", self.prefix), label.trim_end_matches('.'));
        field.shape(shape).hint(hint).value(typed(&self.values[name], if shape == Shape::List { ", " } else { "\n" }))
    }

    /// Those under a heading but for some, folded away unless any of them is set or `is_open`.
    pub fn group(&self, heading: Option<&str>, but: &[&str], is_open: bool, more: Markup) -> Markup {
        let is_under = |arg: &&Arg| arg.get_help_heading().map(|it| it.split(" (").next().unwrap_or(it)) == heading;
        let flags = self.command.get_arguments().filter(is_under).filter_map(|arg| Some((arg.get_long()?, arg)));
        let flags = Vec::from_iter(flags.filter(|(name, _)| !but.contains(name)));
        let is_set = |name: &str| !["", "false"].contains(&&*typed(&self.values[name], ""));
        html! {
            details open[is_open || flags.iter().any(|(name, _)| is_set(name))] {
                summary { (heading.unwrap_or("How much to read and run")) }
                .columns { @for (name, arg) in flags { (self.of_flag(name, arg)) } (more) }
            }
        }
    }

    fn of_flag(&self, name: &str, arg: &Arg) -> Field {
        let is = |kinds: &[TypeId]| kinds.iter().any(|kind| arg.get_value_parser().type_id() == *kind);
        let numbers = [
            TypeId::of::<u32>(),
            TypeId::of::<u64>(),
            TypeId::of::<i32>(),
            TypeId::of::<f64>(),
            TypeId::of::<NonZero<u32>>(),
        ];
        let shape = match arg.get_action() {
            _ if is(&[TypeId::of::<bool>()]) => Shape::Flag,
            _ if is(&[TypeId::of::<Param>()]) => Shape::Pairs,
            _ if is(&numbers) => Shape::Number,
            ArgAction::Append if arg.get_value_delimiter().is_some() => Shape::List,
            ArgAction::Append => Shape::Lines,
            _ => Shape::Text,
        };
        let help = arg.get_help().map(ToString::to_string).unwrap_or_default().replace("; may be repeated", "");
        let help = help.replace(" [default: ", ". Default: ").trim_end_matches(']').to_owned();
        let how = match shape {
            Shape::Pairs => PAIRS,
            Shape::Lines => " One on each line.",
            Shape::List => " With commas between.",
            _ => "",
        };
        let field = self.field(name, shape, &format!("{help}.{how}"));
        let choices =
            arg.get_possible_values().into_iter().map(|it| (it.get_name().to_owned(), it.get_name().to_owned()));
        match Vec::from_iter(choices) {
            none if none.is_empty() => field,
            some => field.choices([(String::new(), "Default".to_owned())].into_iter().chain(some)),
        }
    }
}

/// A value as it would be typed. An item that a line would not keep whole is quoted.
pub fn typed(value: &Value, between: &str) -> String {
    let item = |item: &Value| match item.as_str() {
        Some(text) if text.trim() == text && !text.starts_with('"') && !text.contains(char::is_control) => text.into(),
        _ => item.to_string(),
    };
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(item)).join(between),
        Value::Object(pairs) => {
            Vec::from_iter(pairs.iter().map(|(name, it)| format!("{name}={}", item(it)))).join(between)
        }
        other => other.to_string(),
    }
}
