/* Parsing and printing of quantities, in integers so that no locale or rounding interferes. */
#include "backends/base/units.h"

#include "backends/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

struct unit {
    const char *spellings;
    uint64_t factor;
};

static bool read_digits(const char **text, uint64_t *value)
{
    const char *start = *text;
    for (*value = 0; isdigit((unsigned char)**text); (*text)++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, (uint64_t)(**text - '0'), value))
            return false;
    return *text > start;
}

/* Reads one number and its unit, and moves past them. A fraction is rounded up, so that a small
 * limit never turns into zero. */
static bool read_quantity(const char **text, const struct unit *units, uint64_t *value)
{
    uint64_t whole = 0;
    uint64_t millionths = 0;
    if (**text != '.' && !read_digits(text, &whole))
        return false;
    if (**text == '.') {
        if (!isdigit((unsigned char)*++*text))
            return false;
        for (uint64_t place = 100000; isdigit((unsigned char)**text); place /= 10, (*text)++)
            millionths += place * (uint64_t)(**text - '0');
    }
    *text += strspn(*text, " ");
    char word[16] = "-";
    for (size_t i = 0; isalpha((unsigned char)**text) && i < sizeof word - 1; i++)
        word[i] = (char)tolower((unsigned char)*(*text)++);
    *text += strspn(*text, " ");
    while (units->spellings && !text_in_list(word, units->spellings, ' '))
        units++;
    if (!units->spellings || (text_equal(word, "-") && **text))
        return false;
    return !__builtin_mul_overflow(whole, units->factor, value) &&
           !__builtin_add_overflow(*value, (millionths * units->factor + 999999) / 1000000, value);
}

bool units_parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"- b byte bytes", 1}, {"k kb ki kib", KIB},        {"m mb mi mib", MIB},
        {"g gb gi gib", GIB},  {"t tb ti tib", 1024 * GIB}, {NULL, 0},
    };
    return read_quantity(&text, units, bytes) && !*text;
}

bool units_parse_duration(const char *text, uint64_t *milliseconds)
{
    static const struct unit units[] = {
        {"ms", 1},
        {"- s sec secs second seconds", 1000},
        {"m min mins minute minutes", 60000},
        {"h hr hrs hour hours", 3600000},
        {"d day days", 86400000},
        {NULL, 0},
    };
    *milliseconds = 0;
    do {
        uint64_t part;
        /* In "1h30" the bare number could mean minutes or seconds. */
        if (*milliseconds > 0 && text[strspn(text, "0123456789. ")] == '\0')
            return false;
        if (!read_quantity(&text, units, &part) ||
            __builtin_add_overflow(*milliseconds, part, milliseconds))
            return false;
    } while (*text);
    return true;
}

bool units_parse_cores(const char *text, uint64_t *millicores)
{
    static const struct unit units[] = {{"- core cores", 1000}, {"m", 1}, {NULL, 0}};
    return read_quantity(&text, units, millicores) && !*text;
}

bool units_parse_count(const char *text, uint64_t *count)
{
    return read_digits(&text, count) && !*text;
}

const char *units_size(struct arena *arena, uint64_t bytes)
{
    static const char *const suffixes[] = {"", "Ki", "Mi", "Gi", "Ti"};
    size_t unit = 0;
    for (; bytes > 0 && bytes % KIB == 0 && unit + 1 < COUNT_OF(suffixes); unit++)
        bytes /= KIB;
    return text_format(arena, "%" PRIu64 "%s", bytes, suffixes[unit]);
}

const char *units_duration(struct arena *arena, uint64_t milliseconds)
{
    if (milliseconds % 1000)
        return text_format(arena, "%" PRIu64 "ms", milliseconds);
    return text_format(arena, "%" PRIu64 "s", milliseconds / 1000);
}

const char *units_cores(struct arena *arena, uint64_t millicores)
{
    char *text = text_format(arena, "%" PRIu64 ".%03" PRIu64, millicores / 1000, millicores % 1000);
    for (char *last = text + strlen(text) - 1; *last == '0' && last[-1] != '.'; last--)
        *last = '\0';
    return text;
}

const char *units_count(struct arena *arena, uint64_t count)
{
    return text_format(arena, "%" PRIu64, count);
}

const char *units_rough_size(struct arena *arena, uint64_t bytes)
{
    uint64_t unit = bytes >= 10 * GIB ? GIB : bytes >= MIB ? MIB : KIB;
    return units_size(arena, (bytes + unit - 1) / unit * unit);
}

const char *units_moment(struct arena *arena, int64_t seconds, bool exact)
{
    time_t moment = seconds;
    struct tm parts;
    char text[40] = "";
    if (exact ? gmtime_r(&moment, &parts) : localtime_r(&moment, &parts))
        strftime(text, sizeof text, exact ? "%Y-%m-%dT%H:%M:%SZ" : "%Y-%m-%d %H:%M", &parts);
    return text_format(arena, "%s", text);
}
