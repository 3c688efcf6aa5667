/* Blocks that are alive at once never overlap, and those of one size take no more places than that.
 */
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

static pt_block in_one_branch(size_t bytes, int first, int last) {
    return (pt_block){bytes, first, last, .users = {{last}}, .follows = {{first - 1}}};
}

/* As a U-Net's skip does, with the values before and after it. */
static void share_a_long_life(void) {
    pt_block blocks[] = {in_one_branch(BYTES, 0, 5), in_one_branch(BYTES, 6, 2000),
                         in_one_branch(BYTES, 2001, 2002)};
    size_t workspace_size = 0;
    EXPECT_OK(pt_plan_memory(blocks, 3, (pt_block){0}, &workspace_size));
    EXPECT(workspace_size == BYTES);
}

/* A small one must not shift one of a chain's two places, which would open a third. */
static void keep_a_small_long_life_out_of_the_way(void) {
    enum { LARGE = 8 * BYTES };
    pt_block blocks[] = {in_one_branch(BYTES, 0, 300), in_one_branch(LARGE, 299, 301),
                         in_one_branch(LARGE, 301, 302), in_one_branch(LARGE, 302, 303)};
    size_t workspace_size = 0;
    EXPECT_OK(pt_plan_memory(blocks, 4, (pt_block){0}, &workspace_size));
    EXPECT(workspace_size == (size_t)2 * LARGE);
}

/* Lives of all lengths, with more long ones than may share, and with spare memory. */
static void keep_apart(generator *random) {
    enum { COUNT = 300, LAST_CALL = 3000 };
    pt_block blocks[COUNT];
    for (pt_block *b = blocks; b < blocks + COUNT; b++) {
        const int first = (int)random_between(random, 0, LAST_CALL);
        const int life = (int)random_between(random, 0, random_between(random, 0, 2) ? 20 : 900);
        *b = in_one_branch((size_t)random_between(random, 1, 9000), first, first + life);
        b->early = random_between(random, 0, 9) == 0;
    }
    const pt_block spare = {20000, .first = (int)random_between(random, 0, LAST_CALL)};
    size_t workspace_size = 0;
    EXPECT_OK(pt_plan_memory(blocks, COUNT, spare, &workspace_size));
    int faults = 0;
    for (const pt_block *a = blocks; a < blocks + COUNT; a++) {
        faults += a->offset + a->bytes > (a->in_spare ? spare.bytes : workspace_size);
        faults += a->in_spare && a->last >= spare.first;
        for (const pt_block *b = blocks; b < a; b++)
            faults += a->in_spare == b->in_spare && a->first <= b->last && b->first <= a->last &&
                      a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
    }
    EXPECT(faults == 0);
}

int main(void) {
    share_within_branches();
    share_a_long_life();
    keep_a_small_long_life_out_of_the_way();
    generator random = {1};
    for (int trial = 0; trial < TRIALS; trial++) keep_apart(&random);
    for (int trial = 0; trial < TRIALS; trial++) {
        pt_block blocks[BLOCKS];
        for (pt_block *b = blocks; b < blocks + BLOCKS; b++) {
            const int first = (int)random_between(&random, 0, CALLS - 1);
            *b = in_one_branch(BYTES, first,
                               first + (int)random_between(&random, 0, LONGEST_LIFE - 1));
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
