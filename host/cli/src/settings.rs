//! A daemon's settings file. Its keys are the flags' names, and its values become their defaults, so that flags
//! and then the environment win over it, and each setting is declared and parsed once.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::error::ErrorKind;
use clap::{ArgMatches, Command, ValueHint};
use toml::Value;

const FLAG: &str = "config";

/// Parses the command line, with the file that its `--config` names.
pub fn parse(mut command: Command) -> ArgMatches {
    let first = command.clone().ignore_errors(true).try_get_matches().ok();
    if let Some((name, flags)) = first.as_ref().and_then(ArgMatches::subcommand)
        && let Ok(Some(path)) = flags.try_get_one::<PathBuf>(FLAG)
        && let Some(daemon) = command.find_subcommand_mut(name)
        && let Err(error) = apply(daemon, path).with_context(|| path.display().to_string())
    {
        clap::Error::raw(ErrorKind::InvalidValue, format!("{error:#}\n")).exit();
    }
    command.get_matches()
}

fn apply(daemon: &mut Command, path: &Path) -> anyhow::Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    for (key, value) in std::fs::read_to_string(path)?.parse::<toml::Table>()? {
        let flag = key.replace('_', "-");
        if !seen.insert(flag.clone()) {
            bail!("{flag} is set twice");
        }
        let known = || daemon.get_arguments().filter(|arg| arg.get_id() != FLAG);
        let Some(arg) = known().find(|arg| arg.get_long() == Some(&flag)) else {
            let names: Vec<_> = known().filter_map(clap::Arg::get_long).collect();
            bail!("`{}` has no setting {key:?}; it has {}", daemon.get_name(), names.join(", "));
        };
        let is_path = matches!(arg.get_value_hint(), ValueHint::AnyPath);
        let text = |value| match value {
            Value::String(text) if text.is_empty() => bail!("{key} is empty"),
            Value::String(text) if arg.get_value_delimiter().is_some_and(|comma| text.contains(comma)) => {
                bail!("{key} cannot hold a comma; for several, write [\"one\", \"two\"]")
            }
            Value::String(text) if is_path => match Path::new(&text).strip_prefix("~") {
                Ok(rest) => Ok(dirs::home_dir().context("this user has no home")?.join(rest).into_os_string()),
                Err(_) => Ok(path.with_file_name(text).into_os_string()),
            },
            Value::String(text) => Ok(text.into()),
            Value::Integer(_) | Value::Boolean(_) => Ok(value.to_string().into()),
            _ => bail!("{key} must be a string, a whole number, true or false"),
        };
        let values: Vec<std::ffi::OsString> = match value {
            Value::Array(values) if matches!(arg.get_action(), clap::ArgAction::Append) => {
                values.into_iter().map(text).collect()
            }
            single => text(single).map(|value| vec![value]),
        }?;
        // Clap holds a default that does not parse to be the program's mistake.
        let trial = Command::new("")
            .no_binary_name(true)
            .arg(clap::Arg::new(key.clone()).allow_hyphen_values(true).value_parser(arg.get_value_parser().clone()));
        for value in &values {
            if let Err(error) = trial.clone().try_get_matches_from([value]) {
                bail!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "));
            }
        }
        let id = arg.get_id().clone();
        *daemon = std::mem::take(daemon)
            .mut_arg(id, |arg| arg.required(false).default_values(values).hide_default_value(true));
    }
    Ok(())
}
