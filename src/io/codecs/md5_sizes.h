// What MD5's streams and its SIMD kernels share.
#pragma once

enum { AIRY_MD5_BLOCK_BYTES = 64, AIRY_MD5_LANES = 16 };
