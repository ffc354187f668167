/* A forked child has its parent's OpenMP state but none of its threads, and would wait for them
 * for ever. The host may have started those threads, so any fork counts. */
#include "batch/system.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLAGS_AFTER_NAME 7 /* in /proc/self/stat */
#define PF_FORKNOEXEC 0x40

static bool forked; /* written only while the child has one thread */

static void note_fork(void)
{
    forked = true;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

bool lk_forked_since_load(void)
{
    return forked;
}

bool lk_forked_since_exec(void)
{
    char stat[256] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (file) {
        stat[fread(stat, 1, sizeof stat - 1, file)] = '\0';
        fclose(file);
    }
    /* The process's name may hold spaces and brackets. */
    const char *field = strrchr(stat, ')');
    for (int i = 0; field && i < FLAGS_AFTER_NAME; i++)
        field = strchr(field + 1, ' ');
    return forked || (field && strtoul(field, NULL, 10) & PF_FORKNOEXEC);
}
