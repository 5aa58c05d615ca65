/* Follows DT_NEEDED through the objects that the loader has mapped. */
#include "backends/base/libraries.h"

#include "backends/base/path.h"

#include <link.h>
#include <sys/auxv.h>

static void add_needed(struct arena *arena, struct own_libraries *own,
                       const struct link_map *object)
{
    const char *names = NULL;
    for (const ElfW(Dyn) *tag = object->l_ld; tag && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_STRTAB)
            names = (const char *)tag->d_un.d_ptr; // NOLINT(performance-no-int-to-ptr)
    for (const ElfW(Dyn) *tag = object->l_ld; names && tag->d_tag != DT_NULL; tag++) {
        for (const struct link_map *each = _r_debug.r_map; tag->d_tag == DT_NEEDED && each;
             each = each->l_next) {
            if (each->l_addr == getauxval(AT_BASE) ||
                strings_contain(&own->libraries, each->l_name) ||
                !text_equal(path_name(each->l_name), names + tag->d_un.d_val))
                continue;
            vector_push(arena, &own->libraries, each->l_name);
            add_needed(arena, own, each);
        }
    }
}

struct own_libraries libraries_of_self(struct arena *arena)
{
    struct own_libraries own = {0};
    for (const struct link_map *each = _r_debug.r_map; each; each = each->l_next)
        if (each->l_addr == getauxval(AT_BASE) && *each->l_name == '/')
            own.loader = each->l_name;
    if (own.loader)
        add_needed(arena, &own, _r_debug.r_map);
    return own;
}
