# make            build/bx                    make test       every test, as root and as a user
# make deps       install what is missing     make sanitize   the same under ASan and UBSan
# make demo       run a sandboxed job         make lint       C, shell and Python
# make install    PREFIX, DESTDIR             make bench      speed and memory beside the peers
# make deb, make dist: packages, in build/
# make test-gvisor, test-microvm, test-kernel, test-packages, test-guards, test-release: the slow tests
#     RUNSC=bookworm|backports|PATH picks gVisor's engine; test/run lists the other variables
# make containment, compat, stress, fuzz: the evidence in bx-security(7)

PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
# Each shared library costs every start a tenth of a millisecond. STATIC=no links them shared.
STATIC ?= yes

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wwrite-strings -Wundef \
            -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers \
            -Wno-format-nonliteral
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I.
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection
LIBRARIES := seccomp cap inih jansson sodium

COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(shell pkg-config --cflags libseccomp 2>/dev/null) $(CPPFLAGS) $(CFLAGS)
library = $(or $(and $(filter yes,$(STATIC)),$(filter /%,$(shell $(CC) -print-file-name=lib$(1).a))),-l$(1))
LINK = $(CC) $(CFLAGS) -pie -Wl,-z,relro,-z,now,--build-id $(LDFLAGS) -o $@ $^ $(foreach name,$(LIBRARIES),$(call library,$(name)))
# Writes a C file that defines the array $(1), with the bytes of the prerequisite, and $(1)_size.
embed = { echo 'const unsigned char $(1)[] = {'; od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'; echo '};'; \
    echo 'const __SIZE_TYPE__ $(1)_size = sizeof $(1);'; } >$@

EXPORTER := backends/runtime/seccomp/export.c
PRELOADS := $(wildcard backends/*/preload.c)
SOURCES := $(filter-out $(EXPORTER) $(PRELOADS),$(sort $(shell find backends cli -name '*.c')))
GENERATED := $(BUILD)/filters.o $(BUILD)/mcp-interpreter.o $(PRELOADS:backends/%/preload.c=$(BUILD)/%-preload.o)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED)
UNIT_SOURCES := $(sort $(shell find test/unit -name '*.c'))
FUZZ_SOURCES := $(wildcard test/fuzz/*.c)
TESTED := $(filter-out $(BUILD)/cli/main.o $(BUILD)/cli/commands/%,$(OBJECTS))
PAGES := $(patsubst man/%.md,$(BUILD)/man/%,$(wildcard man/*.[1-8].md))

.PHONY: all deps demo test test-gvisor test-microvm test-kernel test-guards test-release test-programs sanitize sanitize-programs lint format bench man install uninstall deb dist test-packages containment stress compat fuzz clean
.DELETE_ON_ERROR:
.PRECIOUS: $(BUILD)/%-preload.so

all: $(BUILD)/bx

# In `make -j deps test`, nothing may be built before the packages are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

deps:
	@.ci/deps $(or $(filter-out deps,$(MAKECMDGOALS)),all)

$(BUILD)/%.o: %.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo "  cc $<"
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/export-filters: $(addprefix $(BUILD)/,$(EXPORTER:.c=.o) backends/runtime/seccomp/filter.o \
        backends/runtime/seccomp/syscalls.o backends/runtime/seccomp/ranges.o $(patsubst %.c,%.o,$(wildcard backends/base/*.c)))
	@$(LINK)

$(BUILD)/filters.c: $(BUILD)/export-filters
	@$< >$@

# They are loaded into other programs, whatever their C library, so they link none.
$(BUILD)/%-preload.so: backends/%/preload.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) $(filter -Werror,$(CFLAGS)) -O2 -fPIC -fno-stack-protector -shared -nostdlib -s \
	    -Wl,-z,noseparate-code -o $@ $<

$(BUILD)/%-preload.c: $(BUILD)/%-preload.so
	@$(call embed,$*_preload)

$(BUILD)/mcp-interpreter.c: cli/mcp/interpreter.py
	@mkdir -p $(@D)
	@$(call embed,mcp_interpreter)

$(GENERATED): %.o: %.c
	@$(COMPILE) -c -o $@ $<

$(BUILD)/bx-shared: STATIC := no
$(BUILD)/bx $(BUILD)/bx-shared: $(OBJECTS)
	@echo "  ld $@"
	@$(LINK)

$(BUILD)/unit: $(UNIT_SOURCES:%.c=$(BUILD)/%.o) $(TESTED)
	@$(LINK)

$(BUILD)/fuzzer: $(FUZZ_SOURCES:%.c=$(BUILD)/%.o) $(TESTED)
	@$(LINK) -fsanitize=fuzzer

# It runs inside the sandbox, so it is never built with the sanitizers.
$(BUILD)/probe: test/support/probe.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) -Wno-unused-parameter $(filter -Werror,$(CFLAGS)) -O1 -pthread -o $@ $<

# One program, built for both kinds of backend.
$(BUILD)/portable: test/support/portable.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) -Wno-unused-parameter $(filter -Werror,$(CFLAGS)) -O1 -o $@ $<

$(BUILD)/portable.wasm: test/support/portable.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@clang --target=wasm32-wasi --sysroot=/usr -O1 -o $@ $< || echo "without $@, the wasm tests are skipped" >&2

test-programs: $(BUILD)/bx $(BUILD)/unit $(BUILD)/probe $(BUILD)/portable

demo: $(BUILD)/bx
	@BX=$(abspath $(BUILD)/bx) examples/demo.sh

test: test-programs $(BUILD)/portable.wasm
	@test/run $(BUILD) $(TESTS)

test-gvisor: test-programs
	@BACKENDS="$(or $(BACKENDS),gvisor warm)" test/run $(BUILD) $(or $(TESTS),$(addprefix backends/,programs native runtime/pool gvisor common))

test-microvm: test-programs
	@BACKENDS="$(or $(BACKENDS),microvm live-microvm)" test/run $(BUILD) $(or $(TESTS),$(addprefix backends/,microvm common native programs))

test-packages: test-programs $(BUILD)/portable.wasm
	@test/run $(BUILD) packages

test-guards: test-programs $(BUILD)/portable.wasm
	@test/guards/run $(BUILD) $(GUARDS)

test-release: test-programs $(BUILD)/portable.wasm
	@test/release/run $(BUILD)

test-kernel: test-programs
	@test/kernel/boot $(BUILD) $(TESTS)

containment: test-programs $(BUILD)/portable.wasm
	@BACKENDS="$(or $(BACKENDS),container gvisor warm microvm wasm)" test/run $(BUILD) containment

stress: test-programs $(BUILD)/portable.wasm
	@BACKENDS="$(or $(BACKENDS),container gvisor warm wasm)" test/run $(BUILD) limits stress stress/live.py

compat: $(BUILD)/bx
	@python3 test/compat/run.py $(BUILD)

FUZZ ?= -max_total_time=120
fuzz: $(AFTER_DEPS)
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=clang $(BUILD)/fuzz/fuzzer \
	    CFLAGS='-O1 -g -w -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
	@test/fuzz/run $(BUILD)/fuzz/fuzzer $(FUZZ)

sanitize sanitize-programs: $(AFTER_DEPS)
	@mkdir -p $(BUILD)/sanitize
	@for file in $(wildcard $(BUILD)/libwasmtime.so $(BUILD)/samples); do ln -sfn ../$${file##*/} $(BUILD)/sanitize; done
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitize $(@:sanitize%=test%) \
	    CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer' LDFLAGS='-static-libasan -static-libubsan'

lint: $(AFTER_DEPS)
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/strict CFLAGS='$(CFLAGS) -Werror' test-programs
	@.ci/lint $(LANGUAGE)

format:
	clang-format -i $$(find backends cli test -name '*.[ch]')

bench: $(BUILD)/bx $(BUILD)/portable.wasm
	@test/bench/run $(BUILD) $(PARTS)

man: $(PAGES)

# A table's cells share the page's width, without its indent.
$(BUILD)/man/%: man/%.md | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@lowdown -s -Tman --out-no-smarty -M title=$(basename $*) -M section=$(subst .,,$(suffix $*)) -M source=bx -o $@ $<
	@sed -i -e '/T{$$/a .na\n.in 0' -e 's/^tab(|) expand/tab(|)/' -e '/^l\( l\)*\.$$/s/l/lx/g' $@

install: $(BUILD)/bx
	@if command -v lowdown >/dev/null; then $(MAKE) --no-print-directory man; \
	else echo "lowdown is missing, so the manual is not installed; 'make deps install' gets it" >&2; fi
	@.ci/install install $(BUILD) "$(DESTDIR)$(PREFIX)"

deb: $(BUILD)/bx $(BUILD)/bx-shared man
	@.ci/package deb $(BUILD)

dist:
	@mkdir -p $(BUILD)
	@.ci/package dist $(BUILD)

uninstall:
	@.ci/install uninstall $(BUILD) "$(DESTDIR)$(PREFIX)"

clean:
	rm -rf $(BUILD)

-include $(patsubst %.c,$(BUILD)/%.d,$(SOURCES) $(EXPORTER) $(UNIT_SOURCES) $(FUZZ_SOURCES))
