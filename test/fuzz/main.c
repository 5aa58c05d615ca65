/* libFuzzer's entry. BX_FUZZ names the target. */
#include "test/fuzz/fuzz.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
#define AS_ROW(name) {#name, fuzz_##name},
    static const struct {
        const char *name;
        void (*run)(struct arena *, const char *, size_t);
    } targets[] = {FUZZ_TARGETS(AS_ROW)};
    auto_arena arena = {0};
    const char *wanted = getenv("BX_FUZZ");
    for_each_in (target, targets) {
        if (wanted && text_equal(target->name, wanted)) {
            target->run(&arena, text_copy(&arena, (const char *)bytes, size), size);
            return 0;
        }
    }
    abort();
}
