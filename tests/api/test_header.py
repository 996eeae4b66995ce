"""`--emit header`: the header compiles as C and as C++, whatever the names, and launches."""

import shutil

import pytest

from harness import BUILD_DIR, ROOT, run, run_tirxc

KERNELS = """
@kernel
def load(I: f32[N], int: f32, errno: u64, module: bool, stream: i8):
    launch(grid=1, warps=1)
    I[thread_id()] = int * f32(thread_id()) + f32(errno >> 62) + f32(module) + f32(stream)

@kernel
def nothing():
    launch(grid=1, warps=1)
    print("%s in CTA", cta_id(), end="; ")
"""

PROGRAM = """
#include <errno.h>
#include <stdio.h>
#include "kernels.h"
#include "kernels.h"

static void on_print(void *file, const char *text) {
    fputs(text, (FILE *)file);
}

int main(void) {
    static float x[32] __attribute__((aligned(16)));
    const int64_t shape[] = {32};
    tirx_tensor tensor = {x, TIRX_MEMORY_HOST, 0, 1, TIRX_F32, shape, NULL, 0};
    tirx_module *module;
    tirx_error *error = k2_d_load(&module);
    if (!error) error = k2_d_load2(module, &tensor, 0.5f, UINT64_MAX, true, -7, NULL);
    if (!error) error = k2_d_nothing(module, NULL);
    if (!error) tirx_module_set_print_handler(module, on_print, stdout);
    if (!error) error = k2_d_nothing(module, NULL);
    if (error) return puts(tirx_error_message(error));
    printf("%g %g", x[0], x[31]);
    tirx_module_free(module);
    return 0;
}
"""


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-xc++"]], ids=["C", "C++"])
def test_header(tmp_path, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    source = tmp_path / '2 "*é*" d.tirx'
    source.write_text(KERNELS)
    (tmp_path / "main.c").write_text(PROGRAM)
    run_tirxc(source, "--arch", "sm_90a,sm_100a", "--emit", "header", "-o", tmp_path / "kernels.h")
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    link = [f"-L{BUILD_DIR}", f"-Wl,-rpath,{BUILD_DIR}", "-ltirxrt"]
    run(*compiler, *strict, f"-I{ROOT}/runtime/include", "main.c", *link, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "%s in CTA 0; -3 12.5"
