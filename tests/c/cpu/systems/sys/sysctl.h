/* Stands in for macOS's header, and answers from a list. */
typedef struct {
    const char *name, *text; /* without a text it is a number */
    int number;
} sysctl_entry;

static const sysctl_entry *played_sysctls; /* up to one without a name */

static int sysctlbyname(const char *name, void *value, size_t *size, void *written, size_t length)
{
    assert_true(!written && !length);
    for (const sysctl_entry *entry = played_sysctls; entry->name; entry++) {
        const size_t needed = entry->text ? strlen(entry->text) + 1 : sizeof entry->number;
        if (strcmp(name, entry->name) != 0 || needed > *size)
            continue;
        memcpy(value, entry->text ? (const void *)entry->text : &entry->number, needed);
        *size = needed;
        return 0;
    }
    return -1;
}
