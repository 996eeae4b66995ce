/* plans.c: builds the sample plan and its arguments. */
#include "plans.h"

#include <stdlib.h>
#include <string.h>

PlanExpr add_node(Sample *sample, PlanOp op, PlanExpr a, PlanExpr b) {
    sample->nodes[sample->plan.node_count] = (PlanNode){.op = op, .a = a, .b = b};
    return sample->plan.node_count++;
}

PlanExpr add_constant(Sample *sample, int64_t value) {
    PlanExpr node = add_node(sample, PLAN_CONST, 0, 0);
    sample->nodes[node].value = value;
    return node;
}

void set_shape(Sample *sample, int64_t rows, int64_t columns) {
    for (int i = 0; i < 2; i++) {
        sample->shapes[i][0] = rows, sample->shapes[i][1] = columns;
        sample->strides[i][0] = columns, sample->strides[i][1] = 1;
    }
}

int sample_setup(void **state) {
    static const char *const dims[] = {"M", "N"};
    Sample *s = *state = malloc(sizeof *s);
    *s = (Sample){
        .plan = {.name = "scale",
                 .entry = "scale",
                 .ptx = "ptx",
                 .grid = {N_GRID, N_ONE, N_ONE},
                 .threads = 128,
                 .cluster = {1, 1, 1},
                 .shared_bytes = 70000,
                 .nodes = s->nodes,
                 .node_count = FIXED_NODES,
                 .dims = dims,
                 .dim_count = 2,
                 .params = s->params,
                 .param_count = 3,
                 .maps = &s->map,
                 .map_count = 1,
                 .args = s->args,
                 .arg_count = 4},
        .nodes = {{.op = PLAN_CONST, .value = 1},
                  {.op = PLAN_CONST},
                  {.op = PLAN_DIM},
                  {.op = PLAN_DIM, .a = 1},
                  {.op = PLAN_SCALAR, .a = 2},
                  {.op = PLAN_STRIDE},
                  {.op = PLAN_CONST, .value = 8},
                  {.op = PLAN_CDIV, .a = N_M, .b = 6},
                  {.op = PLAN_SM_COUNT},
                  {.op = PLAN_MIN, .a = 7, .b = 8},
                  {.op = PLAN_CONST, .value = 4},
                  {.op = PLAN_MUL, .a = N_STRIDE, .b = 10}},
        .params = {{"X", TIRX_F32, true, true, TIRX_READ, 2, {N_M, N_N}, NULL, false},
                   {"Y", TIRX_F32, true, true, TIRX_WRITTEN, 2, {N_M, N_N}, NULL, false},
                   {.name = "s", .type = TIRX_I32}},
        .map = {0, TIRX_F32, 2, N_ZERO, {N_N, N_M}, {0, N_STRIDE_BYTES}, {32, 8}, 128, 0},
        .args = {{PLAN_ARG_POINTER, 1},
                 {PLAN_ARG_SCALAR, 2},
                 {PLAN_ARG_I64, N_STRIDE},
                 {PLAN_ARG_MAP, 0}},
        .x = {(void *)0x100000000, TIRX_MEMORY_CUDA, 0, 2, TIRX_F32, s->shapes[0], s->strides[0],
              0},
        .y = {(void *)0x9000000000, TIRX_MEMORY_CUDA, 0, 2, TIRX_F32, s->shapes[1], s->strides[1],
              0},
        .s = tirx_int_arg(-7),
    };
    set_shape(s, 20, 12);
    fake.arg_count = 3;
    fake.capturing = false;
    fake.loads = fake.unloads = fake.launches = 0;
    return 0;
}

int sample_teardown(void **state) {
    Sample *sample = *state;
    tirx_module_free(sample->module);
    free(sample);
    CUcontext current;
    cuCtxGetCurrent(&current);
    return fake.loads != fake.unloads || fake.allocations || current || fake.primary[0].retains ||
           fake.primary[1].retains;
}

void reload(Sample *sample) {
    Plan plans[] = {sample->plan, sample->plan};
    plans[0].arch = "sm_90a", plans[0].cubin = "hopper", plans[0].cubin_bytes = 6;
    plans[1].arch = "sm_100a";
    void *bytes;
    size_t size;
    PlanProblem problem;
    if (tx_module_write(&(PlanModule){plans, sample->plan.arch ? 1 : 2}, &bytes, &size, &problem))
        fail_msg("%s", problem.text);
    tirx_module_free(sample->module);
    expect_ok(tirx_module_load(bytes, size, &sample->module));
    free(bytes);
    expect_ok(tirx_module_find(sample->module, NULL, &sample->kernel));
}

tirx_error *launch(Sample *sample, void *stream) {
    if (!sample->module) reload(sample);
    tirx_arg args[] = {tirx_tensor_arg(&sample->x), tirx_tensor_arg(&sample->y), sample->s};
    return tirx_launch(sample->kernel, args, 3, stream);
}

void expect_ok(tirx_error *error) {
    if (error) fail_msg("%s", tirx_error_message(error));
}

void expect_error(tirx_error *error, tirx_status status, const char *text) {
    if (!strstr(tirx_error_message(error), text))
        fail_msg("\"%s\" lacks \"%s\"", tirx_error_message(error), text);
    assert_int_equal(tirx_error_status(error), status);
    tirx_error_free(error);
}
