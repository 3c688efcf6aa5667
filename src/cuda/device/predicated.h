/* Loads and stores of 2, 4, 8 or 16 aligned bytes that happen only if `real`; part of hardware.h.
 *
 * Given an `if`, the compiler moves the arithmetic that feeds a store behind a branch, where it
 * cannot overlap with the next store's. These stay single instructions. A global address is a
 * number, since it need not lie in any tensor. */
#ifndef PT_PREDICATED_H
#define PT_PREDICATED_H

#define IF_REAL(instruction) "{.reg .pred real; setp.ne.b32 real, %4, 0; @real " instruction ";}"

#define LOAD_IF(instruction, address)                                                              \
    asm volatile(IF_REAL(instruction)                                                              \
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])                                  \
                 : "r"((int)real), address)
#define STORE_IF(instruction, address)                                                             \
    asm volatile(IF_REAL(instruction)                                                              \
                 :                                                                                 \
                 : "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"((int)real),     \
                   address)

/* The loads give zeros unless `real`. */
DEVICE void load_words_if(bool real, int bytes, uint32_t *words, uint64_t from) {
    uint32_t w[4] = {0, 0, 0, 0};
    if (bytes == 16) LOAD_IF("ld.global.v4.b32 {%0,%1,%2,%3}, [%5]", "l"(from));
    else if (bytes == 8) LOAD_IF("ld.global.v2.b32 {%0,%1}, [%5]", "l"(from));
    else if (bytes == 4) LOAD_IF("ld.global.b32 %0, [%5]", "l"(from));
    else LOAD_IF("ld.global.u16 %0, [%5]", "l"(from));
    UNROLL
    for (int i = 0; 4 * i < bytes; i++) words[i] = w[i];
}

DEVICE void load_shared_if(bool real, uint32_t w[4], const void *from) {
    w[0] = w[1] = w[2] = w[3] = 0;
    LOAD_IF("ld.shared.v4.b32 {%0,%1,%2,%3}, [%5]", "r"(shared_address(from)));
}

DEVICE void store_words_if(bool real, int bytes, uint64_t to, const uint32_t words[4]) {
    if (bytes == 16) STORE_IF("st.global.v4.b32 [%5], {%0,%1,%2,%3}", "l"(to));
    else if (bytes == 8) STORE_IF("st.global.v2.b32 [%5], {%0,%1}", "l"(to));
    else if (bytes == 4) STORE_IF("st.global.b32 [%5], %0", "l"(to));
    else STORE_IF("st.global.u16 [%5], %0", "l"(to));
}

DEVICE void store_shared_if(bool real, int bytes, void *to, const uint32_t words[4]) {
    if (bytes == 16) STORE_IF("st.shared.v4.b32 [%5], {%0,%1,%2,%3}", "r"(shared_address(to)));
    else if (bytes == 8) STORE_IF("st.shared.v2.b32 [%5], {%0,%1}", "r"(shared_address(to)));
    else STORE_IF("st.shared.b32 [%5], %0", "r"(shared_address(to)));
}

DEVICE void prefetch_if(bool real, uint64_t from) {
    asm volatile("{.reg .pred real; setp.ne.b32 real, %0, 0; @real prefetch.global.L2 [%1];}"
                 :
                 : "r"((int)real), "l"(from));
}

#endif
