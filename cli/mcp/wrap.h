/* bx mcp wrap: rewrites an MCP client's configuration so that each local server starts under bx. */
#pragma once

#include "cli/gate/policy_diff.h"
#include "cli/report/json.h"

struct wrapping {
    struct arena *arena;
    struct strings profiles; /* [SERVER=]PROFILE */
    struct strings secrets;  /* [SERVER=]NAME@HOST */
    struct strings notes;    /* lines for the user */
};

/* One server of the configuration, while it is being rewritten. */
struct server_entry {
    struct wrapping *wrapping;
    struct arena *arena;
    const char *name;
    json_t *server;
    const char *self;                /* the path of bx */
    struct strings options, command; /* the words before and after the "--" of `bx run` */
    struct resolved_policy resolved; /* the settings and the policy that those options give */
};

/* wrap.c */
/* Prints the wrapped configuration, or with `write`, replaces the file and keeps a backup. */
bool wrap_file(struct wrapping *wrapping, const char *path, bool write, struct error *error);
bool wrap_configuration(struct wrapping *wrapping, json_t *configuration, struct error *error);

/* wrap_server.c */
bool wrap_server(struct server_entry *entry, struct error *error);

/* wrap_notes.c */
void wrap_note(const struct server_entry *entry, const char *text);
/* Adds a note for each thing that the server seems to need and its policy does not give. */
void wrap_advise(const struct server_entry *entry);
