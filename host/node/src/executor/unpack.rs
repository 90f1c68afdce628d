//! Unpacks a zip or tar archive as plain files and folders, with none of its modes, owners or times.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Component, Path};

use wasmill_job::{Cause, Fault};
use wasmill_model::Size;

/// Each file or folder is charged this beside its content, which bounds their number too.
const BYTES_PER_NAME: u64 = 4096;

struct Unpacker<'a> {
    into: &'a Path,
    room: u64,
    bytes: u64,
}

/// Returns the bytes of all the files.
pub fn unpack(name: &str, archive: File, into: &Path, limit: Size) -> Result<u64, Fault> {
    let mut unpacker = Unpacker { into, room: limit.0, bytes: 0 };
    let mut archive = BufReader::new(archive);
    let unpacked = match archive.fill_buf()? {
        [b'P', b'K', 3 | 5, ..] => unpacker.zip(archive),
        [0x1f, 0x8b, ..] => unpacker.tar(flate2::bufread::MultiGzDecoder::new(archive)),
        head if head.get(257..262) == Some(b"ustar") => unpacker.tar(archive),
        _ => Err(io::Error::other("it is not a .zip, .tar or .tar.gz archive")),
    };
    unpacked.map(|()| unpacker.bytes).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => Cause::Unusable(format!(
            "{name} unpacks to more than the {limit} of scratch disk allowed; raise --max-scratch"
        ))
        .into(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error.into(),
        _ => Cause::Unusable(format!("{name} cannot be unpacked: {error}")).into(),
    })
}

impl Unpacker<'_> {
    fn zip(&mut self, archive: BufReader<File>) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(archive)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            // Some Windows programs write their own separator.
            let path = entry.name()?.replace('\\', "/");
            if entry.is_symlink() {
                return Err(not_plain(path.as_ref()));
            }
            self.add(path.as_ref(), (!entry.is_dir()).then_some(entry))?;
        }
        Ok(())
    }

    fn tar(&mut self, archive: impl Read) -> io::Result<()> {
        // Headers and padding are not charged for below, so bound them here.
        let mut archive = tar::Archive::new(archive.take(self.room.saturating_mul(2).saturating_add(1 << 20)));
        for entry in archive.entries()? {
            let entry = entry?;
            let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            match kind {
                tar::EntryType::Directory => self.add(&path, None::<File>)?,
                tar::EntryType::Regular | tar::EntryType::GNUSparse => self.add(&path, Some(entry))?,
                tar::EntryType::XGlobalHeader => {}
                _ => return Err(not_plain(&path)),
            }
        }
        // Reading on to the end has gzip check its checksum.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
    }

    fn add(&mut self, path: &Path, content: Option<impl Read>) -> io::Result<()> {
        if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("its entry {} would lie outside it", path.display())));
        }
        let path = self.into.join(path);
        self.charge(BYTES_PER_NAME * path.ancestors().take_while(|name| !name.exists()).count().max(1) as u64)?;
        let Some(content) = content else { return fs::create_dir_all(path) };
        fs::create_dir_all(path.parent().unwrap_or(self.into))?;
        let copied = io::copy(&mut content.take(self.room.saturating_add(1)), &mut File::create(path)?)?;
        self.bytes += copied;
        self.charge(copied)
    }

    fn charge(&mut self, bytes: u64) -> io::Result<()> {
        self.room = self.room.checked_sub(bytes).ok_or(ErrorKind::FileTooLarge)?;
        Ok(())
    }
}

fn not_plain(path: &Path) -> io::Error {
    io::Error::other(format!("its entry {} is a link or a device; pack the files themselves", path.display()))
}
