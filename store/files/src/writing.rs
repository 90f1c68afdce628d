//! Two ways of writing a local file that several parts need.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// Gives `path` this content, durably and all at once. Only its owner may read it.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Has the disk's blocks chosen for `len` bytes, which makes writing them cheaper. The file's length stays.
pub fn reserve(_file: &File, _len: u64) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(_file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, _len);
}
