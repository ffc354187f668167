/* Indexes in a folder, each named by its weights and its risk. */
#include "base/sized.h"
#include "cache/files.h"
#include "cache/states.h"
#include "head/index.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define USUAL_MAX_BYTES ((uint64_t)2 << 30)
#define EXTENSION ".lkhead"

enum { HEX_DIGITS = 16, NAME_ROOM = 48 };

lk_status lk_head_save(const lk_head *head, const char *path)
{
    lk_head_info info = {.size = sizeof info};
    lk_status status = path && *path ? lk_head_describe(head, &info) : LK_ERR_ARGUMENT;
    return status == LK_OK ? lk_write_whole(path, info.bytes, info.byte_count) : status;
}

static lk_status load(const lk_head_weights *weights, const uint64_t *known_fingerprint,
                      const char *path, lk_head **out)
{
    lk_contents file;
    lk_status status = weights && path && out ? lk_read_whole(path, &file) : LK_ERR_ARGUMENT;
    if (status != LK_OK)
        return status;
    status = lk_head_open_with(weights, known_fingerprint, file.bytes, file.size, out);
    if (status == LK_OK)
        (*out)->owned = file.memory;
    else
        free(file.memory);
    return status;
}

lk_status lk_head_load(const lk_head_weights *weights, const char *path, lk_head **out)
{
    return load(weights, NULL, path, out);
}

/* An index that a user has saved there under a name of their own is none of the cache's. */
static bool is_cached_index(const char *name)
{
    const char *extension = strrchr(name, '.');
    return strspn(name, "0123456789abcdef") == HEX_DIGITS && name[HEX_DIGITS] == '-' && extension &&
           strcmp(extension, EXTENSION) == 0;
}

static lk_head *open_cached(const lk_head_weights *weights, uint64_t fingerprint, double risk,
                            uint64_t seed, const char *path)
{
    lk_head *head = NULL;
    if (path && load(weights, &fingerprint, path, &head) == LK_OK && head->header.risk == risk &&
        head->header.seed == seed)
        return head;
    lk_head_destroy(head);
    return NULL;
}

static lk_status build(const lk_head_weights *weights, double risk, const lk_head_setup *setup,
                       lk_head **out)
{
    if (!setup->decode) {
        errno = ENOENT;
        return LK_ERR_FILE;
    }
    float *states = malloc(LK_SAMPLE_STATES * weights->width * sizeof *states);
    lk_status status =
        states ? lk_sample_states(setup, weights->vocab, weights->width, states) : LK_ERR_MEMORY;
    if (status == LK_OK)
        status = lk_head_build(weights, states, LK_SAMPLE_STATES, risk, setup->options, out);
    free(states);
    return status;
}

static bool add_to_cache(const lk_head *head, const char *path, uint64_t max_bytes)
{
    lk_head_info info = {.size = sizeof info};
    if (!path || lk_head_describe(head, &info) != LK_OK)
        return false;
    const uint64_t limit = max_bytes ? max_bytes : USUAL_MAX_BYTES;
    lk_cache_make_room(path, is_cached_index,
                       limit > info.byte_count ? limit - info.byte_count : 0);
    return lk_head_save(head, path) == LK_OK;
}

lk_status lk_head_open_or_build(const lk_head_weights *weights, double risk, lk_head_setup *setup,
                                lk_head **out)
{
    uint64_t fingerprint = 0;
    lk_status status = LK_SIZED_CHECK(setup, out && risk >= 0 && risk < 1);
    if (status == LK_OK && setup->options)
        status = LK_SIZED_CHECK(setup->options, true);
    if (status == LK_OK)
        status = lk_head_fingerprint(weights, &fingerprint);
    if (status != LK_OK)
        return status;

    char name[NAME_ROOM];
    (void)snprintf(name, sizeof name, "%08lx%08lx-%g" EXTENSION, (unsigned long)(fingerprint >> 32),
                   (unsigned long)(uint32_t)fingerprint, risk);
    char *path = lk_cache_path(setup->folder, name);
    const uint64_t seed = setup->options ? setup->options->seed : 0;
    lk_head *head = open_cached(weights, fingerprint, risk, seed, path);
    const bool missing = !head;
    if (missing)
        status = build(weights, risk, setup, &head);
    if (status == LK_OK) {
        setup->built = missing;
        setup->cached = !missing || add_to_cache(head, path, setup->max_bytes);
        *out = head;
    }
    free(path);
    return status;
}
