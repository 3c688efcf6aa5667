#include "memo.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct pt_memo_entry {
    struct pt_memo_entry *next;
    pt_key key;
    int64_t words[]; /* the key's, and then the answer */
} entry;

static uint64_t mixed(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 29;
}

/* Four hashes side by side, so that no multiplication waits for the one before. */
pt_key pt_key_of(const int64_t *words, int length) {
    uint64_t a = 1, b = 2, c = 3, d = 4;
    int i = 0;
    for (; i + 4 <= length; i += 4) {
        a = mixed(a, (uint64_t)words[i]);
        b = mixed(b, (uint64_t)words[i + 1]);
        c = mixed(c, (uint64_t)words[i + 2]);
        d = mixed(d, (uint64_t)words[i + 3]);
    }
    for (; i < length; i++) a = mixed(a, (uint64_t)words[i]);
    return (pt_key){words, length, mixed(mixed(mixed(mixed((uint64_t)length, a), b), c), d)};
}

const void *pt_recall(pt_memo *memo, const pt_key *key) {
    for (const entry *e = memo->buckets[key->hash % PT_MEMO_BUCKETS]; e; e = e->next)
        if (e->key.hash == key->hash && e->key.length == key->length &&
            memcmp(e->words, key->words, (size_t)key->length * sizeof *key->words) == 0)
            return e->words + key->length;
    return NULL;
}

void pt_remember(pt_memo *memo, const pt_key *key, const void *answer, size_t bytes) {
    const size_t key_bytes = (size_t)key->length * sizeof *key->words;
    entry *added = malloc(sizeof *added + key_bytes + bytes);
    if (!added) return;
    *added = (entry){.key = {added->words, key->length, key->hash}};
    memcpy(added->words, key->words, key_bytes);
    memcpy(added->words + key->length, answer, bytes);
    _Atomic(entry *) *bucket = &memo->buckets[key->hash % PT_MEMO_BUCKETS];
    while (!atomic_compare_exchange_weak(bucket, &added->next, added)) continue;
}
