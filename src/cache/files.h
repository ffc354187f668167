/* Whole files, on any system. After LK_ERR_FILE, errno says why. */
#ifndef LK_CACHE_FILES_H
#define LK_CACHE_FILES_H

#include <logitkit/logitkit.h>

typedef struct {
    void *memory;         /* the caller frees it */
    const uint8_t *bytes; /* in it, at the start of a cache line */
    size_t size;
} lk_contents;

lk_status lk_read_whole(const char *path, lk_contents *contents);

/* As lk_head_save describes. */
lk_status lk_write_whole(const char *path, const void *bytes, size_t size);

/* The path of a file in the cache, or NULL if there is no cache. The caller frees it.
 * `folder` is as in lk_head_setup. */
char *lk_cache_path(const char *folder, const char *name);

/* Makes the folder of that path, and removes its oldest entries until the others take at most
 * `room` bytes. A file is an entry only if `is_entry` says so of its name. */
void lk_cache_make_room(const char *path, bool (*is_entry)(const char *name), uint64_t room);

#endif
