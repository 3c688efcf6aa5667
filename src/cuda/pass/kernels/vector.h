/* A thread of a pass works on a vector: VECTOR cells along one loop, which are 16 bytes of the
 * tensor that matters most. This reads and writes them, in a tensor of any type and strides.
 *
 * Reading takes two calls, fetch() and unpack(), so that a thread can have many loads in flight
 * before it waits for the first. */
#ifndef PT_PASS_VECTOR_H
#define PT_PASS_VECTOR_H

#define FIRST_AXIS 0
#include "cuda/device/common.h"

#define PT_INDEX index_t
#include "cuda/pass/kernels/arguments.h"

#define EACH_CELL(i)                                                                               \
    UNROLL                                                                                         \
    for (int i = 0; i < VECTOR; i++)

enum { INPUT, OUTPUT }; /* then come the operands */

typedef struct vector {
    float at[VECTOR];
} vector;

/* A vector as fetch() leaves it. */
typedef struct packed {
    uint32_t words[VECTOR];
} packed;

/* Where a vector lies in its row. A cell that is outside the row is not `real`: it reads as any
 * value at all, and is never written. Its `index` is that of the nearest real one. */
typedef struct cells {
    index_t first, index[VECTOR];
    bool real[VECTOR];
    bool adjacent, whole; /* they follow each other from `first`; and all are real too */
} cells;

DEVICE index_t clamped(index_t i, index_t size) { return LESSER(GREATER(i, 0), size - 1); }

DEVICE cells cells_from(index_t first, index_t spacing, index_t size) {
    cells c;
    c.first = first;
    c.adjacent = spacing == 1;
    c.whole = c.adjacent && first >= 0 && first + VECTOR <= size;
    EACH_CELL(i) {
        c.index[i] = clamped(first + i * spacing, size);
        c.real[i] = within(first + i * spacing, size);
    }
    return c;
}

/* A tensor along one loop. Its cell 0 is element `start`. If the tensor is known to have no gaps,
 * `dense_size` is its elements, and otherwise 0. */
typedef struct row {
    void *data;
    int type, access;
    index_t start, stride, dense_size;
} row;

DEVICE char *address_of(const row *r, index_t offset) {
    return (char *)r->data + (int64_t)(r->start + offset) * BYTES_OF(r->type);
}

DEVICE bool is_run(const row *r, const cells *c) {
    return r->access != PT_SCATTERED && r->stride == 1 && c->adjacent;
}

/* The cells of a run share one address, with a constant offset for each. */
DEVICE char *address_in_run(const row *r, const cells *c, int i) {
    return address_of(r, c->first) + i * BYTES_OF(r->type);
}

DEVICE uint32_t load_cell(int type, const char *from) {
    return type == FLOAT32 ? *(const uint32_t *)from : *(const uint16_t *)from;
}

/* A vector of float32 may take two accesses. */
DEVICE int access_bytes(const row *r) { return LESSER(VECTOR * BYTES_OF(r->type), 16); }

DEVICE bool is_aligned(const row *r, const cells *c) {
    return is_run(r, c) & ((uint64_t)address_of(r, c->first) % access_bytes(r) == 0);
}

DEVICE bool can_load_at_once(const row *r, const cells *c) {
    if (r->access == PT_ALIGNED) return true;
    /* In a tensor with no gaps, what overhangs a row is only its neighbour. */
    const bool in_tensor = within(r->start + c->first, GREATER(r->dense_size - VECTOR + 1, 0));
    return is_aligned(r, c) & (c->whole | in_tensor);
}

DEVICE void load_at_once(int bytes, uint32_t *words, const char *from) {
    four_words four;
    two_words two;
    if (bytes == 16) four = *(const four_words *)from;
    if (bytes == 8) two = *(const two_words *)from;
    UNROLL
    for (int w = 0; w < bytes / 4; w++)
        words[w] = bytes == 16  ? four.words[w]
                   : bytes == 8 ? two.words[w]
                                : *(const uint32_t *)from;
}

DEVICE bool holds_pairs(int type, int access) {
    return type != FLOAT32 && (access == PT_ALIGNED || access == PT_ADJACENT);
}

DEVICE packed fetch(row r, const cells *c) {
    packed p = {{0}};
    if (r.access == PT_BROADCAST) {
        p.words[0] = load_cell(r.type, address_of(&r, 0));
    } else if (can_load_at_once(&r, c)) {
        UNROLL
        for (int byte = 0; byte < VECTOR * BYTES_OF(r.type); byte += 16)
            load_at_once(access_bytes(&r), p.words + byte / 4, address_of(&r, c->first) + byte);
    } else {
        if (is_run(&r, c)) {
            EACH_CELL(i) p.words[i] = c->real[i] ? load_cell(r.type, address_in_run(&r, c, i)) : 0;
        } else {
            EACH_CELL(i) p.words[i] = load_cell(r.type, address_of(&r, c->index[i] * r.stride));
        }
        UNROLL
        for (int w = 0; w < VECTOR / 2; w++)
            if (holds_pairs(r.type, r.access))
                p.words[w] = low_halves(p.words[2 * w], p.words[2 * w + 1]);
    }
    return p;
}

DEVICE vector unpack(int type, int access, const packed *p) {
    vector v;
    EACH_CELL(i) {
        const uint32_t pair = p->words[i / 2], word = p->words[access == PT_BROADCAST ? 0 : i];
        v.at[i] = widen(type, holds_pairs(type, access) ? pair >> i % 2 * 16 : word);
    }
    return v;
}

DEVICE void store_vector(row r, const cells *c, vector v) {
    if (c->whole & is_aligned(&r, c)) {
        uint32_t words[VECTOR + 4] = {0};
        EACH_CELL(i) {
            if (r.type == FLOAT32) words[i] = bits_of(v.at[i]);
            else if (i % 2) words[i / 2] = narrow_pair(r.type, v.at[i - 1], v.at[i]);
        }
        UNROLL
        for (int byte = 0; byte < VECTOR * BYTES_OF(r.type); byte += 16)
            store_words(access_bytes(&r), address_of(&r, c->first) + byte, words + byte / 4);
    } else if (is_run(&r, c)) {
        EACH_CELL(i) {
            if (c->real[i]) store(r.type, address_in_run(&r, c, i), 0, v.at[i]);
        }
    } else {
        EACH_CELL(i) {
            if (c->real[i]) store(r.type, address_of(&r, c->index[i] * r.stride), 0, v.at[i]);
        }
    }
}

#endif
