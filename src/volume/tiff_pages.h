// A TIFF while its pages are given their axes, by its description or by a vendor's tags.
#pragma once

#include "io/array/formats/tiff.h"
#include "io/array/formats/tiff_directory.h"
#include "volume/formats.h"

typedef struct {
  airy_array_source source; // which lists into `list`
  airy_stack_choice choice;
  airy_stack *stack;
  airy_pool scratch;
  airy_tiff_directory first;
  airy_tiff_tags tags;
  airy_frame_list list;
  const char *vendor; // the format's name, or NULL

  // Plane (t, c, z) is page_of[t][c][z], or if that is NULL lies at these steps from `first_page`.
  int64_t *page_of;
  int64_t first_page, stride[3];
  int64_t positions;     // of the stage, among which --series chooses; 0 or 1 if there is no choice
  int64_t named_samples; // of a page, as OME-XML has them; or 0
  int sample_axis;       // which of T, C and Z a page's samples lie along, the fastest
} airy_tiff_pages;

// Sets the stack's sizes and the steps, from axes that end with the pages' own Y and X. The
// letters M and R stand for positions.
int airy_tiff_pages_take_axes(airy_tiff_pages *pages, const airy_named_axes *axes, airy_err *err);

// Takes the axis of the pages' samples, if they have several, out of an array's named axes.
int airy_tiff_pages_take_samples(airy_tiff_pages *pages, airy_named_axes *axes, airy_err *err);

// As airy_tiff_pages_take_axes, for pages that all lie along one axis.
int airy_tiff_pages_take_axis(airy_tiff_pages *pages, char letter, airy_err *err);

// Puts the pages into the array, in the order TCZ.
int airy_tiff_pages_place(airy_tiff_pages *pages, airy_pool *pool, airy_stored_array *array,
                          airy_err *err);
