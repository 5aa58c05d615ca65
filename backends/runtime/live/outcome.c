#include "backends/runtime/live/outcome.h"

/* The numbers travel in the header and the blob, and the texts in one list, in the same order. */
struct outcome_header {
    struct limit limits[LIMIT_COUNT];
    int level;
    bool landlock, wants_save;
    size_t denials, notices, traffic;
};

/* Moves each text of a result into the list, or out of it. */
struct transfer {
    struct arena *arena;
    struct strings texts;
    size_t next;
    bool reading;
};

/* A first letter tells an empty text from NULL. */
static void transfer_text(struct transfer *transfer, const char **text)
{
    if (!transfer->reading) {
        vector_push(transfer->arena, &transfer->texts,
                    *text ? text_format(transfer->arena, "=%s", *text) : "");
        return;
    }
    const char *sent =
        transfer->next < transfer->texts.count ? transfer->texts.items[transfer->next] : "";
    transfer->next++;
    *text = *sent ? sent + 1 : NULL;
}

static void transfer_texts(struct transfer *transfer, struct result *result)
{
    const char **const own[] = {&result->backend, &result->accelerator, &result->workspace,
                                &result->workspace_mode};
    for_each_in (text, own)
        transfer_text(transfer, *text);
    for_each_in (limit, result->limits)
        transfer_text(transfer, &limit->enforced_by);
    for_each (denial, &result->denials) {
        const char **const texts[] = {&denial->kind, &denial->what, &denial->hint, &denial->reason};
        for_each_in (text, texts)
            transfer_text(transfer, *text);
    }
    for_each (notice, &result->notices) {
        const char **const texts[] = {&notice->kind, &notice->what, &notice->hint};
        for_each_in (text, texts)
            transfer_text(transfer, *text);
    }
    for_each (traffic, &result->traffic) {
        transfer_text(transfer, &traffic->host);
        transfer_text(transfer, &traffic->failure);
    }
}

struct packed outcome_write(const struct result *result, struct arena *arena)
{
    struct result copy = *result;
    struct transfer transfer = {arena};
    struct builder rows = {.arena = arena};
    struct outcome_header header = {.level = result->level,
                                    .landlock = result->landlock,
                                    .wants_save = result->wants_save,
                                    .denials = result->denials.count,
                                    .notices = result->notices.count,
                                    .traffic = result->traffic.count};
    memcpy(header.limits, result->limits, sizeof header.limits);
    for_each (denial, &result->denials)
        builder_append(&rows, (const char *)denial, sizeof *denial);
    for_each (traffic, &result->traffic)
        builder_append(&rows, (const char *)traffic, sizeof *traffic);
    transfer_texts(&transfer, &copy);
    return pack_write(
        &(struct pack){&header, sizeof header, rows.data, rows.length, {&transfer.texts}}, arena);
}

/* Any byte can arrive in the place of a bool. */
static bool is_set(const bool *sent)
{
    return *(const unsigned char *)sent != 0;
}

bool outcome_read(struct packed packed, struct result *result, struct arena *arena)
{
    struct outcome_header header;
    struct transfer transfer = {arena, .reading = true};
    struct pack pack = {&header, sizeof header, .lists = {&transfer.texts}};
    if (!pack_parse(&pack, pack_read(packed, arena), packed.size, arena) ||
        header.denials > packed.size || header.traffic > packed.size ||
        header.notices > packed.size ||
        header.denials * sizeof(struct denial) + header.traffic * sizeof(struct traffic) !=
            pack.blob_size)
        return false;
    const struct denial *denials = pack.blob;
    const struct traffic *traffic = (const struct traffic *)(denials + header.denials);
    result->level = header.level;
    result->landlock = is_set(&header.landlock);
    result->wants_save = is_set(&header.wants_save);
    result->denials.count = result->notices.count = result->traffic.count = 0;
    memcpy(result->limits, header.limits, sizeof header.limits);
    for (size_t i = 0; i < header.denials; i++)
        vector_push(arena, &result->denials, denials[i]);
    for (size_t i = 0; i < header.notices; i++)
        vector_push(arena, &result->notices, {0});
    for (size_t i = 0; i < header.traffic; i++)
        vector_push(arena, &result->traffic, traffic[i]);
    for_each_in (limit, result->limits)
        limit->hard = is_set(&limit->hard);
    for_each (denial, &result->denials)
        denial->routine = is_set(&denial->routine);
    transfer_texts(&transfer, result);
    return true;
}

void outcome_conclude(struct execution *execution, const struct message *finished,
                      struct result *result, struct arena *arena)
{
    reports_take_outcome(execution, finished, result);
    result->cpu_us = finished->cpu_us;
    result->peak_memory_bytes = finished->peak_bytes;
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        const enum status own = result->status;
        const bool was_killed = result_exit_code(result) == 128 + SIGKILL;
        if (!(finished->limits_hit & 1U << limit))
            continue;
        result_hit_limit(result, arena, limit);
        /* Another process of the sandbox was killed, and this command has come to its own end. */
        if (limit == LIMIT_MEMORY && !was_killed)
            result->status = own;
    }
}
