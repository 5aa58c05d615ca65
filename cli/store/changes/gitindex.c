/* Even `git status` rewrites the index, to refresh what it caches of each file. See
 * gitformat-index(5). A version other than 2 and 3 counts as changed. */
#include "cli/store/changes/change.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

enum { HEADER = 12, MODE = 24, HASH = 40, FLAGS = 60, NAME = 62, EXTENDED = 0x40, CHECKSUM = 20 };

/* The two files are read in step, so that memory does not grow with them. */
struct pair {
    FILE *streams[2];
    char bytes[2][NAME];
    off_t left; /* before the checksum */
};

static bool read_both(struct pair *pair, size_t size)
{
    pair->left -= (off_t)size;
    return pair->left >= 0 && fread(pair->bytes[0], size, 1, pair->streams[0]) == 1 &&
           fread(pair->bytes[1], size, 1, pair->streams[1]) == 1;
}

static bool agree(const struct pair *pair, size_t from, size_t to)
{
    return memcmp(pair->bytes[0] + from, pair->bytes[1] + from, to - from) == 0;
}

static bool read_same(struct pair *pair, size_t size)
{
    return read_both(pair, size) && agree(pair, 0, size);
}

static uint32_t word_at(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return ntohl(word);
}

/* An entry is padded with NULs to a multiple of eight bytes, and has at least one. */
static bool same_entry(struct pair *pair)
{
    if (!read_both(pair, NAME) || !agree(pair, MODE, MODE + 4) || !agree(pair, HASH, NAME))
        return false;
    bool extended = pair->bytes[0][FLAGS] & EXTENDED;
    if (!read_same(pair, 2))
        return false;
    for (bool ended = !extended && !pair->bytes[0][1]; !ended; ended = !pair->bytes[0][7])
        if (!read_same(pair, 8))
            return false;
    return true;
}

static bool same_streams(struct pair *pair)
{
    if (!read_same(pair, HEADER) || word_at(pair->bytes[0] + 4) > 3)
        return false;
    for (uint32_t entries = word_at(pair->bytes[0] + 8); entries > 0; entries--)
        if (!same_entry(pair))
            return false;
    while (pair->left > 0)
        if (!read_same(pair, pair->left < NAME ? (size_t)pair->left : NAME))
            return false;
    return true;
}

bool same_git_index(int a, int b)
{
    struct stat info[2];
    if (fstat(a, &info[0]) < 0 || fstat(b, &info[1]) < 0 || info[0].st_size != info[1].st_size)
        return false;
    struct pair pair = {{fdopen(dup(a), "r"), fdopen(dup(b), "r")},
                        .left = info[0].st_size - CHECKSUM};
    bool same = pair.streams[0] && pair.streams[1] && same_streams(&pair);
    for_each_in (stream, pair.streams)
        if (*stream)
            fclose(*stream);
    return lseek(a, 0, SEEK_SET) == 0 && lseek(b, 0, SEEK_SET) == 0 && same;
}
