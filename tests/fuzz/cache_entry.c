/* The input damages a cache entry: its first two bytes say where the file ends, and the others are
 * XORed in. Whatever then reads as a hit must be what was written. */
#include "cuda/runtime/cache.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char directory[] = "/tmp/polytap-fuzz-XXXXXX", binary[] = "a kernel, as it were";

static void remove_directory(void) {
    polytap_cache_clear();
    rmdir(directory);
}

static FILE *fresh_entry(void) {
    static glob_t found;
    if (found.gl_pathc == 0) {
        if (!mkdtemp(directory) || setenv("POLYTAP_CACHE_DIR", directory, 1) != 0) abort();
        unsetenv("POLYTAP_CACHE_MB");
        atexit(remove_directory);
    }
    pt_cache_write("key", &(pt_blob){binary, sizeof binary});
    char pattern[sizeof directory + 2];
    snprintf(pattern, sizeof pattern, "%s/*", directory);
    if (found.gl_pathc == 0 && glob(pattern, 0, NULL, &found) != 0) abort();
    return fopen(found.gl_pathv[0], "r+b");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    unsigned char entry[256] = {0};
    FILE *file = fresh_entry();
    const size_t written = fread(entry, 1, sizeof entry, file);
    const size_t length = size >= 2 && data[0] ? data[1] : written;
    bool intact = length == written;
    for (size_t i = 0; i + 2 < size && i < length; i++) {
        entry[i] ^= data[i + 2];
        intact &= data[i + 2] == 0;
    }
    if (fseek(file, 0, SEEK_SET) != 0 || ftruncate(fileno(file), 0) != 0) abort();
    fwrite(entry, 1, length, file);
    fclose(file);

    pt_blob got = {0};
    if (pt_cache_read("key", &got) != intact) abort();
    if (intact && (got.size != sizeof binary || memcmp(got.data, binary, got.size) != 0)) abort();
    free(got.data);
    return 0;
}
