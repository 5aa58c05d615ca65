/* The doctor's check: compiles and runs the smallest module. */
#include "backends/base/fd.h"
#include "backends/base/path.h"
#include "backends/wasm/internal.h"

#include <fcntl.h>

void wasm_check(struct doctor *doctor)
{
    /* Its _start does nothing. */
    static const char module[] =
        "\0asm\1\0\0\0\1\4\1\x60\0\0\3\2\1\0\7\x0a\1\6_start\0\0\x0a\4\1\2\0\x0b";
    const struct error *error = &doctor->result.error;
    const char *path = path_join(doctor->arena, doctor->scratch, "empty.wasm");
    auto_fd file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || !fd_write_all(file, module, sizeof module - 1))
        return;
    doctor->run(doctor, "none", "sandbox.backend=wasm", (const char *[]){path, NULL});
    if (doctor->result.status == STATUS_ERROR)
        doctor_note(doctor, "wasm", HEALTH_WARN, error->message, error->remedy);
    else
        doctor_judge(doctor, "wasm", doctor_succeeded(doctor),
                     "Wasmtime " WASMTIME_MAJOR " runs WebAssembly");
}
