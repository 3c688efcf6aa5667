/* Work that takes microseconds an item, unless an item has a kernel to compile. */
#ifndef PT_SIDE_BY_SIDE_H
#define PT_SIDE_BY_SIDE_H

#include "polytap.h"

#include <stdbool.h>

/* With `use_threads`, a few threads share the items, and one for each core once an item proves
 * slow. An item may be asked for again, and must then do only what it has not yet done. */
polytap_status pt_do_side_by_side(int count, bool use_threads,
                                  polytap_status (*item)(void *context, int index), void *context);

#endif
