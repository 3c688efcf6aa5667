/* Runs vocoder.h's model on a whole signal, and checks the result. --explain shows its kernels. */
#include "vocoder.h"
#include "vocoder_reference.h"

#include <stdbool.h>
#include <string.h>

enum { FRAMES = 50, DEPTH = 16 /* layers on the longest path through the model */ };

int main(int count, char **arguments) {
    const bool explains = count == 2 && strcmp(arguments[1], "--explain") == 0;
    if (count > 1 && !explains) {
        fprintf(stderr, "the only option is --explain, not %s\n", arguments[count - 1]);
        return EXIT_FAILURE;
    }
    const polytap_device device = best_device();
    polytap_network *net = make_vocoder(device);

    /* Once for a length: this describes the waveform, and sizes the workspace. */
    polytap_tensor mel =
        polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){1, MELS, FRAMES});
    polytap_tensor wave = POLYTAP_NO_TENSOR;
    polytap_network_args args = POLYTAP_NETWORK_ARGS_INIT;
    args.inputs = &mel, args.input_count = 1;
    args.outputs = &wave, args.output_count = 1;
    polytap_network_job *job;
    check(polytap_network_prepare(net, &args, &job));
    check(polytap_alloc(device, polytap_tensor_bytes(&mel), &mel.data));
    check(polytap_alloc(device, polytap_tensor_bytes(&wave), &wave.data));
    check(polytap_alloc(device, args.workspace_size, &args.workspace));

    /* As often as you like: one call runs the whole model. */
    const int64_t samples = wave.sizes[2];
    float *frames = noise((int64_t)MELS * FRAMES, 4), *audio = noise(samples, NAN);
    check(polytap_copy(device, mel.data, frames, polytap_tensor_bytes(&mel)));
    check(polytap_network_run(job, &args, NULL));
    check(polytap_copy(device, audio, wave.data, polytap_tensor_bytes(&wave)));

    static char explanation[1 << 14];
    if (explains) check(polytap_network_explain(job, explanation, sizeof explanation, NULL));
    const double error = error_of(audio, frames, FRAMES);
    const bool right = error <= DEPTH * 2e-6; /* the bound of each layer, in fp32 mode */
    printf("%sa vocoder as one network: %lld samples, %s against float64 (error %.1e)\n",
           explanation, (long long)samples, right ? "right" : "WRONG", error);

    free(frames);
    free(audio);
    polytap_free(device, mel.data);
    polytap_free(device, wave.data);
    polytap_free(device, args.workspace);
    polytap_network_job_destroy(job);
    polytap_network_destroy(net);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
