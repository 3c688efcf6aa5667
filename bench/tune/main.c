#include "tune.h"

#include <err.h>
#include <stdlib.h>

static const char usage[] =
    "usage: tune draw tf32|fp32|bf16 COUNT FILE|LAYER... > trials   likely tilings of each layer\n"
    "       tune compile < trials   into the cache, so that timing need not wait\n"
    "       tune time < trials > times\n"
    "       tune score < times   the cost model's error on them\n"
    "       tune fit < times     new lines for src/cuda/tap_gemm/cost_terms.h";

static void draw(const char *mode, const char *count_text, char **sources) {
    const long count = strtol(count_text, NULL, 10);
    if (count < 1 || count > 1000) errx(EXIT_BAD_INPUT, "\"%s\" is not 1 to 1000", count_text);
    if (strlen(mode) != 4 || !strstr("tf32 fp32 bf16", mode))
        errx(EXIT_BAD_INPUT, "unknown mode \"%s\"", mode);
    layer_list layers = {0};
    for (; *sources; sources++)
        if (!layer_list_add(&layers, *sources, POLYTAP_FLOAT32)) exit(EXIT_BAD_INPUT);
    for (size_t i = 0; i < layers.count; i++) draw_trials(mode, (int)count, layers.at[i].text);
    layer_list_free(&layers);
}

int main(int count, char **words) {
    const char *command = count > 1 ? words[1] : "";
    if (count > 4 && strcmp(command, "draw") == 0) draw(words[2], words[3], words + 4);
    else if (count == 2 && strcmp(command, "score") == 0) score_terms();
    else if (count == 2 && strcmp(command, "compile") == 0) compile_trials();
    else if (count == 2 && strcmp(command, "time") == 0) time_trials();
    else if (count == 2 && strcmp(command, "fit") == 0) fit_terms();
    else errx(EXIT_BAD_INPUT, "%s", usage);
    return EXIT_SUCCESS;
}
