/* The machine's cores and caches, from hwloc. */
#include "base/sized.h"
#include "batch/system.h"

#include <hwloc.h>
#include <logitkit/batch.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* Under OMP_PROC_BIND the caller is bound to one place, and its team spreads over them all. */
static void add_openmp_places(hwloc_cpuset_t cpus)
{
    lk_affinity affinity;
    lk_affinity_save(&affinity);
    int places = omp_get_proc_bind() == omp_proc_bind_false ? 0 : omp_get_num_places();
    for (int place = 0; place < places; place++) {
        int count = omp_get_place_num_procs(place);
        int *ids = calloc((size_t)count, sizeof *ids);
        if (!ids)
            break;
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++)
            hwloc_bitmap_set(cpus, (unsigned)ids[i]);
        free(ids);
    }
    lk_affinity_restore(&affinity);
}

/* Where a kind's speed is given as a number, it is an efficiency core below this share of the
 * fastest. Cores of one design differ by a few percent, and hwloc makes kinds of those too. */
#define EFFICIENCY_CORE_SPEED 0.75

/* What hwloc says of a kind of core under this name, or NULL. */
static const char *fact_of(hwloc_topology_t machine, int kind, const char *name)
{
    unsigned count = 0;
    struct hwloc_info_s *facts = NULL;
    hwloc_cpukinds_get_info(machine, (unsigned)kind, NULL, NULL, &count, &facts, 0);
    for (unsigned i = 0; i < count; i++)
        if (strcmp(facts[i].name, name) == 0)
            return facts[i].value;
    return NULL;
}

/* hwloc sorts the kinds from the slowest to the fastest, if it can. */
static bool is_efficiency_core(hwloc_topology_t machine, hwloc_obj_t core)
{
    const int kind = hwloc_cpukinds_get_by_cpuset(machine, core->cpuset, 0);
    const int fastest = hwloc_cpukinds_get_nr(machine, 0) - 1;
    if (kind < 0 || fastest < 1)
        return false;
    const char *type = fact_of(machine, kind, "CoreType");
    if (type)
        return strcmp(type, "IntelCore") != 0;

    static const char *const speeds[] = {"LinuxCapacity", "FrequencyMaxMHz"};
    for (size_t i = 0; i < sizeof speeds / sizeof *speeds; i++) {
        const char *own = fact_of(machine, kind, speeds[i]);
        const char *best = fact_of(machine, fastest, speeds[i]);
        if (own && best && strcmp(own, best) != 0)
            return strtod(own, NULL) < EFFICIENCY_CORE_SPEED * strtod(best, NULL);
    }
    int order = -1; /* all that macOS and Windows tell */
    hwloc_cpukinds_get_info(machine, (unsigned)kind, NULL, &order, NULL, NULL, 0);
    return order == 0 && !fact_of(machine, kind, "FrequencyBaseMHz");
}

static void read_caches(hwloc_obj_t core, lk_topology *topology)
{
    size_t *const levels[] = {&topology->l1_bytes, &topology->l2_bytes, &topology->l3_bytes};
    for (hwloc_obj_t above = core; above; above = above->parent) {
        if (!hwloc_obj_type_is_dcache(above->type) || above->attr->cache.depth > 3)
            continue;
        *levels[above->attr->cache.depth - 1] = (size_t)above->attr->cache.size;
        if (!topology->cache_line_bytes)
            topology->cache_line_bytes = above->attr->cache.linesize;
    }
}

static void read_cores(hwloc_topology_t machine, hwloc_cpuset_t cpus, lk_topology *topology)
{
    /* Some systems, such as macOS, have no affinity to ask for. */
    if (hwloc_get_cpubind(machine, cpus, HWLOC_CPUBIND_THREAD) != 0)
        hwloc_bitmap_fill(cpus);
    add_openmp_places(cpus);
    topology->logical_cpus =
        (size_t)hwloc_get_nbobjs_inside_cpuset_by_type(machine, cpus, HWLOC_OBJ_PU);

    const int depth = hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE);
    hwloc_obj_t core = NULL, typical = NULL;
    while ((core = hwloc_get_next_obj_covering_cpuset_by_depth(machine, cpus, depth, core))) {
        const bool efficient = is_efficiency_core(machine, core);
        if (!typical || (!efficient && !topology->performance_cores))
            typical = core;
        topology->efficiency_cores += efficient;
        topology->performance_cores += !efficient;
        topology->physical_cores++;
    }
    read_caches(typical, topology);
}

/* No core is counted if hwloc fails. */
static lk_topology read_topology(unsigned long flags)
{
    lk_topology topology = {.size = sizeof topology};
    hwloc_topology_t machine;
    if (hwloc_topology_init(&machine) != 0)
        return topology;
    hwloc_topology_set_flags(machine, flags);
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    if (cpus && hwloc_topology_load(machine) == 0)
        read_cores(machine, cpus, &topology);
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(machine);
    return topology;
}

size_t lk_usable_cores(void)
{
    /* Only to learn the cores' types does hwloc need to move the thread to each CPU in turn. */
    size_t cores = read_topology(HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING).physical_cores;
    return cores ? cores : 1;
}

lk_status lk_topology_describe(lk_topology *topology)
{
    if (!LK_IS_SIZED(topology))
        return LK_ERR_ARGUMENT;
    const lk_topology found = read_topology(0);
    if (!found.physical_cores)
        return LK_ERR_UNSUPPORTED;
    const double quota = lk_cpu_quota("");
    *topology = found;
    topology->cpu_quota = quota < INFINITY ? quota : 0;
    return LK_OK;
}

lk_team_sizes lk_openmp_team_sizes(void)
{
    lk_affinity affinity;
    lk_affinity_save(&affinity);
    lk_team_sizes sizes = {(size_t)omp_get_thread_limit(), (size_t)omp_get_max_threads()};
    lk_affinity_restore(&affinity);
    return sizes;
}
