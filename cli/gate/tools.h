/* Tool rules. A rule is a list of words, each a pattern for one argument. A final "*", or "**"
 * anywhere, matches any number of arguments. */
#pragma once

#include "cli/config/settings.h"

enum tool_verdict { TOOL_ALLOWED, TOOL_ASK, TOOL_DENIED };

struct tool_finding {
    enum tool_verdict verdict;
    const struct value *rule; /* NULL if the command is denied for matching no `allow` */
};

struct tool_finding tools_judge(const struct settings *settings, const char *const *argv);
/* The programs that the `allow` and `ask` rules and the helpers name; none without an `allow`. */
struct strings tools_programs(const struct settings *settings);
/* Whether one `allow` rule is certain to match all that another does. */
bool tools_rule_covers(const char *wide, const char *narrow);
/* Whether some command with this program could be allowed. */
bool tools_may_allow(const struct settings *settings, const char *program);
