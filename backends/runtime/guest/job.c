/* The job as bytes: a header, the filter, then NUL-terminated strings. No text is ever quoted. */
#include "backends/runtime/guest/job.h"

#include "backends/base/fd.h"
#include "backends/runtime/jail/jail.h"

#include <sys/mman.h>
#include <unistd.h>

#define LISTS_OF(job)                                                                              \
    {                                                                                              \
        &(job)->argv, &(job)->environment, &(job)->endpoints, &(job)->published, &(job)->writable, \
            &(job)->shared, &(job)->aliases, &(job)->runnable                                      \
    }

enum { LISTS = 8 };

struct header {
    struct guest_settings settings;
    size_t filter_length, counts[LISTS];
};

bool guest_job_plan(struct guest_job *job, const struct jail *jail, struct error *error)
{
    const struct policy *policy = jail->job->policy;
    const struct streams *streams = &jail->streams;
    struct arena *arena = jail->job->arena;
    *job = (struct guest_job){
        .settings = {.uid = policy->uid,
                     .gid = policy->gid,
                     .umask = umask(0),
                     .pids = policy->pids,
                     .memory_bytes = policy->memory_bytes,
                     .blocked = jail->caller_mask,
                     .has_terminal = streams->terminal.outer >= 0,
                     .one_output =
                         streams->kinds[2] == STREAM_PIPE && streams->outputs[1].pipe < 0},
        .cwd = jail->plan.cwd,
        .environment = jail->plan.environment,
    };
    umask(job->settings.umask);
    sigemptyset(&job->settings.ignored);
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&job->settings.ignored, number);
    }
    for (const char *const *argument = jail->job->argv; *argument; argument++)
        vector_push(arena, &job->argv, *argument);
    return filter_for_guest(&job->filter, arena, policy, error);
}

int guest_job_write(const struct guest_job *job, struct arena *arena, struct error *error)
{
    const struct strings *const lists[LISTS] = LISTS_OF(job);
    struct header header = {job->settings, job->filter.length, {0}};
    struct builder bytes = {.arena = arena};
    for (size_t i = 0; i < LISTS; i++)
        header.counts[i] = lists[i]->count;
    builder_append(&bytes, (const char *)&header, sizeof header);
    builder_append(&bytes, (const char *)job->filter.code,
                   job->filter.length * sizeof *job->filter.code);
    builder_append(&bytes, job->cwd, strlen(job->cwd) + 1);
    for_each_in (list, lists)
        for_each (text, *list)
            builder_append(&bytes, *text, strlen(*text) + 1);
    auto_fd file = memfd_create("job", MFD_CLOEXEC);
    if (file >= 0 && fd_write_all(file, bytes.data, bytes.length) && lseek(file, 0, SEEK_SET) == 0)
        return fd_take(&file);
    error_set_errno(error, "cannot write the guest's job");
    return -1;
}

bool guest_job_parse(struct guest_job *job, const char *bytes, size_t size, struct arena *arena,
                     struct error *error)
{
    struct header header;
    if (!bytes || size < sizeof header)
        return fail(error, "the guest cannot read its job");
    memcpy(&header, bytes, sizeof header);
    if (header.filter_length >= (size - sizeof header) / sizeof *job->filter.code)
        return fail(error, "the guest's job is cut short");
    const struct sock_filter *code = (const void *)(bytes + sizeof header);
    *job = (struct guest_job){.settings = header.settings,
                              .filter = {code, header.filter_length},
                              .cwd = (const char *)(code + header.filter_length),
                              .bytes = bytes,
                              .size = size};
    struct strings *const lists[LISTS] = LISTS_OF(job);
    const char *at = job->cwd + strlen(job->cwd) + 1;
    for (size_t i = 0; i < LISTS; i++)
        for (; lists[i]->count < header.counts[i] && at < bytes + size; at += strlen(at) + 1)
            vector_push(arena, lists[i], at);
    return job->argv.count > 0 || fail(error, "the guest's job is cut short");
}
