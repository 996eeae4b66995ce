/* agreement.h: whether two kernels' outputs differ by more than rounding. */
#ifndef TX_CORE_AGREEMENT_H
#define TX_CORE_AGREEMENT_H

#include "tensor.h"

/* Where a row starts, in bytes. Rows are numbered in row-major order. */
size_t tx_row_offset(const Tensor *tensor, int64_t row);
int64_t tx_row_count(const Tensor *tensor);
int64_t tx_row_length(const Tensor *tensor);

/* TIRX_ERR_SOURCE, with "Y[2, 0] is 1, not 7". */
tirx_error *tx_fail_at_element(const PlanParam *param, const Tensor *tensor, int64_t element,
                               const char *actual, const char *expected);

/* `actual` and `expected` are host copies of the span of one of the plan's outputs. Gives
 * TIRX_ERR_SOURCE, and the first element at fault, if they disagree. */
tirx_error *tx_check_agreement(const Plan *plan, size_t param, const Tensor *tensor,
                               const char *actual, const char *expected);

#endif
