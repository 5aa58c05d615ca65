/* A few tools in one program, which builds natively and for WASI, so that one suite can try every
 * backend. Every action is bounded. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __wasi__
extern char **environ;
#endif

static int complain(const char *what)
{
    fprintf(stderr, "%s: %s\n", what, strerror(errno));
    return 1;
}

static int echo(char **words)
{
    for (; *words; words++)
        printf("[%s]", *words);
    return puts("") < 0;
}

static int env(char **unused)
{
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    return 0;
}

static int copy_out(FILE *from)
{
    char chunk[65536];
    for (size_t got; (got = fread(chunk, 1, sizeof chunk, from)) > 0;)
        if (fwrite(chunk, 1, got, stdout) != got)
            return complain("stdout");
    return 0;
}

static int cat(char **paths)
{
    int failed = *paths ? 0 : copy_out(stdin);
    for (; *paths; paths++) {
        FILE *file = fopen(*paths, "rb");
        failed |= file ? copy_out(file) | fclose(file) : complain(*paths);
    }
    return failed;
}

/* fill PATH KIB */
static int fill(char **arguments)
{
    static const char block[1024] = "filled\n";
    FILE *file = fopen(arguments[0], "wb");
    for (long left = strtol(arguments[1], NULL, 10); file && left > 0; left--)
        if (fwrite(block, sizeof block, 1, file) != 1)
            break;
    return !file || (ferror(file) | fclose(file)) ? complain(arguments[0]) : 0;
}

static int remove_file(char **paths)
{
    return unlink(*paths) < 0 ? complain(*paths) : 0;
}

/* Alternates between the two output streams, then exits with the status given. */
static int finish(char **arguments)
{
    for (int line = 1; line <= 4; line++)
        dprintf(2 - line % 2, "%d\n", line);
    return (int)strtol(arguments[0], NULL, 10);
}

static int crash(char **unused)
{
    abort();
}

static int spin(char **unused)
{
    dprintf(1, "ready\n");
    for (time_t end = time(NULL) + 30; time(NULL) < end;)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    return 0;
}

/* hold MIB SECONDS */
static int hold(char **arguments)
{
    size_t size = (size_t)strtol(arguments[0], NULL, 10) << 20;
    volatile char *memory = malloc(size);
    for (size_t at = 0; memory && at < size; at += 4096)
        memory[at] = 1;
    sleep((unsigned)strtol(arguments[1], NULL, 10));
    int failed = !memory;
    free((void *)memory);
    return failed;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int arguments;
        int (*run)(char **arguments);
    } actions[] = {{"echo", 0, echo},   {"env", 0, env},        {"cat", 0, cat},
                   {"fill", 2, fill},   {"rm", 1, remove_file}, {"exit", 1, finish},
                   {"crash", 0, crash}, {"spin", 0, spin},      {"hold", 2, hold}};
    for (size_t i = 0; argc > 1 && i < sizeof actions / sizeof *actions; i++)
        if (strcmp(argv[1], actions[i].name) == 0 && argc - 2 >= actions[i].arguments)
            return actions[i].run(argv + 2);
    fputs("portable: unknown action, or too few arguments\n", stderr);
    return 2;
}
