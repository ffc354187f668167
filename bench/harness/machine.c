/* Pinning the thread and describing the CPU, by hwloc. */
#include "harness.h"

#include <hwloc.h>
#include <stdio.h>

static hwloc_topology_t topology;
static hwloc_cpuset_t allowed, chosen;

static void describe_caches(hwloc_obj_t processor)
{
    char text[160] = "unknown";
    size_t used = 0;
    for (hwloc_obj_t above = processor; above && used < sizeof text; above = above->parent)
        if (hwloc_obj_type_is_dcache(above->type))
            used += (size_t)snprintf(text + used, sizeof text - used, "%sL%u %llu KiB",
                                     used ? ", " : "", above->attr->cache.depth,
                                     (unsigned long long)above->attr->cache.size / 1024);
    shim_context("cpu_caches", text);
}

static void describe_cpu(hwloc_obj_t processor)
{
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, processor);
    static const char *const facts[][2] = {
        {"cpu", "CPUModel"}, {"cpu_family", "CPUFamilyNumber"}, {"cpu_model", "CPUModelNumber"}};
    for (size_t i = 0; package && i < BENCH_COUNT(facts); i++) {
        const char *value = hwloc_obj_get_info_by_name(package, facts[i][1]);
        if (value)
            shim_context(facts[i][0], value);
    }
}

void machine_describe(void)
{
    allowed = hwloc_bitmap_alloc();
    if (hwloc_topology_init(&topology) || hwloc_topology_load(topology) || !allowed ||
        hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD))
        bench_fail("hwloc cannot read this machine's topology");
    /* The first core serves most interrupts, and on a hybrid CPU the last ones are the slow ones.
     */
    hwloc_obj_t core = hwloc_get_obj_inside_cpuset_by_type(topology, allowed, HWLOC_OBJ_CORE, 1);
    int index = hwloc_bitmap_first(core ? core->cpuset : allowed);
    hwloc_obj_t processor = hwloc_get_pu_obj_by_os_index(topology, (unsigned)index);
    if (!processor)
        bench_fail("hwloc does not know processor %d", index);
    chosen = processor->cpuset;

    describe_cpu(processor);
    describe_caches(processor);
    shim_context("logitkit", lk_version());
    shim_context("compiler", BENCH_COMPILER);
}

void machine_pin(bool pinned)
{
    if (hwloc_set_cpubind(topology, pinned ? chosen : allowed, HWLOC_CPUBIND_THREAD))
        bench_fail("hwloc cannot pin the thread");
}
