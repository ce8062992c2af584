# All that builds airy, from conda-forge, for machines where you are not root. docs/install.md has
# the commands. OpenCL is left out, as conda-forge lacks the VkFFT that it needs.
name: airy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cmake
  - make
  - pkg-config
  - openmpi
  - hdf5=1.14.*=mpi_openmpi_*
  - fftw
  - cairo
  - freetype # these two complete the pkg-config files of cairo
  - xorg-xorgproto
  - blosc
  - cfitsio
  - expat
  - jansson
  - libdeflate
  - liberfa
  - libtiff
  - lz4-c
  - muparser
  - yaml
  - zlib
  - zstd
