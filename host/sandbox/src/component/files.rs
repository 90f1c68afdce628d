//! Side files, without the host's times, inode numbers or order of folder entries.

use wasmill_job::Fault;
use wasmtime::component::{Linker, Resource, ResourceType};
use wasmtime_wasi::filesystem::{WasiFilesystemCtxView, WasiFilesystemView};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntryStream, ErrorCode, Host as _,
    HostDescriptor as Stock, HostDirectoryEntryStream, MetadataHashValue, OpenFlags, PathFlags,
};

use super::{Host, interface};
use crate::state::State;
use crate::wasi::files::lookup_fuel;

/// Beside its name, in our list and in what is left of the stock one.
const BYTES_PER_ENTRY: u64 = 128;

type File = Resource<Descriptor>;
type Answer<T> = wasmtime::Result<(Result<T, ErrorCode>,)>;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut types = linker.instance(&interface("filesystem/types"))?;
    types.func_wrap(
        "[method]descriptor.open-at",
        |mut host: Host, (folder, lookup, path, how, flags): (File, PathFlags, String, OpenFlags, DescriptorFlags)| {
            stock(&mut host, lookup_fuel(path.len()), |files| files.open_at(folder, lookup, path, how, flags))
        },
    )?;
    types.func_wrap("[method]descriptor.readlink-at", |mut host: Host, (folder, path): (File, String)| {
        stock(&mut host, lookup_fuel(path.len()), |files| files.readlink_at(folder, path))
    })?;
    types.func_wrap("[method]descriptor.read", |mut host: Host, (file, len, offset): (File, u64, u64)| {
        let read = stock(&mut host, 0, |files| files.read(file, len, offset))?;
        host.data_mut().account().burn(read.0.as_ref().map_or(0, |(bytes, _)| bytes.len() as u64))?;
        Ok(read)
    })?;
    types.func_wrap("[method]descriptor.stat", |mut host: Host, (file,): (File,)| {
        stock(&mut host, 0, |files| files.stat(file).map(scrub))
    })?;
    types.func_wrap(
        "[method]descriptor.stat-at",
        |mut host: Host, (folder, lookup, path): (File, PathFlags, String)| {
            stock(&mut host, lookup_fuel(path.len()), |files| files.stat_at(folder, lookup, path).map(scrub))
        },
    )?;
    types.func_wrap("[method]descriptor.metadata-hash", |mut host: Host, (file,): (File,)| {
        let real = stock(&mut host, 0, |files| files.metadata_hash(file))?;
        renumber(host, real.0)
    })?;
    types.func_wrap(
        "[method]descriptor.metadata-hash-at",
        |mut host: Host, (folder, lookup, path): (File, PathFlags, String)| {
            let real = stock(&mut host, lookup_fuel(path.len()), |files| files.metadata_hash_at(folder, lookup, path))?;
            renumber(host, real.0)
        },
    )?;
    types.func_wrap("[method]descriptor.read-directory", |host: Host, (folder,): (File,)| list(host, folder))?;
    types.func_wrap(
        "[method]directory-entry-stream.read-directory-entry",
        |mut host: Host, (listing,): (Resource<DirectoryEntryStream>,)| -> Answer<_> {
            Ok((Ok(host.data_mut().descriptors.listings.get_mut(&listing.rep()).and_then(|(left, _)| left.pop())),))
        },
    )?;
    types.resource("directory-entry-stream", ResourceType::host::<DirectoryEntryStream>(), |mut host, listing| {
        let state = host.data_mut();
        let (_, bytes) = state.descriptors.listings.remove(&listing).unwrap_or_default();
        state.release(bytes);
        HostDirectoryEntryStream::drop(&mut state.wasi.filesystem(), Resource::new_own(listing))
    })?;
    // Nothing is ever written, and a real sync would wait on the host's disk.
    for name in ["[method]descriptor.sync", "[method]descriptor.sync-data"] {
        types.func_wrap(name, |_: Host, _: (File,)| -> Answer<()> { Ok((Ok(()),)) })?;
    }
    Ok(())
}

/// Charges for one of `wasmtime-wasi`'s own functions, and calls it.
fn stock<T>(host: &mut Host, fuel: u64, function: impl FnOnce(&mut WasiFilesystemCtxView) -> FsResult<T>) -> Answer<T> {
    host.data_mut().account().burn(fuel)?;
    let mut files = host.data_mut().wasi.filesystem();
    match function(&mut files).map_err(|error| files.convert_error_code(error)) {
        Ok(answer) => Ok((Ok(answer),)),
        Err(Ok(code @ (ErrorCode::Io | ErrorCode::InsufficientMemory))) => {
            Err(Fault::Grid(format!("a side file could not be read ({code})")).into())
        }
        Err(code) => Ok((Err(code?),)),
    }
}

/// Keeps a file's type and a regular file's size.
fn scrub(real: DescriptorStat) -> DescriptorStat {
    DescriptorStat {
        type_: real.type_,
        link_count: 1,
        size: if real.type_ == DescriptorType::RegularFile { real.size } else { 0 },
        data_access_timestamp: None,
        data_modification_timestamp: None,
        status_change_timestamp: None,
    }
}

fn renumber(mut host: Host, real: Result<MetadataHashValue, ErrorCode>) -> Answer<MetadataHashValue> {
    Ok((real.map(|real| MetadataHashValue { lower: host.data_mut().descriptors.inode(real.lower), upper: 0 }),))
}

fn list(mut host: Host, folder: File) -> Answer<Resource<DirectoryEntryStream>> {
    let mut entries = Vec::new();
    let listing = stock(&mut host, 0, |files| {
        let listing = files.read_directory(folder)?;
        while let Some(entry) = files.read_directory_entry(Resource::new_borrow(listing.rep()))? {
            entries.push(entry);
        }
        Ok(listing)
    })?;
    host.data_mut().account().burn(lookup_fuel(0) * entries.len() as u64)?;
    if let Ok(listing) = &listing.0 {
        entries.sort_unstable_by(|one, other| other.name.cmp(&one.name));
        let bytes = entries.iter().map(|entry| entry.name.len() as u64 + BYTES_PER_ENTRY).sum();
        host.data_mut().hold(bytes)?;
        host.data_mut().descriptors.listings.insert(listing.rep(), (entries, bytes));
    }
    Ok(listing)
}
