/* A compilation that is stopped returns at once, and needs nothing of its caller afterwards. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tirx/compiler.h>
#include <unistd.h>

static const char SOURCE[] =
    "@kernel\ndef fill(X: i32[4], *, V=0):\n    launch(grid=1)\n    X[:] = V\n";

static int stop_at_third(void *calls, const char *step, size_t done, size_t total) {
    assert_true(strcmp(step, "compiling") == 0 && done <= total);
    return ++*(int *)calls == 3;
}

/* The source is a pipe, so the thread is held until the options and the path have been freed. */
static void the_thread_outlives_the_call(void **state) {
    (void)state;
    char folder[] = "stopping-XXXXXX", *path = malloc(64);
    assert_non_null(mkdtemp(folder));
    snprintf(path, 64, "%s/fill.tirx", folder);
    assert_int_equal(mkfifo(path, 0600), 0);
    int calls = 0;
    tirx_options *options = tirx_options_create();
    tirx_options_define(options, "V", "7");
    tirx_options_set_emit(options, TIRX_EMIT_PTX);
    tirx_options_set_progress(options, stop_at_third, &calls);
    tirx_result *result;
    assert_int_equal(tirx_compile_file(options, path, &result), TIRX_ERR_STOPPED);
    assert_null(tirx_result_output(result, NULL));
    assert_non_null(strstr(tirx_result_log(result), "was stopped"));
    tirx_result_free(result);
    tirx_options_free(options);

    int pipe = open(path, O_WRONLY);
    assert_int_equal(unlink(path) | rmdir(folder), 0);
    free(path);
    assert_int_equal(write(pipe, SOURCE, strlen(SOURCE)), strlen(SOURCE));
    close(pipe);
    options = tirx_options_create();
    tirx_options_set_emit(options, TIRX_EMIT_PTX);
    assert_int_equal(tirx_compile_source(options, "fill.tirx", SOURCE, strlen(SOURCE), &result),
                     TIRX_OK);
    tirx_result_free(result);
    tirx_options_free(options);
    assert_int_equal(calls, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_thread_outlives_the_call)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
