/* Weights packed ahead of their runs. */
#ifndef PT_PACKED_H
#define PT_PACKED_H

#include "job.h"

/* Sets *data to the copy that suits the job, or to null. Fails if it was packed from another
 * weight. */
polytap_status pt_find_packed(const polytap_packed_weight *packed, const polytap_job *job,
                              const polytap_tensor *weight, void **data);

/* polytap_pack_weight(), also for a job whose work is a unit and so has a second weight. */
polytap_status pt_pack_weights(polytap_packed_weight *packed, const polytap_job *job,
                               const polytap_tensor *weight, const void *second_weight,
                               void *stream);

#endif
