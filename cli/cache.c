/* polytap cache [clear] */
#include "cli.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>

int run_cache(const settings *chosen, bool clear) {
    polytap_cache_info info = POLYTAP_CACHE_INFO_INIT;
    polytap_status status = clear ? polytap_cache_clear() : POLYTAP_OK;
    if (status == POLYTAP_OK) status = polytap_cache_query(&info);
    if (status != POLYTAP_OK) {
        warnx("%s", polytap_error_message());
    } else if (chosen->json) {
        printf("{\"version\": \"%s\"", polytap_version());
        json_text("directory", *info.directory ? info.directory : NULL);
        json_number("entries", (double)info.entries);
        json_number("bytes", (double)info.bytes);
        json_number("limit_bytes", (double)info.limit_bytes);
        printf("}\n");
    } else {
        printf("directory: %s\n", *info.directory ? info.directory : "none; set POLYTAP_CACHE_DIR");
        printf("kernels:   %" PRIu64 "\n", info.entries);
        printf("size:      %.1f MiB of %.0f MiB\n", (double)info.bytes / (1 << 20),
               (double)info.limit_bytes / (1 << 20));
    }
    return exit_status_of(status);
}
