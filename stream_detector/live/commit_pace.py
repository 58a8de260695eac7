"""How long a transaction is given.

Its timeout is fixed before it begins. That should be short, since readers of the alerts wait
it out after a crash. But one step's output cannot be divided, and a quota may make it slow.
"""

import math

_USUAL_BYTES = 24 << 20  # what a broker with no quota takes in the usual time, with room to spare
_TOO_FEW_BYTES = 64 << 10  # to be the reason why a commit was slow
_SLOWDOWN = 8


class CommitPace:
    """Learns how many bytes get through in the usual time, from commits that ran out of it."""

    def __init__(self) -> None:
        self._bytes: float = _USUAL_BYTES

    def factor(self, size: int) -> int:
        """How many times the usual time a commit of this size needs.

        A power of two, because each change takes a new producer.
        """
        return 1 << math.ceil(math.log2(max(1, size / self._bytes)))

    def note(self, size: int, share: float) -> None:
        """A commit has ended, well or badly, after this share of its time."""
        factor = self.factor(size)
        if share >= 1 and size > _TOO_FEW_BYTES:
            self._bytes = max(_TOO_FEW_BYTES, size / factor / _SLOWDOWN)
        elif share < 1 / _SLOWDOWN and factor > 1:
            self._bytes = min(_USUAL_BYTES, 2 * self._bytes)
