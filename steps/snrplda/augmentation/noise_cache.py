"""Caches of decoded noise, each of which holds a bounded number of samples in memory."""

import tempfile
from collections.abc import Hashable
from itertools import accumulate

from snrplda.arrays import Array

import numpy as np

MAX_CACHED_SAMPLES = 1 << 25
MAX_SPILL_COUNT = 16  # temporary files, of about 8 × MAX_CACHED_SAMPLES bytes each


class BlockCache:
    """A first-in, first-out cache of float32 (2, sample_count) blocks, for those that are cheap to read again."""

    def __init__(self) -> None:
        self._blocks: dict[Hashable, Array] = {}
        self._sample_count = 0

    def get_block(self, key: Hashable) -> Array | None:
        return self._blocks.get(key)

    def add_block(self, key: Hashable, block: Array) -> None:
        while self._sample_count > MAX_CACHED_SAMPLES:
            self._evict_blocks()
        self._blocks[key] = block
        self._sample_count += block.shape[1]

    def _evict_blocks(self) -> None:
        oldest_key = next(iter(self._blocks))
        self._sample_count -= self._blocks.pop(oldest_key).shape[1]


class SpillingBlockCache(BlockCache):
    """A cache of blocks that are costly to decode. When it is full, it moves them to a memory-mapped temporary file."""

    def __init__(self) -> None:
        super().__init__()
        self._spilled_blocks: dict[Hashable, Array] = {}
        self._spill_count = 0

    def get_block(self, key: Hashable) -> Array | None:
        return self._blocks.get(key, self._spilled_blocks.get(key))

    def _evict_blocks(self) -> None:
        if self._spill_count >= MAX_SPILL_COUNT:
            super()._evict_blocks()
            return
        with tempfile.TemporaryFile() as file:  # it has no name, and lasts as long as its mapping
            file.writelines(block.tobytes() for block in self._blocks.values())
            file.flush()
            values = np.asarray(np.memmap(file, np.float32, mode="r"))
        offsets = accumulate((block.size for block in self._blocks.values()), initial=0)
        for (key, block), offset in zip(self._blocks.items(), offsets):
            self._spilled_blocks[key] = values[offset : offset + block.size].reshape(block.shape)
        self._spill_count += 1
        self._blocks.clear()
        self._sample_count = 0
