/* Each lane's share of an MMA, which is worked out when the lane waits for it. */
#include "block.h"

#include <math.h>
#include <string.h>

/* ---- Numbers ---- */

UNCHECKED static float float_of(uint32_t bits) {
    const union {
        uint32_t bits;
        float number;
    } word = {bits};
    return word.number;
}

UNCHECKED float lanes_from_16_bits(enum operands type, uint32_t bits) {
    if (type == OF_BFLOAT16) return float_of(bits << 16);
    const uint32_t sign = (bits & 0x8000U) << 16, magnitude = (bits & 0x7FFFU) << 13;
    if ((bits & 0x7C00U) == 0x7C00U) return float_of(sign | magnitude | 0x7F800000U);
    return float_of(sign | magnitude) * 0x1p112F;
}

uint32_t lanes_to_16_bits(enum operands type, float v) {
    if (isnan(v)) return 0x7FFF;
    uint32_t bits;
    memcpy(&bits, &v, sizeof bits);
    if (type == OF_BFLOAT16) return (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
    const uint32_t sign = bits >> 16 & 0x8000U;
    if (fabsf(v) >= 65520.0F) return sign | 0x7C00U;
    const int exponent = fabsf(v) < 0x1p-14F ? -14 : ilogbf(v);
    return sign | (uint32_t)((exponent + 14) * 1024 + lrintf(ldexpf(fabsf(v), 10 - exponent)));
}

/* ---- Products ---- */

typedef struct operand {
    double of[16];
} operand;

UNCHECKED static void unpack(enum operands type, const uint32_t words[8], operand *x) {
    for (int i = 0; i < 8; i++) {
        x->of[i] = type == OF_TF32 ? float_of(words[i] & ~0x1FFFU)
                                   : lanes_from_16_bits(type, words[i] & 0xFFFFU);
        x->of[8 + i] = type == OF_TF32 ? 0 : lanes_from_16_bits(type, words[i] >> 16);
    }
}

UNCHECKED float lanes_towards_zero(double sum) {
    const float nearest = (float)sum;
    return fabs((double)nearest) > fabs(sum) ? nextafterf(nearest, 0.0F) : nearest;
}

UNCHECKED static float add_products(double sum, const operand *a, const operand *b) {
    for (int i = 0; i < 8; i++) sum += a->of[i] * b->of[i] + a->of[8 + i] * b->of[8 + i];
    return lanes_towards_zero(sum);
}

/* Both halves of a row or a column. */
UNCHECKED static void read_operand(enum operands type, int vector, int row, int half,
                                   bool asynchronous, operand *x) {
    uint32_t words[8];
    for (int i = 0; i < 8; i++) {
        const size_t word = 4 * (size_t)swizzled(vector + i / 4 * half, row) + i % 4;
        require(vector >= 0 && 4 * word < launch.shared_bytes, "a product outside shared memory");
        words[i] = ((const uint32_t *)launch.shared)[word];
        require(!asynchronous || words[i] == ((const uint32_t *)launch.published)[word],
                "a missing proxy fence, or a write to the operand of a product in flight");
    }
    unpack(type, words, x);
}

static void multiply_shared(const product *p, bool asynchronous) {
    const int t = lanes_thread() % 4, g = lanes_thread() % 32 / 4, warp = lanes_thread() / 32 % 4;
    operand a[2], b;
    for (int row = 0; row < 2; row++)
        read_operand(p->type, p->rows.start + (2 * warp + row) * p->rows.octet + g * p->rows.row,
                     p->rows.row, 1, asynchronous, &a[row]);
    for (int i = 0; i < p->columns / 4; i++) {
        read_operand(p->type, p->first_column + i / 2 * 8 + 2 * t + i % 2, 1, p->columns,
                     asynchronous, &b);
        for (int row = 0; row < 2; row++) {
            float *d = &p->d[i / 2 * 4 + row * 2 + i % 2];
            *d = add_products(*d, &a[row], &b);
        }
    }
}

UNCHECKED static void read_transposed(enum operands type, shared_atoms s, int i, operand *x) {
    require((s.row == 4 || s.row == 8) && s.atom >= 0, "a bad descriptor");
    for (int k = 0; k < 16; k++) {
        const int vector =
            s.start + i / (8 * s.row) * s.atom + i / 8 % s.row + k / 8 * s.octet + k % 8 * s.row;
        const size_t element = 8 * (size_t)swizzled(vector, s.row) + i % 8;
        require(vector >= 0 && 2 * element < launch.shared_bytes,
                "a product outside shared memory");
        const uint16_t bits = ((const uint16_t *)launch.shared)[element];
        require(bits == ((const uint16_t *)launch.published)[element],
                "a missing proxy fence, or a write to the operand of a product in flight");
        x->of[k] = lanes_from_16_bits(type, bits);
    }
}

static void multiply_transposed(const product *p) {
    const int t = lanes_thread() % 4, g = lanes_thread() % 32 / 4, warp = lanes_thread() / 32 % 4;
    operand a[2], b;
    for (int row = 0; row < 2; row++)
        read_transposed(p->type, p->atoms[0], 16 * warp + 8 * row + g, &a[row]);
    for (int i = 0; i < p->columns / 4; i++) {
        read_transposed(p->type, p->atoms[1], i / 2 * 8 + 2 * t + i % 2, &b);
        for (int row = 0; row < 2; row++) {
            float *d = &p->d[i / 2 * 4 + row * 2 + i % 2];
            *d = add_products(*d, &a[row], &b);
        }
    }
}

/* This lane's share of a product; the layouts are those in the real hardware.h. */
static void multiply(int slot) {
    const product *p = &me->products[slot];
    const int t = lanes_thread() % 4;
    const lane *quad = me - t;
    uint32_t words[8];
    operand a[2], b;
    for (int row = 0; row < 2; row++) {
        for (int i = 0; i < 8; i++) words[i] = quad[i % 4].products[slot].a[row + i / 4 * 2];
        unpack(p->type, words, &a[row]);
    }
    for (int i = 0; i < p->columns / 4; i++) {
        const uint32_t *column = p->b + i / 2 * 64 + (2 * t + i % 2) * 4;
        memcpy(words, column, 16);
        memcpy(words + 4, column + 32, 16);
        unpack(p->type, words, &b);
        for (int row = 0; row < 2; row++) {
            float *d = &p->d[i / 2 * 4 + row * 2 + i % 2];
            *d = add_products(p->keep ? *d : 0, &a[row], &b);
        }
    }
}

void lanes_start_mma(enum operands type, int columns, float *d, const uint32_t *a,
                     const uint32_t *b, bool keep) {
    require((uintptr_t)b % 16 == 0, "misaligned weights");
    me->products[enqueue(&me->multiplying)] = (product){
        type, columns, me->multiplying.commits, d, {a[0], a[1], a[2], a[3]}, b, .keep = keep};
}

void lanes_start_shared_mmas(enum operands type, int columns, int count, float *d, shared_rows a,
                             int b, bool asynchronous) {
    for (int m = 0; m < count; m++, d += columns / 2, a.start += a.next) {
        const product p = {type, columns, me->multiplying.commits, d, .rows = a, .first_column = b};
        if (asynchronous) me->products[enqueue(&me->multiplying)] = p;
        else multiply_shared(&p, false);
    }
}

void lanes_start_transposed_mma(enum operands type, int columns, float *d, shared_atoms a,
                                shared_atoms b) {
    me->products[enqueue(&me->multiplying)] =
        (product){type, columns, me->multiplying.commits, d, .atoms = {a, b}};
}

void lanes_fence_async_proxy(void) { me->fenced = true; }

void lanes_commit_mmas(void) { me->multiplying.commits++; }

void lanes_wait_for_mmas(int pending) {
    lanes_sync_warp(); /* the other lanes hold the rest of each row */
    bool read_shared = false;
    for (queue *q = &me->multiplying; q->finished < q->started; q->finished++) {
        const product *p = &me->products[q->finished % QUEUE];
        if (p->group >= q->commits - pending) break;
        if (p->b) multiply(q->finished % QUEUE);
        else if (p->atoms[0].row) multiply_transposed(p);
        else multiply_shared(p, true);
        read_shared |= !p->b;
    }
    if (read_shared) lanes_sync_warp(); /* one lane may now release the operands for all */
}
