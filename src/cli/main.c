#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

int main(int argc, char **argv) {
  airy_cli cli = {.began_s = airy_clock_s(), .argc = argc, .argv = argv};
  airy_err err;
  airy_cli_catch_signals();
  int rc = airy_comm_start(&cli.comm, &err);
  if (!rc) rc = airy_cli_check_same_command(&cli, &err);
  if (!rc) rc = airy_cli_dispatch(&cli, &err);
  if (fflush(stdout) && !rc) {
    rc = AIRY_ERUN;
    airy_err_set(&err, "standard output: %s", strerror(errno));
  }
  airy_cli_end_progress();
  if (rc && airy_cli_speaks(&cli))
    fprintf(stderr, "airy: %s%s\n", rc == AIRY_ESTOPPED ? "" : "error: ", err.text);
  airy_comm_finish(cli.comm);
  airy_pool_free(&cli.pool);
  return rc;
}
