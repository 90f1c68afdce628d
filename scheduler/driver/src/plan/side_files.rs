//! Names the side files that each half of a job sees. Its scripts are among them.

use std::path::Path;

use wasmill_files::Namespace;
use wasmill_job::{Job, Phase, SideFile};
use wasmill_model::Language;

use super::Modules;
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
        let (blob, own_name) = (store.blob(&request.path)?, own_name(&request.path));
        let stem = ARCHIVE_ENDINGS.iter().find_map(|ending| own_name.strip_suffix(ending));
        let stem = stem.filter(|stem| is_archive && !stem.trim_matches('.').is_empty());
        let name = request.name.as_deref().or(stem).unwrap_or(&own_name).to_owned();
        all.add(SideFile { name, blob, is_archive }, request.phase, &request.path)?;
    }
    for (phase, path) in Modules::of(job).with_phases().filter(|(_, path)| Language::of(path).is_some()) {
        let script = SideFile { name: own_name(path), blob: store.blob(path)?, is_archive: Language::is_bundle(path) };
        all.add(script, phase, path)?;
    }
    Ok(all)
}

pub fn own_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl SideFiles {
    pub fn iter(&self) -> impl Iterator<Item = &SideFile> {
        self.map.iter().chain(&self.reduce)
    }

    /// One that is named twice counts once.
    fn add(&mut self, file: SideFile, only: Option<Phase>, path: &Path) -> Result<(), Error> {
        for (phase, files) in [(Phase::Map, &mut self.map), (Phase::Reduce, &mut self.reduce)] {
            match files.binary_search_by(|other| other.name.cmp(&file.name)) {
                _ if only.is_some_and(|only| only != phase) => {}
                Ok(at) if (files[at].blob.hash, files[at].is_archive) == (file.blob.hash, file.is_archive) => {}
                Ok(_) => return Err(Error::SideFileClash { name: file.name, path: path.to_owned() }),
                Err(place) => files.insert(place, file.clone()),
            }
        }
        Ok(())
    }
}
