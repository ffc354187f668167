/* A container's CPU quota, from Linux's cgroup files. hwloc does not read it. */
#include "batch/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_QUOTA ((double)INFINITY)
#define PATH_SIZE 4096

typedef enum { CGROUP_V1, CGROUP_V2 } cgroup_version;

/* The fields that matter of a line of mountinfo. */
typedef struct {
    char *cgroup; /* the one that appears at `folder` */
    char *folder;
    char *type, *options;
} mount;

static double lesser(double a, double b)
{
    return a < b ? a : b;
}

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_SIZE];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_SIZE ? fopen(path, "re")
                                                                          : NULL;
}

static bool lists_cpu(char *names)
{
    for (char *name; (name = strsep(&names, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* Reads `count` numbers. A missing one, or "max", is 0. */
static void read_numbers(const char *folder, const char *name, long long *numbers, int count)
{
    char line[64] = "", *rest = line;
    FILE *file = open_in(folder, name);
    if (file) {
        line[fread(line, 1, sizeof line - 1, file)] = '\0';
        fclose(file);
    }
    for (int i = 0; i < count; i++)
        numbers[i] = strtoll(rest, &rest, 10);
}

static double quota_at(const char *folder, cgroup_version version)
{
    enum { QUOTA, PERIOD };
    long long times[2];
    if (version == CGROUP_V2) {
        read_numbers(folder, "cpu.max", times, 2);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &times[QUOTA], 1);
        read_numbers(folder, "cpu.cfs_period_us", &times[PERIOD], 1);
    }
    if (times[QUOTA] <= 0 || times[PERIOD] <= 0)
        return NO_QUOTA;
    return (double)times[QUOTA] / (double)times[PERIOD];
}

/* Every ancestor's quota holds too, as far up as the mount shows them. */
static double quota_under(const char *root, const mount *m, const char *cgroup,
                          cgroup_version version)
{
    size_t hidden = strcmp(m->cgroup, "/") == 0 ? 0 : strlen(m->cgroup);
    if (strncmp(cgroup, m->cgroup, hidden) != 0 || (cgroup[hidden] && cgroup[hidden] != '/'))
        return NO_QUOTA;
    char folder[PATH_SIZE];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, m->folder, cgroup + hidden) >= PATH_SIZE)
        return NO_QUOTA;
    char *below_mount = folder + strlen(root) + strlen(m->folder);
    double quota = quota_at(folder, version);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = lesser(quota, quota_at(folder, version));
    }
    return quota;
}

/* mountinfo writes a space or a backslash as \ and three octal digits. */
static char *unescaped(char *path)
{
    for (char *at = path; (at = strchr(at, '\\')) && strlen(at) > 3; at++) {
        *at = (char)strtol((char[]){at[1], at[2], at[3], '\0'}, NULL, 8);
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
    return path;
}

/* "37 36 0:33 CGROUP FOLDER rw,relatime shared:9 - TYPE source OPTIONS" */
static bool parse_mount(char *line, mount *m)
{
    char *tail = strstr(line, " - "), *fields[5];
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    for (int i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    m->type = strsep(&tail, " ");
    strsep(&tail, " ");
    m->options = strsep(&tail, "\n");
    if (!fields[4])
        return false;
    m->cgroup = unescaped(fields[3]);
    m->folder = unescaped(fields[4]);
    return true;
}

static double quota_of(const char *root, const char *cgroup, cgroup_version version)
{
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return NO_QUOTA;
    double quota = NO_QUOTA;
    size_t capacity = 0;
    char *line = NULL;
    while (getline(&line, &capacity, mounts) > 0) {
        mount m;
        if (parse_mount(line, &m) &&
            (version == CGROUP_V2 ? strcmp(m.type, "cgroup2") == 0
                                  : strcmp(m.type, "cgroup") == 0 && lists_cpu(m.options)))
            quota = lesser(quota, quota_under(root, &m, cgroup, version));
    }
    free(line);
    fclose(mounts);
    return quota;
}

/* A line is "4:cpu,cpuacct:CGROUP" for version 1 or "0::CGROUP" for 2. A system may have both. */
double lk_cpu_quota(const char *root)
{
    FILE *cgroups = open_in(root, "proc/self/cgroup");
    if (!cgroups)
        return NO_QUOTA;
    double quota = NO_QUOTA;
    size_t capacity = 0;
    char *line = NULL;
    while (getline(&line, &capacity, cgroups) > 0) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *cgroup = strsep(&rest, "\n");
        if (!cgroup)
            continue;
        if (!*controllers)
            quota = lesser(quota, quota_of(root, cgroup, CGROUP_V2));
        else if (lists_cpu(controllers))
            quota = lesser(quota, quota_of(root, cgroup, CGROUP_V1));
    }
    free(line);
    fclose(cgroups);
    return quota;
}
