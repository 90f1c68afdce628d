//! `wasmill new`: a template, and a copy of its SDK.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};

use super::{carried, write};
use crate::show::Out;

#[derive(Args)]
pub struct New {
    /// What to write it in
    #[arg(ignore_case = true)]
    language: Template,
    /// The folder to make, whose name is the job's
    name: PathBuf,
    /// Print what was made as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Template {
    Rust,
    #[value(alias = "py")]
    Python,
    /// JavaScript or TypeScript
    #[value(aliases = ["javascript", "typescript", "ts"])]
    Js,
    Go,
    /// C or C++
    #[value(aliases = ["c++", "cpp"])]
    C,
}

impl New {
    pub fn run(self) -> anyhow::Result<()> {
        let name = self.name.file_name().and_then(|name| name.to_str()).filter(|name| is_fit(name)).context(
            "a job's name has small letters, digits, `-` and `_`, starts with a letter, and is neither `wasmill` nor `test`",
        )?;
        if self.name.read_dir().is_ok_and(|mut entries| entries.next().is_some()) || self.name.is_file() {
            bail!("{} exists already; choose another name", self.name.display());
        }
        let (template, sdk, module): (_, &[_], _) = match self.language {
            Template::Rust => ("rust", &[("rust/src/", "wasmill/sdk/src/"), ("abi/src/", "wasmill/abi/src/")], "wasm"),
            Template::Python => ("python", &[("python/wasmill/", "wasmill/")], "py"),
            Template::Js => ("js", &[("js/package/", "wasmill/")], "js"),
            Template::Go => ("go", &[("go/", "wasmill/")], "wasm"),
            Template::C => ("c", &[("c/wasmill", "wasmill")], "wasm"),
        };
        for (path, content) in carried(&format!("templates/{template}/")) {
            let path = self.name.join(path.strip_suffix(".in").unwrap_or(path));
            write(&path, str::from_utf8(content)?.replace("{{name}}", name))?;
        }
        for (from, to) in sdk {
            carried(from).try_for_each(|(path, content)| write(&self.name.join(format!("{to}{path}")), content))?;
        }
        let (build, module) =
            if module == "py" { ("", "job.py".into()) } else { ("make && ", format!("{name}.{module}")) };
        let run = format!("{build}wasmill run {module} --input README.md --output counts");
        let made = serde_json::json!({ "folder": self.name, "run": run });
        Out::new(self.json).one(&made, |_| {
            format!("Made a word count, with a test for `make test`. To run it:\n  cd {} && {run}", quoted(&self.name))
        })
    }
}

/// Fit to be a crate, a Go module, an npm package and a target of `make`.
fn is_fit(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    is_plain && name.starts_with(|c: char| c.is_ascii_lowercase()) && !["wasmill", "test"].contains(&name)
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
