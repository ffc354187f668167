#include "cache.h"

#include <ggml.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 64, ALIGNMENT = 64 };

lk_status lk_llama_cache_path(const char *folder, const lk_head_weights *weights, double risk,
                              char **path)
{
    uint64_t fingerprint;
    lk_status status = lk_head_fingerprint(weights, &fingerprint);
    if (status != LK_OK)
        return status;
    const size_t size = strlen(folder) + NAME_SIZE;
    *path = malloc(size);
    if (!*path)
        return LK_ERR_MEMORY;
    snprintf(*path, size, "%s/%016" PRIx64 "-%g.lkhead", folder, fingerprint, risk);
    return LK_OK;
}

static lk_head_info info_of(const lk_head *head)
{
    lk_head_info info = {.size = sizeof info};
    lk_head_describe(head, &info);
    return info;
}

lk_head *lk_llama_cache_load(const char *path, const lk_head_weights *weights, double risk,
                             void **memory)
{
    FILE *file = ggml_fopen(path, "rb");
    if (!file)
        return NULL;
    const long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *room = size > 0 ? malloc((size_t)size + ALIGNMENT) : NULL;
    char *bytes = room ? room + (0 - (uintptr_t)room) % ALIGNMENT : NULL;
    lk_head *head = NULL;
    if (bytes && fseek(file, 0, SEEK_SET) == 0)
        lk_head_open(weights, bytes, fread(bytes, 1, (size_t)size, file), &head);
    fclose(file);
    if (head && info_of(head).risk == risk) {
        *memory = room;
        return head;
    }
    lk_head_destroy(head);
    free(room);
    return NULL;
}

/* By way of a file of its own, so that other processes read all of an index or none. */
bool lk_llama_cache_save(const char *path, const lk_head *head)
{
    const size_t size = strlen(path) + NAME_SIZE;
    char *unfinished = malloc(size);
    if (!unfinished)
        return false;
    snprintf(unfinished, size, "%s.%" PRId64 ".part", path, ggml_time_us());
    FILE *file = ggml_fopen(unfinished, "wbx");
    const lk_head_info info = info_of(head);
    bool saved = file && fwrite(info.bytes, 1, info.byte_count, file) == info.byte_count;
    if (file) {
        saved = fclose(file) == 0 && saved && rename(unfinished, path) == 0;
        if (!saved)
            remove(unfinished);
    }
    free(unfinished);
    return saved;
}
