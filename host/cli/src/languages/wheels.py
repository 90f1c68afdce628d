"""Runs pip for the sandbox's Python, whose version is the first argument, and lets it build nothing.

pip's own flags do not reach so far: it reads markers by this machine, and builds a folder or a URL whatever it is told.
If a later pip moves either of the two things below, this fails before it has run.
"""

import sys

# A job's own modules lie in this folder.
sys.path[:] = filter(None, sys.path)

import runpy  # noqa: E402
from typing import Any, NoReturn  # noqa: E402

version = sys.argv.pop(1)
SANDBOX = {
    "implementation_name": "cpython",
    "implementation_version": f"{version}.0",
    "os_name": "posix",
    "platform_machine": "wasm32",
    "platform_python_implementation": "CPython",
    "platform_release": "0.0.0",
    "platform_system": "wasi",
    "platform_version": "0.0.0",
    "python_full_version": f"{version}.0",
    "python_version": version,
    "sys_platform": "wasi",
}


def refuse(source: Any, *_: object, **__: object) -> NoReturn:
    sys.exit(f"{source.req.name or source.req.link} is not a wheel, and to build it would run its code on this machine")


for module, owner, name, ours in (
    ("pip._vendor.packaging", "markers", "default_environment", SANDBOX.copy),
    ("pip._internal.distributions.sdist", "SourceDistribution", "prepare_distribution_metadata", refuse),
):
    patched = getattr(__import__(module, fromlist=[owner]), owner)
    getattr(patched, name)
    setattr(patched, name, ours)
runpy.run_module("pip", run_name="__main__")
