//! Takes away all that an executor does not need, in case a guest should ever escape wasmtime.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;

use landlock::{
    ABI, Access as _, AccessFs, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
};
use rustix::process::{self, DumpableBehavior, Signal};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::protocol::Access;

/// Nothing here makes a socket or a process, traces, signals, or changes a limit.
#[rustfmt::skip]
const ALLOWED: &[libc::c_long] = &[
    // Descriptors in hand.
    libc::SYS_read, libc::SYS_readv, libc::SYS_pread64, libc::SYS_preadv, libc::SYS_write, libc::SYS_writev,
    libc::SYS_lseek, libc::SYS_close, libc::SYS_fstat, libc::SYS_getdents64, libc::SYS_fadvise64,
    libc::SYS_recvmsg, libc::SYS_recvfrom, libc::SYS_sendmsg, libc::SYS_sendto,
    // Paths. Landlock guards opening and making them, but not asking about them.
    libc::SYS_openat, libc::SYS_openat2, libc::SYS_statx, libc::SYS_newfstatat, libc::SYS_readlinkat, libc::SYS_mkdirat,
    #[cfg(target_arch = "x86_64")] libc::SYS_mkdir,
    // Memory.
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_mprotect, libc::SYS_madvise,
    libc::SYS_membarrier,
    // Threads, and the handlers of traps.
    libc::SYS_futex, libc::SYS_set_robust_list, libc::SYS_rseq, libc::SYS_sched_getaffinity, libc::SYS_sched_yield,
    libc::SYS_sigaltstack, libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn,
    libc::SYS_restart_syscall, libc::SYS_exit, libc::SYS_exit_group,
    // About itself.
    libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getrusage, libc::SYS_getrandom, libc::SYS_clock_gettime,
];

/// Closes whatever the node's own parent left open.
pub fn close_inherited_files() {
    // SAFETY: this runs first, so nothing in the process owns any of them.
    unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
}

/// Confines this process and the threads that it starts. Returns whether the system allowed all of it.
pub fn confine(access: &Access) -> io::Result<bool> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let files_confined = restrict_files(access).map_err(io::Error::other)?;
    let filter = filter().map_err(io::Error::other)?;
    Ok(seccompiler::apply_filter(&filter).is_ok() && files_confined)
}

fn restrict_files(access: &Access) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V5))?.create()?;
    let (folders, rights) = match access {
        Access::Nothing => (&[][..], read),
        Access::Read(folders) => (&folders[..], read),
        Access::Write(folder) => (
            std::slice::from_ref(folder),
            read | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::MakeReg | AccessFs::MakeDir,
        ),
    };
    for folder in folders {
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(folder)?, rights))?;
    }
    Ok(ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
}

/// Any other call fails as unknown, which is also what makes libc fall back from `clone3` to `clone`.
fn filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let when = |argument, test, value: libc::c_int| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64)?])
    };
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    let is_thread = when(0, SeccompCmpOp::MaskedEq(libc::CLONE_THREAD as u64), libc::CLONE_THREAD)?;
    rules.insert(libc::SYS_clone, vec![is_thread]);
    // Other commands can have the kernel signal any process.
    let commands = [libc::F_GETFD, libc::F_SETFD, libc::F_GETFL, libc::F_DUPFD_CLOEXEC];
    rules.insert(
        libc::SYS_fcntl,
        commands.map(|command| when(1, SeccompCmpOp::Eq, command)).into_iter().collect::<Result<_, _>>()?,
    );
    let otherwise = SeccompAction::Errno(libc::ENOSYS as u32);
    SeccompFilter::new(rules, otherwise, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::net::UdpSocket;
    use std::os::unix::net::UnixStream;

    use rustix::process::{Resource, Rlimit};

    use super::*;

    /// Confinement applies to the calling thread, so the rest of the test process keeps its rights.
    #[test]
    fn a_confined_thread_reaches_only_its_folder() {
        let (granted, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for folder in [&granted, &other] {
            fs::write(folder.path().join("file"), "content").unwrap();
        }
        let own_process = process::getpid();
        let confined = || {
            assert!(
                restrict_files(&Access::Read(vec![granted.path().to_owned()])).unwrap(),
                "this kernel lacks Landlock"
            );
            seccompiler::apply_filter(&filter().unwrap()).unwrap();
            assert_eq!(fs::read(granted.path().join("file")).unwrap(), b"content");
            assert!(fs::read(other.path().join("file")).is_err());
            assert!(fs::read_dir(other.path()).is_err());
            assert!(fs::write(granted.path().join("file"), "").is_err());
            assert!(fs::write(granted.path().join("new"), "").is_err());
            assert!(UdpSocket::bind("127.0.0.1:0").is_err());
            assert!(UnixStream::pair().is_err());
            assert!(process::test_kill_process(own_process).is_err());
            assert!(process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).is_err());
            assert!(std::process::Command::new("true").spawn().is_err());
            assert_eq!(std::thread::spawn(|| 7).join().unwrap(), 7);
        };
        std::thread::scope(|scope| scope.spawn(confined).join().unwrap());
    }
}
