#ifndef PT_LIFETIMES_H
#define PT_LIFETIMES_H

#include "job.h"

/* Gives each call a block for its scratch, and each block the calls between which it is alive. A
 * layer that is the last to read its residual gets that one's block for its result. */
void pt_find_lifetimes(polytap_network_job *job);

#endif
