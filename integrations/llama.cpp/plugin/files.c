#include "files.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES = 256, CACHE_LINE = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *paths[MOST_FILES]; /* an entry below the count never changes */
static _Atomic size_t count;

void lkp_files_note(const char *path)
{
    char *absolute = path ? realpath(path, NULL) : NULL;
    pthread_mutex_lock(&lock);
    bool is_new = absolute && count < MOST_FILES;
    for (size_t i = 0; is_new && i < count; i++)
        is_new = strcmp(paths[i], absolute) != 0;
    if (is_new) {
        paths[count] = absolute;
        count++;
    } else {
        free(absolute);
    }
    pthread_mutex_unlock(&lock);
}

size_t lkp_files_count(void)
{
    return count;
}

/* 0 if the file has no such tensor. */
static size_t offset_in(const char *path, const ggml_tensor *like)
{
    const struct lkp_host *h = &lkp_host;
    gguf_context *file = h->gguf_init_from_file(path, (gguf_init_params){.no_alloc = true});
    if (!file)
        return 0;
    const int64_t i = h->gguf_find_tensor(file, like->name);
    const bool is_alike = i >= 0 && h->gguf_get_tensor_type(file, i) == like->type &&
                          h->gguf_get_tensor_size(file, i) == h->ggml_nbytes(like);
    const size_t offset =
        is_alike ? h->gguf_get_data_offset(file) + h->gguf_get_tensor_offset(file, i) : 0;
    h->gguf_free(file);
    return offset;
}

/* Not mapped: under --no-mmap, a user may overwrite the file while the program runs. */
void *lkp_files_read(size_t i, const ggml_tensor *like)
{
    const size_t offset = offset_in(paths[i], like), size = lkp_host.ggml_nbytes(like);
    FILE *file = offset ? fopen(paths[i], "rbe") : NULL;
    if (!file)
        return NULL;
    void *copy = NULL;
    if (posix_memalign(&copy, CACHE_LINE, size) != 0 ||
        fseeko(file, (off_t)offset, SEEK_SET) != 0 || fread(copy, size, 1, file) != 1) {
        free(copy);
        copy = NULL;
    }
    (void)fclose(file);
    return copy;
}
