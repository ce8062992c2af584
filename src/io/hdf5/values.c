#include "io/hdf5/values.h"

#include "core/base.h"

hid_t airy_h5_native_type(airy_element element) {
  bool is_signed = element.kind == AIRY_SIGNED;
  if (element.kind == AIRY_FLOAT) return element.bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  switch (element.bytes) {
    case 1: return is_signed ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8;
    case 2: return is_signed ? H5T_NATIVE_INT16 : H5T_NATIVE_UINT16;
    case 4: return is_signed ? H5T_NATIVE_INT32 : H5T_NATIVE_UINT32;
    default: return is_signed ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64;
  }
}

static bool is_ieee(hid_t type, int bytes) {
  size_t exponent_bits = bytes == 2 ? 5 : bytes == 4 ? 8 : 11, last = 8 * (size_t)bytes - 1;
  size_t sign_at, exponent_at, exponent, mantissa_at, mantissa;
  return bytes > 1 &&
         H5Tget_fields(type, &sign_at, &exponent_at, &exponent, &mantissa_at, &mantissa) >= 0 &&
         sign_at == last && exponent == exponent_bits && exponent_at == last - exponent &&
         mantissa == exponent_at && !mantissa_at && H5Tget_norm(type) == H5T_NORM_IMPLIED &&
         H5Tget_ebias(type) == ((size_t)1 << (exponent - 1)) - 1;
}

static bool read_number(hid_t type, airy_h5_number *number) {
  H5T_class_t kind = H5Tget_class(type);
  H5T_order_t order = H5Tget_order(type);
  size_t size = H5Tget_size(type);
  if ((kind != H5T_FLOAT && kind != H5T_INTEGER) || size < 1 || size > 8) return false;
  airy_element *element = &number->element;
  *element = (airy_element){.kind = AIRY_FLOAT, .bytes = 1};
  if (kind == H5T_INTEGER)
    element->kind = H5Tget_sign(type) == H5T_SGN_NONE ? AIRY_UNSIGNED : AIRY_SIGNED;
  while (element->bytes < (int)size) element->bytes *= 2;
  number->converted = H5Tget_precision(type) != 8 * (size_t)element->bytes ||
                      order == H5T_ORDER_VAX ||
                      (kind == H5T_FLOAT && !is_ieee(type, element->bytes));
  element->big_endian =
      number->converted ? __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ : order == H5T_ORDER_BE;
  if (number->converted && kind == H5T_FLOAT) element->bytes = size <= 2 ? 4 : 8;
  return true;
}

bool airy_h5_number_of(hid_t dataset, airy_h5_number *number) {
  airy_h5_scope scope = {0};
  hid_t type = airy_h5_keep(&scope, H5Dget_type(dataset));
  if (H5Tget_class(type) == H5T_ENUM) type = airy_h5_keep(&scope, H5Tget_super(type)); // booleans
  bool known = read_number(type, number);
  airy_h5_release(&scope);
  return known;
}

static bool has_own_fill(hid_t layout) {
  H5D_fill_value_t value;
  H5D_fill_time_t time;
  return H5Pfill_value_defined(layout, &value) >= 0 && value == H5D_FILL_VALUE_USER_DEFINED &&
         H5Pget_fill_time(layout, &time) >= 0 && time != H5D_FILL_TIME_NEVER;
}

static bool lacks_chunks(hid_t dataset, hid_t layout, hid_t space) {
  hsize_t shape[H5S_MAX_RANK], chunk[H5S_MAX_RANK], written = 0;
  int rank = H5Sget_simple_extent_dims(space, shape, NULL);
  if (H5Pget_chunk(layout, rank, chunk) != rank) return true;
  int64_t all = 1;
  for (int axis = 0; axis < rank; axis++)
    all = airy_times(all, (int64_t)(((shape[axis] - 1) / chunk[axis] + 1) & INT64_MAX));
  H5Dget_num_chunks(dataset, space, &written);
  return (int64_t)written < all;
}

bool airy_h5_has_gaps(hid_t dataset) {
  airy_h5_scope scope = {0};
  hid_t layout = airy_h5_keep(&scope, H5Dget_create_plist(dataset));
  hid_t space = airy_h5_keep(&scope, H5Dget_space(dataset));
  H5D_layout_t kind = H5Pget_layout(layout);
  bool gaps = false;
  if (H5Sget_simple_extent_npoints(space) && !has_own_fill(layout)) {
    if (kind == H5D_CHUNKED) gaps = lacks_chunks(dataset, layout, space);
    if (kind == H5D_CONTIGUOUS) gaps = !H5Dget_storage_size(dataset);
  }
  airy_h5_release(&scope);
  return gaps;
}
