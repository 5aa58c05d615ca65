/* A build tool, not part of bx: prints the built-in filters as C. */
#include "backends/jail/seccomp/filter.h"

#include <stdio.h>

static bool print_filter(const char *name, struct policy policy)
{
    auto_arena arena = {0};
    struct filter filter;
    struct error error;
    if (!filter_compile(&filter, &arena, &policy, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return false;
    }
    printf("static const struct sock_filter %s_code[] = {\n", name);
    for (const struct sock_filter *at = filter.code; at < filter.code + filter.length; at++)
        printf("    {%#x, %u, %u, %#x},\n", at->code, at->jt, at->jf, at->k);
    printf("};\nconst struct filter filter_%s = {%s_code, %zu};\n", name, name, filter.length);
    return true;
}

int main(void)
{
    puts("#include \"backends/jail/seccomp/filter.h\"");
    auto_arena arena = {0};
    return !(print_filter("default", (struct policy){0}) &&
             print_filter("strict", (struct policy){.seccomp_strict = true}) &&
             print_filter("engine", filter_engine_policy(&arena)) && fflush(stdout) == 0);
}
