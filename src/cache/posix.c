/* Strict C11 hides much of POSIX. */
#if !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE
#endif

#include "cache/system.h"

#if defined(LK_POSIX_FILES)

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Takes over the descriptor. */
static int as_stream(int descriptor, const char *mode, FILE **file)
{
    *file = fdopen(descriptor, mode);
    if (!*file)
        close(descriptor);
    return *file ? 0 : ENOMEM;
}

int lk_file_open(const char *path, FILE **file, uint64_t *size)
{
    const int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a FIFO would wait */
    if (opened < 0)
        return errno;
    struct stat status;
    if (fstat(opened, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(opened);
        return LK_NO_REGULAR_FILE;
    }
    *size = (uint64_t)status.st_size;
    return as_stream(opened, "rb", file);
}

void lk_file_remove(const char *path)
{
    unlink(path);
}

/* Between opening a temporary file and locking it, another process may have removed or published
 * it. Once it is locked, none will. */
static bool is_still_at(int file, const char *path)
{
    struct stat held, named;
    return fstat(file, &held) == 0 && lstat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

int lk_temp_create(const char *path, const char *target, FILE **file)
{
    struct stat old;
    const bool replaces = stat(target, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode))
        return LK_NO_REGULAR_FILE;
    const mode_t mode = replaces ? (old.st_mode & 0666) | S_IWUSR : 0666;
    const int made = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (made < 0)
        return errno;
    /* On a file system without locks the file goes unlocked, and none is ever removed. */
    if ((flock(made, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || !is_still_at(made, path)) {
        close(made);
        return EEXIST;
    }
    return as_stream(made, "wb", file);
}

int lk_temp_publish(FILE *file, const char *path, const char *target)
{
    if (fsync(fileno(file)) != 0)
        return errno;
    struct stat old;
    if (stat(target, &old) == 0)
        (void)fchmod(fileno(file), old.st_mode & 0777); /* some file systems have no modes */
    return rename(path, target) == 0 ? 0 : errno;
}

void lk_temp_remove_abandoned(const char *path)
{
    /* NFS locks only a file that is open for writing. */
    const int file = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (file < 0)
        return;
    if (flock(file, LOCK_EX | LOCK_NB) == 0 && is_still_at(file, path))
        unlink(path);
    close(file);
}

void lk_folder_make(const char *path)
{
    mkdir(path, 0777);
}

void lk_folder_visit(const char *path, lk_file_visitor *visit, void *context)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        if (fstatat(dirfd(folder), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(file.st_mode))
            visit(context, entry->d_name, (uint64_t)file.st_size,
                  file.st_atime > file.st_mtime ? file.st_atime : file.st_mtime);
    }
    closedir(folder);
}

char *lk_user_caches(void)
{
#if defined(__APPLE__)
    const char *below_home = "/Library/Caches";
#else
    const char *below_home = "/.cache";
#endif
    const char *named = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (named && named[0] == '/')
        return lk_joined(named, strlen(named), "");
    return home && home[0] == '/' ? lk_joined(home, strlen(home), below_home) : NULL;
}

#endif
