/* Hosts, addresses, and the parsers of what a sandbox sends. Nothing here opens a socket. */
#include "backends/runtime/network/internal.h"
#include "backends/runtime/network/relay/parse.h"
#include "test/unit/check.h"

static const char *rule_of(struct test *test, const char *text)
{
    struct host_rule rule;
    return rule_parse(test->arena, text, &rule, &(struct error){0}) ? rule_text(test->arena, &rule)
                                                                    : NULL;
}

static void rules_have_one_normal_form(struct test *test)
{
    static const char *const cases[][2] = {{"API.Example.COM.", "api.example.com"},
                                           {"https://u:p@a.test/x?y", "a.test:443"},
                                           {"a.test/path", "a.test"},
                                           {"postgresql://db.test/app", "db.test:5432"},
                                           {"*.A.test:8443", "*.a.test:8443"},
                                           {"[::1]:5432", "localhost:5432"},
                                           {"127.0.0.1", "localhost"},
                                           {"2001:DB8:0::1", "2001:db8::1"},
                                           {"[::ffff:10.0.0.1]:80", "10.0.0.1:80"},
                                           {"*", NULL},
                                           {"*:443", NULL},
                                           {"*.", NULL},
                                           {".", NULL},
                                           {"a.test:", NULL},
                                           {"[a.test]", NULL},
                                           {"2130706433", NULL},
                                           {"*.10.0.0.1", NULL},
                                           {"https://", NULL},
                                           {"::", NULL}};
    for_each_in (each, cases)
        CHECK_TEXT(rule_of(test, (*each)[0]), (*each)[1]);
    struct host_rule below = {"a.test", true, 0};
    CHECK(rule_matches(&below, "x.y.a.test", 443) && rule_matches(&below, "x.a.test", 80));
    CHECK(!rule_matches(&below, "a.test", 443) && !rule_matches(&below, "xa.test", 443) &&
          !rule_matches(&below, "x.a.test", 22));
}

static bool is_reserved(const char *text)
{
    union address address;
    return !address_parse(text, 0, &address) || address_reserved_kind(&address);
}

static void reserved_addresses_are_known(struct test *test)
{
    struct strings reserved = text_split(
        test->arena,
        "0.0.0.0 0.1.2.3 127.255.0.1 10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 "
        "169.254.169.254 100.64.0.1 100.100.100.200 "
        "168.63.129.16 192.0.0.192 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 fe80::1 "
        "fec0::1 fd00:ec2::254 ff02::1 "
        "::ffff:127.0.0.1 ::ffff:a9fe:a9fe 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1",
        " ");
    struct strings public = text_split(test->arena,
                                       "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 "
                                       "100.128.0.0 169.255.0.1 203.0.113.7 223.0.0.1 2001:db8::1 "
                                       "::ffff:203.0.113.7 64:ff9b::cb00:7107 2002:cb00:7107::",
                                       " ");
    for_each (text, &reserved)
        CHECK_TEXT(is_reserved(*text) ? *text : "public", *text);
    for_each (text, &public)
        CHECK_TEXT(is_reserved(*text) ? "reserved" : *text, *text);
}

static void no_proxy_is_read_as_curl_does(struct test *test)
{
    CHECK(proxy_is_bypassed("x.test, .A.test", "a.test", 443) &&
          proxy_is_bypassed("a.test", "b.a.test", 22));
    CHECK(proxy_is_bypassed("*", "a.test", 1) && proxy_is_bypassed("10.0.0.0/9", "10.127.0.1", 1));
    CHECK(!proxy_is_bypassed("a.test", "ba.test", 443) &&
          !proxy_is_bypassed("a.test:80", "a.test", 443));
    CHECK(!proxy_is_bypassed("10.0.0.0/9", "10.128.0.1", 1) && !proxy_is_bypassed("", "a.test", 1));
}

static void queries_are_read_whole_or_not_at_all(struct test *test)
{
    static const unsigned char query[] = "\1\2\1\0\0\1\0\0\0\0\0\0\3API\4test\0\0\1\0\1";
    unsigned char answer[LARGEST_ANSWER];
    struct question question = {0};
    union address address = rules_address(0, 0);
    for (size_t length = 0; length < sizeof query - 1; length++)
        CHECK(!dns_read_query(test->arena, query, length, &question));
    CHECK(dns_read_query(test->arena, query, sizeof query - 1, &question) &&
          question.type == DNS_A);
    CHECK_TEXT(question.host, "api.test");
    CHECK(dns_write_answer(query, &question, &address, answer) == sizeof query - 1 + 16 &&
          answer[7] == 1);
    CHECK(dns_write_answer(query, &question, NULL, answer) == sizeof query - 1 &&
          (answer[3] & 15) == 3);
}

/* A hello with these extensions, in records of `piece` bytes. */
static struct builder hello_with(struct test *test, const char *extensions, size_t size,
                                 size_t piece)
{
    struct builder message = {.arena = test->arena};
    struct builder stream = {.arena = test->arena};
    builder_append(&message, (char[38]){1, 0, 0, (char)(43 + size), 3, 3}, 38);
    builder_append(&message, (char[]){0, 0, 2, 0x13, 1, 1, 0, 0, (char)size}, 9);
    builder_append(&message, extensions, size);
    for (size_t at = 0; at < message.length; at += piece) {
        size_t length = message.length - at < piece ? message.length - at : piece;
        builder_append(&stream, (char[]){22, 3, 1, 0, (char)length}, 5);
        builder_append(&stream, message.data + at, length);
    }
    return stream;
}

static void hellos_give_their_one_name(struct test *test)
{
#define NAMED "\0\0\0\13\0\11\0\0\6A.test"
    const char *host;
    for (size_t piece = 1; piece < 100; piece += 7) {
        struct builder hello = hello_with(test, NAMED, 15, piece);
        for (size_t length = 0; length < hello.length; length++)
            CHECK(hello_read(test->arena, (void *)hello.data, length, &host) == PARSE_MORE);
        CHECK(hello_read(test->arena, (void *)hello.data, hello.length, &host) == PARSE_DONE);
        CHECK_TEXT(host, "a.test");
    }
    struct builder none = hello_with(test, "", 0, 100);
    struct builder twice = hello_with(test, NAMED NAMED, 30, 100);
    struct builder cut = hello_with(test, NAMED, 14, 100);
    CHECK(hello_read(test->arena, (void *)none.data, none.length, &host) == PARSE_DONE && !host);
    CHECK(hello_read(test->arena, (void *)twice.data, twice.length, &host) == PARSE_BAD);
    CHECK(hello_read(test->arena, (void *)cut.data, cut.length, &host) == PARSE_BAD);
}

static const char *rewritten(struct test *test, const char *head)
{
    const struct loaded_secret *secrets[] = {&(struct loaded_secret){NULL, "PLACE", "real"}, NULL};
    struct request request;
    bool has_secret;
    return request_read(test->arena, head, strlen(head), &request) == PARSE_DONE
               ? request_write(test->arena, &request, secrets, &has_secret)
               : NULL;
}

static void requests_are_strict_and_get_secrets_in_headers(struct test *test)
{
    static const char *const refused[] = {"Host: a\r\n folded",
                                          "Host : a",
                                          "Host: a\rX: b",
                                          "Host: a b",
                                          "Host: a@b",
                                          "X: no host",
                                          "Host: a\r\nContent-Length: +1",
                                          "Host: a\r\nContent-Length: 1\r\nContent-Length: 1",
                                          "Host: a\r\nTransfer-Encoding: gzip, chunked",
                                          "Host: a\r\nContent-Length: 99999999999999999999"};
    for_each_in (fields, refused)
        CHECK_TEXT(
            rewritten(test, text_format(test->arena, "PUT / HTTP/1.1\r\n%s\r\n\r\n", *fields)),
            NULL);
    CHECK_TEXT(
        rewritten(test, "\r\nGET /PLACE HTTP/1.1\nhost:a\nX: PLACE,PLACE \nUpgrade: "
                        "h2c\nauthorization: basic dTpQTEFDRQ==\n\nbody"),
        "GET /PLACE HTTP/1.1\r\nhost: a\r\nX: real,real\r\nauthorization: Basic dTpyZWFs\r\n\r\n");
    uint64_t size;
    CHECK(chunk_read_size("1A;x=y", 6, &size) && size == 26);
    CHECK(!chunk_read_size("0x1", 3, &size) && !chunk_read_size("", 0, &size) &&
          !chunk_read_size("ffffffffffffffff", 16, &size));
}

const struct test_case egress_tests[] = {
    {"a host or a pattern has one normal form", rules_have_one_normal_form},
    {"reserved addresses are recognised, also when embedded in IPv6", reserved_addresses_are_known},
    {"NO_PROXY is read as curl reads it", no_proxy_is_read_as_curl_does},
    {"a DNS query is read whole or not at all", queries_are_read_whole_or_not_at_all},
    {"a TLS hello gives its one name, in however many records", hellos_give_their_one_name},
    {"requests are read strictly, and get secrets in their headers",
     requests_are_strict_and_get_secrets_in_headers},
    {NULL, NULL},
};
