#include "vis/fields.h"

static int find_row(airy_vis_fields *f, int product, bool imaginary) {
  int row = 0;
  while (row < f->rows && (f->row[row].product != product || f->row[row].imaginary != imaginary))
    row++;
  if (row == f->rows) f->rows++;
  f->row[row].product = product;
  f->row[row].imaginary = imaginary;
  return row;
}

static int find_field(airy_vis_fields *f, int product, int re, int im, int sign) {
  int field = 0;
  while (field < f->fields && (f->field[field].re != re || f->field[field].sign != sign)) field++;
  if (field == f->fields) f->field[f->fields++].product = product;
  f->field[field].re = re;
  f->field[field].im = im;
  f->field[field].sign = sign;
  return field;
}

airy_vis_fields airy_vis_fields_of(const airy_vis_model *model, const airy_vis_tuned_beam *left,
                                   const airy_vis_tuned_beam *right) {
  airy_vis_fields f = {0};
  // Stokes V is the imaginary part of C, and cancels between two scalar beams.
  bool real =
      left->real && right->real && (!model->sky.circular || (left->scalar && right->scalar));
  for (int i = 0; i < 2 * model->products; i++) {
    int product = i % 2 ? airy_vis_transposed(model->product[i / 2]) : model->product[i / 2];
    int same_as = (left->scalar ? 0 : product & 2) | (right->scalar ? 0 : product & 1);
    int sign = real ? 0 : 1;
    if (left == right) { // A is Hermitian
      if (same_as == AIRY_VIS_XX || same_as == AIRY_VIS_YY) sign = 0;
      if (same_as == AIRY_VIS_YX) {
        same_as = AIRY_VIS_XY;
        sign = -sign;
      }
    }
    int re = find_row(&f, same_as, false), im = sign ? find_row(&f, same_as, true) : re;
    f.of_product[product] = find_field(&f, product, re, im, sign);
  }
  return f;
}
