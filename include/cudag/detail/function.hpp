#pragma once

// Gives std::function. All of <functional> brings the searchers and their hash tables, which nvcc is slow to
// read.
#if __has_include(<bits/std_function.h>)
#include <bits/std_function.h>
#else
#include <functional>
#endif
