"""Keeps the standard library and the time zones in memory, since their files are there only during the build."""

import importlib
import io
import marshal
import os
import sys
import zipfile
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

import tzdata

ROOT = os.path.dirname(os.path.dirname(zipfile.__file__))
_LEFT_OUT = {"test", "tests", "idlelib", "tkinter", "turtledemo", "ensurepip", "venv", "pydoc_data", "site-packages"}
# Ready in the snapshot, so that no task pays to import them. None may read the clock or a random number as it loads.
_READY = """
    argparse atexit base64 bisect calendar collections contextlib copy csv dataclasses datetime decimal
    encodings.ascii encodings.latin_1 encodings.utf_8_sig enum fileinput fractions functools hashlib heapq
    importlib.resources itertools json linecache math operator pathlib pickle re string struct _strptime textwrap
    traceback typing unicodedata urllib.parse warnings zlib zoneinfo
"""

# Whether each module is a package, and its code.
_modules: dict[str, tuple[bool, bytes]] = {}
_zones = io.BytesIO()


class Folder:
    """Finds and loads the modules in one folder of the library."""

    def __init__(self, path: str) -> None:
        self.package = path.removeprefix(ROOT).strip("/").replace("/", ".")
        if not path.startswith(ROOT) or (self.package and self.package not in _modules):
            raise ImportError(path)

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        if name not in _modules or name.rpartition(".")[0] != self.package:
            return None
        is_package, path = _modules[name][0], f"{ROOT}/{name.replace('.', '/')}"
        origin = f"{path}/__init__.py" if is_package else f"{path}.py"
        spec = ModuleSpec(name, self, origin=origin)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = [path] if is_package else None, True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), module.__dict__)

    def get_code(self, name: str) -> CodeType:
        code: CodeType = marshal.loads(_modules[name][1])
        return code

    def get_resource_reader(self, package: str) -> "Zones":
        return Zones(package)


class Zones:
    """The files of a package, which only `tzdata` has."""

    archive: zipfile.ZipFile

    def __init__(self, package: str) -> None:
        self.folder = package.replace(".", "/") + "/"

    def files(self) -> zipfile.Path:
        return zipfile.Path(self.archive, self.folder)


def embed() -> None:
    """Call it while the files are there."""
    for name in _READY.split():
        importlib.import_module(name)
    zones = Path(tzdata.__file__).parent
    for base, top in (Path(ROOT), Path(ROOT)), (zones.parent, zones):
        for path in sorted(top.rglob("*.py")):
            parts = path.relative_to(base).with_suffix("").parts
            if _LEFT_OUT.isdisjoint(parts):
                code = compile(path.read_bytes(), f"{ROOT}/{'/'.join(parts)}.py", "exec", dont_inherit=True)
                _modules[".".join(parts).removesuffix(".__init__")] = (parts[-1] == "__init__", marshal.dumps(code))
    with zipfile.ZipFile(_zones, "w") as archive:
        for path in sorted(zones.rglob("*")):
            if path.is_file() and path.suffix not in (".py", ".pyc"):
                archive.writestr(zipfile.ZipInfo(str(path.relative_to(zones.parent))), path.read_bytes())
    Zones.archive = zipfile.Path(zipfile.ZipFile(_zones)).root
    del sys.modules["tzdata"]
    sys.path_hooks.insert(0, Folder)
    sys.path_importer_cache.clear()
