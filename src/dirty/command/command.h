// airy dirty
#pragma once

#include "run/command.h"

extern const airy_command airy_dirty_command;
