/* The records of live sandboxes, and the locks that show which are alive. */
#include "cli/store/live/registry.h"

#include "backends/base/fd.h"
#include "backends/base/socket.h"
#include "backends/base/store.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define LIVE_STORE "live/v1"
#define SUFFIX ".json"

enum { LONGEST_NAME = 64, LARGEST_RECORD = 16 << 20 };

void live_entry_close(struct live_entry *entry)
{
    fd_close(&entry->directory);
    fd_close(&entry->file);
    json_decref(entry->record);
    entry->record = NULL;
}

/* "latest" names a kept run, wherever a sandbox's name can stand for one. */
bool live_name_is_valid(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length > 0 && name[length] && strchr("._-", name[length])))
        length++;
    return length > 0 && length <= LONGEST_NAME && !name[length] && !text_equal(name, "latest");
}

static const char *file_of(const struct live_entry *entry)
{
    return text_format(entry->arena, "%s" SUFFIX, entry->name);
}

static const char *socket_of(const struct live_entry *entry, const json_t *record)
{
    const char *id = json_text_at(record, "id");
    return text_format(entry->arena, "%s.sock", live_name_is_valid(id) ? id : "");
}

static json_t *read_record(const struct live_entry *entry)
{
    size_t length = 0;
    const char *text = fd_read_all(entry->arena, entry->file, LARGEST_RECORD, &length);
    json_t *record = text ? json_loadb(text, length, 0, NULL) : NULL;
    if (json_is_object(record))
        return record;
    json_decref(record);
    return json_object();
}

/* The last holder may have removed the file between the open and the lock. */
static bool lock_name(struct live_entry *entry)
{
    struct stat info = {0};
    while (info.st_nlink == 0) {
        fd_close(&entry->file);
        entry->file = openat(entry->directory, file_of(entry),
                             O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (entry->file < 0 ||
            fcntl(entry->file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0 ||
            fstat(entry->file, &info) < 0)
            return false;
    }
    return true;
}

/* A record without a lock is taken or removed only under this lock. On a file system that has none
 * for directories, that is left to chance. */
static void lock_directory(int directory, int operation)
{
    TEMP_FAILURE_RETRY(flock(directory, operation));
}

static bool take_name(struct live_entry *entry, struct error *error)
{
    if (!lock_name(entry)) {
        if (entry->file < 0 || errno != EAGAIN)
            return fail_errno(error, "cannot record the sandbox %s", entry->name);
        error_set(error, "the name %s is in use by a running sandbox", entry->name);
        return fail_advising(error, "choose another, or end it with `bx stop %s`", entry->name);
    }
    auto_json earlier = read_record(entry);
    if (json_object_size(earlier) > 0)
        unlinkat(entry->directory, socket_of(entry, earlier), 0);
    entry->record = json_object();
    return ftruncate(entry->file, 0) == 0 ||
           fail_errno(error, "cannot record the sandbox %s", entry->name);
}

bool live_claim(struct live_entry *entry, struct arena *arena, const char *name,
                struct error *error)
{
    *entry = (struct live_entry){
        arena, name ? name : text_format(arena, "bx-%s", text_unique_id(arena) + 8), -1, -1};
    if (!live_name_is_valid(entry->name)) {
        error_set(error, "'%.100s' cannot be a sandbox's name", entry->name);
        return fail_advising(error,
                             "use up to %d letters, digits and . _ -, starting with a letter or a "
                             "digit, and not 'latest'",
                             LONGEST_NAME);
    }
    entry->directory = store_require(arena, USER_STATE, LIVE_STORE, "live sandboxes", error);
    if (entry->directory < 0)
        return false;
    lock_directory(entry->directory, LOCK_EX);
    const bool taken = take_name(entry, error);
    lock_directory(entry->directory, LOCK_UN);
    return taken;
}

bool live_publish(const struct live_entry *entry, struct error *error)
{
    const char *text = json_line(entry->arena, json_incref(entry->record));
    return (lseek(entry->file, 0, SEEK_SET) == 0 && fd_write_all(entry->file, text, strlen(text)) &&
            ftruncate(entry->file, (off_t)strlen(text)) == 0) ||
           fail_errno(error, "cannot record the sandbox %s", entry->name);
}

int live_listen(const struct live_entry *entry, struct error *error)
{
    int listener = socket_listen_at(entry->directory, socket_of(entry, entry->record));
    if (listener < 0)
        error_set_errno(error, "cannot make a socket for the sandbox %s", entry->name);
    return listener;
}

void live_remove(const struct live_entry *entry)
{
    struct stat info;
    unlinkat(entry->directory, socket_of(entry, entry->record), 0);
    /* If somebody has deleted the record, the name may be another sandbox's by now. */
    if (fstat(entry->file, &info) < 0 || info.st_nlink > 0)
        unlinkat(entry->directory, file_of(entry), 0);
}

/* Makes no directory, and says nothing of one that is missing. */
static int open_directory(struct arena *arena)
{
    const char *path = path_in_user_directory(arena, USER_STATE, "bx/" LIVE_STORE);
    auto_fd directory = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat info;
    return directory >= 0 && fstat(directory, &info) == 0 && info.st_uid == geteuid()
               ? fd_take(&directory)
               : -1;
}

static bool read_entry(struct live_entry *entry, struct error *error)
{
    struct flock lock = {.l_type = F_RDLCK};
    struct stat info = {0};
    errno = ENOENT;
    if (entry->directory >= 0 && live_name_is_valid(entry->name))
        entry->file = openat(entry->directory, file_of(entry), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (entry->file < 0 ? errno != ENOENT
                        : fcntl(entry->file, F_OFD_GETLK, &lock) < 0 ||
                              (lock.l_type == F_UNLCK && fstat(entry->file, &info) < 0))
        return fail_errno(error, "cannot read the record of the sandbox %s", entry->name);
    /* A sandbox that has ended since the open has removed its record, and is not dead. */
    if (entry->file < 0 || (lock.l_type == F_UNLCK && info.st_nlink == 0)) {
        error_set(error, "there is no sandbox named %.100s", entry->name);
        error->number = ENOENT;
        return fail_advising(error,
                             "`bx ls` lists them; if it has ended, `bx changes` has its work");
    }
    entry->record = read_record(entry);
    entry->state = lock.l_type == F_UNLCK                      ? LIVE_DEAD
                   : json_object_get(entry->record, "backend") ? LIVE_RUNNING
                                                               : LIVE_STARTING;
    return true;
}

bool live_find(struct live_entry *entry, struct arena *arena, const char *name, struct error *error)
{
    *entry = (struct live_entry){arena, name, open_directory(arena), -1};
    if (!read_entry(entry, error))
        return false;
    if (entry->state != LIVE_DEAD || json_object_size(entry->record) > 0)
        return true;
    /* A new record is made first, and then locked. */
    fd_close(&entry->file);
    json_decref(entry->record);
    entry->record = NULL;
    lock_directory(entry->directory, LOCK_SH);
    const bool found = read_entry(entry, error);
    lock_directory(entry->directory, LOCK_UN);
    return found;
}

/* It does not take the name, since others would then see a sandbox that is starting. */
void live_forget(const struct live_entry *dead)
{
    auto_live_entry now = {dead->arena, dead->name, open_directory(dead->arena), -1};
    lock_directory(now.directory, LOCK_EX);
    if (read_entry(&now, &(struct error){0}) && now.state == LIVE_DEAD &&
        text_equal(json_text_at(now.record, "id"), json_text_at(dead->record, "id")))
        live_remove(&now);
}

struct strings live_names(struct arena *arena)
{
    struct strings names = {0};
    auto_fd directory = open_directory(arena);
    auto_dir dir = directory >= 0 ? dir_open(directory, ".") : NULL;
    for (const struct dirent *file; dir && (file = dir_next(dir));)
        if (text_ends_with(file->d_name, SUFFIX))
            vector_push(arena, &names,
                        text_copy(arena, file->d_name, strlen(file->d_name) - strlen(SUFFIX)));
    strings_sort(&names);
    return names;
}
