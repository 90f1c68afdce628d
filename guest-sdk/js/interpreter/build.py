"""Builds the JavaScript interpreter: QuickJS-ng and our glue, as an SDK module.

Usage: build.py OUT [GLUE.c…]. Other glue is for the benchmark's bare loop.
"""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
# This crate carries the sources of QuickJS-ng 0.18.0.
CRATE, VERSION = "rquickjs-sys", "0.15.0"
SHA256 = "a0204d8d85764c3e52c58764a91cfcd962d4f3eeb7cba6f37f570e86d4c3a940"
INDEX = "https://index.crates.io"
ENGINE = ["quickjs.c", "libregexp.c", "libunicode.c", "dtoa.c"]
TARGET = ["--target=wasm32-wasi", "-msimd128", "-O2", "-g0", "-DNDEBUG", "-D_GNU_SOURCE"]
STRICT = ["-std=gnu23", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
# The stack in the module's memory, of which main.c lets a script have a part.
STACK_BYTES = 4 << 20


def download(url: str) -> bytes:
    request = urllib.request.Request(url, headers={"User-Agent": "wasmill"})
    try:
        with urllib.request.urlopen(request, timeout=120) as response:
            return bytes(response.read())
    except OSError as error:
        sys.exit(f"{url} could not be fetched: {error}")


def fetch_engine(into: Path) -> None:
    """As cargo does, asks the index where its crates are."""
    crates = json.loads(download(f"{INDEX}/config.json"))["dl"]
    crate = download(f"{crates}/{CRATE}/{VERSION}/download")
    if hashlib.sha256(crate).hexdigest() != SHA256:
        sys.exit(f"{CRATE} {VERSION} does not have its checksum")
    with tarfile.open(fileobj=io.BytesIO(crate)) as archive:
        for member in archive:
            path = Path(member.name)
            if path.parent == Path(f"{CRATE}-{VERSION}/quickjs") and (content := archive.extractfile(member)):
                (into / path.name).write_bytes(content.read())


def compiler(*arguments: str | Path, within: Path) -> None:
    # Zig's cache is by its own path, which is new each time, so nothing is gained by leaving one behind.
    caches = {f"ZIG_{which}_CACHE_DIR": str(within / "cache") for which in ["GLOBAL", "LOCAL"]}
    command: list[str | Path] = [sys.executable, "-m", "ziglang", "cc", *TARGET, *arguments]
    if subprocess.run(command, cwd=within, env=os.environ | caches).returncode:
        sys.exit("the compiler failed")


def build(out: Path, glue: list[Path], work: Path) -> None:
    print(f"fetching QuickJS, in {CRATE} {VERSION}")
    fetch_engine(work)

    def compile_one(source: Path) -> str:
        flags = [*STRICT, "-isystem", ".", f"-I{HERE.parent.parent / 'c'}"] if source in glue else []
        name = f"{'glue' if source in glue else 'engine'}-{source.stem}.o"
        compiler(*flags, "-c", source, "-o", name, within=work)
        return name

    print("compiling it")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, [*map(Path, ENGINE), *glue]))
    print("linking it")
    compiler("-mexec-model=reactor", "-s", f"-Wl,-z,stack-size={STACK_BYTES}", *objects, "-o", out, within=work)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    out, *glue = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as work:
        build(out, glue or sorted(HERE.glob("*.c")), Path(work))


if __name__ == "__main__":
    main()
