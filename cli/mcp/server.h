/* What the server's loop and its scheduling of calls share. */
#pragma once

#include "cli/mcp/live.h"
#include "cli/mcp/tool.h"

enum { MOST_RUNNING = 32 };

struct server {
    const struct resolved_policy *request;
    const struct server_options *options;
    const char *key; /* see struct job */
    struct session session;
    struct mcp_live live;
    pid_t pool;
    bool ended; /* standard input has ended */
    int64_t roots_deadline;
};

/* schedule.c */
/* Starts each call that can start, and answers those that never will. */
void schedule_calls(struct server *server);
/* Goes on with a call whose command has ended. */
void schedule_continue(struct server *server, struct call *call);
/* Without --live, keeps a pool of sandboxes if the backend has one. */
void schedule_ensure_pool(struct server *server);
