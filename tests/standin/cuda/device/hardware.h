/* Stands in for src/cuda/device/hardware.h, which says what each of these does. */
#ifndef PT_HARDWARE_H
#define PT_HARDWARE_H

#include "core/portable.h"
#include "lanes.h"

#define COMPILER_VERSION 13
#define DEVICE static inline
#define OUT_OF_LINE static
#define TABLE static const
#define UNROLL
#define NO_UNROLL
#define UNROLL_SOME
#define KERNEL(name, args_type, threads, blocks_per_multiprocessor)                                \
    void pt_##name(const args_type *args) { name(args); }

#define thread_index lanes_thread
#define block_index lanes_block
#define sync_block() lanes_sync_threads(THREADS)
#define sync_roles sync_block
#define sync_all_threads() lanes_sync_threads(THREADS + EXTRA_THREADS)
#define LOWER_REGISTERS(count) ((void)0)
#define RAISE_REGISTERS(count) ((void)0)
#define sync_warp lanes_sync_warp
#define from_lane_xor(v, mask) ((float)lanes_exchange(v, mask))
#define double_from_lane_xor lanes_exchange
#define shared_memory lanes_shared

typedef union word {
    float number;
    uint32_t bits;
} word;
DEVICE uint32_t bits_of(float v) { return (word){.number = v}.bits; }
DEVICE float float_of(uint32_t bits) { return (word){.bits = bits}.number; }
DEVICE uint32_t multiply_high(uint32_t a, uint32_t b) { return (uint32_t)((uint64_t)a * b >> 32); }
DEVICE uint64_t add_wide_product(uint64_t sum, int32_t a, int32_t b) {
    return sum + (int64_t)a * b;
}
DEVICE uint32_t low_halves(uint32_t a, uint32_t b) { return (a & 0xFFFFU) | b << 16; }
DEVICE uint32_t high_halves(uint32_t a, uint32_t b) { return a >> 16 | (b & 0xFFFF0000U); }

DEVICE uint32_t round_to_tf32(float v) {
    return isnan(v) ? 0x7FFFE000U : (bits_of(v) + 0xFFFU + (bits_of(v) >> 13 & 1U)) & ~0x1FFFU;
}
DEVICE uint32_t pack_bfloat16(float low, float high) {
    return low_halves(lanes_to_16_bits(OF_BFLOAT16, low), lanes_to_16_bits(OF_BFLOAT16, high));
}
DEVICE uint32_t pack_float16(float low, float high) {
    return low_halves(lanes_to_16_bits(OF_FLOAT16, low), lanes_to_16_bits(OF_FLOAT16, high));
}
DEVICE float widen_float16(uint16_t bits) { return lanes_from_16_bits(OF_FLOAT16, bits); }

#define READ_ONLY(pointer) (*(pointer))
DEVICE uint32_t load_if(bool real, int bytes, const void *from) {
    return !real ? 0 : bytes == 4 ? *(const uint32_t *)from : *(const uint16_t *)from;
}
DEVICE void load_four_if(bool real, uint32_t words[4], const void *from) {
    if (real && (uintptr_t)from % 16 != 0) __builtin_trap();
    for (int i = 0; i < 4; i++) words[i] = real ? ((const uint32_t *)from)[i] : 0;
}
#define start_copy lanes_start_copy
#define commit_copies lanes_commit_copies
#define WAIT_FOR_COPIES lanes_wait_for_copies

DEVICE void copy_if(bool real, int bytes, uint64_t to, uint64_t from, uint64_t memory) {
    if (real && memory % (unsigned)bytes != 0) __builtin_trap();
    if (real) __builtin_memcpy((void *)to, (const void *)from, (size_t)bytes);
}
DEVICE void load_words_if(bool real, int bytes, uint32_t *words, uint64_t from) {
    for (int i = 0; 4 * i < bytes; i++) words[i] = 0;
    copy_if(real, bytes, (uint64_t)words, from, from);
}
DEVICE void store_words_if(bool real, int bytes, uint64_t to, const uint32_t words[4]) {
    copy_if(real, bytes, to, (uint64_t)words, to);
}
#define load_shared_if(real, words, from) load_words_if(real, 16, words, (uint64_t)(from))
#define store_shared_if(real, bytes, to, words) store_words_if(real, bytes, (uint64_t)(to), words)
#define prefetch_if(real, from) ((real) ? prefetch((const void *)(from)) : (void)0)

#define opaque_pointer(pointer) (pointer)
#define opaque_int(v) (v)

/* It reads, so that a sanitizer sees an address outside the tensor. */
DEVICE void prefetch(const void *from) { (void)*(const volatile char *)from; }

#define mbarrier_init lanes_mbarrier_init
#define mbarrier_arrive lanes_mbarrier_arrive
#define mbarrier_arrive_after_copies lanes_mbarrier_arrive_after_copies
#define mbarrier_wait lanes_mbarrier_wait
#define start_bulk_copy lanes_start_bulk_copy

#define cache_policy(evict_first) ((uint64_t)(evict_first))
DEVICE void start_bulk_store(int bytes, void *to, const void *from, uint64_t policy, int lane,
                             int lanes) {
    (void)policy;
    if (bytes % 16 != 0) __builtin_trap();
    if (lane == lanes - 1) lanes_start_store(bytes, to, from);
}
#define commit_stores lanes_commit_stores
#define wait_for_stores lanes_wait_for_stores

#define begin_mmas() ((void)0)
#define fence_async_proxy lanes_fence_async_proxy
#define pin_accumulator(v) ((void)0)
#define pin_operand(v) ((void)0)
#define start_mma(type, d, a, b, offset, keep)                                                     \
    lanes_start_mma(type, MMA_COLUMNS, d, a, (b) + (offset), keep)
#define commit_mmas lanes_commit_mmas
#define WAIT_FOR_MMAS lanes_wait_for_mmas

#define vector_address(shared) ((int)(((const char *)(shared)-lanes_shared()) / 16))
#define held_shared_memory lanes_shared
#define warpgroup_index() (lanes_thread() / 128)
#define start_shared_mmas(type, count, d, a, b)                                                    \
    lanes_start_shared_mmas(type, MMA_COLUMNS, count, (d)[0], a, b, true)
#define start_transposed_mma(type, d, a, b) lanes_start_transposed_mma(type, MMA_COLUMNS, d, a, b)

#ifdef MMA_COLUMNS
/* They hold the product itself, which reads shared memory when ldmatrix would. */
typedef struct fragments {
    float product[128];
} fragments;
DEVICE void load_fragments(enum operands type, int count, fragments *f, shared_rows a, int b) {
    *f = (fragments){{0}};
    lanes_start_shared_mmas(type, MMA_COLUMNS, count, f->product, a, b, false);
}
DEVICE void multiply_fragments(enum operands type, int count, float (*d)[MMA_COLUMNS / 2],
                               const fragments *f) {
    (void)type;
    for (int m = 0; m < count; m++)
        for (int i = 0; i < MMA_COLUMNS / 2; i++)
            d[m][i] = lanes_towards_zero((double)d[m][i] + f->product[m * MMA_COLUMNS / 2 + i]);
}
#endif

#endif
