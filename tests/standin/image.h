/* What the stand-in NVRTC gives the stand-in driver for a cubin: this, then a shared library. */
#ifndef IMAGE_H
#define IMAGE_H

#include <stdint.h>

#define IMAGE_MAGIC "standin"

typedef struct image_header {
    char magic[8];
    uint64_t size;
} image_header;

#endif
