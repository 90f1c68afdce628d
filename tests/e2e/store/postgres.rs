//! A PostgreSQL server of a test's own, on loopback.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::cluster::eventually;

/// It refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub url: String,
    server: Child,
    _folder: TempDir,
}

impl Postgres {
    /// `host` is the test's own address, so a port that is free on it stays so.
    pub fn start(host: &str) -> Postgres {
        let (folder, is_root) = (TempDir::new().unwrap(), rustix::process::geteuid().is_root());
        if is_root {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let command = |program: &str| {
            let mut command = Command::new(program);
            command.current_dir(folder.path()).args(["-D", "data"]).stdout(Stdio::null());
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        let made = command("initdb").args(["--no-sync", "--auth=trust", "--username=wasmill", "--no-locale"]).status();
        assert!(made.expect("`make test` puts PostgreSQL on the PATH").success());
        std::fs::write(folder.path().join("data/pg_hba.conf"), "host all all 127.0.0.0/8 trust\n").unwrap();
        let port = std::net::TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().port();
        let flags = ["-h", host, "-p", &port.to_string(), "-k", "", "-c", "shared_buffers=16MB"];
        let server = command("postgres").args(flags).stderr(Stdio::null()).spawn().unwrap();
        let status = || std::fs::read_to_string(folder.path().join("data/postmaster.pid")).unwrap_or_default();
        eventually("PostgreSQL starts", || status().contains("ready"));
        Postgres { url: format!("postgres://wasmill@{host}:{port}/postgres"), server, _folder: folder }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.server), Signal::QUIT);
        _ = self.server.wait();
    }
}
