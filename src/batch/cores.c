/* Counts physical cores. A core's second hardware thread shares its vector units and its caches,
 * which one step already fills. */
#include "batch/system.h"

#include <hwloc.h>
#include <omp.h>
#include <stdlib.h>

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

static size_t count_cores(hwloc_topology_t topology, hwloc_cpuset_t cpus)
{
    /* Some systems, such as macOS, have no affinity to ask for. */
    if (hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) != 0)
        hwloc_bitmap_fill(cpus);
    add_openmp_places(cpus);
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    size_t cores = 0;
    hwloc_obj_t core = NULL;
    while ((core = hwloc_get_next_obj_covering_cpuset_by_depth(topology, cpus, depth, core)))
        cores++;
    return cores;
}

size_t lk_usable_cores(void)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return 1;
    /* Without this flag, hwloc moves the calling thread to each CPU in turn. */
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    size_t cores = cpus && hwloc_topology_load(topology) == 0 ? count_cores(topology, cpus) : 0;
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(topology);
    return cores ? cores : 1;
}

lk_team_sizes lk_openmp_team_sizes(void)
{
    lk_affinity affinity;
    lk_affinity_save(&affinity);
    lk_team_sizes sizes = {(size_t)omp_get_thread_limit(), (size_t)omp_get_max_threads()};
    lk_affinity_restore(&affinity);
    return sizes;
}
