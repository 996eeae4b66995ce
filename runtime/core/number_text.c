/* number_text.c: elements as decimal text. The C library rounds; its point is never used. */
#include "number_text.h"

#include "element.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 17, ALL_PLACES = 24 };

/* digits * 10^exponent */
typedef struct {
    uint64_t digits;
    int exponent;
} Decimal;

bool tx_is_float_type(tirx_type type) {
    return !tx_integer_range(type, &(IntegerRange){0});
}

tirx_type tx_shown_type(tirx_type type) {
    return type == TIRX_F16 || type == TIRX_F64 ? type : TIRX_F32;
}

double tx_round_to_type(tirx_type type, double value) {
    uint64_t bits = 0;
    tirx_element_store(type, &bits, 0, value);
    return tirx_element_load(type, &bits, 0);
}

/* `size` to so many places, in scientific notation or else without an exponent. */
static Decimal rounded(double size, int places, bool is_scientific) {
    char text[NUMBER_TEXT_BYTES];
    snprintf(text, sizeof text, is_scientific ? "%.*e" : "%.*f", places, size);
    Decimal decimal = {0, -places};
    const char *c = text;
    for (; *c && *c != 'e'; c++)
        if (isdigit((unsigned char)*c)) decimal.digits = 10 * decimal.digits + (uint64_t)(*c - '0');
    if (*c) decimal.exponent += (int)strtol(c + 1, NULL, 10);
    return decimal;
}

static bool reads_back(tirx_type type, Decimal decimal, double size) {
    char text[NUMBER_TEXT_BYTES];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    return tx_round_to_type(type, strtod(text, NULL)) == size;
}

static Decimal trimmed(Decimal decimal) {
    if (decimal.digits == 0) return (Decimal){0, 0};
    while (decimal.digits % 10 == 0) decimal.digits /= 10, decimal.exponent++;
    return decimal;
}

/* Above a power of two there is twice the room, so the next decimal up may do where the nearest
 * does not. */
static Decimal shortest(tirx_type type, double size) {
    for (int places = 0;; places++) {
        Decimal decimal = rounded(size, places, true);
        if (places + 1 == MOST_DIGITS || reads_back(type, decimal, size)) return trimmed(decimal);
        decimal.digits++;
        if (reads_back(type, decimal, size)) return trimmed(decimal);
    }
}

static int count_digits(uint64_t number) {
    return snprintf(NULL, 0, "%" PRIu64, number);
}

/* Puts the point before the last `places` of the digits. */
static FloatParts cut(double sign, uint64_t digits, int places) {
    FloatParts parts = {0};
    char text[NUMBER_TEXT_BYTES - 1];
    int whole = snprintf(text, sizeof text, "%0*" PRIu64, places + 1, digits) - places;
    snprintf(parts.whole, sizeof parts.whole, "%s%.*s", signbit(sign) ? "-" : "", whole, text);
    snprintf(parts.fraction, sizeof parts.fraction, "%s", text + whole);
    return parts;
}

FloatParts tx_positional_parts(tirx_type type, double value, int places) {
    Decimal decimal = shortest(type, fabs(value));
    if (-decimal.exponent > places) decimal = trimmed(rounded(fabs(value), places, false));
    for (; decimal.exponent > 0; decimal.exponent--) decimal.digits *= 10;
    return cut(value, decimal.digits, -decimal.exponent);
}

static FloatParts with_exponent(double sign, Decimal decimal, int places) {
    FloatParts parts = cut(sign, decimal.digits, places);
    parts.exponent = decimal.exponent + places;
    return parts;
}

FloatParts tx_scientific_parts(tirx_type type, double value, int places) {
    Decimal decimal = shortest(type, fabs(value));
    if (count_digits(decimal.digits) - 1 > places)
        decimal = trimmed(rounded(fabs(value), places, true));
    return with_exponent(value, decimal, count_digits(decimal.digits) - 1);
}

FloatParts tx_rounded_scientific_parts(double value, int places) {
    return with_exponent(value, rounded(fabs(value), places, true), places);
}

bool tx_needs_exponent(tirx_type type, double size, bool in_array) {
    double least = in_array ? tx_round_to_type(type, 1e-4) : 1e-4;
    double most = type == TIRX_F16 ? 1e3 : type == TIRX_F32 ? 1e6 : in_array ? 1e8 : 1e16;
    return size != 0 && (size < least || size >= most);
}

static void write_float(char *text, size_t room, tirx_type type, double value) {
    if (!isfinite(value)) {
        snprintf(text, room, "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    } else if (tx_needs_exponent(type, fabs(value), false)) {
        FloatParts parts = tx_scientific_parts(type, value, ALL_PLACES);
        snprintf(text, room, "%.2s%s%.17se%+03d", parts.whole, *parts.fraction ? "." : "",
                 parts.fraction, parts.exponent);
    } else {
        FloatParts parts = tx_positional_parts(type, value, ALL_PLACES);
        snprintf(text, room, "%.18s.%.24s", parts.whole, *parts.fraction ? parts.fraction : "0");
    }
}

NumberText tx_scalar_text(tirx_type type, uint64_t bits) {
    NumberText number;
    IntegerRange range;
    double value = tirx_element_load(type, &bits, 0);
    if (type == TIRX_BOOL)
        snprintf(number.text, sizeof number.text, "%s", value != 0 ? "True" : "False");
    else if (!tx_integer_range(type, &range))
        write_float(number.text, sizeof number.text, tx_shown_type(type), value);
    else if (value < 0)
        snprintf(number.text, sizeof number.text, "%" PRId64, (int64_t)(bits | ~range.most));
    else
        snprintf(number.text, sizeof number.text, "%" PRIu64, bits);
    return number;
}
