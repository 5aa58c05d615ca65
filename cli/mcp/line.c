/* Splits the client's input into messages, and refuses one that would take too much memory before
 * it is parsed. */
#include "cli/mcp/session.h"

static void end_member(struct line *line)
{
    if (line->member_length < sizeof line->member) {
        line->member[line->member_length] = '\0';
        if (text_after(line->member, "\"id\":"))
            memcpy(line->id_member, line->member, sizeof line->member);
    }
    line->member_length = 0;
}

static void add_byte(struct line *line, char byte)
{
    size_t depth = line->scan.depth;
    bool outside = json_scan_byte(&line->scan, byte);
    line->oversized |= line->length == LARGEST_MESSAGE;
    if (!line->oversized)
        line->bytes[line->length++] = byte;
    if (outside && (byte == ' ' || byte == '\t' || byte == '\r'))
        return;
    line->has_text = true;
    line->values += outside && (byte == ',' || byte == '[' || byte == '{');
    if (outside && depth == 1 && (byte == ',' || byte == '}'))
        end_member(line);
    else if (depth > 0 && line->member_length < sizeof line->member)
        line->member[line->member_length++] = byte;
}

static void refuse(struct session *session, const char *message)
{
    auto_arena arena = {0};
    auto_json object = json_loads(text_format(&arena, "{%s}", session->line.id_member), 0, NULL);
    json_t *id = json_object_get(object, "id");
    session_send_error(session, json_is_string(id) || json_is_number(id) ? id : NULL,
                       INVALID_REQUEST, message, NULL);
}

static void end_line(struct session *session)
{
    struct line *line = &session->line;
    if (line->oversized)
        refuse(session, "the message is larger than 16Mi");
    else if (line->values > MOST_VALUES)
        refuse(session, "the message has more than 100000 values");
    else if (line->has_text)
        session_receive(session, line->bytes, line->length,
                        line->length + line->values * VALUE_WEIGHT);
    *line = (struct line){.bytes = line->bytes};
}

void session_feed(struct session *session, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] == '\n')
            end_line(session);
        else
            add_byte(&session->line, bytes[i]);
}
