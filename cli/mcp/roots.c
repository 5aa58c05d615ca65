/* The client's roots take away from what the server's options grant, and never add to it. */
#include "backends/base/path.h"
#include "cli/mcp/mcp.h"

struct narrowing {
    struct arena *arena;
    const struct view *view;
    struct strings roots; /* real paths */
    struct strings *argv;
};

const char *roots_path_of(struct arena *arena, const char *uri)
{
    const char *path = text_after(uri, "file://localhost/") ? uri + strlen("file://localhost")
                                                            : text_after(uri, "file://");
    size_t length;
    if (!path || *path != '/')
        return NULL;
    path = text_unescape_percent(arena, path, strlen(path), &length);
    return strlen(path) == length ? path : NULL;
}

static bool is_within(const struct strings *roots, const char *path)
{
    for_each (root, roots)
        if (path_below(path, *root))
            return true;
    return false;
}

static void add(const struct narrowing *narrowing, const char *option, const char *value)
{
    vector_push(narrowing->arena, narrowing->argv,
                text_format(narrowing->arena, "%s=%s", option, value));
}

/* Patterns count from the top of a grant, so a grant further down would show what they hide. */
static bool touches_mask(const struct view *view, const char *root, bool or_holds_one)
{
    for_each (mask, &view->masks)
        if (mask->kind >= MASK_OUTLINE &&
            (path_below(root, mask->path) || (or_holds_one && path_below(mask->path, root))))
            return true;
    return false;
}

static void keep_hidden(const struct narrowing *narrowing, const char *workspace)
{
    for_each (mask, &narrowing->view->masks) {
        struct builder pattern = {.arena = narrowing->arena};
        const char *relative =
            mask->kind >= MASK_OUTLINE ? path_below(mask->path, workspace) : NULL;
        for (const char *at = relative; at && *at; at++)
            builder_format(&pattern,
                           strchr("*?[#;{}", *at) ? "[%c]"
                           : strchr("!~\\", *at)  ? "\\%c"
                                                  : "%c",
                           *at);
        if (relative)
            add(narrowing, "--hide", pattern.data);
    }
}

/* There is one workspace. Any further root in it can only be read. */
static const char *narrow_workspace(const struct narrowing *narrowing)
{
    const struct view *view = narrowing->view;
    const char *chosen = NULL;
    if (!view->workspace || is_within(&narrowing->roots, view->workspace))
        return view->workspace;
    for_each (root, &narrowing->roots) {
        if (!path_below(*root, view->workspace) || touches_mask(view, *root, chosen != NULL) ||
            (chosen && path_below(*root, chosen)))
            continue;
        if (chosen || !path_is_directory(*root))
            add(narrowing, "--ro", text_format(narrowing->arena, "%s:%s", *root, *root));
        else
            keep_hidden(narrowing, chosen = *root);
    }
    add(narrowing, "--workspace", chosen ? chosen : "none");
    add(narrowing, "--chdir", WORK_DIRECTORY);
    return chosen;
}

static void narrow_grant(const struct narrowing *narrowing, const struct view_mount *mount)
{
    struct arena *arena = narrowing->arena;
    const char *option = mount->kind == MOUNT_RW ? "--rw" : "--ro";
    if (is_within(&narrowing->roots, mount->source)) {
        add(narrowing, option, text_format(arena, "%s:%s", mount->source, mount->target));
        return;
    }
    for_each (root, &narrowing->roots) {
        const char *relative = path_below(*root, mount->source);
        bool frozen = false;
        for_each (mask, &narrowing->view->masks)
            frozen |= path_below(*root, mask->path) != NULL;
        if (relative && !touches_mask(narrowing->view, *root, true))
            add(narrowing, frozen ? "--ro" : option,
                text_format(arena, "%s:%s", *root, path_join(arena, mount->target, relative)));
    }
}

const char *roots_narrow(const json_t *uris, const struct boundary *request, struct arena *arena,
                         struct strings *argv)
{
    struct narrowing narrowing = {.arena = arena, .view = &request->view, .argv = argv};
    if (json_array_size(uris) == 0)
        return request->view.workspace;
    for (size_t i = 0; i < json_array_size(uris); i++) {
        const char *path = roots_path_of(arena, json_string_value(json_array_get(uris, i)));
        if (path && (path = path_real(arena, path)))
            vector_push(arena, &narrowing.roots, path);
    }
    bool all_within = true;
    for_each (reach, &request->reaches)
        all_within &= reach->access == ACCESS_CONNECT || is_within(&narrowing.roots, reach->path);
    if (all_within)
        return request->view.workspace;
    const char *const lists[] = {
        "filesystem.ro=", "filesystem.rw=", "filesystem.copy_in=", "filesystem.copy_out="};
    for_each_in (list, lists)
        add(&narrowing, "--set", *list);
    const char *workspace = narrow_workspace(&narrowing);
    for_each (mount, &request->view.mounts)
        if ((mount->kind == MOUNT_RO || mount->kind == MOUNT_RW) && !mount->workspace)
            narrow_grant(&narrowing, mount);
    return workspace;
}
