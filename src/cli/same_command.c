// All ranks of a launch work on one job. Ranks with commands of their own would hang, or mix their
// results.
#include <string.h>

#include "cli/cli.h"

static bool starts_with(const char *word, const char *start) {
  return !strncmp(word, start, strlen(start));
}

// The words that ranks must share, each with its closing zero. A rank may have its own number of
// threads, and its own card.
static int pack_words(airy_cli *cli, char **packed, int64_t *bytes, airy_err *err) {
  int rc;
  int64_t room = 0;
  for (int i = 1; i < cli->argc; i++) room += (int64_t)strlen(cli->argv[i]) + 1;
  ALLOC(&cli->pool, *packed, room);
  for (int i = 1; i < cli->argc; i++) {
    const char *word = cli->argv[i], *before = cli->argv[i - 1];
    if (starts_with(word, "--threads") || !strcmp(before, "--threads")) continue;
    bool is_device = starts_with(word, "--device=") || !strcmp(before, "--device");
    size_t length = strcspn(word, is_device ? ":" : "");
    memcpy(*packed + *bytes, word, length);
    *bytes += (int64_t)length + 1;
  }
done:
  return rc;
}

static int compare_words(int rank, const char *own, int64_t own_bytes, const char *leader,
                         int64_t leader_bytes, airy_err *err) {
  int64_t at = 0;
  while (at < own_bytes && at < leader_bytes && !strcmp(own + at, leader + at))
    at += (int64_t)strlen(own + at) + 1;
  if (at == own_bytes && at == leader_bytes) return AIRY_OK;
  return FAILURE(AIRY_EINPUT,
                 "the command of rank %d has %s where that of rank 0 has %s; all ranks must run "
                 "the same command, so launch separate jobs apart",
                 rank, at < own_bytes ? airy_text_print("'%s'", own + at).text : "nothing",
                 at < leader_bytes ? airy_text_print("'%s'", leader + at).text : "nothing");
}

int airy_cli_check_same_command(airy_cli *cli, airy_err *err) {
  int rc = AIRY_OK, rank = airy_comm_rank(cli->comm);
  char *own = NULL;
  int64_t own_bytes = 0;
  if (airy_comm_size(cli->comm) == 1) goto done;
  TRY(airy_agree(cli->comm, pack_words(cli, &own, &own_bytes, err), err));
  int64_t leader_bytes = own_bytes;
  airy_comm_broadcast(cli->comm, &leader_bytes, sizeof leader_bytes);
  char *leader = rank ? airy_pool_alloc(&cli->pool, leader_bytes, 1) : own;
  TRY(airy_agree(cli->comm, leader ? AIRY_OK : OUT_OF_MEMORY, err));
  airy_comm_broadcast(cli->comm, leader, leader_bytes);
  rc = airy_agree(cli->comm, compare_words(rank, own, own_bytes, leader, leader_bytes, err), err);
done:
  return rc;
}
