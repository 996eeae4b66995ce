/* words.c: a fragment's registers as 32-bit words. */
#include "paths/common/words.h"

#include "ir/affine.h"

/* Whether the elements are one aligned word of the fragment, which then moves as it is. */
static bool is_one_word(const Placement *at, const int *indices, int count) {
    for (int i = 0; i < count; i++)
        if (indices[i] < 0 || indices[i] != indices[0] + i) return false;
    return indices[0] % count == 0 && tx_is_multiple(at->origin[AXIS_M], count);
}

Expr *tx_gather_word(Builder *b, const View *view, const Placement *at, const int *indices) {
    int bytes = tx_dtype_bytes(view->dtype), count = 4 / bytes;
    if (is_one_word(at, indices, count))
        return tx_read(b, view->buffer, tx_register_offset(b, view, at, indices[0]),
                       tx_scalar_type(DT_U32));
    Type bits = tx_scalar_type(tx_unsigned_of(bytes));
    Expr *parts[4];
    for (int i = 0; i < count; i++)
        parts[i] = indices[i] < 0 ? tx_int(b, bits.dtype, 0)
                                  : tx_read(b, view->buffer,
                                            tx_register_offset(b, view, at, indices[i]), bits);
    return tx_bitcast(b, DT_U32, tx_pack(b, count, parts));
}

void tx_scatter_word(Builder *b, const View *view, const Placement *at, const int *indices,
                     Expr *word) {
    int bytes = tx_dtype_bytes(view->dtype), count = 4 / bytes;
    if (is_one_word(at, indices, count)) {
        tx_write(b, view->buffer, tx_register_offset(b, view, at, indices[0]), word);
        return;
    }
    Expr *parts = tx_bitcast(b, tx_unsigned_of(bytes), word);
    for (int i = 0; i < count; i++)
        tx_write(b, view->buffer, tx_register_offset(b, view, at, indices[i]),
                 tx_extract(b, parts, i, 1));
}
