// Results as text, a file for each row.
#pragma once

#include "integrate/command/reduction.h"

enum { AIRY_INTEGRATE_TEXT_NUMBER_BYTES = 15 };

// Settles whether the output is text, and refuses what text cannot hold.
int airy_integrate_text_output_check(airy_integrate_reduction *reduction,
                                     const airy_request *request, airy_integrate_setup *setup,
                                     airy_err *err);

// Adds a target for each row. The output's own partial file then only stages their rows.
int airy_integrate_text_output_list(airy_integrate_reduction *reduction,
                                    const airy_request *request, airy_err *err);

// Each rank writes and publishes its share of the files, but for those that are there already.
int airy_integrate_text_output_write(const airy_integrate_reduction *reduction, airy_ctx *ctx,
                                     const char *partial, const airy_stamp *stamp, airy_err *err);

int airy_integrate_text_output_read_stamp(const airy_integrate_reduction *reduction,
                                          const char *path, airy_pool *pool, airy_stamp *stamp,
                                          airy_err *err);

int64_t airy_integrate_text_output_bad_frames(const airy_integrate_reduction *reduction);

// A row's intensities, as [azimuth][radial], with NaN for those that its file leaves out.
int airy_integrate_text_output_read(const airy_integrate_reduction *reduction, int64_t row,
                                    float *intensity, airy_err *err);
