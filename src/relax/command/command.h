// airy relax, for the program.
#pragma once

#include "run/command.h"

extern const airy_command airy_relax_command;
