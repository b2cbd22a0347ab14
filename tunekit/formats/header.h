/* Tuned launch configurations, written by `tunekit table export`. */
#ifndef TUNEKIT_TABLE_H
#define TUNEKIT_TABLE_H

#include <stddef.h>
#include <string.h>

#define TUNEKIT_TABLE_VERSION 1
#define TUNEKIT_COUNT ${count}u

typedef struct tunekit_entry {
    const char *kernel;
    const char *device;    /* CL_DEVICE_NAME */
    const char *driver;    /* CL_DRIVER_VERSION when it was tuned */
    const char *label;     /* the key in Arm's tuning file */
    const char *sizes;     /* the problem's named sizes, such as "m=64,n=32" */
    const char *defines;   /* #define lines to put before the source */
    size_t global_size[3]; /* under the default parameters; unused dimensions are 1 */
    size_t local_size[3];  /* all 0: pass NULL, and let the driver choose */
    int padded;            /* round the global size up to a multiple of the local size */
    int wbsm;              /* Arm's work-group batch size modifier */
} tunekit_entry;

/* Sorted by kernel, device and global size. Each array ends in a spare item, as C has no empty arrays. */
static const tunekit_entry tunekit_entries[] = {
${rows}    {"", "", "", "", "", "", {0u, 0u, 0u}, {0u, 0u, 0u}, 0, 0},
};

static const size_t tunekit_by_label[] = {
${labelled}    0,
};

static inline int tunekit_compare(const tunekit_entry *entry, const char *kernel, const char *device,
                                  unsigned work_dim, const size_t *global_size) {
    int order = strcmp(entry->kernel, kernel);
    if (!order) order = strcmp(entry->device, device);
    for (unsigned axis = 0; !order && axis < 3; axis++) {
        size_t extent = axis < work_dim ? global_size[axis] : 1;
        order = (entry->global_size[axis] > extent) - (entry->global_size[axis] < extent);
    }
    return order;
}

/* The winner for this launch, or NULL. `sizes` may be NULL; it tells apart problems with one global size. */
static inline const tunekit_entry *tunekit_lookup(const char *kernel, const char *device, unsigned work_dim,
                                                  const size_t *global_size, const char *sizes) {
    size_t low = 0, high = TUNEKIT_COUNT;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tunekit_compare(&tunekit_entries[middle], kernel, device, work_dim, global_size) < 0) low = middle + 1;
        else high = middle;
    }
    for (; low != TUNEKIT_COUNT; low++) {
        if (tunekit_compare(&tunekit_entries[low], kernel, device, work_dim, global_size)) break;
        if (!sizes || !strcmp(tunekit_entries[low].sizes, sizes)) return &tunekit_entries[low];
    }
    return NULL;
}

/* The winner under this key of Arm's tuning file, or NULL. */
static inline const tunekit_entry *tunekit_lookup_label(const char *label) {
    size_t low = 0, high = TUNEKIT_COUNT;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(tunekit_entries[tunekit_by_label[middle]].label, label) < 0) low = middle + 1;
        else high = middle;
    }
    if (low == TUNEKIT_COUNT || strcmp(tunekit_entries[tunekit_by_label[low]].label, label)) return NULL;
    return &tunekit_entries[tunekit_by_label[low]];
}

#endif
