"""Which samples each batch holds.

The order is computed from the seed wherever it is asked for. It therefore takes no memory, can
start anywhere, and does not change with NumPy's random generators.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from ._common import Array

_ROUNDS = 8


def permute(positions: Array, size: int, key: str) -> Array:
    """Where the permutation of `range(size)` that `key` selects sends `positions`.

    It is a Feistel network over the next power of four. A result that is too large goes through
    the network again.
    """
    half = max(3, ((size - 1).bit_length() + 1) // 2)
    bits, mask = np.uint64(half), np.uint64((1 << half) - 1)
    round_keys = np.frombuffer(hashlib.shake_128(key.encode()).digest(8 * _ROUNDS), "<u8")
    result = positions.astype(np.uint64)
    pending = np.arange(len(result))
    while len(pending):
        left, right = result[pending] >> bits, result[pending] & mask
        for round_key in round_keys:
            left, right = right, left ^ (_mix(right + round_key) & mask)
        result[pending] = (left << bits) | right
        pending = pending[result[pending] >= size]
    return result.astype(np.int64)


def _mix(values: Array) -> Array:
    """The output function of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))


@dataclass(frozen=True)
class Order:
    """One rank's share of one epoch."""

    total: int
    batch_size: int
    # It selects the shuffle. None keeps the rows' order.
    key: str | None
    rank: int
    world_size: int
    drop_last: bool
    # None shuffles single samples.
    block_size: int | None
    buffer_batches: int

    @property
    def _share(self) -> tuple[int, int]:
        """Where this rank's samples start in the epoch, and how many they are."""
        steps, rest = divmod(self.total, self.batch_size * self.world_size)
        # Every rank gets a last, short batch, or none does.
        if self.drop_last or rest < self.world_size:
            rest = 0
        each, extra = divmod(steps * self.batch_size * self.world_size + rest, self.world_size)
        return self.rank * each + min(self.rank, extra), each + (self.rank < extra)

    def __len__(self) -> int:
        return -(-self._share[1] // self.batch_size)

    def samples(self, start: int, stop: int) -> Array:
        """The row numbers in the batches from `start` up to `stop`, one batch after the other."""
        first, count = self._share
        positions = np.arange(start * self.batch_size, min(stop * self.batch_size, count))
        if self.key is None:
            return positions + first
        if self.block_size is None:
            return permute(positions + first, self.total, self.key)
        size = self.buffer_batches * self.batch_size
        buffers, positions = np.divmod(positions, size)
        for buffer in np.unique(buffers).tolist():
            inside, key = buffers == buffer, f"{self.key} {self.rank} {buffer}"
            positions[inside] = permute(positions[inside], min(size, count - buffer * size), key)
        return self._by_blocks(first + buffers * size + positions, self.block_size, self.key)

    def _by_blocks(self, positions: Array, block_size: int, key: str) -> Array:
        """The rows at `positions` once whole blocks are shuffled."""
        blocks, offsets = np.divmod(positions, block_size)
        whole_blocks = self.total // block_size
        is_whole = blocks < whole_blocks
        blocks[is_whole] = permute(blocks[is_whole], whole_blocks, key)
        # The short block stays last, so the rows are rotated to give it other rows in each epoch.
        turn = permute(np.zeros(1, np.int64), self.total, f"{key} turn")
        return np.asarray((blocks * block_size + offsets + turn) % self.total)
