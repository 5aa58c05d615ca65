/* Compares two versions of git's index; see gitformat-index(5). Even `git status` rewrites the
 * index, to refresh what it caches of each file and of the tree. An index that cannot be read to
 * its end counts as changed. */
#include "cli/store/changes/change.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

enum { HEADER = 12, MODE = 24, HASH = 40, FLAGS = 60, NAME = 62, EXTENDED = 0x40, CHECKSUM = 20 };

/* The extensions that git rebuilds if they are missing. */
#define CACHES "TREE UNTR FSMN EOIE IEOT"

/* The two files are read in step, so that memory does not grow with them. */
struct pair {
    FILE *streams[2];
    off_t ends[2]; /* where the checksum starts */
    char bytes[2][NAME];
};

static bool read_both(struct pair *pair, size_t size)
{
    return fread(pair->bytes[0], size, 1, pair->streams[0]) == 1 &&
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

/* Reads pieces of one size, up to the first whose last byte has none of these bits. */
static bool read_same_until(struct pair *pair, size_t size, int bits)
{
    do
        if (!read_same(pair, size))
            return false;
    while (pair->bytes[0][size - 1] & bits);
    return true;
}

/* In version 4 the name is a number and a text. Before that, NULs pad the entry to eight bytes. */
static bool same_entry(struct pair *pair, uint32_t version)
{
    if (!read_both(pair, NAME) || !agree(pair, MODE, MODE + 4) || !agree(pair, HASH, NAME))
        return false;
    bool extended = pair->bytes[0][FLAGS] & EXTENDED;
    if (version == 4)
        return (!extended || read_same(pair, 2)) && read_same_until(pair, 1, 0x80) &&
               read_same_until(pair, 1, 0xff);
    return read_same(pair, 2) &&
           ((!extended && !pair->bytes[0][1]) || read_same_until(pair, 8, 0xff));
}

/* Reads the name and size of the next extension that is not a cache. At the end, both are zero. */
static bool next_extension(struct pair *pair, int which)
{
    FILE *stream = pair->streams[which];
    char *header = pair->bytes[which];
    while (ftello(stream) != pair->ends[which]) {
        if (fread(header, 8, 1, stream) != 1)
            return false;
        if (!text_in_list((char[]){header[0], header[1], header[2], header[3], 0}, CACHES, ' '))
            return *header != 0;
        if (fseeko(stream, word_at(header + 4), SEEK_CUR) < 0)
            return false;
    }
    memset(header, 0, 8);
    return true;
}

static bool same_streams(struct pair *pair)
{
    if (!read_same(pair, HEADER) || word_at(pair->bytes[0] + 4) > 4)
        return false;
    uint32_t version = word_at(pair->bytes[0] + 4);
    for (uint32_t entries = word_at(pair->bytes[0] + 8); entries > 0; entries--)
        if (!same_entry(pair, version))
            return false;
    while (next_extension(pair, 0) && next_extension(pair, 1) && agree(pair, 0, 8)) {
        if (!pair->bytes[0][0])
            return true;
        for (uint32_t left = word_at(pair->bytes[0] + 4); left > 0; left--)
            if (!read_same(pair, 1))
                return false;
    }
    return false;
}

bool same_git_index(int a, int b)
{
    struct stat info[2];
    if (fstat(a, &info[0]) < 0 || fstat(b, &info[1]) < 0)
        return false;
    struct pair pair = {{fdopen(dup(a), "r"), fdopen(dup(b), "r")},
                        {info[0].st_size - CHECKSUM, info[1].st_size - CHECKSUM}};
    bool same = pair.streams[0] && pair.streams[1] && same_streams(&pair);
    for_each_in (stream, pair.streams)
        if (*stream)
            fclose(*stream);
    return lseek(a, 0, SEEK_SET) == 0 && lseek(b, 0, SEEK_SET) == 0 && same;
}
