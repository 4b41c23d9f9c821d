#pragma once

#include <cstdio>
#include <cstdlib>
#include <cudag/location.hpp>
#include <string_view>

/// The place that `--host` or `--gpu` asks for. With neither, it is the GPU if there is one.
inline cudag::Location chosen_place(int argc, char** argv) {
  const std::string_view option = argc > 1 ? argv[1] : "";
  if (argc > 2 || (!option.empty() && option != "--host" && option != "--gpu")) {
    std::fprintf(stderr, "usage: %s [--host | --gpu]\n", argv[0]);
    std::exit(2);
  }
  if (option == "--gpu" && cudag::Device::count() == 0) {
    std::puts("skipped: there is no GPU");
    std::exit(77);
  }
  return option == "--host" ? cudag::Host{} : cudag::default_location();
}
