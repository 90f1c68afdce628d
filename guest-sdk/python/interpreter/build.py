"""Builds Python's interpreter as one component: `build.py OUT`, with the packages of `requirements.txt`."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from wasmtime import wat2wasm

HERE = Path(__file__).resolve().parent
EXTENSION = "_wasmill.cpython-314-wasm32-wasi.so"


def build_native_module(work: Path, to: Path) -> None:
    zig = [sys.executable, "-m", "ziglang"]
    caches = {f"ZIG_{kind}_CACHE_DIR": str(work / "zig") for kind in ("GLOBAL", "LOCAL")}
    flags = ["--target=wasm32-wasi", "-O2", "-g0", "-fPIC", "-msimd128", "-Wall", "-Wextra", "-Werror"]
    for command in (
        ["cc", *flags, f"-I{HERE.parent.parent / 'c'}", "-c", str(HERE / "native.c"), "-o", "native.o"],
        ["wasm-ld", "-shared", "--experimental-pic", "--unresolved-symbols=import-dynamic", "native.o", "-o", str(to)],
    ):
        subprocess.run(zig + command, check=True, cwd=work, env=os.environ | caches)
    imports = wat2wasm((HERE / "imports.wat").read_text()).hex("|").replace("|", "\\")
    section = wat2wasm(f'(module (@custom "component-type:native" "\\{imports}"))').removeprefix(wat2wasm("(module)"))
    to.write_bytes(to.read_bytes() + section)


def gather(into: Path) -> None:
    zones = importlib.util.find_spec("tzdata")
    assert zones and zones.origin, "the requirements are installed"
    for package in HERE / "runtime", HERE.parent / "wasmill", Path(zones.origin).parent:
        shutil.copytree(package, into / package.name, ignore=shutil.ignore_patterns("__pycache__"))


def main(out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work, modules = Path(folder), Path(folder, "modules")
        gather(modules)
        print("compiling the SDK's native module")
        build_native_module(work, modules / EXTENSION)
        print("starting CPython, and taking a snapshot of it")
        tool = Path(sys.executable).with_name("componentize-py")
        command = [tool, "--quiet", "--wit-path", HERE / "world.wit", "componentize", "--python-path", modules]
        # With VIRTUAL_ENV, or with a pipenv on the PATH, it would take in other packages.
        environment = {"VIRTUAL_ENV": str(work / "empty"), "TMPDIR": folder}
        (work / "empty/lib/python3/site-packages").mkdir(parents=True)
        subprocess.run([*map(str, command), "runtime", "--output", str(out)], check=True, cwd=work, env=environment)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
