#include <cudag/version.hpp>

namespace cudag {

Version version() noexcept { return {CUDAG_VERSION_MAJOR, CUDAG_VERSION_MINOR, CUDAG_VERSION_PATCH}; }

}  // namespace cudag
