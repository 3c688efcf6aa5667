/* Global loads, and cp.async from global to shared memory; part of hardware.h. */
#ifndef PT_MEMORY_H
#define PT_MEMORY_H

/* For what this kernel does not write: the compiler may keep the load, or move it. */
#define READ_ONLY(pointer) __ldg(pointer)

/* How L2 should treat what an access brings: as usual, or as the first to make room for others. */
DEVICE uint64_t cache_policy(bool evict_first) {
    uint64_t first, usual;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(usual));
    return evict_first ? first : usual;
}

DEVICE void prefetch(const void *from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

/* 2 or 4 read-only bytes if `real`, else 0. The load is predicated, so many can be in flight. */
DEVICE uint32_t load_if(bool real, int bytes, const void *from) {
    uint32_t bits = 0;
#define LOAD(type)                                                                                 \
    asm("{.reg .pred real; setp.ne.b32 real, %2, 0; @real ld.global.nc." type " %0, [%1];}"        \
        : "+r"(bits)                                                                               \
        : "l"(from), "r"((int)real))
    if (bytes == 4) LOAD("u32");
    else LOAD("u16");
    return bits;
}

/* Optimisation barrier: keeps p in registers, where it would be computed again in every loop. */
DEVICE const char *opaque_pointer(const char *p) {
    asm("" : "+l"(p));
    return p;
}

/* Optimisation barrier: keeps values derived from v from being hoisted out of the loop and spilled.
 */
DEVICE int opaque_int(int v) {
    asm volatile("" : "+r"(v));
    return v;
}

DEVICE uint32_t shared_address(const void *p) { return (uint32_t)__cvta_generic_to_shared(p); }

/* Starts copying 4 or 16 bytes to shared memory, or zeros if not `real`. 2 are copied at once.
 * It takes no cache policy: with one, ptxas 12.8 and 13.0 sometimes emit an illegal instruction. */
DEVICE void start_copy(int bytes, void *to, const void *from, bool real) {
#define COPY(kind, size)                                                                           \
    asm volatile("cp.async." kind ".shared.global [%0], [%1], " #size ", %2;"                      \
                 :                                                                                 \
                 : "r"(shared_address(to)), "l"(from), "r"(real ? size : 0))
    if (bytes == 16) COPY("cg", 16);
    else if (bytes == 4) COPY("ca", 4);
    else *(uint16_t *)to = (uint16_t)load_if(real, 2, from);
}
DEVICE void commit_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define WAIT_FOR_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

#endif
