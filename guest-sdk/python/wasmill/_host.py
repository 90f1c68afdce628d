"""The host's side of a task: the interpreter's native module, or on any other Python a stand-in for tests."""

import sys

if sys.platform == "wasi":
    import _wasmill as host
else:
    from . import _stand_in as host

__all__ = ["host"]
