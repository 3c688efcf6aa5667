/* A table of answers that are slow to find and never change. It only grows, so any number of
 * threads read it without a lock. A static pt_memo needs no setting up. */
#ifndef PT_MEMO_H
#define PT_MEMO_H

#include <stddef.h>
#include <stdint.h>

enum { PT_MEMO_BUCKETS = 1024 };

typedef struct pt_memo {
    _Atomic(struct pt_memo_entry *) buckets[PT_MEMO_BUCKETS];
} pt_memo;

typedef struct pt_key {
    const int64_t *words;
    int length;
    uint64_t hash;
} pt_key;

/* The key points at the words. */
pt_key pt_key_of(const int64_t *words, int length);

/* The answer, which lasts for ever; or null. */
const void *pt_recall(pt_memo *memo, const pt_key *key);

/* Copies both. With no memory for that it does nothing, and the answer is found again next time. */
void pt_remember(pt_memo *memo, const pt_key *key, const void *answer, size_t bytes);

#endif
