#pragma once

// Everything that a usual program needs.

#include <cudag/access.hpp>
#include <cudag/arithmetic.hpp>
#include <cudag/buffer.hpp>
#include <cudag/device_variable.hpp>
#include <cudag/diff.hpp>
#include <cudag/error.hpp>
#include <cudag/graph_def.hpp>
#include <cudag/graph_memory.hpp>
#include <cudag/grid_for.hpp>
#include <cudag/kernel_attributes.hpp>
#include <cudag/managed_buffer.hpp>
#include <cudag/measure.hpp>
#include <cudag/measure_updates.hpp>
#include <cudag/module.hpp>
#include <cudag/occupancy.hpp>
#include <cudag/pack.hpp>
#include <cudag/param.hpp>
#include <cudag/picture.hpp>
#include <cudag/pitched.hpp>
#include <cudag/print.hpp>
#include <cudag/profile.hpp>
#include <cudag/recorder.hpp>
#include <cudag/traversal.hpp>
#include <cudag/unknown_accesses.hpp>
#include <cudag/value_at.hpp>
#include <cudag/version.hpp>
