"""The host's side of a task: the interpreter's native module, or on any other Python a stand-in for tests."""

import sys

__all__ = ["count", "each_group", "each_key", "each_row", "emit", "emit_all", "emit_to", "flush", "origin", "words"]

if sys.platform == "wasi":
    from _wasmill import count, each_group, each_key, each_row, emit, emit_all, emit_to, flush, origin, words
else:
    from ._stand_in import count, each_group, each_key, each_row, emit, emit_all, emit_to, flush, origin, words
