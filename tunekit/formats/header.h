/* Tuned launch configurations, written by `tunekit table export`. Start at tunekit_find. */
#ifndef TUNEKIT_TABLE_H
#define TUNEKIT_TABLE_H

#include <stddef.h>
#include <string.h>

#define TUNEKIT_TABLE_VERSION 2
#define TUNEKIT_COUNT ${count}u

/* One call of clEnqueueNDRangeKernel. */
typedef struct tunekit_launch {
    const char *kernel;
    unsigned work_dim;
    size_t global_offset[3];
    size_t global_size[3];     /* the winner's own, already rounded up where it must be */
    size_t local_size[3];      /* all 0: pass NULL, and let the driver choose */
    unsigned argument_count;
    const unsigned *arguments; /* for each of the kernel's arguments, its position among the problem's */
} tunekit_launch;

/* The whole number that belongs to the problem's argument at this position. */
typedef struct tunekit_integer {
    unsigned position;
    long long value;
} tunekit_integer;

/* A scalar argument that follows from the parameters. Pass whichever form the kernel takes. */
typedef struct tunekit_computed {
    unsigned position;
    long long integer;
    double real;
} tunekit_computed;

typedef struct tunekit_entry {
    /* What it was tuned for. */
    const char *kernel;    /* of several steps, the names joined by "+" */
    const char *device;    /* CL_DEVICE_NAME */
    const char *driver;    /* CL_DRIVER_VERSION */
    const char *label;     /* the key in Arm's tuning file */
    const char *sizes;     /* the problem's named sizes, such as "m=64,n=32" */
    size_t global_size[3]; /* under the DEFAULT parameters: a key, not a range to enqueue. See tunekit_step. */
    size_t global_offset[3];
    unsigned long long digest; /* of the source, as tunekit_digest gives it */

    /* How to build it. */
    const char *defines;       /* #define lines to put before your source */
    const char *options;       /* for clBuildProgram, less the -I options */
    unsigned source_count;     /* if not 0, build these strings in place of the defines and your source */
    const char *const *source;

    /* How to launch it. */
    size_t local_size[3]; /* of the step whose local size was searched; all 0 for the driver's choice */
    int padded;           /* the kernel allows a global size that is rounded up to a multiple of the local size */
    int wbsm;             /* Arm's work-group batch size modifier */
    unsigned step_count;  /* 0 if the winner was stored without its launch */
    const tunekit_launch *steps;
    unsigned local_memory_count; /* the bytes of each local-memory argument */
    const tunekit_integer *local_memory;
    unsigned computed_count;
    const tunekit_computed *computed;

    /* When it is right. */
    int rewritten;
    int any_size;           /* at every global size that its local size suits, and with any scalars */
    int needs_sizes;        /* only at its named sizes, which its defines are derived from */
    int launch_needs_sizes; /* likewise, as they set a range, local memory or a scalar that the global size does not */
    unsigned integer_count; /* only with these integer scalars */
    const tunekit_integer *integers;
    const char *conditions; /* only while each of these lines holds; "" if there are none */
} tunekit_entry;

${parts}
/* Sorted by kernel, device and global size, the newest first. Each array ends in a spare item, as C has no empty arrays. */
static const tunekit_entry tunekit_entries[] = {
${rows}};

static const size_t tunekit_by_label[] = {
${labelled}    0,
};

/* The digest of a source. */

/* Takes the next character, with any line end as \n and continued lines joined. At the end of the text it gives 0. */
static inline char tunekit_take(const char **text) {
    const char *at = *text;
    while (*at == '\\') {
        const char *after = at + 1 + strspn(at + 1, " \t");
        if (*after != '\n' && *after != '\r') break;
        at = after + (after[0] == '\r' && after[1] == '\n' ? 2 : 1);
    }
    *text = at + (at[0] == '\r' && at[1] == '\n' ? 2 : at[0] ? 1 : 0);
    return *at == '\r' ? '\n' : *at;
}

static inline char tunekit_peek(const char *text) { return tunekit_take(&text); }

/* The upper half is a CRC-32, and the lower half a length. */
static inline unsigned long long tunekit_absorb(unsigned long long digest, char byte) {
    unsigned long long crc = (~digest >> 32 & 0xFFFFFFFFu) ^ (unsigned char)byte;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    return (~crc & 0xFFFFFFFFu) << 32 | ((digest + 1) & 0xFFFFFFFFu);
}

/* Call tunekit_digest(0, source). If the source includes files, pass the result on with the text of each, in the order
   in which they are first included. Comments, indentation and the kind of line end make no difference. */
static inline unsigned long long tunekit_digest(unsigned long long digest, const char *text) {
    char gap = 0, quote = 0, next;
    int begun = 0;
    if (!strncmp(text, "\357\273\277", 3)) text += 3;
    while ((next = tunekit_take(&text)) != 0) {
        if (quote && next != '\n') {
            digest = tunekit_absorb(digest, next);
            if (next == quote) quote = 0;
            else if (next == '\\' && tunekit_peek(text) && tunekit_peek(text) != '\n')
                digest = tunekit_absorb(digest, tunekit_take(&text));
            continue;
        }
        quote = 0;
        if (next == '/' && tunekit_peek(text) == '/') {
            while (tunekit_peek(text) && tunekit_peek(text) != '\n') tunekit_take(&text);
        } else if (next == '/' && tunekit_peek(text) == '*') {
            tunekit_take(&text);
            while ((next = tunekit_take(&text)) != 0 && !(next == '*' && tunekit_peek(text) == '/')) continue;
            tunekit_take(&text);
        } else if (!strchr(" \t\n\f\v", next)) {
            if (gap && begun) digest = tunekit_absorb(digest, gap);
            digest = tunekit_absorb(digest, next);
            if (next == '"' || next == '\'') quote = next;
            gap = 0;
            begun = 1;
            continue;
        }
        gap = next == '\n' || gap == '\n' ? '\n' : ' ';
    }
    return tunekit_absorb(digest, '\n');
}

/* Finding a winner. */

/* Set what you know, and leave the rest 0. */
typedef struct tunekit_query {
    const char *kernel;
    const char *device;          /* CL_DEVICE_NAME, as the driver gives it */
    const char *driver;          /* CL_DRIVER_VERSION; NULL takes a winner from any driver */
    unsigned long long digest;   /* from tunekit_digest; 0 takes a winner for any version of the source */
    const char *options;         /* NULL takes a winner with any build options */
    const char *sizes;           /* NULL takes a winner with any named sizes, unless it needs them */
    unsigned work_dim;
    const size_t *global_size;   /* under the default parameters; NULL to go by `sizes` alone */
    const size_t *global_offset; /* NULL for none */
    unsigned integer_count;      /* the launch's integer scalars */
    const tunekit_integer *integers;
    int nearest;                 /* not 0: a winner of another size will do, where that is right by construction */
    int accept_conditions;       /* not 0: a rewritten winner will do, and you see to it that `conditions` hold */
} tunekit_query;

/* Like strcmp, but the spaces that some drivers put around a name do not count. `stored` has none. */
static inline int tunekit_compare_name(const char *stored, const char *given) {
    size_t length = strlen(given += strspn(given, " \t\r\n"));
    while (length && strchr(" \t\r\n", given[length - 1])) length--;
    int order = strncmp(stored, given, length);
    return order ? order : stored[length] != 0;
}

static inline size_t tunekit_extent(const size_t *size, unsigned work_dim, unsigned axis, size_t unused) {
    return size && axis < work_dim ? size[axis] : unused;
}

static inline int tunekit_compare(const tunekit_entry *entry, const char *kernel, const char *device,
                                  unsigned work_dim, const size_t *global_size) {
    int order = strcmp(entry->kernel, kernel);
    if (!order && device) order = tunekit_compare_name(entry->device, device);
    for (unsigned axis = 0; !order && global_size && axis < 3; axis++) {
        size_t extent = tunekit_extent(global_size, work_dim, axis, 1);
        order = (entry->global_size[axis] > extent) - (entry->global_size[axis] < extent);
    }
    return order;
}

/* The first entry with this kernel, device and global size, or NULL. The last two may be NULL. */
static inline const tunekit_entry *tunekit_first(const char *kernel, const char *device, unsigned work_dim,
                                                 const size_t *global_size) {
    size_t low = 0, high = TUNEKIT_COUNT;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tunekit_compare(&tunekit_entries[middle], kernel, device, work_dim, global_size) < 0) low = middle + 1;
        else high = middle;
    }
    if (low == TUNEKIT_COUNT || tunekit_compare(&tunekit_entries[low], kernel, device, work_dim, global_size)) return NULL;
    return &tunekit_entries[low];
}

static inline int tunekit_has_sizes(const tunekit_entry *entry, const char *sizes) {
    return sizes ? !strcmp(entry->sizes, sizes) : !entry->needs_sizes;
}

/* 1 for the very launch that it was tuned for, more the further the sizes lie apart, and 0 if it does not suit. */
static inline double tunekit_distance(const tunekit_entry *entry, const tunekit_query *query) {
    int same = tunekit_has_sizes(entry, query->sizes), moved = 0, suits = 1;
    double distance = 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        const size_t tuned = entry->global_size[axis];
        const size_t wanted = query->global_size ? tunekit_extent(query->global_size, query->work_dim, axis, 1) : tuned;
        if (!wanted || !tuned) return 0;
        same &= wanted == tuned;
        moved |= entry->global_offset[axis] != tunekit_extent(query->global_offset, query->work_dim, axis, 0);
        suits &= entry->padded || !entry->local_size[axis] || wanted % entry->local_size[axis] == 0;
        distance *= wanted > tuned ? (double)wanted / (double)tuned : (double)tuned / (double)wanted;
    }
    if (!query->global_size) return query->sizes && same && !moved;
    if (entry->any_size && entry->steps[0].work_dim != query->work_dim) return 0;
    if (same && (!moved || entry->any_size)) return 1;
    return query->nearest && entry->any_size && suits ? 1 + distance : 0;
}

static inline int tunekit_has_integers(const tunekit_entry *entry, const tunekit_query *query) {
    for (unsigned needed = 0; needed < entry->integer_count; needed++) {
        unsigned given = 0;
        while (given < query->integer_count && query->integers[given].position != entry->integers[needed].position) given++;
        if (given == query->integer_count || query->integers[given].value != entry->integers[needed].value) return 0;
    }
    return 1;
}

/* The winner for this launch, or NULL: then run your own defaults. `why` may be NULL, and else is told the reason. */
static inline const tunekit_entry *tunekit_find(const tunekit_query *query, const char **why) {
    static const char *const reasons[] = {
        "the kernel is not in the table",
        "the kernel was not tuned on this device",
        "the winner was stored without its launch",
        "the source has changed",
        "the build options differ",
        "the winner depends on its named sizes, and the query gives none",
        "this size or offset was not tuned",
        "the winner was checked under another driver",
        "the winner was checked with other integer scalars than the query gives",
        "the winner is rewritten or has conditions, and the query does not accept conditions",
        "found",
    };
    const size_t found = sizeof reasons / sizeof *reasons - 1;
    const tunekit_entry *best = NULL, *entry = tunekit_first(query->kernel, query->device ? query->device : "", 0, NULL);
    size_t furthest = tunekit_first(query->kernel, NULL, 0, NULL) ? 1 : 0;
    double best_distance = 0;
    int best_is_foreign = 0;
    for (const tunekit_entry *first = entry; entry && entry != tunekit_entries + TUNEKIT_COUNT; entry++) {
        if (tunekit_compare(entry, first->kernel, first->device, 0, NULL)) break;
        const double distance = tunekit_distance(entry, query);
        const int is_foreign = query->driver && tunekit_compare_name(entry->driver, query->driver);
        const int passes[] = { /* From the third reason on, in the same order. */
            entry->step_count != 0,
            !query->digest || entry->digest == query->digest,
            !query->options || !strcmp(entry->options, query->options),
            query->sizes || !(entry->needs_sizes || entry->launch_needs_sizes),
            distance > 0,
            !is_foreign || entry->any_size,
            tunekit_has_integers(entry, query),
            query->accept_conditions || !(entry->rewritten || entry->conditions[0]),
        };
        size_t reached = 2;
        while (reached < found && passes[reached - 2]) reached++;
        if (reached > furthest) furthest = reached;
        if (reached < found || (best && distance > best_distance)) continue;
        /* At one distance this driver's winner goes first, and then a rewritten one, which has beaten the others. */
        if (!best || distance < best_distance || is_foreign < best_is_foreign ||
            (is_foreign == best_is_foreign && entry->digest == best->digest && entry->rewritten > best->rewritten)) {
            best = entry;
            best_distance = distance;
            best_is_foreign = is_foreign;
        }
    }
    if (why) *why = reasons[furthest];
    return best;
}

/* What to enqueue for each `step` below entry->step_count, in order. `query` is the one that found the entry. */
static inline tunekit_launch tunekit_step(const tunekit_entry *entry, const tunekit_query *query, unsigned step) {
    tunekit_launch launch = entry->steps[step];
    for (unsigned axis = 0; entry->any_size && query->global_size && axis < launch.work_dim; axis++) {
        size_t whole = query->global_size[axis], group = entry->padded && launch.local_size[axis] ? launch.local_size[axis] : 1;
        launch.global_size[axis] = (whole + group - 1) / group * group;
        launch.global_offset[axis] = query->global_offset ? query->global_offset[axis] : 0;
    }
    return launch;
}

/* Short forms, for a program that works out its own ranges. They test neither the source nor the driver, and find no
   rewritten winner. */

/* The newest winner for this launch, or NULL. `sizes` may be NULL; it tells apart problems with one global size. */
static inline const tunekit_entry *tunekit_lookup(const char *kernel, const char *device, unsigned work_dim,
                                                  const size_t *global_size, const char *sizes) {
    const tunekit_entry *entry = tunekit_first(kernel, device, work_dim, global_size);
    for (; entry && entry != tunekit_entries + TUNEKIT_COUNT; entry++) {
        if (tunekit_compare(entry, kernel, device, work_dim, global_size)) break;
        if (!entry->rewritten && tunekit_has_sizes(entry, sizes)) return entry;
    }
    return NULL;
}

/* The winner under this key of Arm's tuning file, or NULL. */
static inline const tunekit_entry *tunekit_lookup_label(const char *label) {
    const size_t count = sizeof tunekit_by_label / sizeof *tunekit_by_label - 1;
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(tunekit_entries[tunekit_by_label[middle]].label, label) < 0) low = middle + 1;
        else high = middle;
    }
    if (low == count || strcmp(tunekit_entries[tunekit_by_label[low]].label, label)) return NULL;
    return &tunekit_entries[tunekit_by_label[low]];
}

#endif
