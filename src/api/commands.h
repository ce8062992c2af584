// The table of commands.
#pragma once

#include "run/command.h"

extern const airy_command *const airy_commands[]; // ends with NULL

// `others` are further words that the caller takes, for the message. They end with NULL.
int airy_command_find(const char *name, const char *const *others, const airy_command **command,
                      airy_err *err);
