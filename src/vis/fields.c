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

// Under an unpolarised sky, such beams give a multiple of the identity.
static bool have_parallel_feeds(const airy_vis_tuned_beam *left, const airy_vis_tuned_beam *right) {
  return left->ideal_feeds && right->ideal_feeds && left->given.x_north == right->given.x_north &&
         left->mounting.mount == right->mounting.mount &&
         left->mounting.cos_turn == right->mounting.cos_turn &&
         left->mounting.sin_turn == right->mounting.sin_turn;
}

airy_vis_fields airy_vis_fields_of(const airy_vis_model *model, const airy_vis_tuned_beam *left,
                                   const airy_vis_tuned_beam *right) {
  airy_vis_fields f = {.crosses_vanish = !model->polarised && have_parallel_feeds(left, right)};
  bool phased = left != right &&
                (left->station.elements || right->station.elements || airy_vis_has_screen(model));
  // Stokes V is the imaginary part of C, and cancels between two scalar beams.
  bool real =
      left->real && right->real && !phased && (!model->circular || (left->scalar && right->scalar));
  for (int i = 0; i < 2 * model->products; i++) {
    int product = i % 2 ? airy_vis_transposed(model->product[i / 2]) : model->product[i / 2];
    int own = f.crosses_vanish ? AIRY_VIS_XX : product;
    int same_as = (left->scalar ? 0 : own & 2) | (right->scalar ? 0 : own & 1);
    int sign = real ? 0 : 1;
    if (left == right) { // A is Hermitian
      if (same_as == AIRY_VIS_XX || same_as == AIRY_VIS_YY) sign = 0;
      if (same_as == AIRY_VIS_YX) {
        same_as = AIRY_VIS_XY;
        sign = -sign;
      }
    }
    int re = find_row(&f, same_as, false), im = sign ? find_row(&f, same_as, true) : re;
    f.of_product[product] = find_field(&f, own, re, im, sign);
  }
  return f;
}
