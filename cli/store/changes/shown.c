/* shown/ has a file for each terminal, session and workspace, named DEVICE-BIRTH-HASH. Later
 * terminals reuse a device number, so BIRTH, the time of the terminal's creation, tells them
 * apart. */
#include "cli/store/changes/shown.h"

#include "backends/base/fd.h"
#include "backends/base/store.h"
#include "cli/store/changes/fields.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define FORMAT "bx shown 2"
#define SANDBOX_FORMAT "bx shown sandbox 1"

enum { FIRST_PTS_MAJOR = 136 };

/* Finds the terminal of one of the standard streams, or else the controlling terminal. */
static bool find_terminal(struct arena *arena, struct stat *info)
{
    unsigned device;
    for (int stream = STDERR_FILENO; stream >= 0; stream--)
        if (isatty(stream) && fstat(stream, info) == 0 && info->st_rdev != makedev(5, 0))
            return true;
    auto_fd own = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return own >= 0 && ioctl(own, TIOCGDEV, &device) == 0 && major(device) == FIRST_PTS_MAJOR &&
           stat(text_format(arena, "/dev/pts/%u", minor(device)), info) == 0;
}

struct terminal {
    int store; /* -1 if there is no terminal */
    const char *device, *prefix;
};

static struct terminal open_terminal(struct arena *arena)
{
    struct stat info;
    struct error unused;
    if (!find_terminal(arena, &info))
        return (struct terminal){-1};
    const char *device =
        text_format(arena, "%ju.%ju-", (uintmax_t)info.st_dev, (uintmax_t)info.st_rdev);
    return (struct terminal){
        kept_store(arena, "shown", &unused), device,
        text_format(arena, "%s%jd-", device, (intmax_t)nanoseconds_of(info.st_ctim))};
}

/* Returns a text that identifies a run's changes. That is its top layer, which a step that changes
 * nothing does not alter. A live sandbox stores the same changes in one run after another, and so
 * there it is a digest of them. */
static const char *content_of(const struct kept *kept)
{
    struct builder all = {.arena = kept->arena};
    if (!kept->sandbox)
        return kept_top(kept) ? kept_top(kept) : "";
    for_each (change, &kept->changes) {
        if (!change_kind(change))
            continue;
        fields_put_text(&all, change->path);
        fields_put_number(&all, change->new.mode);
        fields_put_number(&all, S_ISREG(change->new.mode) ? change->new.changed_ns : 0);
        fields_put_text(&all, change->new.link);
    }
    return store_digest(kept->arena, builder_text(&all), all.length);
}

/* What was shown of each sandbox is also recorded apart, since it is applied by its name. */
static const char *record_of_sandbox(const struct terminal *terminal, const struct kept *kept)
{
    return text_format(kept->arena, "%ssandbox-%s", terminal->prefix, kept->sandbox_id);
}

static const char *shown_of_sandbox(const struct terminal *terminal, const struct kept *kept)
{
    struct fields fields =
        fields_read(kept->arena, terminal->store, record_of_sandbox(terminal, kept));
    return text_equal(fields_take_text(&fields), SANDBOX_FORMAT) ? fields_take_text(&fields) : NULL;
}

/* Returns the id of the next run that was shown on this terminal and that the user could mean
 * instead of `kept`, or NULL. It also removes the records of earlier terminals with the same device
 * number. */
static const char *next_shown(const struct terminal *terminal, DIR *dir, const struct kept *kept,
                              const char **name, const char **content)
{
    struct arena *arena = kept->arena;
    for (const struct dirent *entry; dir && (entry = dir_next(dir));) {
        if (!text_after(entry->d_name, terminal->prefix)) {
            if (text_after(entry->d_name, terminal->device))
                unlinkat(terminal->store, entry->d_name, 0);
            continue;
        }
        struct fields fields = fields_read(arena, terminal->store, *name = entry->d_name);
        struct kept shown = {0};
        const char **const texts[] = {&shown.id, content, &shown.workspace, &shown.cwd,
                                      &shown.session};
        bool known = text_equal(fields_take_text(&fields), FORMAT);
        for_each_in (text, texts)
            **text = fields_take_text(&fields);
        if (known && (kept_is_same_project(&shown, kept) ||
                      kept_is_of_cwd(&shown, path_real(arena, "."), kept->session)))
            return shown.id;
    }
    return NULL;
}

/* A record is removed once its run is forgotten. If the run was shown, its remainder counts as
 * shown too. */
void shown_update(const struct kept *kept, bool remains)
{
    const char *name;
    const char *content;
    struct error unused;
    bool seen = false;
    struct terminal terminal = open_terminal(kept->arena);
    auto_fd store = terminal.store;
    auto_fd runs = store < 0 ? -1 : kept_store(kept->arena, "runs", &unused);
    auto_dir dir = runs < 0 ? NULL : dir_open(store, ".");
    while (next_shown(&terminal, dir, kept, &name, &content)) {
        seen |= text_equal(content, content_of(kept));
        if (!remains && (!*content || kept_read(kept->arena, runs, content).forgotten))
            unlinkat(store, name, 0);
    }
    const char *own = store >= 0 && kept->sandbox ? shown_of_sandbox(&terminal, kept) : NULL;
    seen |= own && text_equal(own, content_of(kept));
    if (own && !remains)
        unlinkat(store, record_of_sandbox(&terminal, kept), 0);
    struct kept rest = {.directory = -1};
    if (remains && seen && kept_find(&rest, kept->arena, kept->id, NULL, &seen, &unused) && seen)
        shown_remember(&rest);
    fd_close(&rest.directory);
}

void shown_remember(const struct kept *kept)
{
    struct builder out = {.arena = kept->arena};
    struct terminal terminal = open_terminal(kept->arena);
    auto_fd store = terminal.store;
    const char *const texts[] = {FORMAT,          kept->id,  content_of(kept),
                                 kept->workspace, kept->cwd, kept->session};
    if (store < 0)
        return;
    for_each_in (text, texts)
        fields_put_text(&out, *text);
    const char *name;
    const char *content;
    auto_dir dir = dir_open(store, ".");
    while (next_shown(&terminal, dir, kept, &name, &content))
        unlinkat(store, name, 0);
    store_put(store,
              text_format(kept->arena, "%s%s", terminal.prefix,
                          store_digest(kept->arena, out.data, out.length)),
              out.data, out.length);
    if (!kept->sandbox)
        return;
    out.length = 0;
    fields_put_text(&out, SANDBOX_FORMAT);
    fields_put_text(&out, texts[2]);
    store_put(store, record_of_sandbox(&terminal, kept), out.data, out.length);
}

static bool check_sandbox(const struct terminal *terminal, const struct kept *kept,
                          struct error *error)
{
    const char *shown = terminal->store < 0 ? NULL : shown_of_sandbox(terminal, kept);
    if (!shown || text_equal(shown, content_of(kept)))
        return true;
    error_set(error,
              "the sandbox %s has changed since `bx diff` showed it on this terminal, so nothing "
              "was applied",
              kept->sandbox);
    return fail_advising(error, "look again with `bx diff %s`, or name the run: bx apply %s",
                         kept->sandbox, kept->id);
}

bool shown_check(const struct kept *kept, bool by_name, struct error *error)
{
    const char *name;
    const char *content;
    struct terminal terminal = open_terminal(kept->arena);
    auto_fd store = terminal.store;
    if (by_name)
        return check_sandbox(&terminal, kept, error);
    auto_dir dir = store < 0 ? NULL : dir_open(store, ".");
    for (const char *id; (id = next_shown(&terminal, dir, kept, &name, &content));) {
        if (text_equal(content, content_of(kept)))
            continue;
        error_set(error,
                  "the kept run has changed since `bx diff` showed %s on this terminal, so nothing "
                  "was applied",
                  id);
        return fail_advising(error, "look again with `bx diff`, or name the run: bx apply %s",
                             kept->id);
    }
    return true;
}
