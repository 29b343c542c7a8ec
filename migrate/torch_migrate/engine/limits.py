"""The memory budget, and the sizes that follow from it. All are in characters of source."""

BUDGET = 3_600_000
"""What all processes may hold together. An analysis needs up to 280 bytes for a character, so this is 1 GB."""

EMPTY_PROCESS = BUDGET // 36
"""What a process holds before it has analysed anything."""
MAX_UNSPLIT = BUDGET * 5 // 6
"""A component up to this size is one shard. No shard grows beyond it, except by the files that one fix edits."""
MAX_VISIBLE = BUDGET // 2 - 2 * EMPTY_PROCESS
"""What a shard reads at first, its own files included. Two shards of this size fit into memory side by side."""
MAX_OWNED = MAX_VISIBLE * 11 // 16
"""What a shard owns of folders that are too large to stay with all that they import. The rest is for their imports."""
MAX_BATCH = BUDGET // 4
"""What one process takes of small components, one after the other. It frees none."""
BLOCKS_PER_CHARACTER = 2.8
"""The budget in Python's blocks of memory, which a process can count. Those of an analysis average 100 bytes."""
