/* Streams vocoder.h's model into a WAV file, four mel frames at a time:  stream_vocoder hiss.wav */
#include "vocoder.h"

#include <time.h>

enum { FRAMES = 48, CHUNK = 4, SAMPLE_RATE = 22050 };

/* A job, and the memory that it runs on. */
typedef struct call {
    polytap_stream_job *job;
    polytap_stream_args args;
} call;

/* An absent input makes the call a flush. */
static call prepare(polytap_stream *stream, polytap_device device, polytap_tensor input) {
    call c = {NULL, POLYTAP_STREAM_ARGS_INIT};
    c.args.input = input;
    check(polytap_stream_prepare(stream, &c.args, &c.job));
    check(polytap_alloc(device, polytap_tensor_bytes(&c.args.output), &c.args.output.data));
    check(polytap_alloc(device, c.args.workspace_size, &c.args.workspace));
    return c;
}

static void release(polytap_device device, const call *c) {
    polytap_free(device, c->args.output.data);
    polytap_free(device, c->args.workspace);
    polytap_stream_job_destroy(c->job);
}

static void write_number(FILE *file, int bytes, uint32_t number) {
    for (int i = 0; i < bytes; i++) fputc((int)(number >> 8 * i & 255), file);
}

/* 16-bit mono. */
static void write_wav_header(FILE *file, uint32_t samples) {
    const uint32_t format[] = {16, 1 | 1 << 16, SAMPLE_RATE, 2 * SAMPLE_RATE, 2 | 16 << 16};
    fputs("RIFF", file);
    write_number(file, 4, 36 + 2 * samples);
    fputs("WAVEfmt ", file);
    for (int i = 0; i < 5; i++) write_number(file, 4, format[i]);
    fputs("data", file);
    write_number(file, 4, 2 * samples);
}

/* Runs the call, and writes its outputs from `first` on. Returns how many it gave. */
static int64_t play(polytap_device device, const call *c, int64_t first, FILE *file) {
    const polytap_tensor *y = &c->args.output;
    float *audio = noise(y->sizes[2], 0);
    check(polytap_stream_run(c->job, &c->args, NULL));
    check(polytap_copy(device, audio, y->data, polytap_tensor_bytes(y)));
    for (int64_t i = first > 0 ? first : 0; i < y->sizes[2]; i++)
        write_number(file, 2, (uint32_t)lrintf(32767 * audio[i]));
    free(audio);
    return y->sizes[2];
}

static double milliseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "wb") : NULL;
    if (!file) {
        if (argc == 2) perror(argv[1]);
        else fputs("usage: stream_vocoder FILE.wav\n", stderr);
        return EXIT_FAILURE;
    }
    const polytap_device device = best_device();
    polytap_network *net = make_vocoder(device);
    polytap_stream *stream;
    polytap_stream_info info = POLYTAP_STREAM_INFO_INIT;
    check(polytap_stream_create(net, NULL, &stream)); /* one slot, with time last */
    check(polytap_stream_query(stream, &info));

    /* All compiling and allocating on the device comes before the first chunk. */
    polytap_tensor mel =
        polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){1, MELS, CHUNK});
    check(polytap_alloc(device, polytap_tensor_bytes(&mel), &mel.data));
    const call chunk = prepare(stream, device, mel);
    const call flush = prepare(stream, device, (polytap_tensor)POLYTAP_NO_TENSOR);

    write_wav_header(file, (uint32_t)(FRAMES * info.ratio + info.tail - info.delay));
    const double start = milliseconds();
    int64_t heard = -info.delay; /* the stream starts with that much silence, which is left out */
    for (int frame = 0; frame < FRAMES; frame += CHUNK) {
        float *frames = noise((int64_t)MELS * CHUNK, 4);
        check(polytap_copy(device, mel.data, frames, polytap_tensor_bytes(&mel)));
        free(frames);
        const int64_t before = heard;
        heard += play(device, &chunk, -heard, file);
        if (before <= 0 && heard > 0) printf("first audio after %.2f ms\n", milliseconds() - start);
    }
    heard += play(device, &flush, -heard, file);
    printf("%lld samples, %lld late\n", (long long)heard, (long long)info.delay);

    release(device, &chunk);
    release(device, &flush);
    polytap_free(device, mel.data);
    polytap_stream_destroy(stream);
    polytap_network_destroy(net);
    if (fclose(file) == 0) return EXIT_SUCCESS;
    perror(argv[1]);
    return EXIT_FAILURE;
}
