//! Names the side files that each half of a job sees.

use wasmill_files::Namespace;
use wasmill_job::{Job, Phase, SideFile};

use crate::Error;

/// An archive's folder is named without these.
const ARCHIVE_ENDINGS: [&str; 5] = [".tar.gz", ".tgz", ".tar", ".zip", ".jar"];

/// The side files for `phase`, in order of name.
pub fn side_files(job: &Job, phase: Phase, store: &dyn Namespace) -> Result<Vec<SideFile>, Error> {
    let requests =
        job.file.iter().map(|file| (file, false)).chain(job.archive.iter().map(|archive| (archive, true)));
    let mut files: Vec<SideFile> = Vec::new();
    for (request, is_archive) in
        requests.filter(|(request, _)| request.phase.is_none_or(|only| only == phase))
    {
        let blob = store.blob(&request.path)?;
        let own_name = request.path.file_name().unwrap_or_default().to_string_lossy();
        let stem = ARCHIVE_ENDINGS.iter().find_map(|ending| own_name.strip_suffix(ending));
        let stem = stem.filter(|stem| is_archive && !stem.trim_matches('.').is_empty());
        let name = request.name.as_deref().or(stem).unwrap_or(&own_name).to_owned();
        match files.binary_search_by(|file| file.name.cmp(&name)) {
            Ok(_) => return Err(Error::SideFileClash { name, path: request.path.clone() }),
            Err(place) => files.insert(place, SideFile { name, blob, is_archive }),
        }
    }
    Ok(files)
}
