/* Greedy by size: the largest block goes first, each to the lowest offset that is free for all its
 * life. The spare memory comes before the workspace, in one range of offsets. */
#include "memory.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <stdlib.h>

/* The largest few blocks with a long life, such as a U-Net's skips, go before all others, and the
 * rest of those are pinned. So a block meets a bounded number of others, and planning takes time in
 * proportion to their count. */
enum { LONG_LIFE = 256, MOST_LONG_LIVED = 32, ALIGNMENT = 256 };

typedef struct entry {
    pt_block *block;
    int64_t bytes, start; /* `start` is -1 until it is placed */
    int first, last;
} entry;

typedef struct planner {
    entry *entries;                /* by their first call */
    entry **largest, **in_the_way; /* the first is sorted by size, the second by offset */
    int count, long_lived;         /* `largest` starts with the long-lived ones that share */
    int longest_life;              /* of the others */
    int64_t spare_bytes;
    int spare_until;
} planner;

static int by_first_call(const void *a, const void *b) {
    const entry *x = a, *y = b;
    return x->first != y->first ? x->first - y->first
                                : (x->block > y->block) - (x->block < y->block);
}

static bool lives_long(const entry *e) { return e->last - e->first > LONG_LIFE; }

/* Among equals the last to end goes first, which needs no more places than are ever alive at once.
 * A chain then takes turns in the spare memory in the way that leaves it free for the output. */
static int by_size(const void *a, const void *b) {
    const entry *x = *(entry *const *)a, *y = *(entry *const *)b;
    if (lives_long(x) != lives_long(y)) return lives_long(y) - lives_long(x);
    if (x->bytes != y->bytes) return x->bytes < y->bytes ? 1 : -1;
    return x->last != y->last ? y->last - x->last : (x < y) - (x > y);
}

static bool comes_before(const pt_block *a, const pt_block *b) {
    for (int branch = 0; branch < PT_BRANCHES; branch++)
        if (a->users.latest[branch] > b->follows.latest[branch]) return false;
    return true;
}

/* Adds `other` to the `count` that are in e's way, if it is. Returns their new count. */
static int meet(const planner *p, const entry *e, entry *other, int count) {
    if (other->start < 0 || other->last < e->first || comes_before(other->block, e->block) ||
        comes_before(e->block, other->block))
        return count;
    int at = count;
    for (; at > 0 && p->in_the_way[at - 1]->start > other->start; at--)
        p->in_the_way[at] = p->in_the_way[at - 1];
    p->in_the_way[at] = other;
    return count + 1;
}

static int list_in_the_way(const planner *p, entry *e) {
    entry *other = e;
    while (other > p->entries && other[-1].first >= e->first - p->longest_life) other--;
    int count = 0;
    for (int i = 0; i < p->long_lived; i++)
        if (p->largest[i] < other) count = meet(p, e, p->largest[i], count);
    for (; other < p->entries + p->count && other->first <= e->last; other++)
        count = meet(p, e, other, count);
    return count;
}

static int64_t lowest_offset(const planner *p, entry *e) {
    const int count = list_in_the_way(p, e);
    int64_t start = e->last < p->spare_until ? 0 : p->spare_bytes;
    for (int i = 0;; i++) {
        if (start < p->spare_bytes && start + e->bytes > p->spare_bytes) start = p->spare_bytes;
        if (i == count || start + e->bytes <= p->in_the_way[i]->start) return start;
        start = pt_greater(start, p->in_the_way[i]->start + p->in_the_way[i]->bytes);
    }
}

static void pin(const entry *e, int64_t *pinned_bytes) {
    e->block->offset = (size_t)*pinned_bytes;
    *pinned_bytes += e->bytes;
}

static polytap_status plan(planner *p, pt_block *blocks, int count, size_t *workspace_size) {
    int64_t pinned_bytes = 0, all_bytes = 0;
    int long_lived = 0;
    for (pt_block *block = blocks; block < blocks + count; block++) {
        const int64_t bytes = pt_round_up((int64_t)block->bytes, ALIGNMENT);
        all_bytes += bytes;
        if (all_bytes > INT64_C(1) << 60)
            return pt_fail(POLYTAP_UNSUPPORTED, "the network's values take over 2^60 bytes");
        if (bytes == 0 || block->last < block->first) continue;
        const entry e = {block, bytes, -1, block->first, block->last};
        if (block->pinned) {
            pin(&e, &pinned_bytes);
            continue;
        }
        if (lives_long(&e)) long_lived++;
        else p->longest_life = (int)pt_greater(p->longest_life, e.last - e.first);
        p->largest[p->count] = &p->entries[p->count];
        p->entries[p->count++] = e;
    }
    qsort(p->entries, (size_t)p->count, sizeof *p->entries, by_first_call);
    qsort((void *)p->largest, (size_t)p->count, sizeof(entry *), by_size);
    p->long_lived = (int)pt_lesser(long_lived, MOST_LONG_LIVED);
    for (int i = p->long_lived; i < long_lived; i++) pin(p->largest[i], &pinned_bytes);

    int64_t end = p->spare_bytes;
    for (int i = 0; i < p->count; i++) {
        if (i >= p->long_lived && i < long_lived) continue;
        entry *e = p->largest[i];
        e->start = lowest_offset(p, e);
        e->block->in_spare = e->start < p->spare_bytes;
        e->block->offset =
            (size_t)(e->block->in_spare ? e->start : e->start - p->spare_bytes + pinned_bytes);
        end = pt_greater(end, e->start + e->bytes);
    }
    *workspace_size = (size_t)(end - p->spare_bytes + pinned_bytes);
    return POLYTAP_OK;
}

polytap_status pt_plan_memory(pt_block *blocks, int count, pt_block spare, size_t *workspace_size) {
    planner p = {.entries = malloc(((size_t)count + 1) * sizeof(entry)),
                 .largest = (entry **)malloc(((size_t)count + 1) * sizeof(entry *)),
                 .in_the_way = (entry **)malloc(((size_t)count + 1) * sizeof(entry *)),
                 .spare_bytes = (int64_t)(spare.bytes / ALIGNMENT * ALIGNMENT),
                 .spare_until = spare.first};
    const polytap_status status = p.entries && p.largest && p.in_the_way
                                      ? plan(&p, blocks, count, workspace_size)
                                      : pt_out_of_memory("a memory plan");
    free(p.entries);
    free((void *)p.largest);
    free((void *)p.in_the_way);
    return status;
}
