/* Compiled kernels on disk. The cache is only ever a shortcut: whatever goes wrong is a miss. */
#ifndef PT_CACHE_H
#define PT_CACHE_H

#include "compiler.h"

bool pt_cache_read(const char *key, pt_blob *binary);
void pt_cache_write(const char *key, const pt_blob *binary);

/* FNV-1a, continuing from `hash`, which starts as PT_HASH_START. */
#define PT_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t pt_hash(uint64_t hash, const void *data, size_t size);

#endif
