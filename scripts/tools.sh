# shellcheck shell=bash
# Gets the tools of a build. What the machine lacks is fetched from PyPI into the build folder, which needs no root.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# CI builds with each of these.
oldest_toolkit=12.8
newest_toolkit=13.5.0
oldest_meson=1.0.1
newest_meson=1.13.1

# shellcheck disable=SC2034
environment_help="BUILD_DIR names the build folder (default: build).
Missing Debian packages are installed, and a missing CUDA Toolkit or Meson is fetched into the build folder.
CUDA_PATH names a toolkit whose nvcc is not on PATH. CUDAG_NO_INSTALL=1 forbids installing and fetching."

# usage: at_least VERSION MINIMUM
at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# The build may find a package that apt-get could not install in another place, and says so if not.
# usage: try_packages GROUP
try_packages() { scripts/install-packages "$1" || echo "Going on without the missing packages." >&2; }

# Installs Python packages in a virtual environment of their own.
# usage: fetch FOLDER REQUIREMENT...
fetch() {
  local folder=$1
  shift
  if [[ -n ${CUDAG_NO_INSTALL:-} ]]; then
    echo "CUDAG_NO_INSTALL is set, so this is not fetched: $*" >&2
    return 1
  fi
  try_packages wheels
  echo "Fetching from PyPI into $folder: $*"
  python3 -m venv --clear "$folder" || return
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --only-binary=:all: "$@" || return
  # A folder without this was cut short.
  touch "$folder/complete"
}

# Prints the newest CUDA version that the driver runs, such as 13.0, or nothing where there is no driver.
driver_version() {
  python3 - <<'END'
import contextlib, ctypes
with contextlib.suppress(OSError):
    version = ctypes.c_int()
    if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version)) == 0:
        print(f"{version.value // 1000}.{version.value % 1000 // 10}")
END
}

# usage: fetch_toolkit FOLDER
fetch_toolkit() {
  local driver versions=">=13,<=$newest_toolkit"
  driver=$(driver_version)
  if [[ -n $driver ]]; then
    if ! at_least "$driver" 13.0; then
      echo "The driver is for CUDA $driver, and PyPI has nvcc only for CUDA 13, which needs driver 580." >&2
      return 1
    fi
    # A driver cannot compile the PTX of a newer toolkit.
    versions+=",<${driver%.*}.$((${driver#*.} + 1))"
  fi
  fetch "$1" "cuda-toolkit[nvcc,cccl,cupti,nvrtc,nvtx]$versions"
}

# Whether this nvcc will do. If it is there and will not, this says why.
# usage: serves NVCC
serves() {
  local version
  [[ -x $1 ]] || return
  version=$("$1" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
  at_least "$version" "$oldest_toolkit" && return
  echo "$1 is from CUDA ${version:-of an unknown version}, and cudag needs $oldest_toolkit or later."
  return 1
}

# Whether the machine has a toolkit that will do, which is then first on PATH.
has_toolkit() {
  serves "$(command -v nvcc)" && return
  serves "$named_toolkit/bin/nvcc" && PATH=$named_toolkit/bin:$PATH
}

# A build folder keeps to the toolkit that it has fetched, since Meson remembers the compiler.
# usage: prepare_toolkit FOLDER
prepare_toolkit() {
  local folder=$1 wheels
  if [[ ! -e $folder/complete ]] && ! has_toolkit; then
    echo "There is no nvcc of CUDA $oldest_toolkit or later on PATH or in $named_toolkit/bin."
    fetch_toolkit "$folder" || { cat meson/toolkit/missing.txt >&2 && exit 1; }
  fi
  if [[ -e $folder/complete ]]; then
    wheels=("$folder"/lib/python3*/site-packages/nvidia/cu13)
    PATH=${wheels[0]}/bin:$PATH
    # The nvcc of CUDA 13.0's wheel links from lib64, and the wheels have only lib.
    [[ -e ${wheels[0]}/lib64 ]] || ln -s lib "${wheels[0]}/lib64"
  fi
  find_toolkit
  echo "Using $(command -v nvcc)"
}

# usage: prepare_meson FOLDER
prepare_meson() {
  local folder=$1
  if [[ ! -e $folder/complete ]]; then
    command -v ninja >/dev/null && at_least "$(meson --version 2>/dev/null)" "$oldest_meson" && return
    echo "cudag needs Ninja, and Meson $oldest_meson or later."
    fetch "$folder" "meson==$newest_meson" ninja || exit 1
  fi
  PATH=$folder/bin:$PATH
}

# Leaves nvcc, Meson and Ninja on PATH, with a group of scripts/install-packages installed.
# usage: prepare_tools BUILD_FOLDER GROUP
prepare_tools() {
  local tools
  tools=$(realpath --canonicalize-missing "$1/tools")
  try_packages "$2"
  prepare_toolkit "$tools/cuda"
  prepare_meson "$tools/meson"
}
