// Modules, their kernels, and launches.
#include <libdeflate.h>
#include <string.h>

#include "card.h"

enum { MOST_PARAMETER_BYTES = 4096, MOST_GROUPS_YZ = 65535, MOST_ITEMS_Z = 64 };

ptx_module *ptx_modules;

struct CUmod_st {
  object object;
  const ptx_module *code;
  struct CUfunc_st {
    CUmodule module;
    ptx_kernel *kernel;
  } functions[];
};

typedef struct {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t body_bytes;
} fatbin_header;

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  LOCKED;
  const fatbin_header *header = image;
  REQUIRE(header->magic == 0xba55ed50);
  uint32_t crc = libdeflate_crc32(0, image, header->header_bytes + header->body_bytes);
  const ptx_module *code = ptx_modules;
  while (code && code->fatbin_crc != crc) code = code->next;
  if (!code) misuse("these kernels are not those that it was built with");
  int count = 0;
  while (code->kernels[count].name) count++;
  *module = make_object(MODULE, sizeof **module + count * sizeof *(*module)->functions);
  (*module)->code = code;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
  LOCKED;
  END(hmod, MODULE);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
  LOCKED;
  LIVE(hmod, MODULE);
  for (int i = 0; hmod->code->kernels[i].name; i++) {
    if (strcmp(hmod->code->kernels[i].name, name) != 0) continue;
    *hfunc = &hmod->functions[i];
    **hfunc = (struct CUfunc_st){.module = hmod, .kernel = &hmod->code->kernels[i]};
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
  LOCKED;
  LIVE(hfunc->module, MODULE);
  switch (attrib) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *pi = PTX_MOST_ITEMS; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *pi = hfunc->kernel->shared_bytes; break;
    default: misuse("it does not know the attribute %d of a kernel", (int)attrib);
  }
  return CUDA_SUCCESS;
}

typedef struct {
  CUfunction function;
  ptx_place grid;
  int offsets[PTX_MOST_PARAMETERS];
  _Alignas(16) char values[MOST_PARAMETER_BYTES];
} launch;

static double run_launch(void *arguments) {
  launch *l = arguments;
  ptx_kernel *kernel = l->function->kernel;
  void *parameters[PTX_MOST_PARAMETERS];
  REQUIRE(l->function->module->object.alive);
  for (int i = 0; kernel->parameter_bytes[i]; i++) parameters[i] = l->values + l->offsets[i];
  int64_t before = kernel->counts.instructions;
  if (!is_null()) ptx_run(kernel, &l->grid, parameters);
  return launch_s + (double)(kernel->counts.instructions - before) / instructions_per_s;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                        unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                        unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
  LOCKED;
  LIVE(f->module, MODULE);
  int64_t groups = (int64_t)gridDimX * gridDimY * gridDimZ;
  int64_t group = (int64_t)blockDimX * blockDimY * blockDimZ;
  REQUIRE(groups > 0 && gridDimX <= INT32_MAX);
  REQUIRE(gridDimY <= MOST_GROUPS_YZ && gridDimZ <= MOST_GROUPS_YZ);
  REQUIRE(group > 0 && group <= PTX_MOST_ITEMS && blockDimZ <= MOST_ITEMS_Z);
  REQUIRE(sharedMemBytes == 0 && !extra);
  launch l = {.function = f,
              .grid = {.ntid = {blockDimX, blockDimY, blockDimZ},
                       .nctaid = {gridDimX, gridDimY, gridDimZ}}};
  int used = 0;
  for (int i = 0; f->kernel->parameter_bytes[i]; i++) {
    int bytes = f->kernel->parameter_bytes[i];
    REQUIRE(used + bytes <= MOST_PARAMETER_BYTES);
    memcpy(l.values + used, kernelParams[i], bytes);
    l.offsets[i] = used;
    used += (bytes + 15) / 16 * 16;
  }
  f->kernel->counts.launches++;
  f->kernel->counts.groups += groups;
  f->kernel->counts.items += groups * group;
  enqueue(LIVE(hStream, STREAM), run_launch, &l, offsetof(launch, values) + used);
  return CUDA_SUCCESS;
}
