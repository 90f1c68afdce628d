//! What `-mapper`, `-combiner` and `-reducer` name.

use std::fmt;
use std::str::FromStr;

const SHELL: &str = "tasks have no shell; write these steps as one Python script";
/// What a shell would act on. Hadoop has none either, so as a last word one is just an argument.
const OPERATORS: [&str; 9] = ["|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"];
/// Every task carries its command.
const MAX_BYTES: usize = 16 << 10;
const MAX_WORDS: usize = 256;
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh"];

/// A command that a task can run. Its files are named as they are in the folder of side files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Records stay as they are.
    Identity,
    /// Records become text, which is cut into keys and values again.
    Cat,
    /// Hadoop's library of sums, extremes and histograms.
    Aggregate,
    /// A script, and then its arguments.
    Python(Vec<String>),
    /// A WASI command, and then its arguments.
    Module(Vec<String>),
}

impl Command {
    /// Its file, and then its arguments. There are none unless it is the tenant's.
    pub fn words(&self) -> &[String] {
        if let Command::Python(words) | Command::Module(words) = self { words } else { &[] }
    }

    pub(super) fn has_pipes(&self) -> bool {
        !matches!(self, Command::Identity | Command::Aggregate)
    }

    /// Says why a script cannot run, unless its first line, less the `#!`, names Python 3.
    pub fn check_shebang(line: &str) -> Result<(), String> {
        let words = Vec::from_iter(line.split_whitespace());
        let is_program = |word: &&str| file_name(word) != "env" && !word.starts_with('-') && !word.contains('=');
        let program = words.into_iter().find(is_program).unwrap_or_default();
        if is_python(program)? { Ok(()) } else { Err(Command::not_runnable(program)) }
    }

    /// What to tell someone who names a program of the machine's.
    pub fn not_runnable(program: &str) -> String {
        format!(
            "{program} is a native program, and tasks run in a sandbox; write a Python script in its place, or build \
             it for WASI, as with `zig cc --target=wasm32-wasi`"
        )
    }
}

impl FromStr for Command {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words = split(text);
        if text.len() > MAX_BYTES || words.len() > MAX_WORDS {
            return Err(format!("a command has at most {MAX_WORDS} words and 16 KiB; put the rest in a file"));
        }
        let is_shell = |(at, &(word, is_quoted)): (usize, &(&str, bool))| {
            let is_inner = at + 1 < words.len() && OPERATORS.contains(&word);
            !is_quoted && (is_inner || is_redirection(word) || at == 0 && word.contains(['|', '<', '>']))
        };
        if words.iter().enumerate().any(is_shell) {
            return Err(SHELL.into());
        }
        let words = Vec::from_iter(words.into_iter().map(|(word, _)| word));
        let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));
        let words = match &words[..] {
            ["env" | "/usr/bin/env" | "/bin/env", rest @ ..] => rest,
            all => all,
        };
        match *words {
            [] => Err("it is empty".into()),
            [first, ..] if first.contains('=') && !first.contains('/') => Err(format!("give {first} as -cmdenv")),
            ["cat" | "/bin/cat" | "/usr/bin/cat"] | ["cat" | "/bin/cat" | "/usr/bin/cat", "-"] => Ok(Command::Cat),
            [word] if word.eq_ignore_ascii_case("aggregate") => Ok(Command::Aggregate),
            [word] if matches!(super::class(word), "IdentityMapper" | "IdentityReducer") => Ok(Command::Identity),
            [word] if word.ends_with(".ValueAggregatorReducer") && super::class(word) != word => Ok(Command::Aggregate),
            [word] if super::class(word) != word => Err("Java classes cannot run; write a script in its place".into()),
            [first, ref rest @ ..] if is_python(first)? => script_in(rest).map(|words| Command::Python(owned(words))),
            [first, ..] if first.ends_with(".py") => Ok(Command::Python(owned(words))),
            _ => Ok(Command::Module(owned(words))),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |word: &String| match () {
            () if word.contains('\'') => format!("\"{word}\""),
            () if word.contains([' ', '"']) || OPERATORS.contains(&&**word) || is_redirection(word) => {
                format!("'{word}'")
            }
            () => word.clone(),
        };
        let words = Vec::from_iter(self.words().iter().map(quoted)).join(" ");
        match self {
            Command::Identity => f.write_str("org.apache.hadoop.mapred.lib.IdentityMapper"),
            Command::Cat => f.write_str("cat"),
            Command::Aggregate => f.write_str("aggregate"),
            Command::Python(_) => write!(f, "python3 {words}"),
            Command::Module(_) => f.write_str(&words),
        }
    }
}

/// As Hadoop does: a quote ends a word as a space does, and a backslash is itself. With each is whether it was quoted.
fn split(mut text: &str) -> Vec<(&str, bool)> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let (word, rest, is_quoted) = match first {
            '\'' | '"' => text[1..].split_once(first).map_or((&text[1..], "", true), |(word, rest)| (word, rest, true)),
            _ => {
                let (word, rest) = text.split_at(text.find([' ', '\'', '"']).unwrap_or(text.len()));
                (word, rest.strip_prefix(' ').unwrap_or(rest), false)
            }
        };
        words.extend((!word.is_empty()).then_some((word, is_quoted)));
        text = rest;
    }
    words
}

/// Such as `|sort` and `2>/dev/null`, but not an argument such as `>=5`.
fn is_redirection(word: &str) -> bool {
    let names_a_file = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphabetic() || "./".contains(c));
    ["|", ">", ">>", "2>"].iter().filter_map(|operator| word.strip_prefix(operator)).any(names_a_file)
}

/// Whether a program is Python, wherever it is installed. Python 2 and the shells are refused.
fn is_python(program: &str) -> Result<bool, String> {
    let name = file_name(program);
    let version = name.strip_prefix("python").or(name.strip_prefix("pypy"));
    match version.filter(|it| it.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')) {
        Some(version) if version.starts_with('2') => {
            Err(format!("scripts run on Python 3, and {name} is Python 2; port the script, and name python3"))
        }
        None if SHELLS.contains(&name) => Err(SHELL.into()),
        version => Ok(version.is_some()),
    }
}

/// Passes over the options of Python's that change nothing here.
fn script_in<'a, 'b>(mut words: &'a [&'b str]) -> Result<&'a [&'b str], String> {
    let is_idle = |word: &str| word.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "uBEsSq".contains(c)));
    loop {
        words = match words {
            [] => return Err("it names no script".into()),
            ["-W", _, rest @ ..] => rest,
            [first, rest @ ..] if is_idle(first) => rest,
            [first, ..] if first.starts_with('-') => {
                return Err(format!("Python cannot be given {first} here; name a script, which may import anything"));
            }
            _ => return Ok(words),
        };
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_read_as_hadoop_reads_it() {
        for (typed, meant) in [
            ("/usr/bin/env python3.11 -u  map.py a\\d 'b c'\"it's\"", "python3 map.py a\\d 'b c' \"it's\""),
            ("env/bin/python map", "python3 map"),
            ("map.py '|' x |", "python3 map.py '|' x '|'"),
            ("map.py >=5 '|a'", "python3 map.py >=5 '|a'"),
            ("/bin/cat", "cat"),
            ("./count.wasm -n", "./count.wasm -n"),
        ] {
            let command: Command = typed.parse().unwrap();
            assert_eq!((command.to_string(), meant.parse()), (meant.to_owned(), Ok(command)));
        }
    }

    #[test]
    fn what_cannot_run_is_refused_with_advice() {
        for (typed, advice) in [
            ("python2.7 map.py", "Python 3"),
            ("map.py | sort", "no shell"),
            ("map.py |sort", "no shell"),
            ("map.py|sort", "no shell"),
            ("map.py 2>/dev/null", "no shell"),
            (&format!("python3 {}map.py", "-W x ".repeat(200)), "at most 256 words"),
            ("/bin/bash -c 'cut -f1'", "no shell"),
            ("python3 -m job", "name a script"),
            ("env A=1 map.py", "-cmdenv"),
            ("org.apache.hadoop.mapred.lib.RegexMapper", "Java"),
        ] {
            assert!(typed.parse::<Command>().unwrap_err().contains(advice), "{typed}");
        }
        assert!(Command::check_shebang("/usr/bin/env -S python3 -u\r").is_ok());
        assert!(Command::check_shebang("/usr/bin/perl -w").unwrap_err().contains("native"));
    }
}
