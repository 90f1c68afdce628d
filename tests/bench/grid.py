"""A grid of real processes on loopback, with default settings."""

import http.client
import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Grid:
    program: Path
    folder: Path
    address: str = "127.0.0.1:0"
    token: str = ""
    # The coordinator comes first.
    daemons: list[subprocess.Popen[str]] = field(default_factory=list)

    def spawn(self, name: str, *arguments: str) -> subprocess.Popen[str]:
        command = [str(self.program), *arguments, "--dir", str(self.folder / name), "--log", "error"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def lead(self, daemon: str) -> None:
        """Starts the coordinator, after `kill -9` of any that is running, and waits until it serves."""
        for old in self.daemons[:1]:
            old.kill()
            old.wait()
        leader = self.spawn("coordinator", daemon, "--listen", self.address)
        self.daemons[:1] = [leader]
        assert leader.stdout
        self.address = leader.stdout.readline().split("//")[1].strip()
        self.token = (self.folder / "coordinator/admin.token").read_text().strip()

    def run(self, *arguments: str | Path, token: str = "") -> str:
        environment = {**os.environ, "WASMILL_URL": f"http://{self.address}", "WASMILL_TOKEN": token or self.token}
        # Its notes on progress would break up a table.
        done = subprocess.run([self.program, *arguments], env=environment, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"wasmill {arguments[0]} ended with status {done.returncode}: {done.stderr}")
        return done.stdout.strip()

    def user(self, name: str) -> str:
        """Returns a token. No two users share a block, so a new one's upload is stored whole."""
        self.run("admin", "user", "add", name)
        return self.run("admin", "token", "create", "--user", name)

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.address)

    def ask(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        route: str,
        body: bytes | None = None,
        token: str = "",
    ) -> bytes:
        connection.request(method, f"/api/v1/{route}", body, {"Authorization": f"Bearer {token or self.token}"})
        response = connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise RuntimeError(answer.decode())
        return answer

    def json(self, *arguments: str | Path) -> Any:
        return json.loads(self.run(*arguments, "--json"))

    def peak_bytes(self) -> int:
        """The most memory that the coordinator has held."""
        return 1024 * int(Path(f"/proc/{self.daemons[0].pid}/status").read_text().split("VmHWM:")[1].split()[0])


@contextmanager
def grid(program: Path, folder: Path, nodes: int, cores: int = 0) -> Iterator[Grid]:
    """`wasmill up` if there are to be no nodes, and else a coordinator and so many, of `cores` each or all."""
    running = Grid(program, folder)
    try:
        running.lead("coordinator" if nodes else "up")
        for node in range(nodes):
            flags = ["--join", running.run("admin", "join-token"), *(["--cores", str(cores)] if cores else [])]
            running.daemons.append(running.spawn(f"node-{node}", "node", *flags))
        while sum(node["state"] == "up" for node in running.json("admin", "node", "ls")) < nodes:
            time.sleep(0.02)
        yield running
    finally:
        for daemon in reversed(running.daemons):
            daemon.kill()
            daemon.wait()
