/* What the cache needs of an operating system. An int is 0, or else a value of errno. */
#ifndef LK_CACHE_SYSTEM_H
#define LK_CACHE_SYSTEM_H

#include "base/compiler.h"

#include <stdio.h>

#if __STDC_HOSTED__ && defined(_WIN32)
#define LK_WINDOWS_FILES
#elif __STDC_HOSTED__ && (defined(__unix__) || defined(__APPLE__))
#define LK_POSIX_FILES
#endif

#if defined(LK_WINDOWS_FILES)
#define LK_ENDS_A_FOLDER(c) ((c) == '/' || (c) == '\\' || (c) == ':')
#else
#define LK_ENDS_A_FOLDER(c) ((c) == '/')
#endif

#define LK_NO_REGULAR_FILE (-1) /* in place of an errno */

/* Opens a regular file for reading. */
int lk_file_open(const char *path, FILE **file, uint64_t *size);

void lk_file_remove(const char *path);

/* Creates a temporary file that will replace `target`. Its writer has it locked, and the system
 * lifts that lock when the writer ends, however it does. */
int lk_temp_create(const char *path, const char *target, FILE **file);

/* Puts it on the disk, and then in its target's place. It stays open. */
int lk_temp_publish(FILE *file, const char *path, const char *target);

/* Removes the temporary file of that name, if there is one and its writer has ended. */
void lk_temp_remove_abandoned(const char *path);

/* Its parent must exist. A failure shows when a file is made in it. */
void lk_folder_make(const char *path);

/* Visits each regular file. `used` grows with the time of its last reading or writing. */
typedef void lk_file_visitor(void *context, const char *name, uint64_t size, int64_t used);
void lk_folder_visit(const char *path, lk_file_visitor *visit, void *context);

/* Where this user's programs keep caches, or NULL. The caller frees it. */
char *lk_user_caches(void);

/* The first n bytes of `start`, and then `end`. NULL without memory; the caller frees it. */
char *lk_joined(const char *start, size_t n, const char *end);

#endif
