/* The CPU quota, from mock cgroup files. */
#include "batch/system.h"
#include "support/runner.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define NONE INFINITY
#define CGROUPS "proc/self/cgroup"
#define MOUNTS "proc/self/mountinfo"

static const char v2_mounts[] =
    "22 1 8:1 / / rw shared:1 - ext4 /dev/sda rw\n"
    "30 22 0:26 / /cg rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw,nsdelegate\n";

/* As Docker mounts them: the container's own cgroup is the top of what it sees. */
static const char v1_mounts[] = "31 22 0:27 /docker/a /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
                                "32 22 0:28 /docker/a /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n";

static void write_file(const char *root, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    EXPECT(file, "cannot write %s", path);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

/* Names and contents by turns, then NULL. */
static double quota_with(const char *const *files)
{
    char root[] = "cgroups-XXXXXX";
    assert_non_null(mkdtemp(root));
    for (; *files; files += 2)
        write_file(root, files[0], files[1]);
    double quota = lk_cpu_quota(root);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return quota;
}

#define EXPECT_QUOTA(got, want) EXPECT_NEAR(got, want, 1e-9)
#define QUOTA(...) quota_with((const char *const[]){__VA_ARGS__, NULL})

static double v2_quota(const char *cpu_max)
{
    return QUOTA(CGROUPS, "0::/\n", MOUNTS, v2_mounts, "cg/cpu.max", cpu_max);
}

static double v1_quota(const char *cgroups, const char *quota)
{
    return QUOTA(CGROUPS, cgroups, MOUNTS, v1_mounts, "cg/cpu/cpu.cfs_quota_us", quota,
                 "cg/cpu/cpu.cfs_period_us", "50000\n", "cg/cpuset/cpu.cfs_quota_us", "1\n",
                 "cg/cpuset/cpu.cfs_period_us", "1\n");
}

TEST(a_quota_is_its_share_of_the_period)
{
    EXPECT_QUOTA(v2_quota("400000 100000\n"), 4);
    EXPECT_QUOTA(v2_quota("399999 100000\n"), 3.99999);
    EXPECT_QUOTA(v2_quota("5000 100000\n"), 0.05);
    EXPECT_QUOTA(v2_quota("max 100000\n"), NONE);
}

TEST(version_1_is_read_from_the_cpu_controller)
{
    const char *cgroups = "5:cpuset:/docker/a\n4:cpuacct,cpu:/docker/a\n0::/\n";
    EXPECT_QUOTA(v1_quota(cgroups, "150000\n"), 3);
    EXPECT_QUOTA(v1_quota(cgroups, "-1\n"), NONE);
    EXPECT_QUOTA(v1_quota("5:cpuset:/docker/a\n4:cpuacct:/docker/a\n", "150000\n"), NONE);
}

TEST(a_mount_counts_only_for_the_cgroups_in_it)
{
    EXPECT_QUOTA(v1_quota("4:cpu:/docker/a/job\n", "150000\n"), 3);
    EXPECT_QUOTA(v1_quota("4:cpu:/docker/ab\n", "150000\n"), NONE);
    EXPECT_QUOTA(v1_quota("4:cpu:/\n", "150000\n"), NONE);
}

static size_t nested_quota(const char *pod, const char *container)
{
    return QUOTA(CGROUPS, "0::/pod/a:b\n", MOUNTS, v2_mounts, "cg/pod/cpu.max", pod,
                 "cg/pod/a:b/cpu.max", container, "cg/other/cpu.max", "1 1\n", "cpu.max", "1 1\n");
}

TEST(the_tightest_ancestor_decides)
{
    assert_int_equal(nested_quota("200000 100000\n", "600000 100000\n"), 2);
    assert_int_equal(nested_quota("600000 100000\n", "300000 100000\n"), 3);
    assert_int_equal(nested_quota("500000 100000\n", "max 100000\n"), 5);
}

TEST(escapes_in_mountinfo_are_decoded)
{
    EXPECT_QUOTA(QUOTA(CGROUPS, "0::/a\\x2db\n", MOUNTS,
                       "30 22 0:26 /a\\134x2db /c\\040g rw - cgroup2 none rw\n", "c g/cpu.max",
                       "7 1\n"),
                 7);
}

TEST(missing_or_malformed_files_are_no_quota)
{
    static const char *const junk[] = {
        "",     "\n", ":", " - ", "a b - cgroup2", "100000 0", "9\n", "a b c / /cg\\ - cgroup",
        "-5 -5"};
    for (size_t i = 0; i < COUNT(junk); i++) {
        EXPECT_QUOTA(v2_quota(junk[i]), NONE);
        EXPECT_QUOTA(QUOTA(CGROUPS, junk[i], MOUNTS, v2_mounts, "cg/cpu.max", "1 1"), NONE);
        EXPECT_QUOTA(QUOTA(CGROUPS, "0::/\n1:cpu:/\n", MOUNTS, junk[i], "cg/cpu.max", "1 1"), NONE);
    }
    EXPECT_QUOTA(QUOTA(MOUNTS, v2_mounts), NONE);
    EXPECT_QUOTA(QUOTA(CGROUPS, "0::/\n"), NONE);

    char too_long[6000] = "0::/";
    memset(too_long + 4, 'a', sizeof too_long - 5);
    EXPECT_QUOTA(QUOTA(CGROUPS, too_long, MOUNTS, v2_mounts), NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quota_is_its_share_of_the_period),
        cmocka_unit_test(version_1_is_read_from_the_cpu_controller),
        cmocka_unit_test(a_mount_counts_only_for_the_cgroups_in_it),
        cmocka_unit_test(the_tightest_ancestor_decides),
        cmocka_unit_test(escapes_in_mountinfo_are_decoded),
        cmocka_unit_test(missing_or_malformed_files_are_no_quota),
    };
    return run_once("cpu quota", tests, COUNT(tests));
}
