/* bx as a server of the Model Context Protocol, over stdio. Each call is a `bx run` of its own or,
 * with --live, a `bx exec`, so it passes the same gate as any other command.
 *
 *     client -> line.c -> session.c -> calls.c -> server.c -> tool_*.c -> child.c -> bx
 *     client <- reply.c <------------------------ server.c <- tool_*.c <- output.c <-'
 */
#pragma once

#include "cli/gate/gate.h"
#include "cli/report/json.h"

static inline bool policy_keeps(const struct policy *policy)
{
    return policy->mode == MODE_COW || policy->mode == MODE_COPY;
}

/* roots.c */
/* The path of a file URI, or NULL. */
const char *roots_path_of(struct arena *arena, const char *uri);
struct narrowed {
    const char *workspace;  /* NULL if the roots leave no workspace */
    struct strings covered; /* paths in the workspace that are outside the roots */
    bool has_roots;
    struct strings roots; /* real paths */
};
/* Adds the options that confine a run to the roots. */
bool roots_narrow(const json_t *uris, const struct resolved_policy *request, struct arena *arena,
                  struct strings *argv, struct narrowed *outcome, struct error *error);
/* bx itself loads a WebAssembly command from the host, so no mount limits which one a call names.
 */
bool roots_check_module(const json_t *arguments, const struct resolved_policy *request,
                        const struct narrowed *narrowed, struct arena *arena, struct error *error);

/* kept_run.c: adds the option that makes a sandbox continue the latest kept run, or else be kept.
 * Adds nothing if the policy or the roots leave nothing to keep. */
bool continue_kept_run(const struct narrowed *narrowed, const struct policy *policy,
                       struct arena *arena, struct strings *argv, struct error *error);

struct server_options {
    struct strings words; /* the arguments that the gate's request was made from */
    bool live;
    struct strings start_words; /* further options of `bx start` */
};
/* server.c: serves until the client's input ends. */
bool server_run(const struct gate *gate, const struct server_options *options, struct error *error);
