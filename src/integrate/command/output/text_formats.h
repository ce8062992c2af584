// One row as a file of text: columns, GSAS's FXYE, or canSAS's XML.
#pragma once

#include <stdio.h>

#include "integrate/command/reduction.h"

#define AIRY_INTEGRATE_BAD_FRAME "bad frame: " // starts a comment

typedef struct {
  const airy_integrate_reduction *reduction;
  const airy_stamp *stamp;
  int64_t row;
  const float *intensity, *errors; // the second may be NULL
  const uint8_t *fault;            // of its frames
} airy_integrate_page;

// The formats for other programs leave out the bins that are NaN. False if memory is short.
bool airy_integrate_page_put(FILE *file, const airy_integrate_page *page);

// Takes the intensities of a line of such a file into [azimuth][radial], if it has any.
void airy_integrate_page_read_line(const airy_integrate_reduction *reduction, const char *line,
                                   float *intensity);

// A frame's file name without its folder and extension.
airy_phrase airy_integrate_stem_of(const airy_frame *frame);
