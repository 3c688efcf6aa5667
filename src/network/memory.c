/* Greedy by size: the largest block goes first, each to the lowest offset that is free for all its
 * life. The spare memory comes before the workspace, in one range of offsets. */
#include "memory.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <stdlib.h>

/* A longer life pins a block. So a block meets a bounded number of others, and planning takes time
 * in proportion to their count. */
enum { LONGEST_SHARED_LIFE = 256, ALIGNMENT = 256 };

typedef struct entry {
    pt_block *block;
    int64_t bytes, start; /* `start` is -1 until it is placed */
    int first, last;
} entry;

typedef struct planner {
    entry *entries;                /* by their first call */
    entry **largest, **in_the_way; /* the first is sorted by size, the second by offset */
    int count, longest_life;
    int64_t spare_bytes;
    int spare_until;
} planner;

static int by_first_call(const void *a, const void *b) {
    const entry *x = a, *y = b;
    return x->first != y->first ? x->first - y->first
                                : (x->block > y->block) - (x->block < y->block);
}

/* Among equals the last to end goes first, which needs no more places than are ever alive at once.
 * A chain then takes turns in the spare memory in the way that leaves it free for the output. */
static int by_size(const void *a, const void *b) {
    const entry *x = *(entry *const *)a, *y = *(entry *const *)b;
    if (x->bytes != y->bytes) return x->bytes < y->bytes ? 1 : -1;
    return x->last != y->last ? y->last - x->last : (x < y) - (x > y);
}

static bool comes_before(const pt_block *a, const pt_block *b) {
    for (int branch = 0; branch < PT_BRANCHES; branch++)
        if (a->users.latest[branch] > b->follows.latest[branch]) return false;
    return true;
}

static int list_in_the_way(const planner *p, const entry *e) {
    const entry *from = e;
    while (from > p->entries && from[-1].first >= e->first - p->longest_life) from--;
    int count = 0;
    for (entry *other = (entry *)from; other < p->entries + p->count && other->first <= e->last;
         other++) {
        if (other->start < 0 || other->last < e->first || comes_before(other->block, e->block) ||
            comes_before(e->block, other->block))
            continue;
        int at = count++;
        for (; at > 0 && p->in_the_way[at - 1]->start > other->start; at--)
            p->in_the_way[at] = p->in_the_way[at - 1];
        p->in_the_way[at] = other;
    }
    return count;
}

static int64_t lowest_offset(const planner *p, const entry *e) {
    const int count = list_in_the_way(p, e);
    int64_t start = e->last < p->spare_until ? 0 : p->spare_bytes;
    for (int i = 0;; i++) {
        if (start < p->spare_bytes && start + e->bytes > p->spare_bytes) start = p->spare_bytes;
        if (i == count || start + e->bytes <= p->in_the_way[i]->start) return start;
        start = pt_greater(start, p->in_the_way[i]->start + p->in_the_way[i]->bytes);
    }
}

static polytap_status plan(planner *p, pt_block *blocks, int count, size_t *workspace_size) {
    int64_t pinned_bytes = 0, all_bytes = 0;
    for (pt_block *block = blocks; block < blocks + count; block++) {
        const int64_t bytes = pt_round_up((int64_t)block->bytes, ALIGNMENT);
        all_bytes += bytes;
        if (all_bytes > INT64_C(1) << 60)
            return pt_fail(POLYTAP_UNSUPPORTED, "the network's values take over 2^60 bytes");
        if (bytes == 0 || block->last < block->first) continue;
        if (block->pinned || block->last - block->first > LONGEST_SHARED_LIFE) {
            block->offset = (size_t)pinned_bytes;
            pinned_bytes += bytes;
            continue;
        }
        p->longest_life = (int)pt_greater(p->longest_life, block->last - block->first);
        p->largest[p->count] = &p->entries[p->count];
        p->entries[p->count++] = (entry){block, bytes, -1, block->first, block->last};
    }
    qsort(p->entries, (size_t)p->count, sizeof *p->entries, by_first_call);
    qsort((void *)p->largest, (size_t)p->count, sizeof(entry *), by_size);

    int64_t end = p->spare_bytes;
    for (int i = 0; i < p->count; i++) {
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
