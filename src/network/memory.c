/* Greedy by size: the largest block goes first, each to the lowest offset that is free for all its
 * life. The spare memory comes before the workspace, in one range of offsets. */
#include "memory.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <stdlib.h>

/* Any number of blocks with a long life, such as a U-Net's skips, may be alive at once. Only the
 * largest few share, and the rest are pinned. So the others meet a bounded number of blocks, and
 * planning takes time in proportion to their count. */
enum { LONG_LIFE = 256, MOST_LONG_LIVED = 16, ALIGNMENT = 256 };

typedef struct entry {
    pt_block *block;
    int64_t bytes, start; /* `start` is -1 until it is placed */
    int first, last;
} entry;

typedef struct planner {
    entry *entries;                     /* by their first call */
    entry **largest, **in_the_way;      /* the first is sorted by size, the second by offset */
    entry *long_lived[MOST_LONG_LIVED]; /* that share */
    int count, long_lived_count;
    int longest_life; /* of the others */
    int64_t spare_bytes;
    int spare_until;
} planner;

static int by_first_call(const void *a, const void *b) {
    const entry *x = a, *y = b;
    return x->first != y->first ? x->first - y->first
                                : (x->block > y->block) - (x->block < y->block);
}

static bool lives_long(const entry *e) { return e->block->early || e->last - e->first > LONG_LIFE; }

/* Among equals the last to end goes first, which needs no more places than are ever alive at once.
 * A chain then takes turns in the spare memory in the way that leaves it free for the output. */
static int by_size(const void *a, const void *b) {
    const entry *x = *(entry *const *)a, *y = *(entry *const *)b;
    if (x->bytes != y->bytes) return x->bytes < y->bytes ? 1 : -1;
    return x->last != y->last ? y->last - x->last : (x < y) - (x > y);
}

static int by_start(const void *a, const void *b) {
    const entry *x = *(entry *const *)a, *y = *(entry *const *)b;
    return (x->start > y->start) - (x->start < y->start);
}

static bool comes_before(const pt_block *a, const pt_block *b) {
    for (int branch = 0; branch < PT_BRANCHES; branch++)
        if (a->users.latest[branch] > b->follows.latest[branch]) return false;
    return true;
}

static bool is_in_the_way(const entry *other, const entry *e) {
    return other->start >= 0 && other->last >= e->first && !comes_before(other->block, e->block) &&
           !comes_before(e->block, other->block);
}

static int list_in_the_way(const planner *p, entry *e) {
    entry *other = e;
    while (other > p->entries && other[-1].first >= e->first - p->longest_life) other--;
    int count = 0;
    for (int i = 0; i < p->long_lived_count; i++)
        if (p->long_lived[i] < other && is_in_the_way(p->long_lived[i], e))
            p->in_the_way[count++] = p->long_lived[i];
    for (; other < p->entries + p->count && other->first <= e->last; other++)
        if (is_in_the_way(other, e)) p->in_the_way[count++] = other;
    qsort((void *)p->in_the_way, (size_t)count, sizeof(entry *), by_start);
    return count;
}

static int64_t lowest_offset(const planner *p, entry *e) {
    const int count = list_in_the_way(p, e);
    /* The spare memory moves between runs, and a recording must then update all of its users. */
    int64_t start = e->last < p->spare_until && !lives_long(e) ? 0 : p->spare_bytes;
    for (int i = 0;; i++) {
        if (start < p->spare_bytes && start + e->bytes > p->spare_bytes) start = p->spare_bytes;
        if (i == count || start + e->bytes <= p->in_the_way[i]->start) return start;
        start = pt_greater(start, p->in_the_way[i]->start + p->in_the_way[i]->bytes);
    }
}

/* Leaves nulls in `largest` for those that may not share, and returns their bytes. */
static int64_t pin_long_lived(planner *p) {
    int64_t bytes = 0;
    for (entry **e = p->largest; e < p->largest + p->count; e++) {
        if (!lives_long(*e)) continue;
        if (p->long_lived_count < MOST_LONG_LIVED) {
            p->long_lived[p->long_lived_count++] = *e;
            continue;
        }
        (*e)->block->offset = (size_t)bytes;
        bytes += (*e)->bytes;
        *e = NULL;
    }
    return bytes;
}

static polytap_status plan(planner *p, pt_block *blocks, int count, size_t *workspace_size) {
    int64_t all_bytes = 0;
    for (pt_block *block = blocks; block < blocks + count; block++) {
        const int64_t bytes = pt_round_up((int64_t)block->bytes, ALIGNMENT);
        all_bytes += bytes;
        if (all_bytes > INT64_C(1) << 60)
            return pt_fail(POLYTAP_UNSUPPORTED, "the network's values take over 2^60 bytes");
        if (bytes == 0 || block->last < block->first) continue;
        const entry e = {block, bytes, -1, block->first, block->last};
        if (!lives_long(&e)) p->longest_life = (int)pt_greater(p->longest_life, e.last - e.first);
        p->largest[p->count] = &p->entries[p->count];
        p->entries[p->count++] = e;
    }
    qsort(p->entries, (size_t)p->count, sizeof *p->entries, by_first_call);
    qsort((void *)p->largest, (size_t)p->count, sizeof(entry *), by_size);
    const int64_t pinned_bytes = pin_long_lived(p);

    int64_t end = p->spare_bytes;
    for (int i = 0; i < p->count; i++) {
        entry *e = p->largest[i];
        if (!e) continue;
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
