/* A list of integers that grows, and by which a cache knows an entry. */
#ifndef EP_KEY_H
#define EP_KEY_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct ep_key {
    int64_t *at;
    size_t count, capacity;
    bool out_of_memory;
} ep_key;

static inline void ep_extend(ep_key *key, const int64_t *integers, size_t count) {
    if (count == 0) return;
    if (!key->at || key->count + count > key->capacity) {
        const size_t capacity = 2 * (key->count + count);
        int64_t *more = realloc(key->at, capacity * sizeof *more);
        key->out_of_memory |= !more;
        if (!more) return;
        key->at = more;
        key->capacity = capacity;
    }
    memcpy(key->at + key->count, integers, count * sizeof *integers);
    key->count += count;
}

static inline void ep_append(ep_key *key, int64_t integer) { ep_extend(key, &integer, 1); }

static inline bool ep_same_key(const ep_key *a, const ep_key *b) {
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->at, b->at, a->count * sizeof *a->at) == 0);
}

#endif
