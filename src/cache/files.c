#include "cache/files.h"

#include "base/sizes.h"
#include "cache/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#if defined(LK_POSIX_FILES) || defined(LK_WINDOWS_FILES)

/* Temporary files have these few names in each folder, whatever their targets. So a save finds
 * those of killed writers without listing the folder, and this many can write in it at once. */
enum { TEMP_NAMES = 128, LONGEST_NAME = 64 };

char *lk_joined(const char *start, size_t n, const char *end)
{
    const size_t end_size = strlen(end) + 1;
    char *both = malloc(n + end_size);
    if (both) {
        memcpy(both, start, n);
        memcpy(both + n, end, end_size);
    }
    return both;
}

/* The path of another file in the same folder. */
static char *beside(const char *path, const char *name)
{
    size_t n = strlen(path);
    while (n > 0 && !LK_ENDS_A_FOLDER(path[n - 1]))
        n--;
    return lk_joined(path, n, name);
}

static lk_status status_of(int error)
{
    if (error == LK_NO_REGULAR_FILE)
        return LK_ERR_ARGUMENT;
    if (error)
        errno = error;
    return error == 0 ? LK_OK : error == ENOMEM ? LK_ERR_MEMORY : LK_ERR_FILE;
}

lk_status lk_read_whole(const char *path, lk_contents *contents)
{
    FILE *file;
    uint64_t size;
    int error = lk_file_open(path, &file, &size);
    if (error)
        return status_of(error);
    uint8_t *memory = size < SIZE_MAX / 2 ? malloc((size_t)size + LK_CACHE_LINE) : NULL;
    error = memory ? 0 : ENOMEM;
    if (memory && fread(lk_line_aligned(memory), 1, (size_t)size, file) < size)
        error = EIO;
    (void)fclose(file);
    if (error)
        free(memory);
    else
        *contents = (lk_contents){memory, lk_line_aligned(memory), (size_t)size};
    return status_of(error);
}

/* Writes the number over the last three characters. */
static const char *numbered(char *temp, int number)
{
    (void)snprintf(temp + strlen(temp) - 3, 4, "%03u", (unsigned)number % 1000);
    return temp;
}

lk_status lk_write_whole(const char *path, const void *bytes, size_t size)
{
    char *temp = beside(path, ".logitkit-draft-000");
    if (!temp)
        return LK_ERR_MEMORY;
    for (int i = 0; i < TEMP_NAMES; i++)
        lk_temp_remove_abandoned(numbered(temp, i));
    FILE *file = NULL;
    int error = EEXIST;
    for (int i = 0; i < TEMP_NAMES && error; i++)
        error = lk_temp_create(numbered(temp, i), path, &file);
    if (!error) {
        errno = 0;
        if (fwrite(bytes, 1, size, file) == size && fflush(file) == 0)
            error = lk_temp_publish(file, temp, path);
        else
            error = errno ? errno : EIO;
        if (error)
            lk_file_remove(temp); /* before the lock ends, while the name is still ours */
        (void)fclose(file);
    }
    free(temp);
    return status_of(error);
}

/* Takes over `start`, which may be NULL. */
static char *extended(char *start, const char *end)
{
    char *both = start ? lk_joined(start, strlen(start), end) : NULL;
    free(start);
    return both;
}

char *lk_cache_path(const char *folder, const char *name)
{
    if (!folder)
        return extended(extended(lk_user_caches(), "/logitkit/"), name);
    return *folder ? extended(lk_joined(folder, strlen(folder), "/"), name) : NULL;
}

typedef struct {
    bool (*is_entry)(const char *name);
    uint64_t total;
    int64_t oldest_use;
    char oldest[LONGEST_NAME];
} census;

static void count_entry(void *context, const char *name, uint64_t size, int64_t used)
{
    census *c = context;
    if (strlen(name) >= sizeof c->oldest || !c->is_entry(name))
        return;
    c->total += size;
    if (used < c->oldest_use) {
        c->oldest_use = used;
        memcpy(c->oldest, name, strlen(name) + 1);
    }
}

static void make_with_parents(char *folder)
{
    for (char *end = folder; *end; end++) {
        if (LK_ENDS_A_FOLDER(*end)) {
            const char next = end[1];
            end[1] = '\0';
            lk_folder_make(folder);
            end[1] = next;
        }
    }
}

void lk_cache_make_room(const char *path, bool (*is_entry)(const char *name), uint64_t room)
{
    char *folder = beside(path, "");
    if (!folder)
        return;
    make_with_parents(folder);
    for (uint64_t before = UINT64_MAX;;) {
        census c = {.is_entry = is_entry, .oldest_use = INT64_MAX};
        lk_folder_visit(folder, count_entry, &c);
        char *oldest = c.total > room && c.total < before ? beside(path, c.oldest) : NULL;
        if (!oldest)
            break; /* there is room, or the last one could not be removed */
        lk_file_remove(oldest);
        free(oldest);
        before = c.total;
    }
    free(folder);
}

#else

lk_status lk_read_whole(const char *path, lk_contents *contents)
{
    (void)path, (void)contents;
    errno = ENOSYS;
    return LK_ERR_FILE;
}

lk_status lk_write_whole(const char *path, const void *bytes, size_t size)
{
    (void)bytes, (void)size;
    return lk_read_whole(path, NULL);
}

char *lk_cache_path(const char *folder, const char *name)
{
    (void)folder, (void)name;
    return NULL;
}

void lk_cache_make_room(const char *path, bool (*is_entry)(const char *name), uint64_t room)
{
    (void)path, (void)is_entry, (void)room;
}

#endif
