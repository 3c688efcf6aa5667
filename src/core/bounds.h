/* Bounds far above real use, under which no size arithmetic in the library can overflow. */
#ifndef PT_BOUNDS_H
#define PT_BOUNDS_H

#include <stdint.h>

#define PT_MAX_ELEMENTS (INT64_C(1) << 44) /* that a tensor holds, or spans in memory */
#define PT_MAX_AXIS (INT64_C(1) << 40)     /* a tensor's size along one axis */
#define PT_MAX_WINDOW (INT64_C(1) << 20)   /* kernel size, stride, dilation, pool window */
#define PT_MAX_PADDING (INT64_C(1) << 30)
#define PT_MAX_CHANNELS (INT64_C(1) << 30) /* also groups, and a matmul's m and k */
#define PT_MAX_THREADS 4096

#endif
