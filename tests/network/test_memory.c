/* Blocks of one size take no more places than are ever alive at once, and never share one. */
#include "core/arithmetic.h"
#include "elements.h"
#include "expect.h"
#include "network/memory.h"

enum { BLOCKS = 40, CALLS = 60, LONGEST_LIFE = 12, BYTES = 1024, TRIALS = 200 };

static bool is_alive(const pt_block *block, int call) {
    return block->first <= call && call <= block->last;
}

int main(void) {
    generator random = {1};
    for (int trial = 0; trial < TRIALS; trial++) {
        pt_block blocks[BLOCKS];
        for (pt_block *b = blocks; b < blocks + BLOCKS; b++) {
            *b = (pt_block){BYTES, .first = (int)random_between(&random, 0, CALLS - 1)};
            b->last = b->first + (int)random_between(&random, 0, LONGEST_LIFE - 1);
        }
        size_t workspace_size = 0;
        EXPECT_OK(pt_plan_memory(blocks, BLOCKS, (pt_block){0}, &workspace_size));

        int64_t most_alive = 0;
        for (int call = 0; call < CALLS; call++) {
            int alive = 0;
            uint64_t places = 0;
            for (const pt_block *b = blocks; b < blocks + BLOCKS; b++) {
                if (!is_alive(b, call)) continue;
                alive++;
                places |= UINT64_C(1) << b->offset / BYTES;
            }
            EXPECT(__builtin_popcountll(places) == alive);
            most_alive = pt_greater(most_alive, alive);
        }
        EXPECT(workspace_size == (size_t)most_alive * BYTES);
    }
    return expectations_result();
}
