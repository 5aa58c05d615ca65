/* Spreads concurrent runs over the cores. A run reserves a core by binding an abstract socket:
 * every bx in the network namespace sees that, and the kernel drops it with its owner. A
 * reservation is only advice. */
#include "backends/runtime/limits/cores.h"

#include "backends/api/policy.h"
#include "backends/base/fd.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Past this many runs on each core, the choice no longer matters. */
enum { RUNS_PER_CORE = 4 };

static bool reserve(struct cores *cores, int *spare, size_t core, int turn)
{
    if (*spare < 0)
        *spare = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*spare < 0 || cores->reservation_count == MOST_RESERVATIONS)
        return true;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length =
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "bx-core-%zu-%d", core, turn);
    size_t size = offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length;
    if (bind(*spare, (struct sockaddr *)&name, (socklen_t)size) < 0)
        return false;
    cores->reservations[cores->reservation_count++] = fd_take(spare);
    return true;
}

void cores_choose(struct cores *cores, uint64_t millicores)
{
    *cores = (struct cores){0};
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    cores->allowed = allowed;
    uint64_t wanted = (millicores + 999) / 1000;
    if (millicores == NO_LIMIT || wanted >= (uint64_t)CPU_COUNT(&allowed)) {
        cores->set = allowed;
        cores->pinned = millicores != NO_LIMIT;
        return;
    }
    /* The present core comes last, since init is about to use it. */
    size_t first = (size_t)sched_getcpu() + 1;
    auto_fd spare = -1;
    for (int turn = 0; wanted > 0; turn++) {
        for (size_t i = 0; i < CPU_SETSIZE && wanted > 0; i++) {
            size_t core = (first + i) % CPU_SETSIZE;
            if (CPU_ISSET(core, &allowed) && !CPU_ISSET(core, &cores->set) &&
                (turn == RUNS_PER_CORE || reserve(cores, &spare, core, turn))) {
                CPU_SET(core, &cores->set);
                wanted--;
            }
        }
    }
    cores->pinned = true;
}

void cores_release(struct cores *cores)
{
    while (cores->reservation_count > 0)
        fd_close(&cores->reservations[--cores->reservation_count]);
}

static bool is_narrowed(const struct cores *cores)
{
    return !CPU_EQUAL(&cores->set, &cores->allowed);
}

void cores_stay(const struct cores *cores)
{
    cpu_set_t here;
    int current = sched_getcpu();
    if (!is_narrowed(cores) || current < 0)
        return;
    CPU_ZERO(&here);
    CPU_SET((size_t)current, &here);
    sched_setaffinity(0, sizeof here, &here);
}

void cores_roam(const struct cores *cores)
{
    if (is_narrowed(cores))
        sched_setaffinity(0, sizeof cores->allowed, &cores->allowed);
}

void cores_send_off(const struct cores *cores, pid_t command)
{
    if (is_narrowed(cores))
        sched_setaffinity(command, sizeof cores->set, &cores->set);
    cores_roam(cores);
}

const char *cores_list(const struct cores *cores, struct arena *arena)
{
    struct builder list = {.arena = arena};
    for (size_t first = 0; first < CPU_SETSIZE; first++) {
        if (!CPU_ISSET(first, &cores->set))
            continue;
        size_t last = first;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, &cores->set))
            last++;
        builder_format(&list, "%s%zu", list.length ? "," : "", first);
        if (last > first)
            builder_format(&list, "-%zu", last);
        first = last;
    }
    return text_format(arena, "%s\n", builder_text(&list));
}
