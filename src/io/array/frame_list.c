#include "io/array/frame_list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"

int airy_frame_list_add(airy_frame_list *list, airy_frame frame, airy_err *err) {
  int rc;
  bool possible = frame.rows > 0 && frame.columns > 0 &&
                  airy_times(frame.rows, frame.columns) <= AIRY_MOST_PIXELS;
  NEED(possible || frame.fault, AIRY_EINPUT,
       "%s has %" PRId64 " by %" PRId64 " pixels, expected 1 to %d in all",
       airy_frame_name(&frame).text, frame.rows, frame.columns, AIRY_MOST_PIXELS);
  if (!possible) frame.rows = frame.columns = 0;
  if (list->count == list->room) {
    airy_frame *longer = realloc(list->at, (2 * list->room + 1) * sizeof *longer);
    HAVE_MEMORY(longer);
    list->at = longer;
    list->room = 2 * list->room + 1;
  }
  list->at[list->count++] = frame;
done:
  return rc;
}

int airy_frames_link(airy_frames *frames, const char *path, bool growing, airy_err *err) {
  int rc = AIRY_OK;
  airy_linked_file *file;
  const airy_linked_file *last = frames->linked;
  if (!growing && last && !strcmp(last->path, path)) goto done;
  ALLOC(&frames->pool, file, 1);
  *file = (airy_linked_file){.path = path, .growing = growing, .next = last};
  frames->linked = file;
done:
  return rc;
}

int airy_frames_check_claim(const char *path, int64_t count, int64_t present, airy_err *err) {
  if (count <= present + AIRY_MOST_MISSING_FRAMES) return AIRY_OK;
  return FAILURE(AIRY_EINPUT, "%s claims %" PRId64 " frames, far more than it holds", path, count);
}
