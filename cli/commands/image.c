/* bx image import | list | remove. */
#include "backends/base/units.h"
#include "cli/commands/actions.h"
#include "cli/report/json.h"
#include "cli/report/message.h"
#include "cli/store/images/images.h"

enum { LIST_SCHEMA = 1 };

static const char usage[] =
    "usage: bx image import [--max-size SIZE] FILE NAME   make FILE an image for `bx run --image "
    "NAME`\n"
    "       bx image list [--json]\n"
    "       bx image remove NAME...\n\n"
    "FILE is a tar of a root file system, a `docker save` archive, an OCI layout or archive, or - "
    "for\n"
    "standard input. It may unpack to at most SIZE (32Gi). See bx-image(1).\n";

static int import(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    const char *size = "32Gi";
    const struct action_option options[] = {{"--max-size", true, &size}, {0}};
    struct action_syntax syntax = {options, 2, 2};
    if (!actions_parse(invocation, &syntax, &error))
        return message_error(&error);
    struct import import = {.file = syntax.words.items[0], .say = message_note};
    struct image image = {.name = syntax.words.items[1]};
    if (!units_parse_size(size, &import.most_bytes)) {
        error_set(&error, "--max-size: '%.200s' is not a size such as 512Mi or 2Gi", size);
        return message_error(&error);
    }
    if (!image_import(arena, &import, &image, &error))
        return message_error(&error);
    message_note(text_format(arena, "imported %s, %s; use it with: bx run --image %s -- COMMAND",
                             image.name, units_rough_size(arena, image.bytes), image.name));
    return 0;
}

static const char *as_json(struct arena *arena, const struct images *images)
{
    json_t *list = json_array();
    for_each (image, images)
        json_array_append_new(
            list, json_pack("{so so sI sI so}", "name", json_from_text(image->name), "digest",
                            json_from_text(image->digest), "bytes", (json_int_t)image->bytes,
                            "layers", (json_int_t)image->layers, "imported",
                            json_from_text(units_moment(arena, image->imported, true))));
    return json_line(arena, json_pack("{si so}", "schema", LIST_SCHEMA, "images", list));
}

static int list(const struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct error error;
    struct images images;
    struct builder out = {.arena = arena};
    const char *json = NULL;
    const struct action_option options[] = {{"--json", false, &json}, {0}};
    if (!actions_parse(invocation, &(struct action_syntax){options}, &error) ||
        !image_list(arena, &images, &error))
        return message_error(&error);
    for_each (image, &images)
        builder_format(&out, "%-30s %7s  %s  %.19s\n", text_printable(arena, image->name),
                       units_rough_size(arena, image->bytes),
                       units_moment(arena, image->imported, false),
                       image->digest ? image->digest : "-");
    return message_output(json ? as_json(arena, &images) : builder_text(&out));
}

static int remove_images(const struct invocation *invocation)
{
    struct error error;
    struct action_syntax syntax = {NULL, 1, SIZE_MAX};
    int status = actions_parse(invocation, &syntax, &error) ? 0 : message_error(&error);
    struct strings names = status == 0 ? syntax.words : (struct strings){0};
    for_each (name, &names)
        if (!image_remove(invocation->arena, *name, &error))
            status = message_error(&error);
    return status;
}

int command_image(const struct invocation *invocation)
{
    static const struct action actions[] = {
        {"import", import}, {"list", list}, {"remove", remove_images}, {0}};
    return actions_run(invocation, actions, usage);
}
