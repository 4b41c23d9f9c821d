#ifndef __clang_analyzer__  // The linter chooses a standard of its own.
static_assert(__cplusplus == EXPECTED);
#endif
