/* Loading and storing float32, float16 and bfloat16 elements as floats; part of common.h. Each
 * `type` and `bytes` is a constant, so its tests fold away. */
#ifndef PT_ELEMENTS_H
#define PT_ELEMENTS_H

#define FLOAT32 0
#define FLOAT16 1
#define BFLOAT16 2
#define BYTES_OF(type) ((type) == FLOAT32 ? 4 : 2)

DEVICE float widen(int type, uint32_t bits) {
    return type == FLOAT32   ? float_of(bits)
           : type == FLOAT16 ? widen_float16((uint16_t)bits)
                             : float_of(bits << 16);
}

DEVICE uint32_t narrow_pair(int type, float low, float high) {
    return type == FLOAT16 ? pack_float16(low, high) : pack_bfloat16(low, high);
}

DEVICE uint32_t narrow(int type, float v) {
    return type == FLOAT32 ? bits_of(v) : narrow_pair(type, v, 0.0F);
}

typedef struct __attribute__((aligned(8))) two_words {
    uint32_t words[2];
} two_words;
typedef struct __attribute__((aligned(16))) four_words {
    uint32_t words[4];
} four_words;

/* These read and write 2, 4, 8 or 16 aligned bytes at once. */
DEVICE void load_words(int bytes, uint32_t words[4], const void *from) {
    const uint32_t *word = (const uint32_t *)from;
    four_words four = {{bytes == 2 ? *(const uint16_t *)from : word[0], bytes > 4 ? word[1] : 0}};
    if (bytes == 16) four = *(const four_words *)from;
    UNROLL
    for (int i = 0; i < 4; i++) words[i] = four.words[i];
}

DEVICE void store_words(int bytes, void *to, const uint32_t words[4]) {
    const two_words two = {{words[0], words[1]}};
    const four_words four = {{words[0], words[1], words[2], words[3]}};
    if (bytes == 16) *(four_words *)to = four;
    else if (bytes == 8) *(two_words *)to = two;
    else if (bytes == 4) *(uint32_t *)to = words[0];
    else *(uint16_t *)to = (uint16_t)words[0];
}

DEVICE float load(int type, const void *data, int64_t i) {
    if (type == FLOAT32) return READ_ONLY((const float *)data + i);
    return widen(type, READ_ONLY((const uint16_t *)data + i));
}

/* 0 unless `real`; and then i may be anything. */
DEVICE uint32_t load_bits_if(bool real, int type, const void *data, int64_t i) {
    const uint64_t address = (uint64_t)data + (uint64_t)i * BYTES_OF(type);
    return load_if(real, BYTES_OF(type), (const void *)address);
}

/* For memory that the same thread may go on to overwrite. */
DEVICE float load_in_place(int type, const void *data, int64_t i) {
    return type == FLOAT32 ? ((const float *)data)[i] : widen(type, ((const uint16_t *)data)[i]);
}

DEVICE void store(int type, void *data, int64_t i, float v) {
    if (type == FLOAT32) ((float *)data)[i] = v;
    else ((uint16_t *)data)[i] = (uint16_t)narrow(type, v);
}

#endif
