/* Loads libarchive with dlopen(3). It is never unloaded. */
#include "backends/base/libarchive.h"

#include <dlfcn.h>

#define LIBRARY "libarchive.so.13"

bool libarchive_load(struct libarchive *library, struct error *error)
{
    void *handle = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    bool loaded = handle != NULL;
#define AS_LOOKUP(name)                                                                            \
    loaded = loaded && (library->archive_##name = dlsym(handle, "archive_" #name));
    LIBARCHIVE_FUNCTIONS(AS_LOOKUP)
    if (loaded)
        return true;
    error_set(error, "cannot load libarchive: %s", dlerror());
    return fail_advising(error, "install it, as with `sudo apt-get install libarchive13`");
}

struct archive *libarchive_reader(const struct libarchive *library)
{
    struct archive *reader = library->archive_read_new();
    library->archive_read_support_filter_gzip(reader);
    library->archive_read_support_filter_bzip2(reader);
    library->archive_read_support_filter_xz(reader);
    library->archive_read_support_filter_zstd(reader);
    return reader;
}

const char *libarchive_error(const struct libarchive *library, struct archive *archive)
{
    const char *text = library->archive_error_string(archive);
    return text ? text : "it is damaged";
}
