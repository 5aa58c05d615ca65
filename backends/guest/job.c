/* The job as bytes: a header, the filter, then NUL-terminated strings. No text is ever quoted. */
#include "backends/guest/job.h"

#include "backends/base/fd.h"

#include <sys/mman.h>
#include <unistd.h>

enum { LARGEST_JOB = 64 << 20 };

struct header {
    struct guest_settings settings;
    size_t filter_length, argument_count;
};

static void append_strings(struct builder *bytes, const struct strings *strings)
{
    for_each (text, strings)
        builder_append(bytes, *text, strlen(*text) + 1);
}

int guest_job_write(const struct guest_job *job, struct arena *arena, struct error *error)
{
    struct header header = {job->settings, job->filter.length, job->argv.count};
    struct builder bytes = {.arena = arena};
    builder_append(&bytes, (const char *)&header, sizeof header);
    builder_append(&bytes, (const char *)job->filter.code,
                   job->filter.length * sizeof *job->filter.code);
    builder_append(&bytes, job->cwd, strlen(job->cwd) + 1);
    append_strings(&bytes, &job->argv);
    append_strings(&bytes, &job->environment);
    auto_fd file = memfd_create("job", MFD_CLOEXEC);
    if (file >= 0 && fd_write_all(file, bytes.data, bytes.length) && lseek(file, 0, SEEK_SET) == 0)
        return fd_take(&file);
    error_set_errno(error, "cannot write the guest's job");
    return -1;
}

bool guest_job_read(struct guest_job *job, int file, struct arena *arena, struct error *error)
{
    struct header header;
    size_t size = 0;
    const char *bytes = fd_read_all(arena, file, LARGEST_JOB, &size);
    if (!bytes || size < sizeof header)
        return fail_errno(error, "the guest cannot read its job");
    memcpy(&header, bytes, sizeof header);
    if (header.filter_length >= (size - sizeof header) / sizeof *job->filter.code)
        return fail(error, "the guest's job is cut short");
    const struct sock_filter *code = (const void *)(bytes + sizeof header);
    *job = (struct guest_job){.settings = header.settings,
                              .filter = {code, header.filter_length},
                              .cwd = (const char *)(code + header.filter_length)};
    for (const char *at = job->cwd + strlen(job->cwd) + 1; at < bytes + size;
         at += strlen(at) + 1) {
        struct strings *list =
            job->argv.count < header.argument_count ? &job->argv : &job->environment;
        vector_push(arena, list, at);
    }
    return job->argv.count > 0 || fail(error, "the guest's job is cut short");
}
