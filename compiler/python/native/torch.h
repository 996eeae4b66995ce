/* torch.h: what DLPack does not carry of a PyTorch tensor, for the call that never leaves C.
 * _torch.py explains it, and does the same for every other call. */
#ifndef TIRXC_TORCH_H
#define TIRXC_TORCH_H

#include "native.h"

/* Zeroed until a call first brings a framework's tensors, and then filled at most once. */
typedef struct {
    PyObject *tensor_type, *is_neg, *increment_versions;
    PyObject *stranger; /* the latest type that was not PyTorch's */
} Torch;

/* These three give -1 with an exception. */
int torch_made(Torch *torch, PyObject *array);
int torch_is_negated(const Torch *torch, PyObject *tensor);
int torch_note_writes(const Torch *torch, const tirx_kernel *kernel, PyObject *args);

void torch_clear(Torch *torch);

#endif
