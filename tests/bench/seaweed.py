"""SeaweedFS on loopback: a master, a filer, and three volume servers that each hold every file.

It does less for durability than Wasmill, and 4.18 has no setting to match it. With fsync configured,
`filer.copy` still syncs nothing, a write through the filer's HTTP API syncs one replica of the three,
and neither syncs the filer's LevelDB. The comparison therefore favours SeaweedFS.
"""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

HOST = "127.0.0.1"
NODES = 3
VOLUMES = 3
UPLOADS_AT_ONCE = 128
# The bit of Go's file mode that marks a folder.
FOLDER = 1 << 31
# Collecting garbage less often saves it a little time.
WEED = ["env", "GOGC=400", "weed", "-logtostderr"]


@dataclass
class Address:
    http: int
    grpc: int

    def __str__(self) -> str:
        return f"{HOST}:{self.http}.{self.grpc}"

    def ask(self, path: str, body: bytes | None = None) -> Any:
        headers = {"Accept": "application/json"}
        request = Request(f"http://{HOST}:{self.http}/{path}", body, headers, method="PUT" if body else "GET")
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)


@dataclass
class Seaweed:
    filer: Address

    def put(self, tree: Path, name: str) -> None:
        """The client can exit with 0 after skipping files, so check with `count`."""
        command = [*WEED, "filer.copy", f"-c={UPLOADS_AT_ONCE}", *sorted(tree.resolve().iterdir())]
        subprocess.run([*map(str, command), f"http://{self.filer}/{name}/"], check=True)

    def count(self, name: str) -> int:
        """Raises HTTPError if there is no such folder."""
        files, last = 0, ""
        while entries := (page := self.filer.ask(f"{quote(name)}/?limit=1000&lastFileName={quote(last)}"))["Entries"]:
            files += sum(self.count(entry["FullPath"][1:]) if entry["Mode"] & FOLDER else 1 for entry in entries)
            last = page["LastFileName"]
        return files


def free_addresses(count: int) -> list[Address]:
    with ExitStack() as held:
        ports = [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(2 * count)]
    return [Address(*pair) for pair in zip(ports[::2], ports[1::2], strict=True)]


@contextmanager
def cluster(folder: Path) -> Iterator[Seaweed]:
    master, filer, *nodes = free_addresses(2 + NODES)
    servers: dict[Path, subprocess.Popen[bytes]] = {}

    def start(name: str, address: Address, *arguments: str) -> None:
        log = folder / name / "log"
        log.parent.mkdir(parents=True)
        listen = [f"-ip={HOST}", f"-ip.bind={HOST}", f"-port={address.http}", f"-port.grpc={address.grpc}"]
        with log.open("wb") as out:
            servers[log] = subprocess.Popen([*WEED, *arguments, *listen], cwd=log.parent, stdout=out, stderr=out)

    def insist(address: Address, path: str, body: bytes | None = None) -> None:
        deadline = time.monotonic() + 90
        while True:
            for log, server in servers.items():
                if server.poll() is not None:
                    raise RuntimeError(f"SeaweedFS's {log.parent.name} ended:\n{log.read_text()[-3000:]}")
            try:
                address.ask(path, body)
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    try:
        start("master", master, "master", "-mdir=.", "-peers=none", "-telemetry=false", "-defaultReplication=002")
        insist(master, "cluster/status")
        for index, node in enumerate(nodes):
            start(f"volume-{index}", node, "volume", "-dir=.", f"-master={master}", f"-max={2 * VOLUMES}")
        # Growth is refused until all three have joined.
        insist(master, f"vol/grow?count={VOLUMES}")
        # A relative path keeps the socket's name within the kernel's limit.
        start("filer", filer, "filer", f"-master={master}", "-defaultStoreDir=.", "-localSocket=filer.sock")
        insist(filer, "ready", b"ready")
        shell = [*WEED, "shell", f"-master={master}", f"-filer={filer}"]
        rule = b"fs.configure -locationPrefix=/ -replication=002 -fsync -apply\n"
        subprocess.run(shell, input=rule, cwd=folder, capture_output=True, check=True, timeout=60)
        insist(filer, "etc/seaweedfs/filer.conf")
        yield Seaweed(filer)
    finally:
        for server in servers.values():
            server.kill()
            server.wait()
