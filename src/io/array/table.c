#include "io/array/table.h"

#include <string.h>

#include "core/base.h"
#include "io/file.h"

// HDF5 is last, as its signature may lie anywhere and takes more reads to find.
const airy_array_format *const airy_array_formats[] = {
    &airy_memory_format, &airy_npy_format,        &airy_tiff_format,
    &airy_fits_format,   &airy_fit2d_mask_format, &airy_edf_format,
    &airy_cbf_format,    &airy_hdf5_format,       NULL};

int airy_array_source_recognise(airy_array_source *source, char head[AIRY_ARRAY_HEAD_BYTES + 1],
                                const airy_array_format **format, airy_err *err) {
  int rc;
  int64_t bytes = airy_min(source->bytes, AIRY_ARRAY_HEAD_BYTES);
  *format = NULL;
  memset(head + bytes, 0, AIRY_ARRAY_HEAD_BYTES + 1 - bytes);
  TRY(airy_file_read_at(source->fd, source->path, 0, bytes, head, err));
  source->head = head;
  for (int i = 0; !*format && airy_array_formats[i]; i++)
    if (airy_array_formats[i]->recognise(source)) *format = airy_array_formats[i];
done:
  return rc;
}

int airy_array_refuse_unknown(const char *path, airy_err *err) {
  int rc, count = 0;
  int64_t bytes;
  const char *names[COUNT_OF(airy_array_formats)] = {NULL};
  for (int i = 0; airy_array_formats[i]; i++)
    if (airy_array_formats[i]->name) names[count++] = airy_array_formats[i]->name;
  TRY(airy_file_check(path, &bytes, err));
  rc = FAILURE(AIRY_EINPUT, "%s is %s, expected %s", path, bytes ? "of an unknown format" : "empty",
               airy_words_list(names).text);
done:
  return rc;
}

int airy_array_split_name(const char *name, airy_pool *pool, const char **path,
                          const char **dataset, airy_err *err) {
  int rc;
  const char *two = strstr(name, "::"), *mark = two ? two : strstr(name, ":/");
  if (mark && airy_file_exists(name)) mark = NULL;
  NEED(!mark || strncmp(mark, "://", 3) != 0, AIRY_EINPUT,
       "'%s' is a URL; download it and give its path", name);
  *dataset = mark ? mark + (two ? 2 : 1) : NULL;
  PRINT(pool, *path, "%.*s", (int)(mark ? (size_t)(mark - name) : strlen(name)), name);
done:
  return rc;
}

int airy_array_check_dataset(const airy_array_format *format, const char *path, const char *dataset,
                             airy_err *err) {
  if (!dataset || (format && format->list_datasets)) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s is not an HDF5 file, so it has no dataset %s", path, dataset);
}
