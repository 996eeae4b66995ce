# libtirxc: the public API, and the backend, which alone needs LLVM.
file(GLOB sources CONFIGURE_DEPENDS *.c ../backend/*.c)
tirx_shared_library(tirx_compiler tirxc ${sources})
target_include_directories(tirx_compiler PRIVATE ../include)
target_compile_definitions(tirx_compiler PRIVATE
  TIRX_VERSION="${PROJECT_VERSION}" TIRX_CONFIGURED_PTXAS="${TIRX_PTXAS}")
target_link_libraries(tirx_compiler PRIVATE tirx_core tirx_format tirx_llvm tirx_runtime)
set_target_properties(tirx_compiler PROPERTIES INSTALL_RPATH $ORIGIN) # tuning calls the runtime
target_link_options(tirx_compiler PRIVATE LINKER:--wrap=__cxa_atexit LINKER:-z,nodelete) # lifetime.c
