//! Says, one name at a time, whether a walk should report an entry and whether it should look beneath it.

use wasmill_model::NameGlob;

/// What the names below some folder must be.
pub struct Pattern {
    parts: Vec<Part>,
    /// Whether all that is beneath a match is one too.
    recursive: bool,
    /// Whether it is for a job, which passes over names that start with `.` or `_` unless it is told them.
    is_input: bool,
}

/// The positions in a pattern that a path has reached. The one past its end is a match.
#[derive(Clone)]
pub struct Reached(Vec<usize>);

enum Part {
    Any,
    /// `**`: any number of names.
    Folders,
    Glob {
        matcher: NameGlob,
        text: String,
    },
}

impl Pattern {
    /// Everything in a folder.
    pub fn children(recursive: bool, is_input: bool) -> Pattern {
        Pattern { parts: vec![Part::Any], recursive, is_input }
    }

    pub fn is_glob(name: &str) -> bool {
        name.contains(NameGlob::SPECIAL)
    }

    pub fn parse<'a>(names: impl Iterator<Item = &'a str>, recursive: bool, is_input: bool) -> Result<Pattern, String> {
        let part = |name: &str| match name {
            "**" => Ok(Part::Folders),
            _ => NameGlob::new(name).map(|matcher| Part::Glob { matcher, text: name.into() }),
        };
        Ok(Pattern { parts: names.map(part).collect::<Result<_, _>>()?, recursive, is_input })
    }

    pub fn start(&self) -> Reached {
        self.widen(vec![0])
    }

    /// Where a path stands once `name` is added to it.
    pub fn step(&self, reached: &Reached, name: &str, is_folder: bool) -> Reached {
        // As in a shell, only a pattern that starts as a hidden name does can match one.
        let is_hidden = self.hides(name);
        let is_shown = !(is_hidden && self.is_input);
        let next = reached.0.iter().filter_map(|&at| match self.parts.get(at) {
            None => (self.recursive && is_shown).then_some(at),
            Some(Part::Any) => is_shown.then_some(at + 1),
            Some(Part::Folders) => (!is_hidden).then_some(at),
            Some(Part::Glob { matcher, text }) => (text == name
                || matcher.is_match(name) && (!is_hidden || text.starts_with(&name[..1])))
            .then_some(at + 1),
        });
        // A last `**` takes files too, but a file is not the folder that comes before one.
        let last = self.parts.len() - 1;
        self.widen(next.filter(|at| is_folder || *at > last || *at == last && reached.0.contains(at)).collect())
    }

    pub fn hides(&self, name: &str) -> bool {
        name.starts_with('.') || self.is_input && name.starts_with('_')
    }

    /// Whether all that is in a folder which has got so far would be taken, but for hidden names.
    pub fn takes_all(&self, reached: &Reached) -> bool {
        self.matches(reached) || matches!(self.parts[..], [Part::Any])
    }

    pub fn matches(&self, reached: &Reached) -> bool {
        reached.0.contains(&self.parts.len())
    }

    pub fn goes_on(&self, reached: &Reached) -> bool {
        reached.0.iter().any(|&at| at < self.parts.len() || self.recursive)
    }

    /// What every next name that could match starts with.
    pub fn prefix(&self, reached: &Reached) -> &str {
        match reached.0[..] {
            [at] if let Some(Part::Glob { text, .. }) = self.parts.get(at) => {
                text.split(NameGlob::SPECIAL).next().unwrap_or("")
            }
            _ => "",
        }
    }

    /// `**` may also stand for no name at all.
    fn widen(&self, mut reached: Vec<usize>) -> Reached {
        for (at, part) in self.parts.iter().enumerate() {
            if matches!(part, Part::Folders) && reached.contains(&at) {
                reached.push(at + 1);
            }
        }
        reached.sort_unstable();
        reached.dedup();
        Reached(reached)
    }
}
