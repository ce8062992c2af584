# shellcheck shell=bash
# What the scripts in this folder share. Sourcing it moves to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

build_packages=(
  build-essential cmake file pkg-config openmpi-bin libopenmpi-dev libhdf5-openmpi-dev liberfa-dev
  libcfitsio-dev libyaml-dev libjansson-dev libcairo2-dev zlib1g-dev libfftw3-dev libcmocka-dev
  liblz4-dev libzstd-dev libblosc-dev libdeflate-dev libtiff-dev libexpat1-dev libmuparser-dev
  fonts-dejavu-core ocl-icd-opencl-dev libclblast-dev libvkfft-dev libfftw3-mpi-dev
)

# Installs those of the Debian packages that are missing, or prints the command and fails.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian; assuming that the equivalents of these are installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; then
      echo "Packages are missing. Run this as root, then try again:" >&2
      echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

need_venv() {
  [ ! -x .venv/bin/pip ] || return 0
  need_packages python3 python3-venv
  python3 -m venv .venv
}

# Installs tools/requirements-NAME.txt into .venv, unless it is there already.
need_python() {
  local list=tools/requirements-$1.txt
  cat "$list" tools/constraints.txt | cmp -s - ".venv/$1.installed" && return
  need_venv
  .venv/bin/pip install --quiet --requirement "$list"
  cat "$list" tools/constraints.txt >".venv/$1.installed"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  need_packages "${build_packages[@]}"
  cmake --log-level=WARNING -S . -B "$@"
}

# build FOLDER [TARGET]
build() {
  cmake --build "$1" --target "${2:-all}" --parallel "$(nproc)" | sed '/^\[ *[0-9]*%\]/d'
}
