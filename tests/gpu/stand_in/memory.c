// Device and pinned memory, and copies. New memory holds NaNs, and ends at a page that faults.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "card.h"

// A card aligns to 256 bytes, but then an overrun could go unseen.
enum { ALIGNMENT = 16 };

typedef struct block {
  object object;
  char *start, *mapping;
  size_t bytes, mapped_bytes;
  struct block *next;
} block;

static block *blocks; // the live ones
static int64_t held_bytes[KINDS];

static int64_t card_bytes(void) {
  return (int64_t)setting("STAND_IN_MEMORY_BYTES", 80.0 * (1 << 30));
}

static size_t round_up(size_t bytes, size_t step) { return (bytes + step - 1) / step * step; }

static char *make_block(object_kind kind, size_t bytes, int64_t *peak_bytes) {
  size_t page = sysconf(_SC_PAGESIZE), usable = round_up(bytes, page);
  char *mapping =
      mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return NULL;
  REQUIRE(!mprotect(mapping + page, usable, PROT_READ | PROT_WRITE));
  if (!is_null()) memset(mapping + page, 0xff, usable);
  block *made = make_object(kind, sizeof *made);
  made->start = mapping + page + usable - round_up(bytes, ALIGNMENT);
  made->bytes = bytes;
  made->mapping = mapping;
  made->mapped_bytes = usable + 2 * page;
  made->next = blocks;
  blocks = made;
  held_bytes[kind] += (int64_t)bytes;
  if (held_bytes[kind] > *peak_bytes) *peak_bytes = held_bytes[kind];
  return made->start;
}

// The pages stay reserved, so that work which still uses them faults.
static void end_block(const void *start, object_kind kind, const char *call) {
  block **at = &blocks;
  while (*at && (*at)->start != start) at = &(*at)->next;
  block *ended = end_object(*at, kind, call);
  *at = ended->next;
  held_bytes[kind] -= (int64_t)ended->bytes;
  REQUIRE(mmap(ended->mapping, ended->mapped_bytes, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED);
}

static block *block_with(const char *start, size_t bytes, const char *call) {
  for (block *b = blocks; b; b = b->next) {
    if (start < b->start || start >= b->start + b->bytes) continue;
    if (start + bytes > b->start + b->bytes)
      misuse("%s goes %td bytes past the end of its memory", call,
             start + bytes - b->start - (ptrdiff_t)b->bytes);
    return b;
  }
  return NULL;
}

void *device_range(uint64_t address, size_t bytes, const char *call) {
  live_object(block_with(host_pointer(address), bytes, call), DEVICE_MEMORY, call);
  return host_pointer(address);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
  (void)dev;
  *bytes = card_bytes();
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  LOCKED;
  CUcontext current;
  cuCtxGetCurrent(&current);
  REQUIRE(current);
  *total = card_bytes();
  *free = *total - held_bytes[DEVICE_MEMORY];
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
  LOCKED;
  REQUIRE(bytesize > 0);
  if (bytesize > (size_t)(card_bytes() - held_bytes[DEVICE_MEMORY]))
    return CUDA_ERROR_OUT_OF_MEMORY;
  char *start = make_block(DEVICE_MEMORY, bytesize, &tally.peak_device_bytes);
  *dptr = device_address(start);
  return start ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  LOCKED;
  end_block(host_pointer(dptr), DEVICE_MEMORY, __func__);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **pp, size_t bytesize) {
  LOCKED;
  *pp = make_block(PINNED_MEMORY, bytesize, &tally.peak_pinned_bytes);
  return *pp ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void *p) {
  LOCKED;
  end_block(p, PINNED_MEMORY, __func__);
  return CUDA_SUCCESS;
}

typedef struct {
  void *to;
  const void *from;
  size_t bytes;
  void *staged;    // the driver's own copy of pageable memory, or NULL
  bool is_made_up; // in null mode
} copy;

// A kernel that counts something sends back one 64-bit integer, and one that sums, doubles.
static void make_up_download(void *to, size_t bytes) {
  int64_t count = (int64_t)setting("STAND_IN_NULL_COUNT", 0);
  memset(to, 0, bytes);
  if (bytes == sizeof count) memcpy(to, &count, sizeof count);
  double sum = setting("STAND_IN_NULL_SUM", 0);
  if (sum != 0)
    for (size_t at = 0; at + sizeof sum <= bytes; at += sizeof sum)
      memcpy((char *)to + at, &sum, sizeof sum);
}

static double run_copy(void *arguments) {
  const copy *c = arguments;
  if (!is_null()) memcpy(c->to, c->from, c->bytes);
  if (is_null() && c->is_made_up) make_up_download(c->to, c->bytes);
  free(c->staged);
  return launch_s + (double)c->bytes / bus_bytes_per_s;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
  LOCKED;
  copy c = {
      .to = device_range(dstDevice, ByteCount, __func__), .from = srcHost, .bytes = ByteCount};
  if (block_with(srcHost, ByteCount, __func__)) {
    tally.pinned_uploads++;
    tally.pinned_upload_bytes += (int64_t)ByteCount;
  } else {
    tally.pageable_uploads++;
    tally.pageable_upload_bytes += (int64_t)ByteCount;
    c.staged = malloc(ByteCount);
    REQUIRE(c.staged);
    c.from = memcpy(c.staged, srcHost, ByteCount);
  }
  enqueue(LIVE(hStream, STREAM), run_copy, &c, sizeof c);
  return CUDA_SUCCESS; // NOLINT(clang-analyzer-unix.Malloc): the queued work frees the copy
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  LOCKED;
  copy c = {
      .to = dstHost, .from = device_range(srcDevice, ByteCount, __func__), .bytes = ByteCount};
  // Pinned memory is zeros already, but where a number has been put.
  c.is_made_up = getenv("STAND_IN_NULL_COUNT") || getenv("STAND_IN_NULL_SUM") ||
                 !block_with(dstHost, ByteCount, __func__);
  enqueue(LIVE(hStream, STREAM), run_copy, &c, sizeof c);
  if (block_with(dstHost, ByteCount, __func__)) {
    tally.pinned_downloads++;
    tally.pinned_download_bytes += (int64_t)ByteCount;
    return CUDA_SUCCESS;
  }
  tally.pageable_downloads++;
  tally.pageable_download_bytes += (int64_t)ByteCount;
  drain(hStream);
  return CUDA_SUCCESS;
}

typedef struct {
  void *start;
  size_t bytes;
  unsigned char value;
} fill;

static double run_fill(void *arguments) {
  const fill *f = arguments;
  if (!is_null()) memset(f->start, f->value, f->bytes);
  return launch_s + (double)f->bytes / memory_bytes_per_s;
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  LOCKED;
  tally.zeroings++;
  fill f = {.start = device_range(dstDevice, N, __func__), .bytes = N, .value = uc};
  enqueue(LIVE(hStream, STREAM), run_fill, &f, sizeof f);
  return CUDA_SUCCESS;
}
