/* array_text.c: gives all of an array's elements one form and width, and lays them out in rows. */
#include "array_text.h"

#include "format/log.h"
#include "number_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 75, MOST_PLACES = 8 };

typedef struct {
    FILE *out;
    const PlanLabel *value;
    const uint64_t *next; /* of the elements */
    int width;            /* of each */

    /* For floats. */
    tirx_type shown_type;
    int places;
    int exponent_digits; /* 0: none has an exponent */
} Array;

static int larger(int a, size_t b) {
    return a > (int)b ? a : (int)b;
}

static size_t shown_extent(const PlanLabel *value, uint32_t axis) {
    int64_t elements = 1;
    for (uint32_t i = 0; i < value->rank && elements <= LOG_WHOLE_ELEMENTS; i++)
        elements *= value->extents[i];
    return (size_t)tx_shown_extent(value->extents[axis], elements);
}

size_t tx_shown_elements(const PlanLabel *value) {
    size_t count = 1;
    for (uint32_t axis = 0; axis < value->rank; axis++) count *= shown_extent(value, axis);
    return count;
}

/* ---- The elements' form ---- */

static double float_at(const Array *a, size_t index) {
    return tirx_element_load(a->value->type, a->next + index, 0);
}

static bool needs_exponents(const Array *a, size_t count) {
    double least = INFINITY, most = 0;
    for (size_t i = 0; i < count; i++) {
        double size = fabs(float_at(a, i));
        if (isfinite(size) && size != 0) least = fmin(least, size), most = fmax(most, size);
    }
    return most > 0 && (tx_needs_exponent(a->shown_type, least, true) ||
                        tx_needs_exponent(a->shown_type, most, true) ||
                        tx_round_to_type(a->shown_type, most / least) > 1000);
}

static void choose_float_form(Array *a, size_t count) {
    bool has_exponents = needs_exponents(a, count);
    int whole = 0;
    for (size_t i = 0; i < count; i++) {
        double value = float_at(a, i);
        if (!isfinite(value)) {
            a->width = larger(a->width, strlen(value < 0 ? "-inf" : "inf"));
            continue;
        }
        FloatParts parts = has_exponents ? tx_scientific_parts(a->shown_type, value, MOST_PLACES)
                                         : tx_positional_parts(a->shown_type, value, MOST_PLACES);
        whole = larger(whole, strlen(parts.whole));
        a->places = larger(a->places, strlen(parts.fraction));
        if (has_exponents)
            a->exponent_digits = larger(a->exponent_digits, abs(parts.exponent) < 100 ? 2 : 3);
    }
    int exponent = has_exponents ? (int)strlen("e+") + a->exponent_digits : 0;
    a->width = larger(a->width, (size_t)whole + 1 + (size_t)a->places + (size_t)exponent);
}

static void choose_form(Array *a) {
    tirx_type type = a->value->type;
    size_t count = tx_shown_elements(a->value);
    a->shown_type = tx_shown_type(type);
    if (tx_is_float_type(type)) {
        choose_float_form(a, count);
        return;
    }
    if (type == TIRX_BOOL) a->width = (int)strlen("False");
    for (size_t i = 0; i < count; i++)
        a->width = larger(a->width, strlen(tx_scalar_text(type, a->next[i]).text));
}

/* Writes the next element, and gives the number of spaces that it is to end in. */
static int write_element(Array *a) {
    double value = float_at(a, 0);
    uint64_t bits = *a->next++;
    if (!tx_is_float_type(a->value->type) || !isfinite(value)) {
        fprintf(a->out, "%*s", a->width, tx_scalar_text(a->value->type, bits).text);
        return 0;
    }
    if (a->exponent_digits) {
        FloatParts parts = tx_rounded_scientific_parts(value, a->places);
        fprintf(a->out, "%*s.%se%+0*d", a->width - a->places - a->exponent_digits - 3, parts.whole,
                parts.fraction, a->exponent_digits + 1, parts.exponent);
        return 0;
    }
    FloatParts parts = tx_positional_parts(a->shown_type, value, MOST_PLACES);
    fprintf(a->out, "%*s.%s", a->width - a->places - 1, parts.whole, parts.fraction);
    return a->places - (int)strlen(parts.fraction);
}

/* ---- Rows ---- */

static bool has_gap(const Array *a, uint32_t axis) {
    return shown_extent(a->value, axis) < a->value->extents[axis];
}

/* A line leaves room for all the closing brackets, and no line ends in a space. */
static void write_row(Array *a, uint32_t axis) {
    int indent = (int)axis + 1, column = indent, spaces = 0;
    bool is_cut = has_gap(a, axis);
    for (size_t i = 0; i < shown_extent(a->value, axis) + is_cut; i++) {
        bool is_gap = is_cut && i == LOG_END_ELEMENTS;
        int width = is_gap ? (int)strlen("...") : a->width;
        if (i > 0 && column + 1 + width > LINE_WIDTH - indent) {
            fprintf(a->out, "\n%*s", indent, "");
            column = indent;
        } else if (i > 0) {
            fprintf(a->out, "%*s", spaces + 1, "");
            column++;
        }
        if (is_gap) fputs("...", a->out);
        spaces = is_gap ? 0 : write_element(a);
        column += width;
    }
    fprintf(a->out, "%*s", spaces, "");
}

static void write_axis(Array *a, uint32_t axis) {
    uint32_t inner_axes = a->value->rank - 1 - axis;
    bool is_cut = has_gap(a, axis);
    fputc('[', a->out);
    if (inner_axes == 0) write_row(a, axis);
    for (size_t i = 0; inner_axes > 0 && i < shown_extent(a->value, axis) + is_cut; i++) {
        for (uint32_t line = 0; i > 0 && line < inner_axes; line++) fputc('\n', a->out);
        if (i > 0) fprintf(a->out, "%*s", (int)axis + 1, "");
        if (is_cut && i == LOG_END_ELEMENTS)
            fputs("...", a->out);
        else
            write_axis(a, axis + 1);
    }
    fputc(']', a->out);
}

void tx_write_value(FILE *out, const PlanLabel *value, const uint64_t *bits) {
    if (value->rank == 0) {
        fputs(tx_scalar_text(value->type, *bits).text, out);
        return;
    }
    Array a = {.out = out, .value = value, .next = bits};
    choose_form(&a);
    write_axis(&a, 0);
}
