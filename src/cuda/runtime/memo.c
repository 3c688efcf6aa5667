#include "memo.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct pt_memo_entry {
    struct pt_memo_entry *next;
    pt_key key;
    int64_t words[]; /* the key's, and then the answer */
} entry;

/* Folds the two halves of a product. The constants keep small numbers from being weak factors. */
static uint64_t mixed(uint64_t hash, uint64_t first, uint64_t second) {
    const __uint128_t product = (__uint128_t)(hash ^ first ^ UINT64_C(0x9E3779B97F4A7C15)) *
                                (second ^ UINT64_C(0xB7E151628AED2A6B));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Four hashes side by side, so that no multiplication waits for the one before. */
pt_key pt_key_of(const int64_t *words, int length) {
    const uint64_t *w = (const uint64_t *)words;
    uint64_t a = 1, b = 2, c = 3, d = 4;
    int i = 0;
    for (; i + 8 <= length; i += 8) {
        a = mixed(a, w[i], w[i + 1]);
        b = mixed(b, w[i + 2], w[i + 3]);
        c = mixed(c, w[i + 4], w[i + 5]);
        d = mixed(d, w[i + 6], w[i + 7]);
    }
    for (; i < length; i++) a = mixed(a, w[i], 0);
    return (pt_key){words, length, mixed(mixed((uint64_t)length, a, b), c, d)};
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
