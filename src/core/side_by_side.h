/* Work that takes microseconds an item, unless an item has a kernel to compile or load. Starting a
 * thread takes as long as many quick items do, so none is started until an item proves slow. */
#ifndef PT_SIDE_BY_SIDE_H
#define PT_SIDE_BY_SIDE_H

#include "polytap.h"

/* An item may be asked for again, and must then do only what it has not yet done. */
polytap_status pt_do_side_by_side(int count, polytap_status (*item)(void *context, int index),
                                  void *context);

/* Comes before work that takes milliseconds. Within an item, it hands the later items to a thread
 * for each core; elsewhere it does nothing. */
void pt_expect_slow_work(void);

#endif
