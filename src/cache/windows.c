#include "cache/system.h"

#if defined(LK_WINDOWS_FILES)

#if !defined(WIN32_LEAN_AND_MEAN)
#define WIN32_LEAN_AND_MEAN
#endif
#include <errno.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

/* A file cannot be replaced while a reader or a virus scanner has it open. */
enum { REPLACE_TRIES = 50, MILLISECONDS_BETWEEN = 20 };

static int last_errno(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
        return EACCES;
    case ERROR_FILE_EXISTS:
        return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_INVALID_NAME:
    case ERROR_NO_UNICODE_TRANSLATION:
        return EINVAL;
    default:
        return EIO;
    }
}

/* The caller frees the results of these three, which may be NULL. */

static wchar_t *to_utf16(const char *text)
{
    const int n = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *wide = n > 0 ? malloc((size_t)n * sizeof *wide) : NULL;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, n);
    return wide;
}

static char *to_utf8(const wchar_t *wide)
{
    const int n = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = n > 0 ? malloc((size_t)n) : NULL;
    if (text)
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, n, NULL, NULL);
    return text;
}

/* As \\?\C:\name or \\?\UNC\server\name, the forms that may be longer than 260 characters. */
static wchar_t *system_path(const char *path)
{
    enum { PREFIX_ROOM = 8 };
    wchar_t *given = to_utf16(path);
    const DWORD room = given ? GetFullPathNameW(given, 0, NULL, NULL) : 0;
    wchar_t *full = room > 0 ? calloc(PREFIX_ROOM + (size_t)room, sizeof *full) : NULL;
    if (full) {
        const wchar_t *absolute = full + PREFIX_ROOM, *prefix = L"\\\\?\\";
        GetFullPathNameW(given, room, full + PREFIX_ROOM, NULL);
        if (absolute[0] == '\\' && absolute[1] == '\\') {
            const bool has_prefix = absolute[2] == '?' || absolute[2] == '.';
            prefix = has_prefix ? L"" : L"\\\\?\\UNC";
            absolute += !has_prefix;
        }
        memmove(full + wcslen(prefix), absolute, (wcslen(absolute) + 1) * sizeof *full);
        memcpy(full, prefix, wcslen(prefix) * sizeof *full);
    }
    free(given);
    return full;
}

static int open_file(const char *path, DWORD access, DWORD sharing, DWORD creation, DWORD flags,
                     HANDLE *file)
{
    wchar_t *name = system_path(path);
    *file = name ? CreateFileW(name, access, sharing, NULL, creation, flags, NULL)
                 : INVALID_HANDLE_VALUE;
    const int error = *file == INVALID_HANDLE_VALUE ? last_errno() : 0;
    free(name);
    return error;
}

/* Takes over the handle. _wfopen cannot open a file so that it may be renamed meanwhile. */
static int as_stream(HANDLE handle, const char *mode, FILE **file)
{
    const int descriptor = _open_osfhandle((intptr_t)handle, 0);
    *file = descriptor < 0 ? NULL : _fdopen(descriptor, mode);
    if (!*file)
        (void)(descriptor < 0 ? CloseHandle(handle) : _close(descriptor));
    return *file ? 0 : EMFILE;
}

static bool is_folder(const char *path)
{
    wchar_t *name = system_path(path);
    const DWORD attributes = name ? GetFileAttributesW(name) : INVALID_FILE_ATTRIBUTES;
    free(name);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

int lk_file_open(const char *path, FILE **file, uint64_t *size)
{
    HANDLE opened;
    const int error = open_file(path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING, 0, &opened);
    if (error)
        return is_folder(path) ? LK_NO_REGULAR_FILE : error;
    LARGE_INTEGER found;
    if (GetFileType(opened) != FILE_TYPE_DISK || !GetFileSizeEx(opened, &found)) {
        CloseHandle(opened);
        return LK_NO_REGULAR_FILE;
    }
    *size = (uint64_t)found.QuadPart;
    return as_stream(opened, "rb", file);
}

void lk_file_remove(const char *path)
{
    wchar_t *name = system_path(path);
    if (name)
        DeleteFileW(name);
    free(name);
}

/* The open handle is the lock: while it lasts, nobody can open the file without sharing it. */
int lk_temp_create(const char *path, const char *target, FILE **file)
{
    HANDLE made;
    if (is_folder(target))
        return LK_NO_REGULAR_FILE;
    const int error = open_file(path, GENERIC_WRITE, SHARE_ALL, CREATE_NEW, 0, &made);
    return error ? error : as_stream(made, "wb", file);
}

int lk_temp_publish(FILE *file, const char *path, const char *target)
{
    if (_commit(_fileno(file)) != 0)
        return EIO;
    wchar_t *from = system_path(path), *to = system_path(target);
    int error = from && to ? EACCES : EINVAL;
    for (int tries = 0; error == EACCES && tries < REPLACE_TRIES; tries++) {
        Sleep(tries ? MILLISECONDS_BETWEEN : 0);
        error = MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING) ? 0 : last_errno();
    }
    free(from);
    free(to);
    return error;
}

void lk_temp_remove_abandoned(const char *path)
{
    HANDLE file;
    if (open_file(path, DELETE, 0, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, &file) == 0)
        CloseHandle(file);
}

void lk_folder_make(const char *path)
{
    wchar_t *name = system_path(path);
    if (name)
        CreateDirectoryW(name, NULL);
    free(name);
}

static int64_t ticks_of(FILETIME time)
{
    return (int64_t)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

void lk_folder_visit(const char *path, lk_file_visitor *visit, void *context)
{
    char *all = lk_joined(path, strlen(path), "/*");
    wchar_t *pattern = all ? system_path(all) : NULL;
    WIN32_FIND_DATAW file;
    HANDLE search = pattern ? FindFirstFileW(pattern, &file) : INVALID_HANDLE_VALUE;
    free(pattern);
    free(all);
    if (search == INVALID_HANDLE_VALUE)
        return;
    do {
        char *name = to_utf8(file.cFileName);
        const int64_t read = ticks_of(file.ftLastAccessTime),
                      written = ticks_of(file.ftLastWriteTime);
        if (name && !(file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY))
            visit(context, name, (uint64_t)file.nFileSizeHigh << 32 | file.nFileSizeLow,
                  read > written ? read : written);
        free(name);
    } while (FindNextFileW(search, &file));
    FindClose(search);
}

char *lk_user_caches(void)
{
    wchar_t folder[MAX_PATH];
    const DWORD n = GetEnvironmentVariableW(L"LOCALAPPDATA", folder, MAX_PATH);
    return n > 0 && n < MAX_PATH ? to_utf8(folder) : NULL;
}

#endif
