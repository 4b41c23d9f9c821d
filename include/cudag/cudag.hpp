#pragma once

#if __cplusplus < 202002L
#error "cudag needs C++20: compile with -std=c++20"
#endif

// Everything that a usual program needs.

#include <cudag/access.hpp>
#include <cudag/buffer.hpp>
#include <cudag/diff.hpp>
#include <cudag/error.hpp>
#include <cudag/graph_def.hpp>
#include <cudag/graph_memory.hpp>
#include <cudag/kernel_attributes.hpp>
#include <cudag/managed_buffer.hpp>
#include <cudag/measure.hpp>
#include <cudag/module.hpp>
#include <cudag/occupancy.hpp>
#include <cudag/pack.hpp>
#include <cudag/param.hpp>
#include <cudag/picture.hpp>
#include <cudag/pitched.hpp>
#include <cudag/print.hpp>
#include <cudag/profile.hpp>
#include <cudag/traversal.hpp>
#include <cudag/unknown_accesses.hpp>
