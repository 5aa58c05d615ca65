/* A build tool, not part of bx: prints the built-in filters as C. */
#include "backends/jail/seccomp/filter.h"

#include <stdio.h>

static bool print_filter(const char *name, bool strict)
{
    auto_arena arena = {0};
    struct filter filter;
    struct error error;
    if (!filter_compile(&filter, &arena, &(struct policy){.seccomp_strict = strict}, &error)) {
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
    return !(print_filter("default", false) && print_filter("strict", true) && fflush(stdout) == 0);
}
