/* place.c: every GPU can use managed memory, and DLPack numbers its device 0 whichever allocated
 * it. So a managed tensor asks only for some GPU. */
#include "place.h"

#include "driver.h"

enum { DLPACK_CUDA_PINNED = 3, DLPACK_CUDA_MANAGED = 13, ANY_GPU = -1 };

/* The driver knows nothing of an empty tensor's pointer. */
static bool find_allocator(const tirx_tensor *managed, int *ordinal) {
    const Driver *driver;
    tirx_error *error = tx_cuda_driver(&driver);
    tirx_error_free(error); /* the launch reports it */
    return !error &&
           driver->cuPointerGetAttribute(ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                         (uintptr_t)managed->data) == CUDA_SUCCESS &&
           *ordinal >= 0;
}

int tirx_tensor_gpu(const void *tensor) {
    tirx_tensor given = tx_tensor_description(tensor);
    int ordinal;
    if (given.memory == DLPACK_CUDA_MANAGED)
        return find_allocator(&given, &ordinal) ? ordinal : given.device;
    return given.memory == TIRX_MEMORY_CUDA ? given.device : -1;
}

static int gpu_for_managed(const Plan *plan, const tirx_arg *args) {
    int claimed = 0, ordinal;
    for (uint32_t i = 0; i < plan->param_count; i++) {
        if (!plan->params[i].is_tensor) continue;
        tirx_tensor given = tx_tensor_description(args[i].as.tensor);
        if (find_allocator(&given, &ordinal)) return ordinal;
        claimed = given.device;
    }
    return claimed;
}

static tirx_error *locate_tensor(const PlanParam *param, const tirx_arg *arg, Place *place) {
    tirx_tensor given = tx_tensor_description(arg->as.tensor);
    if (given.memory == TIRX_MEMORY_HOST || given.memory == DLPACK_CUDA_PINNED)
        *place = (Place){false, 0};
    else if (given.memory == DLPACK_CUDA_MANAGED)
        *place = (Place){true, ANY_GPU};
    else if (given.memory == TIRX_MEMORY_CUDA && given.device < 0)
        return tx_fail(TIRX_ERR_DEVICE, "there is no GPU number %d", given.device);
    else if (given.memory == TIRX_MEMORY_CUDA)
        *place = (Place){true, given.device};
    else
        return tx_fail(TIRX_ERR_ARGUMENT,
                       "argument '%s' is on a device of DLPack type %d, but must be on a CUDA GPU "
                       "or the host",
                       param->name, given.memory);
    return NULL;
}

static tirx_error *fail_with_place(tirx_error *error, const PlanParam *param, Place place) {
    if (place.ordinal == ANY_GPU)
        return tx_fail_more(error, " '%s' is in a GPU's managed memory", param->name);
    if (place.on_gpu) return tx_fail_more(error, " '%s' is on GPU %d", param->name, place.ordinal);
    return tx_fail_more(error, " '%s' is on the host", param->name);
}

tirx_error *tx_locate_args(const Plan *plan, const tirx_arg *args, size_t count, int preferred,
                           Place *place) {
    TRY(tx_check_kinds(plan, args, count));
    const PlanParam *first = NULL;
    *place = (Place){false, 0};
    for (uint32_t i = 0; i < plan->param_count; i++) {
        const PlanParam *param = &plan->params[i];
        if (!param->is_tensor) continue;
        Place here = *place;
        TRY(locate_tensor(param, &args[i], &here));
        if (!first || (place->ordinal == ANY_GPU && here.on_gpu)) first = param, *place = here;
        if (here.on_gpu != place->on_gpu ||
            (here.ordinal != place->ordinal && here.ordinal != ANY_GPU)) {
            tirx_error *error = tx_fail(TIRX_ERR_ARGUMENT, "all tensors must be on one device:");
            error = tx_fail_more(fail_with_place(error, first, *place), ", but");
            return fail_with_place(error, param, here);
        }
    }
    if (place->ordinal == ANY_GPU)
        place->ordinal = preferred >= 0 ? preferred : gpu_for_managed(plan, args);
    return NULL;
}
