#include "symbols.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Loaded objects ------------------------------------------------------ */

typedef struct dl_phdr_info object;

typedef struct {
    uintptr_t address; /* or, if that is 0, */
    size_t skipped;    /* the object after so many others */
    object found;
} search;

static const ElfW(Phdr) * segment_at(const object *o, uint32_t type, uintptr_t address)
{
    for (const ElfW(Phdr) *each = o->dlpi_phdr; each < o->dlpi_phdr + o->dlpi_phnum; each++)
        if (each->p_type == type && address - o->dlpi_addr - each->p_vaddr < each->p_memsz)
            return each;
    return NULL;
}

static int visit(object *o, size_t size, void *context)
{
    (void)size;
    search *s = context;
    s->found = (object){.dlpi_addr = o->dlpi_addr,
                        .dlpi_name = o->dlpi_name,
                        .dlpi_phdr = o->dlpi_phdr,
                        .dlpi_phnum = o->dlpi_phnum};
    return s->address ? segment_at(o, PT_LOAD, s->address) != NULL : s->skipped-- == 0;
}

static bool object_at(const void *address, object *out)
{
    search s = {.address = (uintptr_t)address};
    const bool found = address && dl_iterate_phdr(visit, &s);
    *out = s.found;
    return found;
}

#if !defined(LKP_LINKED)

static void *symbol_in(const object *o, const char *name)
{
    void *library = dlopen(*o->dlpi_name ? o->dlpi_name : NULL, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = library ? dlsym(library, name) : NULL;
    if (library)
        dlclose(library);
    return symbol;
}

void *lkp_symbol_near(const void *address, const char *name)
{
    object o;
    return object_at(address, &o) ? symbol_in(&o, name) : NULL;
}

void *lkp_symbol_behind(const void *ours, const void *caller, const char *name)
{
    /* A process may hold several copies of ggml, so the caller's own comes first. After a tail call
     * there is no telling who that was. */
    void *symbol = lkp_symbol_near(caller, name);
    for (size_t i = 0; !symbol || symbol == ours; i++) {
        search s = {.skipped = i};
        if (!dl_iterate_phdr(visit, &s))
            return NULL;
        symbol = symbol_in(&s.found, name);
    }
    return symbol;
}

#endif

/* ---- Their files --------------------------------------------------------- */

/* The loader maps no section headers and no local symbols, so they are read from the file. */
typedef struct {
    object loaded;
    const char *bytes;
    size_t size;
    const Elf64_Shdr *sections;
    size_t section_count;
} elf_file;

static const void *part(const elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset ? file->bytes + offset : NULL;
}

/* A library may have been replaced on disk since it was loaded. Its segments then differ. */
static bool is_the_loaded_one(const elf_file *file, const Elf64_Ehdr *header)
{
    const size_t size = file->loaded.dlpi_phnum * sizeof(Elf64_Phdr);
    const void *segments = part(file, header->e_phoff, size);
    return segments && memcmp(segments, file->loaded.dlpi_phdr, size) == 0;
}

/* On failure the file has no sections. Close it in any case. */
static elf_file open_file_at(const void *address)
{
    elf_file file = {0};
    if (!object_at(address, &file.loaded))
        return file;
    const char *path = *file.loaded.dlpi_name ? file.loaded.dlpi_name : "/proc/self/exe";
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return file;
    struct stat status;
    void *bytes = fstat(descriptor, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : MAP_FAILED;
    close(descriptor);
    if (bytes == MAP_FAILED)
        return file;
    file.bytes = bytes;
    file.size = (size_t)status.st_size;
    const Elf64_Ehdr *header = part(&file, 0, sizeof *header);
    if (header && is_the_loaded_one(&file, header))
        file.sections = part(&file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
    file.section_count = file.sections ? header->e_shnum : 0;
    return file;
}

static void close_file(const elf_file *file)
{
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
}

/* Entry i of a section, or NULL past its end. */
static const void *entry(const elf_file *file, size_t section, size_t i, size_t size)
{
    const Elf64_Shdr *header = section < file->section_count ? &file->sections[section] : NULL;
    return header && i < header->sh_size / size ? part(file, header->sh_offset + i * size, size)
                                                : NULL;
}

static bool name_starts(const elf_file *file, size_t table, const Elf64_Sym *symbol,
                        const char *start, size_t length)
{
    const size_t names = file->sections[table].sh_link;
    const char *name = entry(file, names, symbol->st_name, 1);
    return name && entry(file, names, symbol->st_name + length - 1, 1) &&
           memcmp(name, start, length) == 0;
}

bool lkp_is_in_function(const void *address, const char *prefix)
{
    const elf_file file = open_file_at(address);
    const uintptr_t offset = (uintptr_t)address - file.loaded.dlpi_addr;
    bool found = false;
    for (size_t table = 0; table < file.section_count; table++) {
        if (file.sections[table].sh_type != SHT_SYMTAB &&
            file.sections[table].sh_type != SHT_DYNSYM)
            continue;
        const Elf64_Sym *symbol;
        for (size_t i = 0; (symbol = entry(&file, table, i, sizeof *symbol)); i++)
            found |= offset - symbol->st_value < symbol->st_size &&
                     name_starts(&file, table, symbol, prefix, strlen(prefix));
    }
    close_file(&file);
    return found;
}

/* The loader makes the whole pages of the RELRO segment read-only once it has filled them. */
static bool write_slot(const object *o, uintptr_t slot, void *function)
{
    const uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE), page = slot & ~(page_size - 1);
    const bool is_locked = segment_at(o, PT_GNU_RELRO, page + page_size - 1) != NULL;
    if (is_locked && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n((void **)slot, function, __ATOMIC_RELEASE);
    return !is_locked || mprotect((void *)page, page_size, PROT_READ) == 0;
}

bool lkp_redirect_import(const void *address, const char *name, void *function)
{
    const elf_file file = open_file_at(address);
    bool redirected = false;
    for (size_t section = 0; section < file.section_count; section++) {
        if (file.sections[section].sh_type != SHT_RELA)
            continue;
        const size_t table = file.sections[section].sh_link;
        const Elf64_Rela *slot;
        for (size_t i = 0; (slot = entry(&file, section, i, sizeof *slot)); i++) {
            const Elf64_Sym *symbol =
                entry(&file, table, ELF64_R_SYM(slot->r_info), sizeof *symbol);
            if (symbol && name_starts(&file, table, symbol, name, strlen(name) + 1))
                redirected |=
                    write_slot(&file.loaded, file.loaded.dlpi_addr + slot->r_offset, function);
        }
    }
    close_file(&file);
    return redirected;
}
