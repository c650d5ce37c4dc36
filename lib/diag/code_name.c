/* Naming an address. dladdr() knows only exported functions, and callbacks are mostly static. */
#include <gyre/stats.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef ElfW(Ehdr) file_header;
typedef ElfW(Shdr) section;
typedef ElfW(Sym) symbol;

typedef struct image {
    const char *bytes;
    size_t size;
} image;

/* The file may have been replaced since it was loaded, so every offset is checked. */
static const void *part_of(image file, size_t offset, size_t size)
{
    return offset <= file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

/* A compiler names the aliases, copies and parts of a function with suffixes, such as .localalias, .isra.0 or .cold. */
static void copy_name(const char *name, size_t limit_bytes, char *text, size_t size)
{
    size_t length = strnlen(name, limit_bytes);
    const char *suffix = memchr(name, '.', length);
    snprintf(text, size, "%.*s", (int)(suffix ? (size_t)(suffix - name) : length), name);
}

static bool name_from_table(image file, const section *table, const section *strings, uintptr_t address, char *text,
                            size_t size)
{
    const symbol *symbols = part_of(file, table->sh_offset, table->sh_size);
    const char *names = part_of(file, strings->sh_offset, strings->sh_size);
    for (size_t i = 0; symbols && names && i < table->sh_size / sizeof *symbols; i++) {
        const symbol *one = &symbols[i];
        if (ELF64_ST_TYPE(one->st_info) == STT_FUNC && address - one->st_value < one->st_size &&
            one->st_name < strings->sh_size) {
            copy_name(names + one->st_name, strings->sh_size - one->st_name, text, size);
            return true;
        }
    }
    return false;
}

static void name_from_image(image file, uintptr_t address, char *text, size_t size)
{
    const file_header *header = part_of(file, 0, sizeof *header);
    const section *sections = header ? part_of(file, header->e_shoff, header->e_shnum * sizeof *sections) : NULL;
    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        const section *table = &sections[i];
        if ((table->sh_type == SHT_SYMTAB || table->sh_type == SHT_DYNSYM) && table->sh_link < header->e_shnum &&
            name_from_table(file, table, &sections[table->sh_link], address, text, size))
            return;
    }
}

static void name_from_file(const char *path, uintptr_t address, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct stat info;
    void *bytes = fstat(fd, &info) < 0 ? MAP_FAILED : mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return;
    name_from_image((image){bytes, (size_t)info.st_size}, address, text, size);
    munmap(bytes, (size_t)info.st_size);
}

char *gyre_code_name(const void *code, char *text, size_t size)
{
    Dl_info info;
    void *found = NULL;
    if (!dladdr1(code, &info, &found, RTLD_DL_LINKMAP)) {
        snprintf(text, size, "%p", code);
        return text;
    }
    const struct link_map *object = found;
    uintptr_t address = (uintptr_t)code - object->l_addr;
    snprintf(text, size, "%s+%#zx", basename(info.dli_fname), (size_t)address);
    name_from_file(*object->l_name ? object->l_name : "/proc/self/exe", address, text, size);
    return text;
}
