/* Pinning the thread and naming the CPU, by hwloc. */
#include "harness.h"

#include <hwloc.h>
#include <stdio.h>
#include <time.h>

static hwloc_topology_t topology;
static hwloc_cpuset_t allowed;
static hwloc_obj_t processor;

static void choose_processor(void)
{
    if (processor)
        return;
    allowed = hwloc_bitmap_alloc();
    if (hwloc_topology_init(&topology) || hwloc_topology_load(topology) || !allowed ||
        hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD))
        bench_fail("hwloc cannot read this machine's topology");
    /* The first core serves most interrupts, and the last ones of a hybrid CPU are slow. */
    hwloc_obj_t core = hwloc_get_obj_inside_cpuset_by_type(topology, allowed, HWLOC_OBJ_CORE, 1);
    int index = hwloc_bitmap_first(core ? core->cpuset : allowed);
    processor = hwloc_get_pu_obj_by_os_index(topology, (unsigned)index);
    if (!processor)
        bench_fail("hwloc does not know processor %d", index);
}

static const char *fact(const char *name, const char *otherwise)
{
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, processor);
    const char *value = package ? hwloc_obj_get_info_by_name(package, name) : NULL;
    return value ? value : otherwise;
}

/* With its family and model, since a virtual machine often hides the rest of the name. */
const char *machine_cpu(void)
{
    static char name[160];
    choose_processor();
    snprintf(name, sizeof name, "%s (%s/%s)", fact("CPUModel", "CPU"),
             fact("CPUFamilyNumber", fact("CPUImplementer", "?")),
             fact("CPUModelNumber", fact("CPUPart", "?")));
    return name;
}

void machine_pin(bool pinned)
{
    choose_processor();
    if (hwloc_set_cpubind(topology, pinned ? processor->cpuset : allowed, HWLOC_CPUBIND_THREAD))
        bench_fail("hwloc cannot pin the thread");
}

double machine_thread_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
