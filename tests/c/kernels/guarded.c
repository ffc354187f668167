#define _DEFAULT_SOURCE /* MAP_ANONYMOUS */
#include "c/kernels/guarded.h"

#include <string.h>
#if defined(_WIN32)
#include <windows.h>
#elif defined(__wasi__)
#include <stdlib.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "support/runner.h"

#define ROOM ((size_t)1 << 20)
#define MARGIN (2 * GUARDED_ALIGNMENT)

/* Mappings are made once and used again, since a test makes millions of arrays. */
typedef struct {
    uint8_t *room;
    size_t start, end; /* of the array */
    size_t from, to;   /* of the array and the margins that fit */
    uint8_t junk;
} slot;

static slot slots[GUARDED_ARRAYS];
static size_t used;

static uint8_t *room_between_guards(void)
{
#if defined(_WIN32)
    size_t page = 4096;
    uint8_t *all = VirtualAlloc(NULL, ROOM + 2 * page, MEM_RESERVE, PAGE_NOACCESS);
    EXPECT(all && VirtualAlloc(all + page, ROOM, MEM_COMMIT, PAGE_READWRITE),
           "cannot map guard pages");
#elif defined(__wasi__) /* which cannot protect a page, so only the margins tell */
    size_t page = 4096;
    uint8_t *all = aligned_alloc(page, ROOM + 2 * page);
    EXPECT(all, "out of memory");
#else
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *all = mmap(NULL, ROOM + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(all != MAP_FAILED && mprotect(all + page, ROOM, PROT_READ | PROT_WRITE) == 0,
           "cannot map guard pages");
#endif
    return all + page;
}

void *guarded_array(size_t bytes, size_t offset, uint8_t junk)
{
    EXPECT(used < GUARDED_ARRAYS && bytes <= ROOM - MARGIN, "no room for %zu bytes", bytes);
    slot *s = &slots[used++];
    if (!s->room)
        s->room = room_between_guards();
    s->start = offset == AT_LAST_BYTE ? ROOM - bytes : offset;
    s->end = s->start + bytes;
    s->from = s->start < MARGIN ? 0 : s->start - MARGIN;
    s->to = s->end + MARGIN > ROOM ? ROOM : s->end + MARGIN;
    s->junk = junk;
    memset(s->room + s->from, junk, s->to - s->from);
    return s->room + s->start;
}

static bool untouched(const slot *s, size_t from, size_t to)
{
    uint8_t margin[MARGIN];
    memset(margin, s->junk, sizeof margin);
    return memcmp(s->room + from, margin, to - from) == 0;
}

bool guarded_release(void)
{
    bool intact = true;
    for (; used; used--) {
        const slot *s = &slots[used - 1];
        intact = intact && untouched(s, s->from, s->start) && untouched(s, s->end, s->to);
    }
    return intact;
}
