#include "io/radio/gain_table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *const feed_names[] = {"gain_xpol", "gain_ypol"};
static const char frequencies[] = "freq (Hz)";

static int open_feed(airy_gain_table *table, hid_t file, int feed, int64_t shape[3],
                     airy_err *err) {
  int rc;
  TRY(airy_h5_open_dataset(file, feed_names[feed], 3, &table->scope, &table->dataset[feed], shape,
                           err));
  table->type[feed] = airy_h5_complex_type(table->dataset[feed], AIRY_DOUBLE, &table->scope);
  NEED(table->type[feed] >= 0, AIRY_EINPUT, "%s: %s does not hold complex numbers", table->path,
       feed_names[feed]);
done:
  return rc;
}

int airy_gain_table_open(const char *path, airy_pool *pool, airy_gain_table *table, airy_err *err) {
  int rc;
  hid_t file;
  int64_t shape[2][3], count;
  table->path = path;
  TRY(airy_h5_open(path, &table->scope, &file, err));
  TRY(open_feed(table, file, 0, shape[0], err));
  table->times = shape[0][0];
  table->channels = shape[0][1];
  table->antennas = shape[0][2];
  table->dataset[1] = table->dataset[0];
  table->type[1] = table->type[0];
  if (airy_h5_has(file, feed_names[1])) {
    TRY(open_feed(table, file, 1, shape[1], err));
    NEED(!memcmp(shape[0], shape[1], sizeof shape[0]), AIRY_EINPUT,
         "%s: gain_ypol has another shape than gain_xpol", path);
  }
  TRY(airy_h5_read_doubles(file, frequencies, AIRY_GAPS_REFUSED, pool, &table->frequency_hz, &count,
                           err));
  NEED(count && count == table->channels, AIRY_EINPUT,
       "%s: '%s' has %" PRId64
       " values, but gain_xpol, which is (time, channel, antenna), has %" PRId64 " channels",
       path, frequencies, count, table->channels);
  for (int64_t i = 0; i < count; i++)
    NEED(table->frequency_hz[i] > 0 && isfinite(table->frequency_hz[i]), AIRY_EINPUT,
         "%s: '%s' holds %g, expected a positive number", path, frequencies,
         table->frequency_hz[i]);
done:
  return rc;
}

int airy_gain_table_read(const airy_gain_table *table, int64_t time, int64_t channel,
                         double *values, airy_err *err) {
  int rc = AIRY_OK;
  for (int feed = 0; feed < 2; feed++, values += 2 * table->antennas) {
    TRY(airy_h5_read_box(table->dataset[feed], table->type[feed], (int64_t[]){time, channel, 0},
                         (int64_t[]){1, 1, table->antennas}, values, err));
    for (int64_t i = 0; i < 2 * table->antennas; i++)
      NEED(isfinite(values[i]), AIRY_EINPUT,
           "%s: %s[%" PRId64 ", %" PRId64 ", %" PRId64 "] holds %g, expected a finite gain",
           table->path, feed_names[feed], time, channel, i / 2, values[i]);
  }
done:
  return rc;
}

void airy_gain_table_close(airy_gain_table *table) { airy_h5_release(&table->scope); }
