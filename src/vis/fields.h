// The distinct parts of the apparent coherency A = J C K^H, for one beam J and another K.
#pragma once

#include "vis/model.h"

enum { AIRY_VIS_MOST_ROWS = 8 }; // the real and imaginary parts of the four products

// A row is one real number for each source, and a field is one or two rows as a complex number.
// Products that are equal for every source share a field.
typedef struct {
  int rows, fields;
  struct {
    int product;
    bool imaginary;
  } row[AIRY_VIS_MOST_ROWS];
  struct {
    int product;      // one that has it
    int re, im, sign; // the field is row[re] + sign i row[im], and real if sign is 0
  } field[4];
  int of_product[4];   // set for the output's products and their transposes
  bool crosses_vanish; // xy and yx are zero, whatever their field holds
} airy_vis_fields;

static inline int airy_vis_transposed(int product) { return product / 2 + product % 2 * 2; }

airy_vis_fields airy_vis_fields_of(const airy_vis_model *model, const airy_vis_tuned_beam *left,
                                   const airy_vis_tuned_beam *right);
