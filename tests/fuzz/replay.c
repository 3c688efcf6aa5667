/* Stands in for libFuzzer in an ordinary build, so that the harnesses stay in working order: gives
 * one each line of the files named, and then some seeded noise. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
    char line[1024];
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "r");
        if (!file) return 1;
        while (fgets(line, sizeof line, file))
            LLVMFuzzerTestOneInput((const uint8_t *)line, strlen(line));
        fclose(file);
    }
    unsigned seed = 1;
    for (int trial = 0; trial < 2000; trial++) {
        uint8_t noise[96] = {0};
        for (int i = 0; i < trial % 12; i++)
            noise[(size_t)rand_r(&seed) % sizeof noise] =
                (uint8_t)(rand_r(&seed) % (i % 2 ? 256 : 8));
        LLVMFuzzerTestOneInput(noise, sizeof noise);
    }
    return 0;
}
