//! Names the side files that each half of a job sees.

use wasmill_files::Namespace;
use wasmill_job::{Job, Phase, SideFile};

use crate::Error;

/// An archive's folder is named without these.
const ARCHIVE_ENDINGS: [&str; 5] = [".tar.gz", ".tgz", ".tar", ".zip", ".jar"];

/// The side files of each phase, in order of name.
#[derive(Default)]
pub struct SideFiles {
    pub map: Vec<SideFile>,
    pub reduce: Vec<SideFile>,
}

pub fn side_files(job: &Job, store: &dyn Namespace) -> Result<SideFiles, Error> {
    let mut all = SideFiles::default();
    let requests = job.file.iter().map(|file| (file, false)).chain(job.archive.iter().map(|archive| (archive, true)));
    for (request, is_archive) in requests {
        let blob = store.blob(&request.path)?;
        let own_name = request.path.file_name().unwrap_or_default().to_string_lossy();
        let stem = ARCHIVE_ENDINGS.iter().find_map(|ending| own_name.strip_suffix(ending));
        let stem = stem.filter(|stem| is_archive && !stem.trim_matches('.').is_empty());
        let file =
            SideFile { name: request.name.as_deref().or(stem).unwrap_or(&own_name).to_owned(), blob, is_archive };
        for (phase, files) in [(Phase::Map, &mut all.map), (Phase::Reduce, &mut all.reduce)] {
            match files.binary_search_by(|other| other.name.cmp(&file.name)) {
                _ if request.phase.is_some_and(|only| only != phase) => {}
                Ok(_) => return Err(Error::SideFileClash { name: file.name, path: request.path.clone() }),
                Err(place) => files.insert(place, file.clone()),
            }
        }
    }
    Ok(all)
}
