/* A build tool, not part of bx: prints the built-in filters as C. */
#include "backends/runtime/seccomp/filter.h"

#include <stdio.h>

static void print_filter(const char *name, const struct filter *filter)
{
    printf("static const struct sock_filter %s_code[] = {\n", name);
    for (const struct sock_filter *at = filter->code; at < filter->code + filter->length; at++)
        printf("    {%#x, %u, %u, %#x},\n", at->code, at->jt, at->jf, at->k);
    printf("};\nconst struct filter filter_%s = {%s_code, %zu};\n", name, name, filter->length);
}

int main(void)
{
    auto_arena arena = {0};
    struct filter usual;
    struct filter strict;
    struct filter engine;
    struct error error;
    if (!filter_compile(&usual, &arena, &(struct policy){0}, &error) ||
        !filter_compile(&strict, &arena, &(struct policy){.seccomp_strict = true}, &error) ||
        !filter_compile_engine(&engine, &arena, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    puts("#include \"backends/runtime/seccomp/filter.h\"");
    print_filter("default", &usual);
    print_filter("strict", &strict);
    print_filter("engine", &engine);
    return fflush(stdout) != 0;
}
