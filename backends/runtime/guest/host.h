/* The supervisor's side of a guest: a second kernel in the jail, under whose init the commands run.
 *
 *     bx --- init --- engine --- guest kernel
 *      '--- GUEST_SOCKET -------- '- guest init --- command
 *
 * A backend with such an engine calls guest_boot in the place of jail_launch, and guest_exec in the
 * place of jail_exec. The command's streams go straight to the guest, and the engine has a log. */
#pragma once

#include "backends/runtime/guest/config.h"
#include "backends/runtime/jail/jail.h"

/* Returns the configuration that follows from the jail's plan. A backend may add to it. */
struct guest_config guest_config_for(const struct jail *jail);
/* `type` is ORDER_CONFIGURE or ORDER_MOUNT_ROOT. */
bool guest_send_config(struct jail *jail, enum message_type type, struct guest_config *config,
                       struct error *error);
/* Launches the jail, starts the engine in it, waits for the guest's init to connect, and sends it
 * `config`. The jail's root must have had rootfs_add_guest_root. */
bool guest_boot(struct jail *jail, struct process *engine, struct guest_config *config,
                struct result *result);
/* Waits until the guest has acted on its configuration. A command can be sent without this. */
bool guest_await_ready(struct jail *jail, int64_t timeout, struct result *result);

bool guest_exec(struct jail *jail, const struct command *command, struct result *result);
/* The part of guest_exec that follows jail_open_streams. */
bool guest_send_command(struct jail *jail, struct result *result);
