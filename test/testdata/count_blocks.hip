// Sends the number of blocks that each wave entered.
#include <wavegraft.h>

WAVEGRAFT_PROBE_RETURNING(wavegraft::u64, block, count, WAVEGRAFT_RETURNED(count) before) { return before + 1; }

WAVEGRAFT_PROBE(kernel_exit, total, WAVEGRAFT_RETURNED(count) blocks) { wavegraft::send(0, blocks.value); }
