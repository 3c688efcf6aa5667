#include "tagged.h"

#include "error.h"

#include <string.h>

static polytap_status tagged_size(const char *what, const void *theirs, size_t first_size,
                                  size_t *size) {
    enum { IMPLAUSIBLE = 65536 };
    PT_REQUIRE(theirs, "the %s is null", what);
    memcpy(size, theirs, sizeof *size);
    PT_REQUIRE(*size >= first_size && *size < IMPLAUSIBLE,
               "the %s has struct_size %zu, not %zu: start from its _INIT macro", what, *size,
               first_size);
    return POLYTAP_OK;
}

polytap_status pt_read_tagged(const char *what, const void *theirs, size_t first_size, void *ours,
                              size_t our_size) {
    size_t size;
    PT_TRY(tagged_size(what, theirs, first_size, &size));
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i] != 0)
            return pt_fail(POLYTAP_UNSUPPORTED,
                           "the %s sets a field, at byte %zu, that polytap %s does not have", what,
                           i, POLYTAP_VERSION);
    if (size < our_size) memset(ours, 0, our_size);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return POLYTAP_OK;
}

polytap_status pt_write_tagged(const char *what, void *theirs, size_t first_size, const void *ours,
                               size_t our_size) {
    size_t size;
    PT_TRY(tagged_size(what, theirs, first_size, &size));
    memcpy((char *)theirs + sizeof size, (const char *)ours + sizeof size,
           (size < our_size ? size : our_size) - sizeof size);
    return POLYTAP_OK;
}
