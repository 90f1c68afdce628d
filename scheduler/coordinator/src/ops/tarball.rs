//! Reads a tar stream a member at a time, in bounded memory, and refuses one that is not whole.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;
use tokio::io::{AsyncRead, ReadBuf};
use tokio_tar::{Archive, Entries, Entry, EntryType};
use wasmill_model::{GridPath, Problem, Reason};

use crate::Result;

/// Of the headers before one member. They are read into memory, and the longest path takes far less.
const MAX_HEADER_BYTES: u64 = 64 << 10;

pub struct Tarball<R: AsyncRead + Unpin> {
    entries: Entries<Metered<R>>,
    meter: Arc<Meter>,
}

/// A file, or with no length a folder.
pub struct Member<R: AsyncRead + Unpin> {
    pub path: GridPath,
    pub len: Option<u64>,
    pub content: Entry<Archive<Metered<R>>>,
}

/// Fails once more has been read than the meter allows.
pub struct Metered<R>(R, Arc<Meter>);

struct Meter {
    allowed: AtomicU64,
    ran_dry: AtomicBool,
}

impl<R: AsyncRead + Unpin> Tarball<R> {
    pub fn new(stream: R) -> Result<Tarball<R>> {
        let meter = Arc::new(Meter { allowed: MAX_HEADER_BYTES.into(), ran_dry: false.into() });
        Ok(Tarball { entries: Archive::new(Metered(stream, meter.clone())).entries().map_err(not_whole)?, meter })
    }

    /// The next member, with its path beneath `base`.
    pub async fn next(&mut self, base: &GridPath) -> Result<Option<Member<R>>> {
        while let Some(entry) = self.entries.next().await {
            let mut content = entry.map_err(not_whole)?;
            let (kind, len) = (content.header().entry_type(), content.effective_size());
            self.meter.allowed.store(len.saturating_add(MAX_HEADER_BYTES), Relaxed);
            if kind == EntryType::XGlobalHeader {
                continue;
            }
            let name = content.path_bytes().map_err(not_whole)?;
            let not_text =
                |_| Reason::Invalid.because(format_args!("the name {:?} is not UTF-8", String::from_utf8_lossy(&name)));
            let path = base.join(str::from_utf8(&name).map_err(not_text)?)?;
            let mut extensions = content.pax_extensions().await.map_err(not_whole)?.into_iter().flatten().flatten();
            if !(kind.is_dir() || kind.is_file()) || extensions.any(|it| it.key_bytes().starts_with(b"GNU.sparse")) {
                let advice = "is a link or a special or sparse file; make the archive with `tar -h --hard-dereference`";
                return Err(Reason::Invalid.because(format_args!("{path} {advice}")));
            }
            return Ok(Some(Member { path, len: kind.is_file().then_some(len), content }));
        }
        if self.meter.ran_dry.load(Relaxed) { Err(not_whole("it lacks the zeros that end one")) } else { Ok(None) }
    }
}

fn not_whole(cause: impl std::fmt::Display) -> Problem {
    Reason::Invalid.because(format_args!("this is not a whole, uncompressed tar archive: {cause}"))
}

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        self.1.ran_dry.store(room > 0 && room == buffer.remaining(), Relaxed);
        let left = self.1.allowed.load(Relaxed).checked_sub((room - buffer.remaining()) as u64);
        self.1.allowed.store(left.ok_or_else(|| io::Error::other("a header in it is larger than 64 KiB"))?, Relaxed);
        Poll::Ready(Ok(()))
    }
}
