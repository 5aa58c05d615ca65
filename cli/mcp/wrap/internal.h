/* The steps of bx mcp wrap, and their files:
 *
 *     file.c            reads the file, and at the end prints or replaces it
 *     configuration.c   parses it (document.h), and takes each server through the steps below
 *     lists.c           finds the servers, wherever each client keeps them
 *     shapes.c          reads a server's command and variables, however each client writes them
 *     server.c          chooses the options of `bx run`, and edits the command
 *     variables.c       passes the server's variables in
 *     notes.c, paths.c  say what it will lack; expand.c knows ${workspaceFolder} and the like */
#pragma once

#include "cli/gate/policy_diff.h"
#include "cli/mcp/wrap.h"
#include "cli/mcp/wrap/document.h"

struct server_variable {
    const char *name;
    struct node *member; /* in `env`; NULL if the client has the value from elsewhere */
    bool from_file;      /* `envFile` sets it */
};

/* One server of the configuration, while it is being rewritten. */
struct server_entry {
    struct wrapping *wrapping;
    struct document *document;
    struct arena *arena; /* lasts only for this server */
    const char *name;
    struct node *server;
    const char *project; /* the directory that the client has open for this server, or NULL */
    const char *self;    /* the path of bx */

    /* Set by read_server. */
    struct node *program;   /* NULL if one list has the program and its arguments */
    struct node *arguments; /* NULL if there is no list yet */
    struct strings words;   /* the program and its arguments; none if it is left as it is */
    struct {
        VECTOR_OF(struct server_variable);
    } variables;

    /* Set by wrap_server. */
    bool wrapped;                    /* it started under `bx run` already */
    struct strings options, command; /* the words before and after the "--" of `bx run` */
    struct resolved_policy resolved; /* the settings and the policy that those options give */
};

struct found_server {
    struct node *node;
    const char *project; /* if the file names it, or NULL */
};

struct found_servers {
    VECTOR_OF(struct found_server);
};

/* configuration.c */
/* Replaces `document`, which is not parsed yet, with the wrapped one. `path` is where it lies.
 * Without a path, the servers' paths are not checked. */
bool wrap_document(struct wrapping *wrapping, struct document *document, const char *path,
                   struct error *error);

/* lists.c */
bool find_servers(const struct document *document, struct found_servers *servers,
                  struct error *error);

/* shapes.c */
bool read_server(struct server_entry *entry, struct error *error);

/* server.c */
bool wrap_server(struct server_entry *entry, struct error *error);
/* Adds an option of `bx run`, unless the server has it already. */
void add_option(struct server_entry *entry, const char *option, const char *value);

/* variables.c */
/* Reads the variables of the server, or of the object that is Zed's `command`. */
bool read_variables(struct server_entry *entry, const struct node *holder, struct error *error);
const struct server_variable *find_variable(const struct server_entry *entry, const char *name);
bool is_secret(const struct server_entry *entry, const struct server_variable *variable);
bool pass_variables(struct server_entry *entry, struct error *error);

/* notes.c */
void wrap_note(const struct server_entry *entry, const char *format, ...) PRINTF_LIKE(2);
/* Adds a note for each thing but a path that the server seems to need and will not have. */
void note_needs(const struct server_entry *entry);

/* paths.c */
void note_unseen_paths(const struct server_entry *entry);

/* expand.c */
/* The project that a configuration at this path belongs to, or NULL. */
const char *project_of_file(struct arena *arena, const char *path);
/* `text` as the client would expand it, or NULL if only the client knows one of its variables. */
const char *expand_variables(const struct server_entry *entry, const char *text);
/* The same for a path of the client's own, which may be relative to the project or start with ~. */
const char *expand_path(const struct server_entry *entry, const char *text);
