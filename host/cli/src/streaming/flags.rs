//! Hadoop's command line, whose flags have one dash and may come in any order.

/// How many values a flag takes.
#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    One,
    /// All up to the next flag, as when a shell has expanded a glob.
    Several,
}

/// The flags in the order that they were given, each without its dashes.
pub struct Flags {
    given: Vec<(String, String)>,
    /// The words that are for `run` or `submit`.
    pub others: Vec<String>,
}

impl Flags {
    /// The error is a mistake of usage.
    pub fn parse(words: Vec<String>) -> Result<Flags, String> {
        let (mut given, mut others, mut words) = (Vec::new(), Vec::<String>::new(), words.into_iter().peekable());
        while let Some(word) = words.next() {
            let (name, attached) = match (word.strip_prefix("-D").filter(|it| !it.is_empty()), word.strip_prefix('-')) {
                (Some(property), _) => ("D", Some(property)),
                (_, Some("h")) => ("help", None),
                (_, Some(flag)) => {
                    let flag = flag.strip_prefix('-').unwrap_or(flag);
                    flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)))
                }
                (_, None) => ("", None),
            };
            let Some(takes) = takes(name) else {
                if !word.starts_with("--") && name.starts_with(char::is_alphabetic) {
                    return Err(format!("Hadoop Streaming has no flag {word}"));
                }
                others.push(word);
                continue;
            };
            let value = match takes {
                Takes::Nothing if attached.is_some() => return Err(format!("-{name} takes no value")),
                Takes::Nothing => Some(String::new()),
                _ => attached.map(str::to_owned).or_else(|| words.next_if(|next| !next.starts_with('-'))),
            };
            given.push((name.to_owned(), value.ok_or_else(|| format!("-{name} needs a value"))?));
            while let Some(more) = words.next_if(|next| matches!(takes, Takes::Several) && !next.starts_with('-')) {
                given.push((name.to_owned(), more));
            }
        }
        Ok(Flags { given, others })
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.given.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn last(&self, name: &str) -> Option<&str> {
        self.all(name).last()
    }

    pub fn has(&self, name: &str) -> bool {
        self.last(name).is_some()
    }
}

fn takes(name: &str) -> Option<Takes> {
    Some(match name {
        "lazyOutput" | "background" | "verbose" | "debug" | "info" | "help" | "local" | "print-job" => Takes::Nothing,
        "input" | "file" => Takes::Several,
        "output" | "mapper" | "combiner" | "reducer" | "numReduceTasks" | "files" | "archives" | "cacheFile"
        | "cacheArchive" | "cmdenv" | "D" | "jobconf" | "conf" | "partitioner" | "inputformat" | "outputformat"
        | "inputreader" | "io" | "libjars" | "fs" | "jt" | "mapdebug" | "reducedebug" => Takes::One,
        _ => return None,
    })
}
