/* Runs any model that was exported under the name `net`, from files of raw elements to files of raw elements.
 *
 *     lanewise export model.onnx --name net --output build
 *     cc -O2 -Ibuild examples/run_exported.c build/net.o -lm -o run_exported
 *     ./run_exported input.bin output.bin
 *
 * Add -fopenmp to the compiler's options, and it shares the work among OpenMP's threads.
 */

#include <stdio.h>
#include <stdlib.h>

#include "net.h"

#ifdef _OPENMP
#include <omp.h>
#endif

struct tensor {
    const char *role;
    size_t bytes;
    void *data;
};

#define INPUT(i) {"input " #i, NET_INPUT##i##_BYTES, NULL},
#define OUTPUT(i) {"output " #i, NET_OUTPUT##i##_BYTES, NULL},
static struct tensor tensors[] = {NET_EACH_INPUT(INPUT) NET_EACH_OUTPUT(OUTPUT)};
enum { TENSOR_COUNT = NET_INPUT_COUNT + NET_OUTPUT_COUNT };

/* A program for one model just writes net_run(workspace, image, scores). */
#define INPUT_ARGUMENT(i) , tensors[i].data
#define OUTPUT_ARGUMENT(i) , tensors[NET_INPUT_COUNT + i].data
#define ARGUMENTS NET_EACH_INPUT(INPUT_ARGUMENT) NET_EACH_OUTPUT(OUTPUT_ARGUMENT)

static void require(int condition, const char *complaint, const char *subject) {
    if (!condition) {
        fprintf(stderr, "error: %s %s\n", complaint, subject);
        exit(EXIT_FAILURE);
    }
}

/* aligned_alloc takes only multiples of the alignment. */
static void *allocate(size_t bytes) {
    size_t alignment = NET_WORKSPACE_ALIGNMENT;
    void *memory = aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
    require(memory != NULL, "out of", "memory");
    return memory;
}

static void read_tensor(const char *path, struct tensor *tensor) {
    FILE *file = fopen(path, "rb");
    require(file != NULL, "cannot read", path);
    require(fread(tensor->data, 1, tensor->bytes, file) == tensor->bytes, "too few bytes in", path);
    require(fgetc(file) == EOF, "too many bytes in", path);
    fclose(file);
}

static void write_tensor(const char *path, const struct tensor *tensor) {
    FILE *file = fopen(path, "wb");
    require(file != NULL, "cannot create", path);
    require(fwrite(tensor->data, 1, tensor->bytes, file) == tensor->bytes && !fclose(file), "cannot write", path);
}

#ifdef _OPENMP
static void parallel_for(void *pool, size_t count, void (*task)(void *job, size_t index), void *job) {
    (void)pool;
#pragma omp parallel for
    for (size_t index = 0; index < count; index++) task(job, index);
}

static int run(void) {
    size_t workers = (size_t)omp_get_max_threads();
    void *workspace = allocate(NET_PARALLEL_WORKSPACE_BYTES(workers));
    int status = net_run_parallel(workspace, workers, parallel_for, NULL ARGUMENTS);
    free(workspace);
    return status;
}
#else
static int run(void) {
    void *workspace = allocate(NET_WORKSPACE_BYTES);
    int status = net_run(workspace ARGUMENTS);
    free(workspace);
    return status;
}
#endif

int main(int argc, char **argv) {
    if (argc != 1 + TENSOR_COUNT) {
        fprintf(stderr, "Give a file for each of these, in order:\n");
        for (int i = 0; i < TENSOR_COUNT; i++) fprintf(stderr, "  %s: %zu bytes\n", tensors[i].role, tensors[i].bytes);
        return EXIT_FAILURE;
    }
    for (int i = 0; i < TENSOR_COUNT; i++) tensors[i].data = allocate(tensors[i].bytes);
    for (int i = 0; i < NET_INPUT_COUNT; i++) read_tensor(argv[1 + i], &tensors[i]);
    int status = run();
    require(status == NET_OK, "the model refused", status == NET_BAD_INDEX ? "an index in the data" : "its arguments");
    for (int i = NET_INPUT_COUNT; i < TENSOR_COUNT; i++) write_tensor(argv[1 + i], &tensors[i]);
    return EXIT_SUCCESS;
}
