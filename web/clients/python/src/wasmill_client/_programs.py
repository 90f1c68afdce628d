"""Uploads a job's local modules and side files under their hash, and has the job name their copies."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import _paths
from ._transport import Transport
from ._trees import find, hash_of
from ._upload import Uploads
from .errors import BundleError, InvalidError
from .operations import Operations

_ON_GRID = "grid:"


def put_programs(transport: Transport, job: dict[str, Any], bundle: bool) -> None:
    for role in ("module", "mapper", "reducer", "combiner"):
        named = os.fspath(job.get(role) or "")
        is_native = role == "combiner" and not re.search("[./]", named)
        if named and not is_native:
            is_script = bundle and named.lower().endswith(".py") and not named.startswith(_ON_GRID)
            job[role] = _put_bundle(transport, Path(named)) if is_script else _put(transport, named)
    for role in job.keys() & {"file", "archive"}:
        sides = [job[role]] if isinstance(job[role], str | os.PathLike) else job[role]
        job[role] = [_put_side_file(transport, os.fspath(side)) for side in sides]


def _put_side_file(transport: Transport, side: str) -> str:
    """It is written `[map:|reduce:]PATH[#NAME]`."""
    phase = next((phase for phase in ("map:", "reduce:") if side.startswith(phase)), "")
    path, name = side.rsplit("#", 1) if "#" in side else (side, "")
    return f"{phase}{_put(transport, path.removeprefix(phase))}#{name}"


def _put_bundle(transport: Transport, script: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        packed = Path(folder, script.name).with_suffix(".zip")
        command = ["wasmill", "bundle", f"--output={packed}", "--", str(script)]
        try:
            subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL, errors="replace")
        except FileNotFoundError:
            raise BundleError("a bundle needs the program wasmill on the PATH") from None
        except subprocess.CalledProcessError as failed:
            raise BundleError(failed.stderr.strip().removeprefix("error: ")) from None
        return _put(transport, str(packed))


def _put(transport: Transport, named: str) -> str:
    if named.startswith(_ON_GRID):
        return named
    local = Path(named)
    if not local.is_file():
        advice = "write grid:PATH for one on the grid, and pack a folder for an archive"
        raise InvalidError(f"{local} is not a local file; {advice}")
    with local.open("rb") as file:
        digest = hash_of(file)
    path = _paths.resolve(f".modules/{digest[:16]}/{local.name}", transport.home)
    there = find(Operations(transport), path)
    if not there or there.get("hash") != digest:
        Uploads(transport, overwrite=True).send(local, path, lambda _: None)
    return path
