// Ties a job to the terminal: warnings, progress and signals. These belong to the process,
// so their state is static.
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "core/base.h"

enum { BAR_WIDTH = 30 };

static const int stopping_signals[] = {SIGTERM, SIGINT, SIGUSR1};

static struct {
  double began_s, next_s;
  int64_t done_at_start;
  bool bar_shown;
} progress;

// They are blocked and polled, not caught: the LLVM inside an OpenCL driver installs handlers of
// its own over ours. Threads that start later inherit the mask.
void airy_cli_catch_signals(void) {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (int i = 0; i < COUNT_OF(stopping_signals); i++) sigaddset(&blocked, stopping_signals[i]);
  sigaddset(&blocked, SIGXFSZ); // so that a file size limit is an error with a message
  pthread_sigmask(SIG_BLOCK, &blocked, NULL);
}

static bool was_signalled(void *user) {
  (void)user;
  sigset_t pending;
  sigpending(&pending);
  for (int i = 0; i < COUNT_OF(stopping_signals); i++)
    if (sigismember(&pending, stopping_signals[i])) return true;
  return false;
}

void airy_cli_end_progress(void) {
  if (progress.bar_shown) fputs("\r\033[K", stderr);
  progress.bar_shown = false;
  progress.began_s = 0;
}

static void print_warning(void *user, const char *text) {
  (void)user;
  if (progress.bar_shown) fputs("\r\033[K", stderr);
  fprintf(stderr, "airy: warning: %s\n", text);
}

static void print_progress(void *user, int64_t done, int64_t total) {
  (void)user;
  double now_s = airy_clock_s();
  if (progress.began_s && now_s < progress.next_s) return;
  bool terminal = isatty(STDERR_FILENO), first = !progress.began_s;
  if (first) {
    progress.began_s = now_s;
    progress.done_at_start = done;
  }
  // A log gets lines ever more rarely.
  double spent_s = now_s - progress.began_s;
  progress.next_s = now_s + (terminal ? 0.2 : fmin(fmax(10, spent_s / 2), 600));
  if (first) return;
  char left[sizeof(airy_phrase) + 16] = "", bar[BAR_WIDTH + 1] = "";
  if (done > progress.done_at_start) {
    double left_s = spent_s * (double)(total - done) / (double)(done - progress.done_at_start);
    snprintf(left, sizeof left, ", %s left", airy_text_duration(left_s).text);
  }
  int percent = (int)(100 * done / total);
  memset(bar, '#', (size_t)(BAR_WIDTH * done / total));
  if (terminal)
    fprintf(stderr, "\r[%-*s] %d%%%s\033[K", BAR_WIDTH, bar, percent, left);
  else
    fprintf(stderr, "airy: %d%% done%s\n", percent, left);
  progress.bar_shown = terminal;
}

airy_job_settings airy_cli_callbacks(void) {
  return (airy_job_settings){
      .warn = print_warning, .progress = print_progress, .stop = was_signalled};
}
