/* Blocks of one size take no more places than are ever alive at once, and never share one. */
#include "core/arithmetic.h"
#include "elements.h"
#include "expect.h"
#include "network/memory.h"

enum { BLOCKS = 40, CALLS = 60, LONGEST_LIFE = 12, BYTES = 1024, TRIALS = 200 };

static bool is_alive(const pt_block *block, int call) {
    return block->first <= call && call <= block->last;
}

/* Two chains run side by side, so every value is alive until both end. Call c writes block c, which
 * call c + 2 reads. Each chain still takes turns in two places, and keeps out of the other's. */
static void share_within_branches(void) {
    enum { COUNT = 10 };
    pt_block blocks[COUNT];
    for (int c = 0; c < COUNT; c++) {
        blocks[c] = (pt_block){BYTES, .first = c, .last = COUNT + 1, .users = {{-1, -1}},
                               .follows = {{-1, -1}}};
        blocks[c].users.latest[c % 2] = c + 2;
        blocks[c].follows.latest[c % 2] = c < 2 ? -1 : c - 2;
    }
    size_t workspace_size = 0;
    EXPECT_OK(pt_plan_memory(blocks, COUNT, (pt_block){0}, &workspace_size));
    EXPECT(workspace_size == (size_t)4 * BYTES);
    for (int a = 0; a < COUNT; a++)
        for (int b = a + 1; b < COUNT; b++)
            if (b - a == 2 || (b - a) % 2 == 1) EXPECT(blocks[a].offset != blocks[b].offset);
}

int main(void) {
    share_within_branches();
    generator random = {1};
    for (int trial = 0; trial < TRIALS; trial++) {
        pt_block blocks[BLOCKS];
        for (pt_block *b = blocks; b < blocks + BLOCKS; b++) {
            *b = (pt_block){BYTES, .first = (int)random_between(&random, 0, CALLS - 1)};
            b->last = b->first + (int)random_between(&random, 0, LONGEST_LIFE - 1);
            b->users.latest[0] = b->last, b->follows.latest[0] = b->first - 1;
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
