/* A job's tasks in the back end's terms: as layers and passes. */
#ifndef PT_DESCRIBE_H
#define PT_DESCRIBE_H

#include "job.h"
#include "shapes.h"

typedef struct pt_operand_list {
    polytap_tensor at[PT_MAX_OPERANDS];
    int count;
} pt_operand_list;

/* What a pt_pass points to. */
typedef struct pt_pass_lists {
    polytap_step before[PT_MAX_PASS_STEPS], then[PT_MAX_PASS_STEPS];
    pt_operand_list operands;
} pt_pass_lists;

/* The layer has no work yet. */
polytap_status pt_describe_layer(const polytap_network_job *job, const pt_task *task,
                                 polytap_job **layer);

void pt_describe_pass(const polytap_network_job *job, const pt_sizing *sizing,
                      const pt_piece *piece, pt_pass *pass, pt_pass_lists *lists);

#endif
