/* write_probe wgmma|mma bf16|tf32: prints the command line's tensor-core probe, for ptxas. */
#include "tensor_probe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 3) return EXIT_FAILURE;
    char *ptx = tensor_probe_ptx(strcmp(argv[1], "wgmma") == 0, strcmp(argv[2], "bf16") == 0);
    const bool written = ptx && fputs(ptx, stdout) >= 0;
    free(ptx);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}
