//! Reads a policy from TOML, as people write it.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use wasmill_job::Policy;
use wasmill_model::{Problem, Reason};

/// Settings are found in any letter case and with `_` for `-`, and each mistake is told with its line.
pub fn read_policy(text: &str) -> Result<Policy, Problem> {
    let wrong = |mut error: toml::de::Error| {
        error.set_input(Some(text));
        Reason::Invalid.because(error)
    };
    let mut document = DeTable::parse(text).map_err(wrong)?;
    rename(document.get_mut(), |name| setting_name(name).trim_end_matches('s').into())?;
    for (name, list) in document.get_mut().iter_mut() {
        let DeValue::Array(list) = list.get_mut() else {
            let advice = "begin each queue with [[queue]] and each mapping with [[mapping]]";
            return Err(Reason::Invalid.because(format_args!("{advice}, not with `{}`", name.get_ref())));
        };
        for item in list.iter_mut() {
            if let DeValue::Table(settings) = item.get_mut() {
                rename(settings, setting_name)?;
            }
        }
    }
    Policy::deserialize(toml::Deserializer::from(document)).map_err(wrong)
}

/// A setting's name as JSON has it, from its flag or from any spelling in a file.
pub fn setting_name(typed: &str) -> String {
    typed.trim_start_matches('-').to_lowercase().replace('_', "-")
}

fn rename(table: &mut DeTable, spell: impl Fn(&str) -> String) -> Result<(), Problem> {
    for (key, value) in std::mem::take(table) {
        let name = spell(key.get_ref());
        if table.insert(Spanned::new(key.span(), name.clone().into()), value).is_some() {
            return Err(Reason::Invalid.because(format_args!("`{name}` is there twice, spelled in two ways")));
        }
    }
    Ok(())
}
