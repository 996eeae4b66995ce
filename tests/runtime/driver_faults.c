/* What the runtime does about a driver that refuses a cubin or encodes a map that can fault,
 * and about memory whose GPU only the driver knows. */
#include "support/plans.h"

static void a_refused_cubin_is_retried_as_ptx(void **state) {
    Sample *s = *state;
    fake.refuses_cubins = true;
    expect_ok(launch(s, NULL));
    assert_string_equal(fake.image, "ptx");
    fake.refuses_ptx = true;
    reload(s);
    tirx_error *error = launch(s, NULL);
    fake.refuses_cubins = fake.refuses_ptx = false;
    expect_error(error, TIRX_ERR_DEVICE, "that was its PTX, and of its cubin: cannot load");
}

/* The fake driver sets every bit of a map. */
static bool is_mended(Sample *s) {
    fake.passes_map = true;
    reload(s);
    expect_ok(launch(s, NULL));
    fake.passes_map = false;
    for (int word = 0; word < CU_TENSOR_MAP_NUM_QWORDS; word++)
        assert_true((fake.passed_map.opaque[word] | (word == 1 ? 1 << 21 : 0)) == UINT64_MAX);
    return fake.passed_map.opaque[1] != UINT64_MAX;
}

static void small_maps_are_mended_on_blackwell(void **state) {
    Sample *s = *state;
    assert_false(is_mended(s));
    s->x.device = s->y.device = 1;
    assert_true(is_mended(s));
    set_shape(s, 128, 256); /* 128 KiB */
    assert_false(is_mended(s));
    s->shapes[0][1] = s->shapes[1][1] = 252; /* the last row ends 16 bytes short of that */
    assert_true(is_mended(s));
    set_shape(s, 8192, 0); /* a stand-in */
    assert_true(is_mended(s));
}

static void the_span_is_the_tensors_from_the_maps_base(void **state) {
    Sample *s = *state;
    s->x.device = s->y.device = 1;
    s->map.sizes[1] = add_constant(s, 1 << 30);
    assert_true(is_mended(s));
    set_shape(s, 256, 256);
    assert_false(is_mended(s));
    s->map.offset_bytes = add_constant(s, (128 << 10) + 16);
    assert_true(is_mended(s));
    s->map.offset_bytes = N_ZERO;
    s->map.sizes[1] = N_ONE;
    assert_true(is_mended(s));
}

static void managed_memory_is_not_taken_for_gpu_0(void **state) {
    enum { MANAGED = 13 };
    Sample *s = *state;
    s->x.memory = MANAGED;
    s->y.device = 1;
    expect_ok(launch(s, NULL));
    assert_int_equal(fake.context->ordinal, 1);
    s->y.memory = MANAGED, s->y.device = 0;
    for (fake.managed_gpu = 0; fake.managed_gpu < 2; fake.managed_gpu++) {
        expect_ok(launch(s, NULL));
        assert_int_equal(fake.context->ordinal, fake.managed_gpu);
        assert_int_equal(tirx_tensor_gpu(&s->x), fake.managed_gpu);
    }
    fake.managed_gpu = 0;
    tirx_device *gpu;
    expect_ok(tirx_device_open_gpu(1, &gpu));
    tirx_arg args[] = {tirx_tensor_arg(&s->x), tirx_tensor_arg(&s->y), s->s};
    expect_ok(tirx_device_run(gpu, s->kernel, args, 3));
    tirx_device_close(gpu);
    assert_true(fake.context->ordinal == 1 && fake.map.base == s->x.data);
    s->y.memory = TIRX_MEMORY_HOST;
    expect_error(launch(s, NULL), TIRX_ERR_ARGUMENT,
                 "'X' is in a GPU's managed memory, but 'Y' is on the host");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(a_refused_cubin_is_retried_as_ptx),
        SAMPLE_TEST(small_maps_are_mended_on_blackwell),
        SAMPLE_TEST(the_span_is_the_tensors_from_the_maps_base),
        SAMPLE_TEST(managed_memory_is_not_taken_for_gpu_0),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
