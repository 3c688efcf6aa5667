/* Which calls may run at the same time. A short input leaves most of a GPU idle, so a recording
 * runs a model's independent branches side by side. */
#ifndef PT_BRANCHES_H
#define PT_BRANCHES_H

#include "job.h"

/* Gives each call its branch, and says what it waits for and overlaps. With one branch, a call
 * follows the one before. */
polytap_status pt_find_branches(polytap_network_job *job);

#endif
