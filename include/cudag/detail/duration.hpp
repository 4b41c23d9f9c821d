#pragma once

// Gives std::chrono::duration. From GCC 13 on, all of <chrono> brings calendars and <format>, which
// take nvcc longer than cudag's own headers do.
#if __has_include(<bits/chrono.h>)
#include <bits/chrono.h>
#else
#include <chrono>
#endif
