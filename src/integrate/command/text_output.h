// Results as columns of text, a file for each frame.
#pragma once

#include "integrate/command/reduction.h"

enum { AIRY_INTEGRATE_TEXT_NUMBER_BYTES = 15 };

// Settles whether the output is text, and refuses what text cannot hold.
int airy_integrate_text_output_check(airy_integrate_reduction *reduction,
                                     const airy_integrate_setup *setup, airy_err *err);

// For text whose unit the user did not choose. Its readers assume one, so this refuses or warns.
int airy_integrate_text_output_check_default_unit(const airy_integrate_reduction *reduction,
                                                  airy_err *err);

// Adds a target for each frame. The output's own partial file then only stages their rows.
int airy_integrate_text_output_list(airy_integrate_reduction *reduction,
                                    const airy_request *request, airy_err *err);

// Each rank writes and publishes its share of the files, but for those that are there already.
int airy_integrate_text_output_write(const airy_integrate_reduction *reduction, airy_ctx *ctx,
                                     const char *partial, const airy_stamp *stamp, airy_err *err);

int airy_integrate_text_output_read_stamp(const char *path, airy_pool *pool, airy_stamp *stamp,
                                          airy_err *err);

int64_t airy_integrate_text_output_bad_frames(const airy_integrate_reduction *reduction);

// The first file's intensities, as [azimuth][radial].
int airy_integrate_text_output_read(const airy_integrate_reduction *reduction, float *intensity,
                                    airy_err *err);
