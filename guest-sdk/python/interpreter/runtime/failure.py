"""Puts an exception in the words of the ABI's `fail`: a message, a zero, and a frame on each line, innermost first."""

import linecache
import os
import sys
import traceback
from collections.abc import Iterator

import wasmill

from .library import ROOT

# The host keeps 8 KiB.
_MAX_MESSAGE = 1500
_MAX_SOURCE = 120
_MAX_FRAMES = 30
_MAX_CAUSES = 3
_OURS = (os.path.dirname(__file__), os.path.dirname(wasmill.__file__), "<frozen importlib", "<string>")
_PYTHON_2_ERRORS = ("Missing parentheses in call to", "leading zeros in decimal integer")
_PYTHON_2_NAMES = {"xrange", "raw_input", "unicode", "basestring", "long", "iteritems", "itervalues", "has_key"}
_VERSION = f"Python {sys.version_info.major}.{sys.version_info.minor}"


class Refusal(Exception):
    """A message that needs no traceback."""


def describe(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return f"{str(error)[:_MAX_MESSAGE]}\0"
    stack, cause = list(_frames(error))[:_MAX_FRAMES], error
    for _ in range(_MAX_CAUSES):
        earlier = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
        if earlier is None:
            break
        cause = earlier
        stack += [f"after {_summary(cause)[:_MAX_SOURCE]}", *list(_frames(cause))[: _MAX_FRAMES // _MAX_CAUSES]]
    lines = (" ".join(line.replace("\0", "").splitlines()) for line in stack)
    message, advice = _summary(error)[:_MAX_MESSAGE], _advice(error)
    return (f"{message} ({advice})" if advice else message) + "\0" + "\n".join(lines)


def _summary(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{type(error).__name__}: {error.msg}"
    return "".join(traceback.format_exception_only(error)).strip().removeprefix("__job__.")


def _frames(error: BaseException) -> Iterator[str]:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        yield _frame(error.filename, error.lineno, "")
    last = None
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        place = (frame.f_code.co_filename, number, f", in {frame.f_code.co_name}")
        if place != last and not place[0].startswith(_OURS):
            yield _frame(*place)
        last = place


def _frame(path: str, number: int, function: str) -> str:
    source = linecache.getline(path, number).strip()[:_MAX_SOURCE]
    bundle, _, within = path.lstrip("/").partition("/")
    name = path if path.startswith(f"{ROOT}/") else within if f"/{bundle}" == sys.path[0] else path.lstrip("/")
    return f'File "{name}", line {number}{function}' + (f": {source}" if source else "")


def _advice(error: BaseException) -> str:
    is_old_name = isinstance(error, NameError | AttributeError) and error.name in _PYTHON_2_NAMES
    if is_old_name or (isinstance(error, SyntaxError) and str(error.msg).startswith(_PYTHON_2_ERRORS)):
        return f"this is Python 2, and only {_VERSION} runs here; convert it, as with 2to3"
    if isinstance(error, ModuleNotFoundError) and error.name:
        if error.name.partition(".")[0] in sys.stdlib_module_names:
            return "that part of the standard library needs what the sandbox does not have"
        return (
            "it did not come with the job: `run`, `submit` and `bundle` send what an import statement names beside the "
            "script, and the packages of a requirements.txt there; give any other module as a side file"
        )
    if isinstance(error, FileNotFoundError):
        if isinstance(error.filename, str) and os.path.isfile(name := f"/{os.path.basename(error.filename)}"):
            return f"there is a side file {name}"
        return "a job sees only the files that it is given with --file or --archive"
    return ""
