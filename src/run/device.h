// Which device a job computes on. All of these are collective, and all ranks take one back end.
#pragma once

#include "run/context.h"

// `name` is auto, cpu, cuda[:N] or opencl[:N]. Without N, a node's ranks take its devices in turn.
// auto starts on the CPU, and airy_device_consider may move it.
int airy_device_open(airy_ctx *ctx, const char *name, airy_err *err);

// A context of one rank, on the device that the settings name. They may be NULL.
int airy_ctx_open_alone(airy_ctx *ctx, const airy_settings *settings, airy_err *err);

// Moves an `auto` context to GPUs, if every rank has its own and a job with these estimates (see
// airy_plan) would gain. True if it did.
bool airy_device_consider(airy_ctx *ctx, double core_seconds, double gpu_seconds);

// Whether the job would gain on the cards that were taken so.
bool airy_device_gains(const airy_ctx *ctx, double core_seconds, double gpu_seconds);

void airy_device_close(airy_ctx *ctx); // not collective

// The device that was quickest at a benchmark, in a file of airy bench's times. Not collective.
int airy_device_from_tuning(const char *path, const char *wanted, airy_precision precision,
                            const char **name, airy_err *err);
