/* Launches the tuned form of scale.cl from C, and compares its output with the host's own.

   Usage: host SOURCE N FACTOR [PART OF A DEVICE'S NAME] */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tuned.h"

enum { MOST = 16, NAME_BYTES = 1024, SOURCE_BYTES = 1 << 20 };

static void require(cl_int status, const char *what) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", what, status);
    exit(2);
}

static cl_device_id find_device(const char *part, char *name) {
    cl_platform_id platforms[MOST];
    cl_uint count;
    require(clGetPlatformIDs(MOST, platforms, &count), "listing the platforms");
    for (cl_uint i = 0; i < count && i < MOST; i++) {
        cl_device_id device;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) continue;
        require(clGetDeviceInfo(device, CL_DEVICE_NAME, NAME_BYTES, name, NULL), "naming a device");
        if (strstr(name, part)) return device;
    }
    require(CL_DEVICE_NOT_FOUND, "finding the device");
    return NULL;
}

int main(int argc, char **argv) {
    static char source[SOURCE_BYTES], name[NAME_BYTES], driver[NAME_BYTES];
    FILE *file = argc > 3 ? fopen(argv[1], "rb") : NULL;
    if (!file || !fread(source, 1, sizeof source - 1, file)) require(CL_INVALID_VALUE, "reading the source");
    fclose(file);
    size_t n = strtoul(argv[2], NULL, 10);
    cl_int factor = atoi(argv[3]), status;
    cl_device_id device = find_device(argc > 4 ? argv[4] : "", name);
    require(clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof driver, driver, NULL), "naming the driver");

    /* Ask for the winner. The two buffers below do not overlap, so a rewritten source's conditions hold. */
    tunekit_integer integers[] = {{2, factor}};
    tunekit_query query = {
        .kernel = "scale", .device = name, .driver = driver, .digest = tunekit_digest(0, source),
        .work_dim = 1, .global_size = &n, .integer_count = 1, .integers = integers,
        .nearest = 1, .accept_conditions = 1,
    };
    const char *why;
    const tunekit_entry *tuned = tunekit_find(&query, &why);

    /* Build the winner, or else the source as it is. */
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    require(status, "making a context");
    size_t mark = strncmp(source, "\357\273\277", 3) ? 0 : 3; /* A byte-order mark cannot follow the defines. */
    const char *own[] = {tuned ? tuned->defines : "", source + mark};
    cl_program program = tuned && tuned->source_count
        ? clCreateProgramWithSource(context, tuned->source_count, (const char **)tuned->source, NULL, &status)
        : clCreateProgramWithSource(context, 2, own, NULL, &status);
    require(status, "making the program");
    require(clBuildProgram(program, 1, &device, tuned ? tuned->options : "", NULL, NULL), "building");
    tunekit_launch launch = {.kernel = "scale", .work_dim = 1, .global_size = {n}};
    if (tuned) launch = tunekit_step(tuned, &query, 0);
    cl_kernel kernel = clCreateKernel(program, launch.kernel, &status);
    require(status, "making the kernel");

    /* Each buffer has as many elements again, which a launch that is too large would change. */
    size_t bytes = 2 * n * sizeof(float);
    float *in = malloc(bytes), *out = calloc(1, bytes);
    if (!in || !out) require(CL_OUT_OF_HOST_MEMORY, "allocating");
    for (size_t i = 0; i < 2 * n; i++) in[i] = (float)(i % 1000 + 1);
    float *contents[] = {out, in};
    cl_mem buffers[2];
    for (cl_uint i = 0; i < 2; i++) {
        buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, contents[i], &status);
        require(status, "making a buffer");
        require(clSetKernelArg(kernel, i, sizeof buffers[i], &buffers[i]), "setting a buffer");
    }
    require(clSetKernelArg(kernel, 2, sizeof factor, &factor), "setting the factor");

    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    require(status, "making a queue");
    require(clEnqueueNDRangeKernel(queue, kernel, launch.work_dim, launch.global_offset, launch.global_size,
                                   launch.local_size[0] ? launch.local_size : NULL, 0, NULL, NULL), "launching");
    require(clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, bytes, out, 0, NULL, NULL), "reading the output");

    size_t wrong = 0;
    for (size_t i = 0; i < 2 * n; i++) wrong += out[i] != (i < n ? (float)factor * in[i] : 0);
    printf("%s: global size %zu, local size %zu, %s source, %zu wrong\n", why, launch.global_size[0],
           launch.local_size[0], tuned && tuned->rewritten ? "rewritten" : "own", wrong);
    free(in);
    free(out);
    return wrong != 0;
}
