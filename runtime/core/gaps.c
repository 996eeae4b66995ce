/* gaps.c: elements are compared by their bits. */
#include "gaps.h"

#include "agreement.h"
#include "element.h"

#include <stdlib.h>
#include <string.h>

static bool are_same(const Spans *s, const char *a, const char *b, size_t offset) {
    return memcmp(a + offset, b + offset, (size_t)s->tensor->element_bytes) == 0;
}

static inline bool any_same(const char *a, const char *b, int64_t count, size_t bytes) {
    unsigned found = 0;
    for (size_t i = 0; i < (size_t)count; i++)
        found |= memcmp(a + i * bytes, b + i * bytes, bytes) == 0;
    return found;
}

/* Most rows have none, and a constant width lets the search be quick. */
static bool has_unchanged(const Spans *s, int side, size_t row_offset) {
    const char *a = s->first[side] + row_offset, *b = s->start + row_offset;
    int64_t count = tx_row_length(s->tensor);
    switch (s->tensor->element_bytes) {
    case 1: return any_same(a, b, count, 1);
    case 2: return any_same(a, b, count, 2);
    case 4: return any_same(a, b, count, 4);
    default: return any_same(a, b, count, 8);
    }
}

/* A kernel that works in place reads the probe. For a float that is a NaN which arithmetic turns
 * into another, so that even an update too small to change a number shows. An integer may be an
 * index, so it gets a value that the other kernel has made. */
static void alter(Spans *s, size_t offset, const char *changed) {
    enum { F64_QUIET_BYTE = 6, F64_QUIET_BIT = 0x08 };
    char *element = s->probe + offset;
    size_t bytes = (size_t)s->tensor->element_bytes;
    IntegerRange range;
    memset(element, s->is_in_place ? 0xff : 0, bytes);
    if (!s->is_in_place) return;
    if (s->param->type == TIRX_F64) element[F64_QUIET_BYTE] ^= F64_QUIET_BIT;
    if (tx_integer_range(s->param->type, &range) || are_same(s, s->probe, s->start, offset))
        memcpy(element, changed + offset, bytes);
}

static bool begin_probe(Spans *s) {
    if (!s->probe) s->probe = malloc(s->tensor->span_bytes);
    if (s->probe) memcpy(s->probe, s->start, s->tensor->span_bytes);
    return s->is_probed = s->probe != NULL;
}

bool tx_make_probe(Spans *s) {
    s->is_probed = false;
    for (int64_t row = 0, rows = tx_row_count(s->tensor); row < rows; row++) {
        size_t offset = tx_row_offset(s->tensor, row);
        if (!has_unchanged(s, 0, offset) && !has_unchanged(s, 1, offset)) continue;
        for (int64_t left = tx_row_length(s->tensor); left > 0;
             left--, offset += (size_t)s->tensor->element_bytes) {
            bool kept[] = {are_same(s, s->first[0], s->start, offset),
                           are_same(s, s->first[1], s->start, offset)};
            if (s->is_in_place ? kept[0] == kept[1] : !kept[0] && !kept[1]) continue;
            if (!s->is_probed && !begin_probe(s)) return false;
            alter(s, offset, s->first[kept[0]]);
        }
    }
    return true;
}

static bool is_unwritten(const Spans *s, int side, size_t offset) {
    return are_same(s, s->first[side], s->start, offset) &&
           are_same(s, s->second[side], s->probe, offset);
}

static bool is_gap(const Spans *s, int side, size_t offset) {
    return !are_same(s, s->probe, s->start, offset) && is_unwritten(s, side, offset) &&
           !is_unwritten(s, !side, offset);
}

int64_t tx_find_gap(const Spans *s, int side) {
    int64_t length = tx_row_length(s->tensor), bytes = s->tensor->element_bytes;
    for (int64_t row = 0, rows = s->is_probed ? tx_row_count(s->tensor) : 0; row < rows; row++) {
        size_t offset = tx_row_offset(s->tensor, row);
        if (memcmp(s->probe + offset, s->start + offset, (size_t)(length * bytes)) == 0) continue;
        for (int64_t column = 0; column < length; column++)
            if (is_gap(s, side, offset + (size_t)(column * bytes))) return row * length + column;
    }
    return -1;
}

void tx_fill_gaps(Spans *s, int side) {
    size_t bytes = (size_t)s->tensor->element_bytes;
    for (size_t offset = 0; offset < s->tensor->span_bytes; offset += bytes)
        memcpy(s->second[side] + offset, s->first[is_gap(s, side, offset) ? !side : side] + offset,
               bytes);
}
