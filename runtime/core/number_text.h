/* number_text.h: elements as decimal text, with NumPy's digits and in any locale. */
#ifndef TX_CORE_NUMBER_TEXT_H
#define TX_CORE_NUMBER_TEXT_H

#include "error.h"

enum { NUMBER_TEXT_BYTES = 48 };

typedef struct {
    char text[NUMBER_TEXT_BYTES];
} NumberText;

/* A finite float, cut at its point. */
typedef struct {
    char whole[NUMBER_TEXT_BYTES]; /* with its sign */
    char fraction[NUMBER_TEXT_BYTES];
    int exponent;
} FloatParts;

/* The type whose digits a float gets: its own, or f32 if NumPy lacks that. */
tirx_type tx_shown_type(tirx_type type);
bool tx_is_float_type(tirx_type type);
double tx_round_to_type(tirx_type type, double value);

/* These give the fewest digits that tell `value` from its neighbours in `type`, but at most
 * `places` after the point. The first is for sizes from 1e-5 to 1e16. */
FloatParts tx_positional_parts(tirx_type type, double value, int places);
FloatParts tx_scientific_parts(tirx_type type, double value, int places);
/* With exactly that many places. */
FloatParts tx_rounded_scientific_parts(double value, int places);
/* Whether NumPy writes a float of this size with an exponent. An array does so sooner. */
bool tx_needs_exponent(tirx_type type, double size, bool in_array);

/* As str() gives a NumPy scalar with these bits. */
NumberText tx_scalar_text(tirx_type type, uint64_t bits);

#endif
