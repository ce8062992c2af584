// Streams and events. Work runs as late as CUDA allows, so that a missing wait gives wrong numbers.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "card.h"

typedef struct work {
  struct work *next;
  work_function *run;
  _Alignas(16) char arguments[];
} work;

struct CUstream_st {
  object object;
  work *first, *last;
  int64_t queued, finished;
  double clock_s;
};

// A point in a stream, and the time at which it was passed.
typedef struct {
  CUstream stream;
  int64_t position;
  double clock_s;
} mark;

struct CUevent_st {
  object object;
  bool timed;
  mark *latest; // never freed, as a stream may yet wait for an earlier one
};

void enqueue(CUstream stream, work_function *run, const void *arguments, size_t bytes) {
  work *added = malloc(sizeof *added + bytes);
  REQUIRE(added);
  *added = (work){.run = run};
  memcpy(added->arguments, arguments, bytes);
  *(stream->first ? &stream->last->next : &stream->first) = added;
  stream->last = added;
  stream->queued++;
}

static void advance(CUstream stream, int64_t position) {
  while (stream->finished < position) {
    work *next = stream->first;
    stream->first = next->next;
    double seconds = next->run(next->arguments);
    stream->clock_s += seconds;
    stream->finished++;
    free(next);
  }
}

void drain(CUstream stream) { advance(stream, stream->queued); }

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags) {
  LOCKED;
  REQUIRE(Flags == CU_STREAM_NON_BLOCKING);
  *phStream = make_object(STREAM, sizeof **phStream);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
  LOCKED;
  drain(END(hStream, STREAM));
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags) {
  LOCKED;
  *phEvent = make_object(EVENT, sizeof **phEvent);
  (*phEvent)->timed = !(Flags & CU_EVENT_DISABLE_TIMING);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
  LOCKED;
  END(hEvent, EVENT);
  return CUDA_SUCCESS;
}

static double pass_mark(void *arguments) {
  mark *passed = *(mark **)arguments;
  passed->clock_s = passed->stream->clock_s;
  return 0;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  LOCKED;
  LIVE(hEvent, EVENT);
  mark *point = malloc(sizeof *point);
  REQUIRE(point);
  enqueue(LIVE(hStream, STREAM), pass_mark, &point, sizeof(mark *));
  *point = (mark){.stream = hStream, .position = hStream->queued};
  hEvent->latest = point;
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent) {
  LOCKED;
  LIVE(hEvent, EVENT);
  tally.waits++;
  if (hEvent->latest) advance(hEvent->latest->stream, hEvent->latest->position);
  return CUDA_SUCCESS;
}

typedef struct {
  CUstream waiter;
  const mark *awaited;
} wait;

static double wait_for_mark(void *arguments) {
  const wait *w = arguments;
  advance(w->awaited->stream, w->awaited->position);
  return fmax(0, w->awaited->clock_s - w->waiter->clock_s);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags) {
  LOCKED;
  REQUIRE(Flags == 0);
  LIVE(hStream, STREAM);
  LIVE(hEvent, EVENT);
  if (hEvent->latest)
    enqueue(hStream, wait_for_mark, &(wait){hStream, hEvent->latest}, sizeof(wait));
  return CUDA_SUCCESS;
}

static bool has_passed(CUevent event) {
  return event->latest && event->latest->stream->finished >= event->latest->position;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
  LOCKED;
  REQUIRE(has_passed(LIVE(hStart, EVENT)) && has_passed(LIVE(hEnd, EVENT)));
  REQUIRE(hStart->timed && hEnd->timed);
  *pMilliseconds = (float)(1e3 * (hEnd->latest->clock_s - hStart->latest->clock_s));
  return CUDA_SUCCESS;
}
