/* A predicated load of 16 bytes; part of hardware.h. */
#ifndef PT_VECTOR_LOAD_H
#define PT_VECTOR_LOAD_H

/* As load_if(), for four aligned words. */
DEVICE void load_four_if(bool real, uint32_t words[4], const void *from) {
    words[0] = words[1] = words[2] = words[3] = 0;
    asm("{.reg .pred real; setp.ne.b32 real, %5, 0; @real ld.global.nc.v4.u32 {%0,%1,%2,%3}, [%4];}"
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
        : "l"(from), "r"((int)real));
}

#endif
