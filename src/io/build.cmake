airy_kernels(io_unpack src/io/codecs/simd/unpack.c)
airy_kernels(io_md5 src/io/codecs/simd/md5.c)
