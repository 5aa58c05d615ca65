#include "backends/base/version.h"

#include <link.h>
#include <sodium.h>

/* The first object is the executable itself. The linker puts a note with a hash of it there. */
static int find_build_id(struct dl_phdr_info *object, size_t size, void *found)
{
    struct build_id *id = found;
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers. */
        const unsigned char *notes = (const unsigned char *)(object->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; segment->p_type == PT_NOTE && at < segment->p_memsz;) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
            at += sizeof *note + ((note->n_namesz + 3) & ~3U);
            if (note->n_type == NT_GNU_BUILD_ID && 2 * (size_t)note->n_descsz < sizeof id->text)
                sodium_bin2hex(id->text, sizeof id->text, notes + at, note->n_descsz);
            at += (note->n_descsz + 3) & ~3U;
        }
    }
    return 1;
}

struct build_id version_build_id(void)
{
    struct build_id id = {0};
    dl_iterate_phdr(find_build_id, &id);
    return id;
}
