//! Writes a job as the commands that would submit it.

use axum::extract::State;
use axum::response::Html;
use maud::{Markup, html};
use serde_json::{Map, Value};
use wasmill_job::Job;
use wasmill_model::{GridPath, Size};

use super::flags::typed;
use super::parts::copyable;
use crate::extract::{Sent, Signed};
use crate::jobs::MAX_JOB_BYTES;
use crate::{Grid, Result};

/// For the job that a form holds just now.
pub async fn preview(signed: Signed, State(grid): Grid, sent: Sent<Job, MAX_JOB_BYTES>) -> Result<Html<String>> {
    let (caller, job) = sent.by(signed);
    Ok(Html(commands(&job, &caller.name, grid.url()).into_string()))
}

pub fn commands(job: &Job, user: &str, url: &str) -> Markup {
    let curl = [
        format!("curl {}", quoted(&format!("{url}/api/v1/jobs?wait=3600"))),
        "--header \"Authorization: Bearer $WASMILL_TOKEN\"".into(),
        format!("--data-raw {}", quoted(&Value::from(stated(job)).to_string())),
    ];
    html! {
        h3 { "With the CLI" }
        (copyable(&flags(job, user).join(" \\\n  ")))
        h3 { "With curl" }
        (copyable(&curl.join(" \\\n  ")))
    }
}

fn flags(job: &Job, user: &str) -> Vec<String> {
    let mut job = job.clone();
    for path in job.programs_mut().filter(|path| !path.as_os_str().as_encoded_bytes().starts_with(b"grid:")) {
        *path = format!("grid:{}", std::path::Path::new(GridPath::home(user).as_str()).join(&*path).display()).into();
    }
    let mut settings = stated(&job);
    let module = settings.remove("module").map(|path| format!(" {}", quoted(&typed(&path, ""))));
    let mut words = vec![format!("wasmill submit{}", module.unwrap_or_default())];
    for (name, value) in settings {
        let each = match value {
            Value::Array(items) => items.iter().map(|item| typed(item, "")).collect(),
            Value::Object(pairs) => pairs.iter().map(|(name, it)| format!("{name}={}", typed(it, ""))).collect(),
            Value::Bool(_) => Vec::new(),
            other => vec![typed(&other, "")],
        };
        words.extend(each.is_empty().then(|| format!("--{name}")));
        words.extend(
            each.iter().map(|it| format!("--{name}{}{}", if it.starts_with('-') { '=' } else { ' ' }, quoted(it))),
        );
    }
    words
}

/// The settings that are not left to their defaults, with units on their sizes.
pub fn stated(job: &Job) -> Map<String, Value> {
    let [mut own, usual] = [job, &Job::default()].map(|job| serde_json::to_value(job).unwrap_or_default());
    for (name, size) in [
        ("memory", job.memory),
        ("max-output", job.max_output),
        ("max-scratch", job.max_scratch),
        ("max-log", job.max_log),
    ] {
        own[name] = size.map(Size::spelled).into();
    }
    own.as_object()
        .into_iter()
        .flatten()
        .filter(|(name, it)| **it != usual[name])
        .map(|(name, it)| (name.clone(), it.clone()))
        .collect()
}

/// A terminal acts on a control character that is pasted, whatever quotes are around it.
fn quoted(word: &str) -> String {
    if !word.contains(char::is_control) {
        return shlex::try_quote(word).unwrap_or_default().into_owned();
    }
    format!("$'{}'", word.as_bytes().escape_ascii())
}
