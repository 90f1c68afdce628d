"""What runs within the sandbox. This is imported once, as the interpreter is built, and every task starts from a
snapshot of the memory that it leaves."""

import gc

import wit_world

from . import library, script

library.embed()
script.prepare()


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    """The exports of `world.wit`."""

    def run(self, function: str) -> int:
        return script.run(function)


# The collector would write to each page of the snapshot, and so make every task copy it.
gc.collect()
gc.freeze()
