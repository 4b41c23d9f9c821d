#pragma once

// One archive serves cudag-intercept and cudag-auto. Each package makes the linker take its own object, which
// sets its flag before the program's constructors run.

extern "C" {
extern bool cudag_diverts;
extern bool cudag_batches;
}
