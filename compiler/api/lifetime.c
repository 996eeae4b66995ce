/* lifetime.c: LLVM's static objects are never destroyed.
 *
 * A compilation that was stopped may still be inside LLVM when the process exits, and would crash
 * on what their destructors had freed. So the linker sends their registrations here, and keeps the
 * library mapped. None of them has anything to save. */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap names it */
int __wrap___cxa_atexit(void (*destroy)(void *), void *object, void *library) {
    (void)destroy, (void)object, (void)library;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */
