//! Advice to the processor and the kernel. None of it changes a result, so failures are ignored.
#![allow(unsafe_code)]

use std::fs::File;

/// Starts to bring `items[index]` into the cache.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch of any address is harmless.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch of any address is harmless.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) items.as_ptr().wrapping_add(index), options(nostack, readonly));
    }
}

/// Makes room for `len` items in all, in huge pages where it can: a buffer that is filled once and
/// read at random spends most of its time in page faults and TLB misses otherwise.
pub fn reserve<T>(items: &mut Vec<T>, len: usize) {
    if items.capacity() >= len {
        return;
    }
    items.reserve(len - items.len());
    #[cfg(target_os = "linux")]
    if size_of::<T>() * items.capacity() >= 4 << 20 {
        let start = items.as_mut_ptr().cast::<u8>();
        // SAFETY: `sysconf` takes no pointer. The advice changes no content, and the pages are
        // mapped since they hold the vector.
        unsafe {
            let before = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(
                start.wrapping_sub(before).cast(),
                before + size_of::<T>() * items.capacity(),
                libc::MADV_HUGEPAGE,
            );
        }
    }
}

/// Has the disk start on what was written, so that the sync at the commit has little left to wait
/// for, and frees what it has finished, so that output never crowds the shuffle out of memory.
pub fn write_behind(file: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    unsafe {
        libc::posix_fadvise(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::POSIX_FADV_DONTNEED);
    }
}
