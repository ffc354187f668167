/* Cores, their kinds and caches, on constructed machines that hwloc reads back from XML. */
#include "support/runner.h"

#include <hwloc.h>
#include <logitkit/batch.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

static double mock_quota = INFINITY;

double __wrap_lk_cpu_quota(const char *root)
{
    assert_string_equal(root, "");
    return mock_quota;
}

static lk_topology described(void)
{
    lk_topology topology = {.size = sizeof topology};
    OK(lk_topology_describe(&topology));
    return topology;
}

/* Kinds are given from the slowest on. */
typedef struct {
    const char *cpus;
    char *fact, *value;
} kind;

/* Eight cores of two threads each. The first core has a smaller L2 than the others. */
static lk_topology with_kinds(const kind *kinds)
{
    hwloc_topology_t machine;
    hwloc_topology_init(&machine);
    hwloc_topology_set_synthetic(
        machine, "pack:1 l3:1(size=31457280) l2:8(size=2097152) l1d:1(size=49152) core:1 pu:2");
    assert_int_equal(hwloc_topology_load(machine), 0);
    hwloc_get_obj_by_type(machine, HWLOC_OBJ_L2CACHE, 0)->attr->cache.size = 1 << 20;
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    for (int i = 0; kinds[i].cpus; i++) {
        struct hwloc_info_s fact = {kinds[i].fact, kinds[i].value};
        hwloc_bitmap_list_sscanf(cpus, kinds[i].cpus);
        assert_int_equal(hwloc_cpukinds_register(machine, cpus, i, fact.name != NULL, &fact, 0), 0);
    }
    char path[] = "topology-XXXXXX";
    close(mkstemp(path));
    assert_int_equal(hwloc_topology_export_xml(machine, path, 0), 0);
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(machine);

    setenv("HWLOC_XMLFILE", path, 1);
    const lk_topology topology = described();
    unsetenv("HWLOC_XMLFILE");
    unlink(path);
    assert_int_equal(topology.logical_cpus, 16);
    assert_int_equal(topology.physical_cores, 8);
    assert_int_equal(topology.performance_cores + topology.efficiency_cores, 8);
    return topology;
}

#define WITH_KINDS(...) with_kinds((const kind[]){__VA_ARGS__, {NULL, NULL, NULL}})
#define EFFICIENCY_CORES(...) WITH_KINDS(__VA_ARGS__).efficiency_cores
#define TYPE "CoreType"
#define MHZ "FrequencyMaxMHz"
#define CAPACITY "LinuxCapacity"

TEST(a_hybrid_has_efficiency_cores_however_the_system_tells)
{
    assert_int_equal(EFFICIENCY_CORES({"14-15", TYPE, "IntelAtom"}, {"6-13", TYPE, "IntelAtom"},
                                      {"0-5", TYPE, "IntelCore"}),
                     5);
    assert_int_equal(EFFICIENCY_CORES({"0-5", CAPACITY, "280"}, {"6-13", CAPACITY, "855"},
                                      {"14-15", CAPACITY, "1024"}),
                     3);
    assert_int_equal(EFFICIENCY_CORES({"4-15", MHZ, "3300"}, {"0-3", MHZ, "5100"}), 6);
    assert_int_equal(EFFICIENCY_CORES({"0-3", NULL, NULL}, {"4-15", NULL, NULL}), 2);
}

TEST(cores_that_only_boost_less_are_performance_cores)
{
    assert_int_equal(EFFICIENCY_CORES({"4-15", MHZ, "5100"}, {"0-3", MHZ, "5300"}), 0);
    assert_int_equal(EFFICIENCY_CORES({"4-15", TYPE, "IntelCore"}, {"0-3", TYPE, "IntelCore"}), 0);
    assert_int_equal(
        EFFICIENCY_CORES({"4-15", "FrequencyBaseMHz", "2100"}, {"0-3", "FrequencyBaseMHz", "2700"}),
        0);
    assert_int_equal(EFFICIENCY_CORES({"0-15", NULL, NULL}), 0);
}

TEST(the_caches_are_a_performance_cores)
{
    const lk_topology topology = WITH_KINDS({"0-3", NULL, NULL}, {"4-15", NULL, NULL});
    assert_int_equal(topology.l1_bytes, 48 << 10);
    assert_int_equal(topology.l2_bytes, 2 << 20);
    assert_int_equal(topology.l3_bytes, 30 << 20);
    assert_int_equal(topology.cache_line_bytes, 64);
}

TEST(this_machine_counts_as_far_as_the_thread_may_run_and_its_affinity_stays)
{
    cpu_set_t all, one, after;
    sched_getaffinity(0, sizeof all, &all);
    assert_int_equal(described().logical_cpus, CPU_COUNT(&all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    const lk_topology pinned = described();
    sched_getaffinity(0, sizeof after, &after);
    sched_setaffinity(0, sizeof all, &all);
    assert_true(CPU_EQUAL(&after, &one));
    assert_int_equal(pinned.logical_cpus, 1);
    assert_int_equal(pinned.physical_cores, 1);
}

TEST(the_quota_keeps_its_fraction_and_is_0_without_one)
{
    EXPECT_NEAR(described().cpu_quota, 0, 0);
    mock_quota = 1.5;
    EXPECT_NEAR(described().cpu_quota, 1.5, 0);
    mock_quota = INFINITY;
}

TEST(a_struct_without_its_size_is_refused)
{
    REFUSED(lk_topology_describe(NULL));
    REFUSED(lk_topology_describe(&(lk_topology){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hybrid_has_efficiency_cores_however_the_system_tells),
        cmocka_unit_test(cores_that_only_boost_less_are_performance_cores),
        cmocka_unit_test(the_caches_are_a_performance_cores),
        cmocka_unit_test(this_machine_counts_as_far_as_the_thread_may_run_and_its_affinity_stays),
        cmocka_unit_test(the_quota_keeps_its_fraction_and_is_0_without_one),
        cmocka_unit_test(a_struct_without_its_size_is_refused),
    };
    return run_once("topology", tests, COUNT(tests));
}
