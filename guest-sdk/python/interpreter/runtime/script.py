"""Runs a user's script: as a job if it imports `wasmill`, and else as a program on standard input and output."""

import atexit
import codecs
import dis
import gc
import io
import os
import sys
from pathlib import Path
from types import CodeType, ModuleType
from typing import NoReturn

import _wasmill

import wasmill
from wasmill import _job, _records

from . import failure, library
from .failure import Refusal

# In a bundle, it names the script.
_MAIN = ".main"
_BUFFER_BYTES = 64 << 10
# Any Python has loaded these before it runs a script, so no user's module can hide them.
_ESSENTIAL = {"abc", "codecs", "encodings", "genericpath", "io", "os", "posixpath", "site", "stat", "wasmill"}

# One instance serves many calls of `partition`.
_jobs: list[wasmill.Job] = []


def prepare() -> None:
    """Leaves nothing of the build for a script to see."""
    _wasmill.know(_records.Reverse, _records.Sorted, _records.Row, _records.OpenRow)
    os.environ.clear()
    sys.argv.clear()
    sys.dont_write_bytecode = True


def run(function: str) -> int:
    """Serves one call from the host, and returns its exit status."""
    try:
        if not _jobs:
            code = _load(is_checked=function == "describe")
            if function == "_start":
                return _run_program(code)
            if not _is_job(code):
                _wasmill.emit("input", "stream")
                _wasmill.flush()
                return 0
            _jobs.append(_define_job(code))
        _job.serve(_jobs[0], function)
        _flush(sys.stdout, sys.stderr)
    except BaseException as error:
        _fail(error)
    return 0


def _load(is_checked: bool) -> CodeType:
    del sys.argv[0]
    path = sys.argv[0]
    if os.path.isdir(path):
        if is_checked:
            _refuse_native_code(path)
        # It keeps the name that it has unbundled, by which it finds side files beside its `__file__`.
        sys.argv[0] = _entry(path)
        path = f"{path}/{sys.argv[0]}"
    folder = os.path.dirname(os.path.abspath(path))
    more = [os.path.abspath(it) for it in os.environ.get("PYTHONPATH", "").split(":") if it]
    sys.path[:] = dict.fromkeys([folder, *more, "/", library.ROOT])
    own = {name.removesuffix(".py") for name in os.listdir(folder) if _is_module(f"{folder}/{name}")}
    if hidden := (own & sys.modules.keys()) - _ESSENTIAL - {*sys.builtin_module_names, Path(path).stem}:
        for name in [name for name in sys.modules if name.partition(".")[0] in hidden]:
            del sys.modules[name]
    with open(path, "rb") as file:
        source = file.read()
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Refusal(f"{sys.argv[0]} is in UTF-16, which Python cannot read; save it as UTF-8")
    return compile(source, path, "exec", dont_inherit=True)


def _is_job(code: CodeType) -> bool:
    """Told without running it, since a program may fail when it has no input."""
    if any(name.partition(".")[0] == "wasmill" for name in code.co_names):
        return True
    steps = dis.get_instructions(code) if "job" in code.co_names else ()
    return any((step.opname, step.argval) == ("IMPORT_FROM", "job") for step in steps)


def _is_module(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".py") or (name in sys.modules and os.path.isfile(f"{path}/__init__.py"))


def _entry(bundle: str) -> str:
    if os.path.exists(f"{bundle}/{_MAIN}"):
        return wasmill.side_file(f"{bundle}/{_MAIN}").decode().strip()
    names = ["__main__.py", f"{os.path.splitext(bundle)[0]}.py"]
    for name in names:
        if os.path.isfile(f"{bundle}/{name}"):
            return name
    raise Refusal(f"{bundle} has neither {names[0]} nor {names[1]} at its top; make it with `wasmill bundle`")


def _refuse_native_code(folder: str) -> None:
    for inner, _, names in os.walk(folder):
        for name in names:
            if name.endswith((".so", ".pyd")):
                package = os.path.relpath(f"{inner}/{name}", folder).partition("/")[0]
                raise Refusal(f"{package} needs native code, which cannot run in the sandbox")


def _define_job(code: CodeType) -> wasmill.Job:
    _open_streams(is_program=False)
    job = getattr(_execute(code, "__job__"), "job", None)
    if not isinstance(job, wasmill.Job):
        raise Refusal(f"{sys.argv[0]} imports wasmill, but has no `job = wasmill.Job(…)` at its top level")
    return job


def _run_program(code: CodeType) -> int:
    _open_streams(is_program=True)
    status: object = None
    try:
        _execute(code, "__main__")
    except SystemExit as end:
        status = end.code
    if not isinstance(status, int | None):
        raise Refusal(str(status))
    # As Python ends: a script counts on that for its last output, on whatever it has wrapped around standard output.
    atexit._run_exitfuncs()
    _flush(*(it for it in gc.get_objects() if issubclass(type(it), io._io._IOBase)))  # type: ignore[attr-defined]
    sys.modules.pop("__main__", None)
    gc.collect()
    _flush(sys.stdout, sys.stderr, sys.__stdout__)
    return (status or 0) & 0xFF


def _execute(code: CodeType, name: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = sys.argv[0]
    exec(code, module.__dict__)
    return module


def _open_streams(is_program: bool) -> None:
    """Bytes that are not UTF-8 pass through as they are. A job's standard output is its log."""

    def stream(number: int, mode: str, buffering: int) -> io.TextIOWrapper:
        opened = open(number, mode, buffering, "utf-8", "surrogateescape", "\n", closefd=False)  # noqa: SIM115
        assert isinstance(opened, io.TextIOWrapper)
        return opened

    stderr = stream(2, "w", 1)
    stdout = stream(1, "w", _BUFFER_BYTES) if is_program else stderr
    for name, opened in ("stdin", stream(0, "r", _BUFFER_BYTES)), ("stdout", stdout), ("stderr", stderr):
        vars(sys).update({name: opened, f"__{name}__": opened})


def _flush(*files: object) -> None:
    for file in files:
        try:
            getattr(file, "flush", lambda: None)()
        except ValueError:
            continue  # It is closed or detached, and was flushed then.


def _fail(error: BaseException) -> NoReturn:
    _flush(sys.__stderr__)
    _wasmill.fail(failure.describe(error).encode(errors="backslashreplace"))
    raise error
